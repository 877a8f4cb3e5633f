//! The few words of each lane that say whether it is on time, read hundreds of times a second.

use super::blocks::Listed;
use super::mapping::Mapping;
use super::threads::open_frames;
use crate::units::Nanos;
use foldhash::HashMap;
use profmon_probe::segment::{self, CycleTime, Cycles, Lane, List, ScopeFrame, Thread, clock};
use std::cell::Cell;
use std::sync::Arc;

/// One lane of a living thread, right now.
pub struct Pulse {
    /// The same for a lane as long as its segment lasts.
    pub lane: u64,
    /// The thread's id, as its own process knows it.
    pub own_tid: u32,
    pub ticks: u64,
    pub total: Nanos,
    /// For how long its tick has been open.
    pub open_for: Option<Nanos>,
    pub budget: Option<Nanos>,
    pub period: Option<Nanos>,
}

/// A second reader of a segment, for another thread.
pub struct Pulses {
    mapping: Arc<Mapping>,
    threads: Listed<()>,
    lanes: Listed<()>,
    /// The offset of each thread's block, by its index.
    thread_offsets: HashMap<u64, u64>,
}

impl Pulses {
    pub(super) fn new(mapping: Arc<Mapping>) -> Self {
        Self {
            mapping,
            threads: Listed::default(),
            lanes: Listed::default(),
            thread_offsets: HashMap::default(),
        }
    }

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
                    own_tid,
                    ticks: lane.series.histogram.count.acquire(),
                    total: ns(lane.series.total.get()),
                    open_for: start.map(|(start, _)| ns(now - start)),
                    budget: limit(lane.budget_ns.get()),
                    period: limit(lane.period_ns.get()),
                })
            };
            self.lanes.0.iter().filter_map(|(offset, ())| pulse(*offset)).for_each(&mut visit);
        });
    }
}
