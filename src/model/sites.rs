//! The call sites that allocate. Stacks that read the same are one site.

use super::allocator_frames;
use super::stack::{self, Step};
use profmon_units::{Nanos, SECOND, Time};
use profmon_update::{HeapCounts, SiteCounts, SiteId, Stacks};
use std::collections::{BTreeMap, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};

/// A rate is taken over one to two times this, since samples are few.
const RATE_NS: Nanos = SECOND.times(10);

#[derive(Clone, Debug, Default)]
pub struct CallSites {
    counts: BTreeMap<SiteId, SiteCounts>,
    /// A hash of each site's stack, which is the same for stacks that read the same.
    likeness: BTreeMap<SiteId, u64>,
    now_ns: Time,
    /// The counts at two earlier moments, the older first.
    earlier: [(Time, BTreeMap<SiteId, SiteCounts>); 2],
    /// The counts at the start of the part that the model covers.
    before: BTreeMap<SiteId, SiteCounts>,
}

/// All figures but `samples` are estimates.
#[derive(Clone, Copy, Debug, Default)]
pub struct Site {
    pub id: SiteId,
    pub samples: u64,
    pub live_bytes: u64,
    pub live_blocks: u64,
    /// Since the process's start. For merged stacks it is the sum of their peaks.
    pub peak_bytes: u64,
    /// What it held when the whole heap peaked, and the variance of that over the sample interval.
    pub at_peak_bytes: u64,
    pub at_peak_uncertain: u64,
    pub allocations: u64,
    pub allocated_bytes: u64,
    pub growth_bytes_per_second: f64,
    /// Lately.
    pub allocated_bytes_per_second: f64,
}

impl CallSites {
    /// `table` already holds the `new` stacks.
    pub(super) fn apply(
        &mut self,
        changed: &BTreeMap<SiteId, SiteCounts>,
        new: &Stacks,
        table: &Stacks,
        now_ns: Time,
    ) {
        self.counts.extend(changed);
        let is_changed = |site: &SiteCounts| {
            let addresses = table.stacks.get(&site.stack).map_or(&[][..], |it| &it.addresses);
            new.stacks.contains_key(&site.stack)
                || addresses.iter().any(|address| new.frames.contains_key(address))
        };
        let may_change_any = !new.frames.is_empty() || !new.stacks.is_empty();
        for (id, site) in if may_change_any { &self.counts } else { changed } {
            if !self.likeness.contains_key(id) || may_change_any && is_changed(site) {
                self.likeness.insert(*id, likeness(&self.stack(*id, table)));
            }
        }
        // Counts come less often than updates, and a rate must not saw between them.
        if !changed.is_empty() || now_ns - self.now_ns > 2 * SECOND {
            self.now_ns = now_ns;
        }
        if self.now_ns - self.earlier[1].0 >= RATE_NS {
            self.earlier[0] = (self.now_ns, self.counts.clone());
            self.earlier.swap(0, 1);
        }
    }

    pub(super) fn counts(&self) -> &BTreeMap<SiteId, SiteCounts> {
        &self.counts
    }

    /// Adds up the bytes of stacks that read the same, under the ids that `all` gives them.
    pub fn merged(&self, bytes: &BTreeMap<SiteId, u64>) -> HashMap<SiteId, u64> {
        let ids: HashMap<u64, SiteId> =
            self.likeness.iter().rev().map(|(id, hash)| (*hash, *id)).collect();
        let mut sums: HashMap<SiteId, u64> = HashMap::new();
        for (id, bytes) in bytes {
            let sum = sums.entry(self.likeness.get(id).map_or(*id, |hash| ids[hash])).or_default();
            *sum = sum.saturating_add(*bytes);
        }
        sums
    }

    pub(super) fn count_from_here(&mut self) {
        self.before = self.counts.clone();
    }

    pub(super) fn stack<'a>(&self, id: SiteId, table: &'a Stacks) -> Vec<Step<'a>> {
        let steps = self.counts.get(&id).map(|site| stack::steps(table, site.stack));
        allocator_frames::trim(steps.unwrap_or_default())
    }

    /// Whether there are samples, and none of them has a single frame.
    pub(super) fn have_no_stacks(&self, table: &Stacks) -> bool {
        let is_empty = |site: &SiteCounts| {
            table.stacks.get(&site.stack).is_some_and(|stack| stack.addresses.is_empty())
        };
        !self.counts.is_empty() && self.counts.values().all(is_empty)
    }

    /// The id under which `all` lists this stack. It can change when names arrive.
    pub fn merged_into(&self, id: SiteId) -> SiteId {
        let is_alike = |other: &&SiteId| self.likeness.get(other) == self.likeness.get(&id);
        self.counts.keys().find(is_alike).copied().unwrap_or(id)
    }

    /// The most live bytes first.
    pub fn all(&self) -> Vec<Site> {
        let mut merged: HashMap<Option<&u64>, Site> = HashMap::new();
        // Soon after a late attach the older counts are those of the start, long ago.
        let is_new = self.earlier[0].0 == Time::ZERO;
        let is_usable = self.now_ns - self.earlier[1].0 >= 2 * SECOND;
        let (rate_from_ns, rate_from) = &self.earlier[usize::from(is_new && is_usable)];
        let seconds = (self.now_ns - *rate_from_ns).max(Nanos(1)).as_secs_f64();
        for (&id, counts) in &self.counts {
            let since = |earlier: &BTreeMap<SiteId, SiteCounts>| {
                counts.heap.since(earlier.get(&id).map_or_else(HeapCounts::default, |it| it.heap))
            };
            let site =
                merged.entry(self.likeness.get(&id)).or_insert(Site { id, ..Site::default() });
            for (sum, more) in [
                (&mut site.samples, counts.samples),
                (&mut site.live_bytes, counts.heap.live_bytes()),
                (&mut site.live_blocks, counts.heap.allocations.saturating_sub(counts.heap.frees)),
                (&mut site.peak_bytes, counts.peak_bytes),
                (&mut site.at_peak_bytes, counts.at_peak_bytes),
                (&mut site.at_peak_uncertain, counts.at_peak_uncertain),
                (&mut site.allocations, since(&self.before).allocations),
                (&mut site.allocated_bytes, since(&self.before).allocated_bytes),
            ] {
                *sum = sum.saturating_add(more);
            }
            site.growth_bytes_per_second += counts.growth as f64 / 3600.0;
            site.allocated_bytes_per_second += since(rate_from).allocated_bytes as f64 / seconds;
        }
        let mut sites: Vec<Site> = merged.into_values().collect();
        sites.sort_by_key(|it| (std::cmp::Reverse((it.live_bytes, it.peak_bytes)), it.id));
        sites
    }
}

fn likeness(steps: &[Step<'_>]) -> u64 {
    let mut hasher = DefaultHasher::new();
    for step in steps {
        match step.frame {
            Some(frame) => frame.hash(&mut hasher),
            None => step.address.hash(&mut hasher),
        }
    }
    hasher.finish()
}
