//! What is wrong on this machine, and which process it is. It needs only `/proc` and the cgroups.

mod findings;
mod identity;
mod probes;
mod process;
mod scanner;
mod snapshot;
mod system;
mod trend;

pub use snapshot::{Row, Snapshot};

use parking_lot::Mutex;
use scanner::Scanner;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

const SCAN_EVERY: Duration = Duration::from_millis(1500);
/// Rates take two scans, and the second must not keep the user waiting.
const SECOND_SCAN_AFTER: Duration = Duration::from_millis(400);
/// The kernel keeps no total of a thread's waits for the disk, so those are sampled.
const SAMPLE_EVERY: Duration = Duration::from_millis(50);

/// A thread scans the machine for as long as this exists. Reading a process that hangs can hang too,
/// and the screen must go on.
pub struct Machine(Arc<Mutex<Arc<Snapshot>>>);

impl Machine {
    /// `notify` is called after each scan.
    pub fn start(notify: impl Fn() + Send + 'static) -> std::io::Result<Self> {
        let latest = Arc::default();
        let shared = Arc::downgrade(&latest);
        std::thread::Builder::new().name("scanner".into()).spawn(move || scan(&shared, &notify))?;
        Ok(Self(latest))
    }

    pub fn latest(&self) -> Arc<Snapshot> {
        self.0.lock().clone()
    }
}

fn scan(shared: &Weak<Mutex<Arc<Snapshot>>>, notify: &dyn Fn()) {
    let (mut scanner, mut pause) = (Scanner::default(), SECOND_SCAN_AFTER);
    let mut priority = profmon_proc::Priority::of_monitor();
    loop {
        priority.follow_load();
        let snapshot = Arc::new(scanner.scan());
        let Some(latest) = shared.upgrade() else { return };
        *latest.lock() = snapshot;
        drop(latest);
        notify();
        let due = Instant::now() + std::mem::replace(&mut pause, SCAN_EVERY);
        while let Some(left) = due.checked_duration_since(Instant::now()) {
            let has_sampled = scanner.sample_disk_waits();
            std::thread::sleep(if has_sampled { left.min(SAMPLE_EVERY) } else { left });
        }
    }
}
