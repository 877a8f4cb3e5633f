//! Judges a tick by what the observer saw of it.

use super::collections;
use super::functions::{self, FunctionTime, Place};
use super::kinds::{Cause, CauseDetail, CauseKind, SLOWEST_FAULT_NS, within};
use super::waits;
use crate::{Model, Step, Usual};
use profmon_units::{Nanos, counted};
use profmon_update::label::Label;
use profmon_update::{Activity, Competitor, Observation, Portion, StoppedBy, Wait, WaitKind};
use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::Arc;

/// A spinning disk takes this long to fetch a page.
const SLOWEST_MAJOR_FAULT_NS: Nanos = Nanos(10_000_000);
const FASTEST_MAJOR_FAULT_NS: Nanos = Nanos(40_000);
/// A thread that is preempted runs a little longer too, since its caches are cold.
const SHORTEST_EXTRA_WORK_NS: Nanos = Nanos(4_000_000);
/// Beyond this, the crowd is the larger fault.
const MOST_WAITING_PER_WORK: u64 = 16;
/// Less than this may be interrupts, or a difference between two measures of the usual tick.
const SHORTEST_THEFT_NS: Nanos = Nanos(4_000_000);
const MANY_WAITS: usize = 16;
const COMPETITORS_NAMED: usize = 3;
const ACTIVITIES: [Activity; 5] = [
    Activity::Unknown,
    Activity::Stopped,
    Activity::Runnable,
    Activity::Blocked,
    Activity::Running,
];

/// What the usual tick does, to be subtracted from a slow one. The default subtracts nothing.
#[derive(Default)]
pub struct Baseline<'a> {
    ticks: &'a [Arc<Observation>],
    /// Where no usual tick was observed, the most that one can be running and blocked.
    running_ns: Nanos,
    blocked_ns: Nanos,
}

impl<'a> Baseline<'a> {
    pub fn of(usual: &'a Usual) -> Self {
        let cpu_ns = usual.usage.map(|usage| usage.cpu_ns);
        Self {
            ticks: &usual.observed,
            running_ns: cpu_ns.unwrap_or(usual.duration_ns),
            blocked_ns: usual.duration_ns - cpu_ns.unwrap_or_default(),
        }
    }

    fn time_in(&self, activity: Activity) -> Nanos {
        let known = self
            .ticks
            .iter()
            .filter(|tick| tick.time_in(Activity::Unknown) < tick.duration_ns() / 4);
        let mut times: Vec<Nanos> = known.map(|tick| tick.time_in(activity)).collect();
        times.sort_unstable();
        times.get(times.len() / 2).copied().unwrap_or(match activity {
            Activity::Running => self.running_ns,
            Activity::Blocked => self.blocked_ns,
            _ => Nanos::ZERO,
        })
    }

    fn portions(&self, activity: Activity) -> impl Iterator<Item = &Portion> {
        self.ticks.iter().flat_map(move |tick| portions(tick, activity))
    }

    /// From a sum over all baseline ticks to the share of one.
    fn per_tick(&self, sum_ns: Nanos) -> Nanos {
        sum_ns.checked_div(self.ticks.len() as u64).unwrap_or_default()
    }
}

fn portions(
    observation: &Observation,
    activity: Activity,
) -> impl Iterator<Item = &Portion> + Clone {
    observation.portions.iter().filter(move |portion| portion.activity == activity)
}

/// What the probe has counted in a tick beyond the usual.
#[derive(Clone, Copy, Default)]
pub struct Surplus {
    pub faults: u64,
    pub cpu_ns: Option<Nanos>,
}

/// The observer knows of stolen time only between its readings. The probe's count of CPU time leaves
/// it out for the whole tick.
fn stolen_ns(observation: &Observation, more_running_ns: Nanos, surplus: Surplus) -> Nanos {
    let uncharged_ns = surplus.cpu_ns.map(|cpu_ns| more_running_ns - cpu_ns);
    let uncharged_ns = uncharged_ns.filter(|ns| observation.is_exact && *ns > SHORTEST_THEFT_NS);
    uncharged_ns.unwrap_or_default().max(observation.stolen_ns)
}

