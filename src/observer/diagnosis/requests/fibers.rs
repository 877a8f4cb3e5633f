//! Explains a request by its task, where a runtime parks tasks and moves them from thread to thread.

use crate::diagnosis::explain::Explainer;
use crate::events::{Fiber, FiberState, Serving};
use crate::history::History;
use profmon_units::{BootTime, Nanos};
use profmon_update::label::Label;
use profmon_update::{Activity, Observation, Party, Portion, Role, Wait};
use std::ops::Range;

/// A time in which the task was in one state.
pub struct Stretch<'a> {
    pub time: Range<BootTime>,
    state: &'a FiberState,
    /// Each holder of its lock, with the time for which that was seen.
    holders: Vec<(&'a Fiber, Nanos)>,
}

/// Each look at the connection's task stands for the time that is nearest to it.
pub fn stretches<'a>(
    connection: u64,
    time: &Range<BootTime>,
    history: &'a History,
) -> Vec<Stretch<'a>> {
    let looks: Vec<_> =
        history.fibers.get(&connection).into_iter().flat_map(|it| it.during(time)).collect();
    let (mut all, mut start) = (Vec::<Stretch<'a>>::new(), time.start);
    for (index, (at, Serving { fiber, holder })) in looks.iter().enumerate() {
        let end = looks.get(index + 1).map_or(time.end, |next| at.midpoint(next.0));
        if all.last().is_none_or(|last| *last.state != fiber.state) {
            all.push(Stretch { time: start..end, state: &fiber.state, holders: Vec::new() });
        }
        if let Some(last) = all.last_mut() {
            last.time.end = end;
            last.holders.extend(holder.iter().map(|it| (it, end - start)));
        }
        start = end;
    }
    all
}

impl Stretch<'_> {
    /// The task that had the lock for longest.
    pub fn holder(&self) -> Option<&Fiber> {
        let total = |one: &Fiber| {
            self.holders.iter().filter(|it| it.0 == one).map(|it| it.1).sum::<Nanos>()
        };
        let mut distinct: Vec<&Fiber> = self.holders.iter().map(|it| it.0).collect();
        distinct.dedup();
        distinct.into_iter().max_by_key(|it| total(it))
    }

    /// `request` is the one that the holder was serving.
    pub fn observe(
        &self,
        pid: u32,
        request: Option<Label>,
        threads: &mut Explainer<'_>,
    ) -> Option<Observation> {
        let mut seen = observe(self.state, &self.time, threads)?;
        if let Some(holder) = self.holder() {
            let own = observe(&holder.state, &self.time, threads)
                .and_then(|it| it.portions.into_iter().next());
            let Portion { activity, stack, wait, chain, .. } = own.unwrap_or_default();
            let party = Party {
                role: Role::Holder,
                name: holder.name.clone(),
                pid,
                activity,
                stack,
                wait,
                request,
                ..Party::default()
            };
            seen.portions.first_mut()?.chain = [party].into_iter().chain(chain).collect();
        }
        Some(seen)
    }
}

fn observe(
    state: &FiberState,
    time: &Range<BootTime>,
    threads: &mut Explainer<'_>,
) -> Option<Observation> {
    let (activity, stack, wait) = match state {
        FiberState::OnThread(task) => return threads.observe(*task, time),
        FiberState::Ready(stack) => (Activity::Runnable, stack, None),
        FiberState::Parked(stack, kind) => {
            (Activity::Blocked, stack, Some(Wait { kind: *kind, ..Wait::default() }))
        }
    };
    let (duration_ns, stack) = (time.end - time.start, threads.id_of(Some(stack)));
    let portions = vec![Portion { activity, duration_ns, stack, wait, ..Portion::default() }];
    Some(Observation { phases: vec![(activity, duration_ns)], portions, ..Observation::default() })
}
