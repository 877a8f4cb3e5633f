//! The first and the latest census of a process.

use profmon_units::Nanos;
use profmon_update::{Census, Resident};
use std::sync::Arc;

#[derive(Clone, Debug, Default)]
pub struct Censuses {
    /// What growth is measured from. None until there are two with owners.
    pub first: Option<Arc<Census>>,
    pub latest: Option<Arc<Census>>,
    /// How far the one has come that is being taken.
    pub percent: Option<u8>,
}

impl Censuses {
    pub(super) fn add(&mut self, census: &Census) {
        let earlier = self.latest.clone().filter(|it| !it.owners.is_empty());
        // One that has failed for lack of memory must not take the place of a good one.
        if earlier.is_none() || !census.owners.is_empty() {
            self.first = self.first.take().or(earlier);
            self.latest = Some(Arc::new(census.clone()));
        }
    }

    pub(super) fn all(&self) -> Vec<Census> {
        self.first.iter().chain(&self.latest).map(|it| Census::clone(it)).collect()
    }

    /// The time over which growth is measured.
    pub fn span_ns(&self) -> Option<Nanos> {
        let span_ns = self.latest.as_ref()?.at_ns - self.first.as_ref()?.at_ns;
        (span_ns > Nanos::ZERO).then_some(span_ns)
    }

    /// By how much anonymous memory has grown from the first to the latest.
    pub fn growth_bytes(&self) -> Option<u64> {
        self.growth_of(|it| it.total_bytes().saturating_sub(it.file_bytes))
    }

    pub(super) fn growth_of(&self, bytes: fn(Resident) -> u64) -> Option<u64> {
        Some(
            bytes(self.latest.as_ref()?.resident)
                .saturating_sub(bytes(self.first.as_ref()?.resident)),
        )
    }
}