/// As `explain`, where there is nothing usual to compare with.
pub fn explain_whole(
    observation: &Observation,
    scope: Option<&str>,
    model: &Model,
) -> Option<Cause> {
    explain(observation, &Baseline::default(), Surplus::default(), scope, model)
}

/// None if the observer missed most of the excess. `scope` names the place where no stack does.
pub fn explain(
    observation: &Observation,
    baseline: &Baseline<'_>,
    surplus: Surplus,
    scope: Option<&str>,
    model: &Model,
) -> Option<Cause> {
    let excess_in = |activity| observation.time_in(activity) - baseline.time_in(activity);
    let total_ns: Nanos = ACTIVITIES.into_iter().map(excess_in).sum();
    if let Some(cause) = collections::explain(observation, total_ns, model) {
        return Some(Cause { reason: cause.sentence.clone(), ..cause });
    }
    let main = ACTIVITIES.into_iter().max_by_key(|activity| excess_in(*activity))?;
    let own = [Activity::Blocked, Activity::Running];
    let stolen_ns = stolen_ns(observation, excess_in(Activity::Running), surplus);
    let main = match main {
        Activity::Runnable if is_crowded_work(observation, baseline, stolen_ns) => {
            own.into_iter().max_by_key(|activity| excess_in(*activity))?
        }
        // A stop also lengthens the wait that it interrupts.
        _ if excess_in(Activity::Stopped) > total_ns / 3 => Activity::Stopped,
        main => main,
    };
    let is_disk = main == Activity::Running
        && excess_in(Activity::Blocked) > own.into_iter().map(excess_in).sum::<Nanos>() / 20
        && is_work_for_the_disk(observation, excess_in(main), model);
    let main = if is_disk { Activity::Blocked } else { main };
    let excess_ns = Some(excess_in(main)).filter(|&ns| ns > Nanos::ZERO)?;
    let is_most = |ns: Nanos| ns >= excess_ns / 2;
    let mut cause = match main {
        Activity::Stopped => {
            lost_cpu(CauseDetail::Stopped, "stopped", "stopped by a signal or a debugger")
        }
        _ if is_most(frozen_ns(observation, model)) => {
            lost_cpu(CauseDetail::Stopped, "frozen", "frozen with its cgroup")
        }
        Activity::Runnable | Activity::Unknown if is_most(observation.throttled_ns) => {
            lost_cpu(CauseDetail::Throttled, "throttled", "throttled by its cgroup's CPU quota")
        }
        Activity::Running if is_most(stolen_ns) => lost_cpu(
            CauseDetail::Hypervisor,
            "held up by the hypervisor",
            "the hypervisor took the CPU away",
        ),
        Activity::Unknown => return None,
        Activity::Runnable => competition(observation, excess_ns, model),
        Activity::Blocked => blocked(observation, baseline, excess_ns, scope, model),
        Activity::Running => {
            running(observation, baseline, excess_ns, surplus.faults, scope, model)
        }
    };
    cause.reason.clone_from(&cause.sentence);
    let others = [
        (Activity::Running, "more on the CPU"),
        (Activity::Blocked, "blocked"),
        (Activity::Runnable, "waiting for a CPU"),
    ];
    let matters = |it: Activity| it != main && excess_in(it) > total_ns / 4;
    for (activity, words) in others.into_iter().filter(|(it, _)| matters(*it)) {
        let _ = write!(cause.sentence, "; also {} {words}", excess_in(activity));
    }
    Some(cause)
}

/// On a busy machine, a thread waits for a CPU for several times as long as it runs. Without its extra
/// work, a tick would then have been over before most of that wait.
fn is_crowded_work(observation: &Observation, baseline: &Baseline<'_>, stolen_ns: Nanos) -> bool {
    let usual_ns = baseline.time_in(Activity::Running);
    let more_ns = observation.time_in(Activity::Running) - usual_ns - stolen_ns;
    more_ns > SHORTEST_EXTRA_WORK_NS.max(usual_ns)
        && more_ns > observation.time_in(Activity::Runnable) / MOST_WAITING_PER_WORK
        && observation.throttled_ns < more_ns
}

