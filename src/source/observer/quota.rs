//! A share of something scarce, which all observers in this monitor draw from.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Relaxed is enough, since the count guards no other memory.
pub struct Quota(AtomicUsize);

/// Dropping it gives the share back.
pub struct Share(&'static Quota);

impl Quota {
    pub const fn new(shares: usize) -> Self {
        Self(AtomicUsize::new(shares))
    }

    pub fn left(&self) -> usize {
        self.0.load(Relaxed)
    }

    pub fn take(&'static self) -> Option<Share> {
        self.0.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).ok().map(|_| Share(self))
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.0.0.fetch_add(1, Relaxed);
    }
}
