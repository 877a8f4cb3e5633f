//! Cuts a segment's life into epochs, each √2 times as long as the one before. The latest few
//! thus always cover most of it, be it a second or a year.

use super::{Nanos, SITE_FLOORS, Site, Word};

pub fn at(age_ns: Nanos) -> u64 {
    u128::from(age_ns.0).pow(2).max(1).ilog2().into()
}

pub fn start_ns(epoch: u64) -> f64 {
    (epoch as f64 / 2.0).exp2()
}

impl Site {
    pub fn live(&self) -> u64 {
        self.allocated.get().saturating_sub(self.freed.get())
    }

    /// Only valid for the site's latest `SITE_FLOORS` epochs.
    pub fn floor(&self, epoch: u64) -> &Word {
        &self.floors[epoch as usize % SITE_FLOORS]
    }
}