/// A fast disk answers in less time than the kernel takes to ask it. The disk is still the cause.
fn is_work_for_the_disk(observation: &Observation, running_ns: Nanos, model: &Model) -> bool {
    let is_on_disk = |it: &&Portion| {
        waits::wait_noun(it.wait.as_ref(), it.stack, model).0 == Some(CauseDetail::Disk)
    };
    let on_disk = portions(observation, Activity::Blocked).filter(is_on_disk);
    let in_user_space = portions(observation, Activity::Running)
        .filter(|it| it.stack.is_some() && !it.is_in_kernel);
    let on_disk_ns: Nanos = on_disk.map(|it| it.duration_ns).sum();
    let in_user_space_ns: Nanos = in_user_space.map(|it| it.duration_ns).sum();
    // Time in the kernel between many waits that nobody saw is I/O too, although of no known kind.
    let waits = observation.phases.iter().filter(|(activity, _)| *activity == Activity::Blocked);
    let is_unseen_io =
        waits.count() >= 4 && portions(observation, Activity::Blocked).all(|it| it.wait.is_none());
    is_paging(observation, running_ns)
        || (on_disk_ns > running_ns / 8 || is_unseen_io) && in_user_space_ns < running_ns / 2
}

fn is_paging(observation: &Observation, excess_ns: Nanos) -> bool {
    observation.major_faults * FASTEST_MAJOR_FAULT_NS > excess_ns / 4
}

/// A frozen thread looks like a sleeping one.
fn frozen_ns(observation: &Observation, model: &Model) -> Nanos {
    let (start_ns, end_ns) =
        (observation.start_ns, observation.start_ns + observation.duration_ns());
    let frozen = model.stops.iter().filter(|stop| stop.value == StoppedBy::Freezer);
    frozen.map(|stop| stop.end_ns.min(end_ns) - stop.start_ns.max(start_ns)).sum()
}

fn lost_cpu(detail: CauseDetail, headline: &str, sentence: &str) -> Cause {
    Cause {
        kind: CauseKind::Preempted,
        detail: Some(detail),
        ..Cause::unknown(headline, sentence.to_owned())
    }
}

fn competition(observation: &Observation, excess_ns: Nanos, model: &Model) -> Cause {
    let seen_ns: Nanos = observation.competitors.iter().map(|it| it.cpu_ns).sum();
    // A thread that ran briefly is not to blame for a wait whose larger part was not seen.
    let busiest_ns = observation.competitors.first().map_or(Nanos::ZERO, |it| it.cpu_ns);
    let matters = |it: &&Competitor| seen_ns >= excess_ns / 3 && it.cpu_ns >= busiest_ns / 4;
    let named = observation.competitors.iter().filter(matters).take(COMPETITORS_NAMED);
    let named: Vec<String> = named
        .map(|it| {
            let owner = if it.pid == model.process.pid {
                "thread".to_owned()
            } else {
                format!("process {}", it.pid)
            };
            format!("{owner} \"{}\" ({})", it.name, it.cpu_ns)
        })
        .collect();
    let Some(first) = observation.competitors.first().filter(|_| !named.is_empty()) else {
        return Cause {
            detail: None,
            ..lost_cpu(
                CauseDetail::Competition,
                "preempted",
                "waiting for a CPU; who had it was not seen",
            )
        };
    };
    let has_more = observation.competitors.iter().filter(matters).count() > named.len();
    let more = if has_more { " and others" } else { "" };
    let sentence = format!("waiting for a CPU that went to {}{more}", named.join(", "));
    let cause =
        lost_cpu(CauseDetail::Competition, &format!("preempted by \"{}\"", first.name), &sentence);
    Cause { competitors: observation.competitors.clone(), ..cause }
}

