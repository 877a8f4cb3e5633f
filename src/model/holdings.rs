//! What the call sites held at earlier times.

use super::history::History;
use profmon_units::{SECOND, Time};
use profmon_update::{Holdings, SiteCounts, SiteId, Timed};
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// Of each time, only this many of the largest sites are kept.
const SITES_IN_HISTORY: usize = 128;

/// Where entries are merged, the one with the most bytes stands for both.
#[derive(Clone, Debug, Default)]
pub struct HoldingsHistory(pub(super) History<Holdings, 96, { SECOND.0 }>);

impl HoldingsHistory {
    pub(super) fn add(&mut self, counts: &BTreeMap<SiteId, SiteCounts>, at_ns: Time) {
        let live = counts.iter().map(|(id, site)| (*id, site.heap.live_bytes()));
        let mut live: Vec<(SiteId, u64)> = live.filter(|(_, bytes)| *bytes > 0).collect();
        if live.len() > SITES_IN_HISTORY {
            live.select_nth_unstable_by_key(SITES_IN_HISTORY, |(_, bytes)| Reverse(*bytes));
            live.truncate(SITES_IN_HISTORY);
        }
        self.0.push(Timed {
            start_ns: at_ns,
            end_ns: at_ns,
            value: Holdings(live.into_iter().collect()),
        });
    }

    /// The latest reading that began by then. None before a monitor was reading.
    pub fn at(&self, at_ns: Time) -> Option<&Timed<Holdings>> {
        let entries = self.0.entries();
        entries.get(entries.partition_point(|entry| entry.start_ns <= at_ns).checked_sub(1)?)
    }

    pub fn first(&self) -> Option<&Timed<Holdings>> {
        self.0.entries().first()
    }
}
