//! Shares of what is scarce, which all observers in this monitor draw from.

use rustix::process::{Resource, getrlimit};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The observers keep to half of the descriptors that the monitor may have.
pub static DESCRIPTORS: Quota =
    Quota::new(|| getrlimit(Resource::Nofile).current.map_or(usize::MAX, |most| most as usize / 2));

pub struct Quota {
    most: fn() -> usize,
    /// Relaxed is enough, since the count guards no other memory.
    taken: AtomicUsize,
}

/// Dropping it gives the share back.
pub struct Share(&'static Quota, usize);

impl Quota {
    pub const fn new(most: fn() -> usize) -> Self {
        Self { most, taken: AtomicUsize::new(0) }
    }

    pub fn taken(&self) -> usize {
        self.taken.load(Relaxed)
    }

    /// The last quarter is kept for what is urgent, such as a thread that is overdue.
    pub fn take(&'static self, count: usize, is_urgent: bool) -> Option<Share> {
        let most = (self.most)();
        let most = if is_urgent { most } else { most - most / 4 };
        let more = |taken: usize| Some(taken + count).filter(|sum| *sum <= most);
        self.taken.fetch_update(Relaxed, Relaxed, more).ok().map(|_| Share(self, count))
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.0.taken.fetch_sub(self.1, Relaxed);
    }
}