fn blocked(
    observation: &Observation,
    baseline: &Baseline<'_>,
    excess_ns: Nanos,
    scope: Option<&str>,
    model: &Model,
) -> Cause {
    // Waits are alike if they were reached through the same functions. Without stacks, by their kind.
    let key = |portion: &Portion| -> Option<(Vec<Label>, Option<u8>)> {
        match portion.stack {
            Some(stack) => Some((model.stack(stack).iter().map(Step::function).collect(), None)),
            None => Some((Vec::new(), Some(portion.wait.as_ref()?.kind as u8))),
        }
    };
    let mut groups: BTreeMap<_, (Nanos, Nanos, &Portion)> = BTreeMap::new();
    for (key, portion) in
        portions(observation, Activity::Blocked).filter_map(|it| Some((key(it)?, it)))
    {
        groups.entry(key).or_insert((Nanos::ZERO, Nanos::ZERO, portion)).0 += portion.duration_ns;
    }
    for portion in baseline.portions(Activity::Blocked) {
        if let Some(group) = key(portion).and_then(|key| groups.get_mut(&key)) {
            group.1 += portion.duration_ns;
        }
    }
    let waits = groups.into_values();
    let waits: Vec<_> = waits
        .map(|(own_ns, usual_ns, longest)| (own_ns - baseline.per_tick(usual_ns), longest))
        .collect();
    let Some(portion) = main_wait(&waits, observation, excess_ns, model) else {
        if observation.major_faults * SLOWEST_MAJOR_FAULT_NS >= excess_ns {
            return major_faults(observation, None, scope, model);
        }
        let sentence = "blocked; no single wait that was seen explains it".to_owned();
        return Cause {
            kind: CauseKind::Blocked,
            ..Cause::unknown(&within("blocked", scope), sentence)
        };
    };
    let place = portion.stack.map(Place::whole);
    let function = place.and_then(|place| place.function(model));
    let headline = within(&waits::headline(portion, model), function.as_deref().or(scope));
    // The wait for one page can be over before the observer has looked at it.
    if portion.wait.as_ref().is_none_or(|wait| *wait == Wait::default())
        && is_paging(observation, excess_ns)
    {
        return major_faults(observation, place, scope, model);
    }
    let is_fault = portion.wait.as_ref().is_some_and(|wait| wait.kind == WaitKind::MajorFault);
    Cause {
        kind: if is_fault { CauseKind::Faults } else { CauseKind::Blocked },
        detail: waits::wait_noun(portion.wait.as_ref(), portion.stack, model).0,
        place,
        wait: Some(portion.clone()),
        ..Cause::unknown(&headline, waits::describe_wait(portion, model))
    }
}

/// The longest of `waits`, each of which comes with its excess. None if its kind explains too little.
fn main_wait<'a>(
    waits: &[(Nanos, &'a Portion)],
    observation: &Observation,
    excess_ns: Nanos,
    model: &Model,
) -> Option<&'a Portion> {
    let kind = |it: &Portion| waits::wait_noun(it.wait.as_ref(), it.stack, model).0;
    let &(_, longest) = waits.iter().max_by_key(|(ns, _)| *ns)?;
    let is_alike =
        |it: &Portion| std::ptr::eq(it, longest) || kind(it).is_some() && kind(it) == kind(longest);
    let alike_ns: Nanos = waits.iter().filter(|(_, it)| is_alike(it)).map(|(ns, _)| *ns).sum();
    // Of many brief waits only some are seen. If those are all of one kind, they stand for the rest.
    let count = observation.phases.iter().filter(|it| it.0 == Activity::Blocked).count();
    let is_sample = count >= MANY_WAITS && waits.iter().all(|(_, it)| is_alike(it));
    (alike_ns >= excess_ns / if is_sample { 8 } else { 3 }).then_some(longest)
}

fn major_faults(
    observation: &Observation,
    place: Option<Place>,
    scope: Option<&str>,
    model: &Model,
) -> Cause {
    let in_kernel = observation.portions.iter().filter(|it| it.is_in_kernel);
    let place = place.or_else(|| { in_kernel }.find_map(|it| it.stack.map(Place::whole)));
    let (kind, function) = (CauseKind::Faults, place.and_then(|place| place.function(model)));
    let line = place.and_then(|place| place.function_and_line(model));
    let sentence = within(&counted(observation.major_faults, "major page fault"), line.as_deref());
    Cause {
        kind,
        detail: Some(CauseDetail::Disk),
        place,
        ..Cause::unknown(&kind.headline(function.as_deref().or(scope)), sentence)
    }
}

