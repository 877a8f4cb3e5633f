//! Divides the running time and the blocked time of a stretch among the stacks that were seen.

use super::spans::{Span, overlap};
use crate::events::{Sample, SampleKind};
use crate::history::{History, SeenWait, Thread};
use profmon_units::{BootTime, MILLISECOND, Nanos};
use profmon_update::{Activity, Stack};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

const MOST_RUNNING_STACKS: usize = 64;
/// The stack of a context switch is taken at most this long before the switch's own record, or after it.
const SWITCH_STACK_LEAD: Nanos = Nanos(200_000);
const SWITCH_STACK_LAG: Nanos = Nanos(20_000);
const RETRY_TAKES: Nanos = Nanos(100_000);
/// A wait that is shorter than this is seen only by chance.
const BRIEF_WAIT: Nanos = MILLISECOND.times(3);

/// A stack, and whether the thread was in the kernel.
pub type RunningIn = (Option<Stack>, bool);

/// Running time by stack, the longest first. Time that was not sampled is left out. `stolen` is the
/// part of it that the hypervisor is known to have taken.
pub fn running(
    thread: &Thread,
    time: &Range<BootTime>,
    spans: &[Span],
    stolen: Nanos,
) -> Vec<(RunningIn, Nanos)> {
    let running: Vec<&Span> =
        spans.iter().filter(|span| span.activity == Activity::Running).collect();
    let (mut samples, mut sampled, mut longest_period) = (Vec::new(), Nanos::ZERO, Nanos::ZERO);
    for (stretch, period) in thread.periods_in(time) {
        sampled += running.iter().map(|span| overlap(&span.time, &stretch)).sum();
        samples.extend(thread.samples_in(&stretch, SampleKind::Clock).map(|(_, it)| (it, period)));
        longest_period = longest_period.max(period);
    }
    let covered: Nanos = samples.iter().map(|(_, period)| *period).sum();
    // Without privilege, the clock takes no samples while the thread is in the kernel.
    let sees_kernel = thread.samples.back().is_some_and(|(_, sample)| sample.sees_kernel);
    // Stolen time has no samples either, and only a part of it is known.
    let in_kernel = Some(sampled - covered)
        .filter(|&it| !sees_kernel && it > (longest_period * 2).max(sampled / 4).max(stolen * 4));
    let scale = (sampled - in_kernel.unwrap_or_default()).share_of(covered).min(2.0);
    let mut totals: BTreeMap<RunningIn, Nanos> = BTreeMap::new();
    for (sample, period) in samples {
        *totals.entry((Some(sample.stack.clone()), sample.is_in_kernel)).or_default() +=
            Nanos((period.as_f64() * scale) as u64);
    }
    if let Some(in_kernel) = in_kernel {
        let stacks = faulting_stacks(thread, time, in_kernel);
        let share = in_kernel / stacks.len() as u64;
        for stack in stacks {
            *totals.entry((stack, true)).or_default() += share;
        }
    }
    let unsampled = running.iter().map(|span| span.duration()).sum::<Nanos>() - sampled;
    for (place, duration) in without_own_clock(thread, time, unsampled) {
        *totals.entry(place).or_default() += duration;
    }
    longest_first(totals)
}

/// The sampled running time of all threads of a process, by stack.
pub fn running_in_process(
    history: &History,
    pid: u32,
    time: &Range<BootTime>,
) -> Vec<(RunningIn, Nanos)> {
    let mut totals: BTreeMap<RunningIn, Nanos> = BTreeMap::new();
    for (_, thread) in history.threads_of(pid) {
        // Several clocks may have sampled the same time, so only the one that covers most counts.
        let kinds = [SampleKind::Busy, SampleKind::ProcessClock, SampleKind::Clock];
        let covered = |kind: &SampleKind| {
            thread.samples_in(time, *kind).map(|(_, it)| it.stands_for).sum::<Nanos>()
        };
        let best = kinds.into_iter().max_by_key(covered);
        for (_, sample) in best.into_iter().flat_map(|kind| thread.samples_in(time, kind)) {
            *totals.entry((Some(sample.stack.clone()), false)).or_default() += sample.stands_for;
        }
    }
    longest_first(totals)
}

