//! The program's pid, for as long as it cannot be another process's.

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use std::sync::Arc;

#[derive(Clone)]
pub struct Handle(Arc<Mutex<Option<Pid>>>);

impl Handle {
    pub(super) fn new(pid: Pid) -> Self {
        Self(Arc::new(Mutex::new(Some(pid))))
    }

    /// Call it before the program is reaped.
    pub(super) fn expire(&self) {
        *self.0.lock() = None;
    }

    /// None once the handle has expired. It cannot expire during `work`.
    pub(super) fn with_pid<T>(&self, work: impl FnOnce(Pid) -> T) -> Option<T> {
        self.0.lock().map(work)
    }

    /// As a terminal sends it. Only for a program with a terminal of its own, which leads a group.
    pub fn send_to_group(&self, signal: Signal) {
        self.with_pid(|pid| kill_process_group(pid, signal));
    }

    pub fn send(&self, signal: Signal) {
        self.with_pid(|pid| kill_process(pid, signal));
    }
}