fn running(
    observation: &Observation,
    baseline: &Baseline<'_>,
    excess_ns: Nanos,
    more_faults: u64,
    scope: Option<&str>,
    model: &Model,
) -> Cause {
    let samples = portions(observation, Activity::Running);
    let time_of = |is_it: fn(&&Portion) -> bool| {
        samples.clone().filter(is_it).map(|it| it.duration_ns).sum::<Nanos>()
    };
    let (sampled_ns, kernel_ns) = (time_of(|it| it.stack.is_some()), time_of(|it| it.is_in_kernel));
    let (own, usual) = (
        FunctionTime::of(samples.clone(), model),
        FunctionTime::of(baseline.portions(Activity::Running), model),
    );
    let holding = |percent: u64| {
        let holds_it = |step: &Step<'_>| {
            let more_ns = own.get(step) - baseline.per_tick(usual.get(step));
            more_ns >= excess_ns.min(sampled_ns) * percent / 100
        };
        functions::deepest(samples.clone(), holds_it, model)
    };
    // A few samples from a small part of the excess could have hit anything.
    let place =
        holding(50).filter(|_| sampled_ns - baseline.time_in(Activity::Running) >= excess_ns / 3);

    let faults = observation.page_faults.max(more_faults);
    let is_in_user_space = time_of(|it| it.stack.is_some() && !it.is_in_kernel)
        - baseline.time_in(Activity::Running)
        > excess_ns * 3 / 4;
    if is_paging(observation, excess_ns) && !is_in_user_space {
        return major_faults(observation, place, scope, model);
    }
    let (kind, detail, what) = if faults * SLOWEST_FAULT_NS > excess_ns && !is_in_user_space {
        (CauseKind::Faults, None, counted(faults, "page fault"))
    } else if kernel_ns >= excess_ns / 2 {
        (CauseKind::Work, Some(CauseDetail::Kernel), "more work in the kernel".to_owned())
    } else {
        (CauseKind::Work, None, "more work on the CPU".to_owned())
    };
    // The function that holds nearly all of the excess often says more than its busiest callee.
    let function = place.and_then(|place| place.function(model));
    let outer = holding(85).and_then(|place| place.function(model));
    let outer = outer.filter(|outer| Some(outer) != function.as_ref());
    let below_outer = |inner: String| match &outer {
        Some(outer) => format!("{outer} › {inner}"),
        None => inner,
    };
    let line = place.and_then(|place| place.function_and_line(model)).map(below_outer);
    let (sentence, function) = (within(&what, line.as_deref()), function.map(below_outer));
    Cause {
        kind,
        detail,
        place,
        ..Cause::unknown(&kind.headline(function.as_deref().or(scope)), sentence)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use profmon_units::MILLISECOND;

    fn detail_of(
        running_ms: u64,
        runnable_ms: u64,
        cpu_ms: u64,
    ) -> (CauseKind, Option<CauseDetail>) {
        let times = [(Activity::Running, running_ms), (Activity::Runnable, runnable_ms)];
        let portion = |(activity, ms): (Activity, u64)| Portion {
            activity,
            duration_ns: ms * MILLISECOND,
            ..Portion::default()
        };
        let portions = times.into_iter().map(portion).collect();
        let observation = Observation { portions, is_exact: true, ..Observation::default() };
        let surplus = Surplus { faults: 0, cpu_ns: Some(cpu_ms * MILLISECOND) };
        let cause = explain(&observation, &Baseline::default(), surplus, None, &Model::default());
        cause.map(|it| (it.kind, it.detail)).unwrap()
    }

    #[test]
    fn time_on_a_cpu_that_the_thread_was_not_charged_for_is_no_work() {
        assert_eq!(detail_of(30, 0, 29).0, CauseKind::Work);
        assert_eq!(detail_of(30, 0, 2), (CauseKind::Preempted, Some(CauseDetail::Hypervisor)));
        assert_eq!(detail_of(14, 50, 14).0, CauseKind::Work);
        assert_eq!(detail_of(14, 50, 1), (CauseKind::Preempted, None));
    }
}