fn longest_first(mut totals: BTreeMap<RunningIn, Nanos>) -> Vec<(RunningIn, Nanos)> {
    loop {
        let mut sorted: Vec<_> = std::mem::take(&mut totals).into_iter().collect();
        sorted.sort_by_key(|(_, duration)| Reverse(*duration));
        if sorted.len() <= MOST_RUNNING_STACKS {
            return sorted;
        }
        // The time of the rarer stacks goes to their callers.
        for (rank, ((stack, is_in_kernel), duration)) in sorted.into_iter().enumerate() {
            let caller = |it: Stack| Some(Stack { addresses: it.addresses.get(1..)?.into(), ..it });
            let stack = if rank < MOST_RUNNING_STACKS / 2 { stack } else { stack.and_then(caller) };
            *totals.entry((stack, is_in_kernel)).or_default() += duration;
        }
    }
}

/// Divides the running time in which the thread's own clock was off among the kernel's samples.
fn without_own_clock(
    thread: &Thread,
    time: &Range<BootTime>,
    unsampled: Nanos,
) -> Vec<(RunningIn, Nanos)> {
    let with_clock = thread.periods_in(time);
    let samples = thread.samples_in(time, SampleKind::Busy);
    let samples: Vec<_> =
        samples.filter(|(at, _)| !with_clock.iter().any(|(it, _)| it.contains(at))).collect();
    let covered: Nanos = samples.iter().map(|(_, it)| it.stands_for).sum();
    let scale = unsampled.share_of(covered).min(2.0);
    let share = |(_, it): &(_, Sample)| {
        ((Some(it.stack.clone()), it.is_in_kernel), Nanos((it.stands_for.as_f64() * scale) as u64))
    };
    samples.into_iter().map(share).collect()
}

/// The stacks of page faults, if there were enough of them to explain this much time in the kernel.
fn faulting_stacks(
    thread: &Thread,
    time: &Range<BootTime>,
    in_kernel: Nanos,
) -> Vec<Option<Stack>> {
    let of_kind = |kind| -> Vec<_> {
        thread.samples_in(time, kind).map(|(_, sample)| Some(sample.stack.clone())).collect()
    };
    let mut lists = [SampleKind::MajorFault, SampleKind::PageFault].into_iter().map(of_kind);
    lists.find(|it| it.len() as u64 * 6 * MILLISECOND >= in_kernel).unwrap_or_else(|| vec![None])
}

/// Blocked time that belongs to one wait, or to waits that are alike.
pub struct WaitGroup<'a> {
    /// None if only the stack is known.
    pub wait: Option<&'a SeenWait>,
    pub stack: Option<&'a Stack>,
    pub duration: Nanos,
    pub longest: Range<BootTime>,
    /// In the order of their starts.
    pub times: Vec<Range<BootTime>>,
}

fn is_timed_futex(wait: &SeenWait) -> bool {
    wait.blocked.futex.is_some() && wait.blocked.has_timeout
}

