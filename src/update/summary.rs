//! Sums up several updates in one, which keeps their totals, their extremes and their worst ticks.

use super::{Level, Merge, Tick, Timed, Update};
use profmon_units::{MILLISECOND, Nanos, Time};
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// A monitor that runs reads at least once a second, so a longer time between updates is a gap.
const SHORTEST_GAP_NS: Nanos = MILLISECOND.times(1500);
const LATE_TICKS_KEPT: usize = 4;
const LONGEST_KEPT: usize = 8;
const MARKS_KEPT: usize = 64;

impl Update {
    /// Whether nobody was reading since the update at `previous_ns`. The time before the first
    /// update is no gap.
    pub fn follows_gap(&self, previous_ns: Time) -> bool {
        !self.is_summary && previous_ns > Time::ZERO && self.at_ns - previous_ns > SHORTEST_GAP_NS
    }

    /// Makes this a summary of itself and of the update that follows it.
    pub fn absorb(&mut self, later: &Self) {
        // With every field named, a new one cannot be forgotten here.
        let Self {
            at_ns,
            is_summary: _,
            process,
            clock,
            system,
            os_threads,
            doing,
            limits,
            names,
            threads,
            counters,
            gauges,
            heap,
            observed,
            sites,
            mapping_sites,
            observed_scopes,
            requests,
            stacks,
            lost,
            totals,
            buckets,
            magnitudes,
            deadlines,
            profile,
            ticks,
            lone_scopes,
            marks,
            heap_history,
            region_points,
            pauses,
            censuses,
            census_percent: _,
            cost: _,
            past: _,
        } = later;
        (self.at_ns, self.is_summary) = (*at_ns, true);
        replace(&mut self.process, process.as_ref());
        replace(&mut self.clock, clock.as_ref());
        replace(&mut self.system, system.as_ref());
        replace(&mut self.os_threads, os_threads.as_ref());
        replace(&mut self.limits, limits.as_ref());
        replace(&mut self.heap, heap.as_ref());
        replace(&mut self.observed, observed.as_ref());
        self.doing.extend(doing.clone());
        self.names.extend(names.clone());
        self.threads.extend(threads.clone());
        self.counters.extend(counters);
        self.gauges.extend(gauges);
        self.sites.extend(sites);
        self.mapping_sites.extend(mapping_sites);
        self.lost.extend(lost);
        self.stacks.extend(stacks);
        add(&mut self.totals, totals);
        add(&mut self.buckets, buckets);
        add(&mut self.magnitudes, magnitudes);
        add(&mut self.deadlines, deadlines);
        self.profile.merge(profile);
        for (lane, ticks) in ticks {
            let kept = &mut self.ticks.entry(*lane).or_default().0;
            *kept = notable(kept.iter().chain(&ticks.0));
        }
        add_longest(&mut self.lone_scopes, lone_scopes, |scope| scope.duration_ns);
        add_longest(&mut self.observed_scopes, observed_scopes, |(_, seen)| seen.duration_ns());
        add_longest(&mut self.requests, requests, |request| request.root.duration_ns);
        self.pauses.retain(|old| pauses.iter().all(|it| it.start_ns != old.start_ns));
        add_longest(&mut self.pauses, pauses, Timed::duration_ns);
        self.marks.extend(marks.iter().cloned());
        self.marks.drain(..self.marks.len().saturating_sub(MARKS_KEPT));
        let heap = self.heap_history.iter().chain(heap_history).cloned();
        self.heap_history =
            heap.reduce(|earlier, later| joined(earlier, &later)).into_iter().collect();
        self.region_points.extend(region_points);
        self.region_points.sort_by_key(|point| (point.name, Reverse(point.bytes)));
        self.region_points.dedup_by_key(|point| point.name);
        // Growth is measured from the first census to the latest.
        self.censuses.extend_from_slice(censuses);
        while self.censuses.len() > 2 {
            self.censuses.remove(1);
        }
        (self.census_percent, self.cost) = (None, None);
    }
}

fn replace<T: Clone>(value: &mut Option<T>, later: Option<&T>) {
    if let Some(later) = later {
        *value = Some(later.clone());
    }
}

fn add<K: Ord + Copy, V: Merge + Default>(sums: &mut BTreeMap<K, V>, later: &BTreeMap<K, V>) {
    for (key, value) in later {
        sums.entry(*key).or_default().merge(value);
    }
}

fn add_longest<T: Clone>(kept: &mut Vec<T>, later: &[T], length: fn(&T) -> Nanos) {
    kept.extend_from_slice(later);
    kept.sort_by_key(|it| Reverse(length(it)));
    kept.truncate(LONGEST_KEPT);
}

fn joined(mut earlier: Timed<Level>, later: &Timed<Level>) -> Timed<Level> {
    earlier.value.merge(&later.value);
    Timed { end_ns: later.end_ns, ..earlier }
}

/// The slowest tick and the worst late ones. A greater number of the latest ticks are kept
/// too, since a slow tick is compared with the median.
fn notable<'a>(ticks: impl Iterator<Item = &'a Tick>) -> Vec<Tick> {
    let all: Vec<&Tick> = ticks.collect();
    let mut kept: Vec<&Tick> = all.iter().copied().filter(|tick| tick.is_late()).collect();
    kept.sort_by_key(|tick| Reverse(tick.stall()));
    kept.truncate(LATE_TICKS_KEPT);
    kept.extend(all.iter().max_by_key(|tick| tick.cycles));
    kept.extend(all.iter().rev().take(kept.len() + 1));
    kept.sort_by_key(|tick| tick.number);
    kept.dedup_by_key(|tick| tick.number);
    kept.into_iter().cloned().collect()
}
