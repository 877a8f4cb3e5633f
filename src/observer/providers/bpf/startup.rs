//! Starts the provider once its programs are loaded.
//!
//! Loading takes a tenth of a second, and far longer on a crowded machine. The other providers work meanwhile.

use super::kernel::KERNEL;
use super::loader::check_permission;
use crate::events::Wishes;
use crate::providers::interface::Provider;
use crate::providers::outlet::Outlet;
use crate::providers::remedies::evidence;
use profmon_update::EvidenceKind;
use std::sync::LazyLock;
use std::thread::JoinHandle;

pub struct Startup<Start, Started> {
    loading: Option<JoinHandle<()>>,
    start: Option<Start>,
    started: Option<Started>,
}

impl<Start: FnOnce(&mut Outlet) -> Option<Started>, Started> Startup<Start, Started> {
    /// The programs see only what happens after they are loaded, so a single look has no use for them.
    pub fn new(is_single_look: bool, start: Start, out: &mut Outlet) -> Self {
        let is_allowed = check_permission().is_ok();
        if is_allowed && is_single_look {
            out.events.push(evidence(EvidenceKind::Bpf, None));
            return Self { loading: None, start: None, started: None };
        }
        let thread = std::thread::Builder::new().name("loader".into());
        // Without that thread, `start` loads the programs itself.
        let loading = is_allowed.then(|| thread.spawn(|| _ = LazyLock::force(&KERNEL)).ok());
        Self { loading: loading.flatten(), start: Some(start), started: None }
    }
}

impl<Start: FnOnce(&mut Outlet) -> Option<Started>, Started: Provider> Provider
    for Startup<Start, Started>
{
    fn collect(&mut self, out: &mut Outlet) {
        self.started.iter_mut().for_each(|it| it.collect(out));
    }

    fn obey(&mut self, wishes: &mut Wishes, out: &mut Outlet) {
        self.loading.take_if(|thread| thread.is_finished() || wishes.is_last);
        if let Some(start) = self.start.take_if(|_| self.loading.is_none()) {
            self.started = start(out);
        }
        self.started.iter_mut().for_each(|it| it.obey(wishes, out));
    }
}