/// Blocked time by wait, the longest first. Time in waits that were not seen is left out.
pub fn blocked<'a>(thread: &'a Thread, spans: &[Span]) -> Vec<WaitGroup<'a>> {
    let mut groups: Vec<WaitGroup<'a>> = Vec::new();
    let mut add = |wait: Option<&'a SeenWait>, stack: Option<&'a Stack>, time: Range<BootTime>| {
        let duration = time.end - time.start;
        // Where the waker is known, the holder that the lock named at some moment does not matter.
        let has_waker = thread.waker_at(time.end).is_some();
        let is_same = |(one, other): (&SeenWait, &SeenWait)| {
            one.blocked.is_like(&other.blocked)
                || has_waker
                    && one.blocked.futex.is_some()
                    && one.blocked.futex == other.blocked.futex
        };
        // A wait that was told only afterwards lacks the frames of a runtime.
        let is_repeated = |(one, other): (&SeenWait, &SeenWait)| {
            one.is_over != other.is_over
                && is_timed_futex(one)
                && one.blocked.futex == other.blocked.futex
        };
        let is_alike = |it: &&mut WaitGroup<'a>| {
            it.stack == stack && it.wait.zip(wait).is_none_or(is_same)
                || it.wait.zip(wait).is_some_and(is_repeated)
        };
        let Some(alike) = groups.iter_mut().find(is_alike) else {
            let times = vec![time.clone()];
            return groups.push(WaitGroup { wait, stack, duration, longest: time, times });
        };
        alike.duration += duration;
        alike.times.insert(alike.times.partition_point(|it| it.start <= time.start), time.clone());
        let rank = |wait: Option<&SeenWait>, time: &Range<BootTime>| {
            (wait.map(|it| !it.is_over), time.end - time.start)
        };
        if alike.wait.is_none() || rank(wait, &time) > rank(alike.wait, &alike.longest) {
            (alike.wait, alike.stack, alike.longest) = (wait, stack, time);
        }
    };
    let (mut brief_waits, mut unseen) = (Vec::new(), Vec::new());
    let mut timed_out: Option<&SeenWait> = None;
    for span in spans {
        if span.activity != Activity::Blocked {
            timed_out
                .take_if(|_| span.activity != Activity::Runnable && span.duration() > RETRY_TAKES);
            continue;
        }
        let first = thread.waits.partition_point(|wait| wait.last_seen < span.time.start);
        let waits = thread.waits.range(first..).take_while(|wait| wait.first_seen <= span.time.end);
        let mut waits: Vec<&SeenWait> = waits.collect();
        // A quick description of a wait is followed by a thorough one, which replaces it.
        waits.dedup_by(|later, earlier| {
            let is_better = later.blocked.slices == earlier.blocked.slices
                && later.blocked.slices > 0
                && (earlier.blocked.blocker.is_none() || thread.waker_at(span.time.end).is_some());
            *earlier = if is_better { later } else { earlier };
            is_better
        });
        // A thread whose wait has timed out and that blocks again at once is still in the same call.
        waits.extend(timed_out.filter(|_| waits.is_empty()));
        let is_timeout = span.is_exact && thread.waker_at(span.time.end).is_none();
        timed_out = waits.last().copied().filter(|it| is_timeout && is_timed_futex(it));
        let mut start = span.time.start;
        for (index, wait) in waits.iter().enumerate() {
            let next = waits.get(index + 1).map(|next| wait.last_seen.midpoint(next.first_seen));
            let end = next.unwrap_or(span.time.end).clamp(start, span.time.end);
            add(Some(wait), wait.blocked.stack.as_ref(), std::mem::replace(&mut start, end)..end);
            let is_brief = span.duration() < BRIEF_WAIT || wait.first_seen == wait.last_seen;
            brief_waits.extend(is_brief.then_some(*wait));
        }
        unseen.extend(waits.is_empty().then_some(span));
    }
    for span in unseen {
        let before = span.time.start - SWITCH_STACK_LEAD
            ..span.time.end.min(span.time.start + SWITCH_STACK_LAG);
        let switch = thread.samples_in(&before, SampleKind::Switch).last().map(|(_, it)| &it.stack);
        // In a burst of brief waits, those that polling happens to hit stand for their neighbours.
        let distance = |wait: &&&SeenWait| {
            (wait.first_seen - span.time.end).max(span.time.start - wait.first_seen)
        };
        let nearest = brief_waits.iter().min_by_key(distance);
        let neighbour =
            nearest.filter(|it| span.duration() < BRIEF_WAIT && distance(it) < 3 * BRIEF_WAIT);
        match neighbour.filter(|wait| switch.is_none() || switch == wait.blocked.stack.as_ref()) {
            Some(wait) => add(Some(wait), wait.blocked.stack.as_ref(), span.time.clone()),
            None if switch.is_some() => add(None, switch, span.time.clone()),
            None => {}
        }
    }
    groups.sort_by_key(|group| Reverse(group.duration));
    groups
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_without_samples_is_not_put_down_to_the_kernel_while_the_hypervisor_steals() {
        let (time, mut thread) = (BootTime(0)..BootTime(200 * MILLISECOND.0), Thread::default());
        thread.periods.push(time.start, Some(MILLISECOND));
        let sample = Sample {
            kind: SampleKind::Clock,
            is_in_kernel: false,
            sees_kernel: false,
            stands_for: MILLISECOND,
            stack: Stack::default(),
        };
        (1..=50).for_each(|ms| thread.samples.push(time.start + ms * MILLISECOND, sample.clone()));
        let span =
            Span { time: time.clone(), activity: Activity::Running, is_exact: true, cpu: None };
        let in_kernel = |stolen_ms: u64| {
            let all = running(&thread, &time, std::slice::from_ref(&span), stolen_ms * MILLISECOND);
            all.iter().filter(|(place, _)| place.1).map(|(_, time)| *time).sum::<Nanos>()
        };
        assert_eq!([0, 75].map(in_kernel), [150 * MILLISECOND, Nanos::ZERO]);
    }
}
