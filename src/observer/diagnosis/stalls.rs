//! Adds an explanation to each slow tick and each long scope of an update.

use super::explain::Explainer;
use super::loops::Publisher;
use super::settings::Settings;
use super::slow_ticks::{Reason, SlowTicks};
use super::stack_ids::{Purpose, StackIds};
use crate::history::History;
use profmon_units::{BootTime, MILLISECOND, Nanos, Time};
use profmon_update::{Clock, Observation, SeriesId, TaskId, ThreadId, Update};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

/// A shorter pass of a loop that is only polled was never seen by itself.
const SHORTEST_POLLED_PASS: Nanos = MILLISECOND.times(5);
const SHORTEST_OBSERVED_SCOPE: Nanos = MILLISECOND.times(20);
/// In one update.
const MOST_OBSERVED_SCOPES: usize = 4;

/// What is needed to explain a stretch of time.
pub struct Context<'a> {
    pub settings: &'a Settings,
    pub history: &'a History,
    pub ids: &'a mut StackIds,
    /// The observer's first update, and the time up to which the history is complete.
    pub covered: Range<BootTime>,
}

impl Context<'_> {
    pub fn observe(
        &mut self,
        task: TaskId,
        time: &Range<BootTime>,
        purpose: Purpose,
    ) -> Option<Observation> {
        let mut explainer = Explainer::new(self.history, self.settings.origin);
        let mut observation = explainer.observe(task, time)?;
        observation.each_stack(&mut |index| self.ids.replace(index, &explainer.stacks, purpose));
        Some(observation)
    }
}

#[derive(Default)]
pub struct Stalls {
    /// A thread that has ended no longer has its id in the update.
    own_tids: BTreeMap<ThreadId, u32>,
    lanes: BTreeMap<SeriesId, SlowTicks>,
    /// How many slow ticks ended while the observer was held up.
    pub unobserved: u64,
}

impl Stalls {
    pub fn explain(
        &mut self,
        update: &mut Update,
        clock: Clock,
        inferred: &Publisher,
        context: &mut Context<'_>,
    ) {
        self.own_tids
            .extend(update.threads.iter().filter_map(|(id, thread)| Some((*id, thread.tid?))));
        let (settings, history) = (context.settings, context.history);
        let tasks =
            history.threads_of(settings.pid).filter_map(|(task, it)| Some((it.own_tid?, task)));
        let (tasks, since): (BTreeMap<u32, TaskId>, _) =
            (tasks.collect(), settings.since_origin(context.covered.start));
        let mut observe = |thread: ThreadId, time: Range<Time>, reason: Reason| {
            let time = settings.boot_time(time.start)..settings.boot_time(time.end);
            let is_baseline = reason == Reason::Baseline;
            if time.end > context.covered.end {
                self.unobserved += u64::from(!is_baseline);
                return None;
            }
            let purpose = if is_baseline { Purpose::Context } else { Purpose::Stall };
            let observation =
                context.observe(*tasks.get(self.own_tids.get(&thread)?)?, &time, purpose)?;
            Some(Observation { is_baseline, ..observation })
        };
        for (lane, ticks) in &mut update.ticks {
            let shortest =
                if inferred.is_estimated(*lane) { SHORTEST_POLLED_PASS } else { Nanos::ZERO };
            let chosen = self.lanes.entry(*lane).or_default().choose(&ticks.0, clock, since);
            for (index, reason, time) in
                chosen.into_iter().filter(|(.., time)| time.end - time.start >= shortest)
            {
                let tick = &mut ticks.0[index];
                let slot = if reason == Reason::StartedLate {
                    &mut tick.observed_start
                } else {
                    &mut tick.observed
                };
                *slot = observe(lane.thread, time, reason).map(Arc::new);
            }
        }
        let mut long: Vec<_> =
            update.lone_scopes.iter().filter(|it| it.depth == 0 && it.start_ns >= since).collect();
        long.retain(|scope| scope.duration_ns >= SHORTEST_OBSERVED_SCOPE);
        long.sort_by_key(|scope| std::cmp::Reverse(scope.duration_ns));
        for scope in long.into_iter().take(MOST_OBSERVED_SCOPES) {
            let observation = observe(scope.thread, scope.start_ns..scope.end_ns(), Reason::Slow);
            update.observed_scopes.extend(observation.map(|it| (scope.thread, it)));
        }
    }
}
