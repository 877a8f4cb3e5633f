//! The few words of each lane that say whether it is on time, read hundreds of times a second.

use super::blocks::Listed;
use super::mapping::Mapping;
use super::threads::open_frames;
use super::version1;
use foldhash::HashMap;
use profmon_observer::events::Pulse;
use profmon_probe::segment::{
    self, CycleTime, Cycles, Lane, List, ScopeFrame, Series, Thread, clock, sequence,
};
use profmon_units::{MILLISECOND, Nanos, SECOND};
use profmon_update::TaskId;
use std::cell::Cell;
use std::sync::Arc;

/// A second reader of a segment, for another thread.
pub struct Pulses {
    mapping: Arc<Mapping>,
    threads: Listed<()>,
    lanes: Listed<()>,
    /// The offset of each thread's block, by its index.
    thread_offsets: HashMap<u64, u64>,
    scopes: Listed<()>,
    /// The offset of each scope's block, by its thread's index and its name.
    scope_offsets: HashMap<(u64, u64), u64>,
}

/// A scope outside ticks counts as a lane once it has been open for this long.
const LONG_SCOPE: Nanos = MILLISECOND.times(5);
/// One that is open for longer than this is the frame of a whole phase, or a wait for work.
const ENDLESS_SCOPE: Nanos = SECOND.times(5);

impl Pulses {
    pub(super) fn new(mapping: Arc<Mapping>) -> Self {
        Self {
            mapping,
            threads: Listed::default(),
            lanes: Listed::default(),
            thread_offsets: HashMap::default(),
            scopes: Listed::default(),
            scope_offsets: HashMap::default(),
        }
    }

    /// The thread ids are those that the process itself knows.
    pub fn each(&mut self, mut visit: impl FnMut(Pulse)) {
        self.mapping.read(|view| {
            // The main reader of the segment reports damage.
            let is_damaged = Cell::new(false);
            self.lanes.catch_up::<Lane>(view, List::Lanes, &is_damaged);
            let known = self.threads.catch_up::<Thread>(view, List::Threads, &is_damaged);
            let new = self.threads.0[known..].iter().map(|(offset, ())| *offset);
            self.thread_offsets.extend(
                new.filter_map(|offset| Some((view.block::<Thread>(offset)?.index.get(), offset))),
            );

            let header = view.header();
            let ns_per_cycle = f64::from_bits(header.clock.ns_per_cycle.get());
            let ns = |cycles: Cycles| Nanos((cycles.as_f64() * ns_per_cycle) as u64);
            let now = if header.clock.kind.get() == clock::MONOTONIC {
                CycleTime(clock::boot_ns().0)
            } else {
                clock::counter()
            };
            let pulse = |offset: u64| {
                let lane = view.block::<Lane>(offset)?;
                let thread =
                    view.block::<Thread>(*self.thread_offsets.get(&lane.series.thread.get())?)?;
                let own_tid = Some(thread.tid.get() as u32).filter(|&tid| tid != 0)?;
                let this_tick = lane.series.name.get() | ScopeFrame::TICK;
                let start =
                    open_frames(view, thread, 0).into_iter().find(|(_, scope)| *scope == this_tick);
                let limit = |ns: segment::Nanos| (ns.0 > 0).then(|| ns.into());
                Some(Pulse {
                    lane: offset,
                    task: TaskId { pid: 0, tid: own_tid },
                    ticks: lane.series.histogram.count.acquire(),
                    total: ns(lane.series.total.get()),
                    open_for: start.map(|(start, _)| ns(now - start)),
                    budget: limit(lane.budget_ns.get()),
                    period: limit(lane.period_ns.get()),
                })
            };
            self.lanes.0.iter().filter_map(|(offset, ())| pulse(*offset)).for_each(&mut visit);
            let known = self.scopes.catch_up::<Series>(view, List::Scopes, &is_damaged);
            let new = self.scopes.0[known..]
                .iter()
                .filter_map(|(offset, ())| Some((view.block::<Series>(*offset)?, *offset)));
            self.scope_offsets
                .extend(new.map(|(it, offset)| ((it.thread.get(), it.name.get()), offset)));
            let long_scope = |(&index, &offset): (&u64, &u64)| {
                let thread = view.block::<Thread>(offset).filter(|_| !version1::is(header))?;
                let (start, name) =
                    sequence::read(&thread.frames[1].start, &thread.frames[1].scope)?;
                let open_for =
                    Some(ns(now - start)).filter(|it| (LONG_SCOPE..ENDLESS_SCOPE).contains(it))?;
                // The word of a tick has a further bit, and so is no scope's name.
                let lane = *self.scope_offsets.get(&(index, name))?;
                let series = view.block::<Series>(lane)?;
                let (ticks, total) = (series.histogram.count.acquire(), ns(series.total.get()));
                let is_unusual = total.checked_div(ticks).is_none_or(|mean| open_for > mean * 5);
                let own_tid = thread.tid.get() as u32;
                is_unusual.then_some(Pulse {
                    lane,
                    task: TaskId { pid: 0, tid: own_tid },
                    ticks,
                    total,
                    open_for: Some(open_for),
                    budget: Some(LONG_SCOPE),
                    period: None,
                })
            };
            self.thread_offsets.iter().filter_map(long_scope).for_each(&mut visit);
        });
    }
}
