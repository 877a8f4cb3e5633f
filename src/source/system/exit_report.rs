//! Carries a process's exit status from the thread that hears of it to the process's reader.

use parking_lot::{Condvar, Mutex};
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

/// The report may never come, since the kernel drops its events when too many wait.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

/// The default is the report that nobody will make.
#[derive(Clone, Default)]
pub struct ExitReport(Option<Arc<(Mutex<Option<ExitStatus>>, Condvar)>>);

impl ExitReport {
    pub fn expected() -> Self {
        Self(Some(Arc::default()))
    }

    /// Only the first status counts.
    pub fn set(&self, status: ExitStatus) {
        if let Some((known, arrived)) = self.0.as_deref() {
            known.lock().get_or_insert(status);
            arrived.notify_all();
        }
    }

    pub fn get(&self) -> Option<ExitStatus> {
        *self.0.as_ref()?.0.lock()
    }

    /// For a process that has ended. The kernel tells its parent first, and its listeners later.
    pub fn wait(&self) -> Option<ExitStatus> {
        let (known, arrived) = self.0.as_deref()?;
        let mut known = known.lock();
        arrived.wait_while_for(&mut known, |known| known.is_none(), LONGEST_WAIT);
        *known
    }
}
