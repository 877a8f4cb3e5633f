//! When one thread ran, was blocked, or waited for a CPU.
//!
//! Context switches give exact times, but those of perf do not say when a blocked thread was woken.
//! The scheduler's total of time spent waiting for a CPU supplies that. Where there are no context
//! switches, the sums of the kernel's programs give an estimate, or else the scheduler's totals and the
//! polled state do.

mod polled;
mod span;

pub use span::{LONGEST_GUESS, Span, overlap};

use crate::events::{State, Sums, Switch};
use crate::history::Thread;
use polled::{estimate, until_charged};
use profmon_units::{BootTime, Nanos};
use profmon_update::Activity;
use span::Readings;
use std::ops::Range;

/// A reading's time is taken after its state, so a state from before a wait can seem to be this far into it.
const STATE_LAG: Nanos = Nanos(200_000);

/// Consecutive spans that cover exactly `time`.
pub fn spans(thread: &Thread, time: &Range<BootTime>) -> Vec<Span> {
    let told = switched(thread, time);
    // The readings may lie far apart, and all context switches between them would have to be gone through.
    if is_whole(&told, thread, time) {
        return fill(time, told, &[]);
    }
    let (readings, summed) = (thread.readings.around(time), summed(thread, time));
    let (Some((first, _)), Some((last, _))) = (readings.first(), readings.last()) else {
        return fill(time, told, &summed);
    };
    let mut exact = switched(thread, &(time.start.min(*first)..time.end.max(*last)));
    mark_stops(&mut exact, &readings);
    let last_switch = thread.switches.back().map(|(at, _)| *at);
    let polled = estimate(thread, &until_charged(thread, readings.clone()), time);
    fill(time, with_wakeups(&exact, &readings, last_switch), &fill(time, summed, &polled))
}

/// Whether the spans cover all of `time`, and the wakeup at the end of each wait was told.
fn is_whole(spans: &[Span], thread: &Thread, time: &Range<BootTime>) -> bool {
    let is_woken = |at: BootTime| {
        thread.switches.during(&(at..at + Nanos(1))).any(|it| matches!(it.1, Switch::Woken(_)))
    };
    spans.iter().map(|span| overlap(&span.time, time)).sum::<Nanos>() == time.end - time.start
        && spans.iter().all(|span| span.activity != Activity::Blocked || is_woken(span.time.end))
}

/// The stretches whose states were only added up. The order of the states in each is made up.
fn summed(thread: &Thread, time: &Range<BootTime>) -> Vec<Span> {
    let mut spans = Vec::new();
    for &&(end, Sums { running, runnable, blocked }) in &thread.sums.around(time) {
        let length = running + runnable + blocked;
        let mut start = end - length;
        if length - overlap(&(start..end), time) > LONGEST_GUESS {
            continue;
        }
        let parts = [
            (Activity::Blocked, blocked),
            (Activity::Runnable, runnable),
            (Activity::Running, running),
        ];
        for (activity, duration) in parts.into_iter().filter(|part| part.1 > Nanos::ZERO) {
            spans.push(Span {
                time: start..start + duration,
                activity,
                is_exact: false,
                cpu: None,
            });
            start += duration;
        }
    }
    spans
}

/// The whole spans between context switches that touch `time`.
fn switched(thread: &Thread, time: &Range<BootTime>) -> Vec<Span> {
    let switches = &thread.switches;
    let span = |index: usize| {
        let ((start, switch), next) = (switches[index], switches.get(index + 1));
        let (activity, cpu) = match (switch, next.map(|(_, next)| *next)) {
            (Switch::In(_), _)
            | (Switch::RecordingBegins, Some(Switch::Blocked | Switch::Preempted(_))) => {
                (Activity::Running, None)
            }
            (Switch::Preempted(cpu), _) | (Switch::Woken(_), Some(Switch::In(cpu))) => {
                (Activity::Runnable, Some(cpu))
            }
            (Switch::Blocked, Some(Switch::In(cpu))) => (Activity::Blocked, Some(cpu)),
            (Switch::Blocked, _) => (Activity::Blocked, None),
            (Switch::Woken(_), _) => (Activity::Runnable, None),
            (Switch::Stopped, _) => (Activity::Stopped, None),
            (Switch::RecordingBegins | Switch::RecordingEnds, _) => return None,
        };
        let end = next.map_or(thread.ended.map_or(time.end, |end| end.max(start)), |(at, _)| *at);
        Some(Span { time: start..end, activity, is_exact: true, cpu })
    };
    let indexes = switches.count_until(time.start).saturating_sub(1)..switches.len();
    indexes.take_while(|&index| switches[index].0 < time.end).filter_map(span).collect()
}

/// The time that the thread had a CPU but was not charged for, because the hypervisor had taken
/// that CPU away. The scheduler's total lags by up to `scheduler_tick`.
pub fn stolen(thread: &Thread, time: &Range<BootTime>, scheduler_tick: Nanos) -> Nanos {
    let readings = thread.readings.around(time);
    let Some((first, last)) = readings.first().zip(readings.last()) else { return Nanos::ZERO };
    let covered = first.0.max(time.start)..last.0.min(time.end);
    let running =
        switched(thread, &covered).into_iter().filter(|it| it.activity == Activity::Running);
    let on_cpu: Nanos = running.map(|span| overlap(&span.time, &covered)).sum();
    on_cpu - (last.1.totals.run - first.1.totals.run) - scheduler_tick
}

/// A stop wakes a sleeping thread, so a span in which it was seen stopped was a stop throughout.
fn mark_stops(spans: &mut [Span], readings: &Readings<'_>) {
    for (at, _) in readings.iter().filter(|(_, it)| it.state() == Some(State::Stopped)) {
        let index = spans.partition_point(|span| span.time.end <= *at);
        if let Some(span) = spans.get_mut(index).filter(|it| it.activity == Activity::Blocked) {
            span.activity = Activity::Stopped;
        }
    }
}

/// Turns the end of each blocked span into the wait for a CPU that followed the wakeup.
fn with_wakeups(spans: &[Span], readings: &Readings<'_>, last: Option<BootTime>) -> Vec<Span> {
    let is_open = |span: &Span| last == Some(span.time.start);
    let has_known_end = |index: usize| {
        let next = spans.get(index + 1).filter(|next| next.time.start == spans[index].time.end);
        next.is_some_and(|next| next.activity == Activity::Runnable)
    };
    let (mut delays, mut unexplained) = (vec![Nanos::ZERO; spans.len()], Nanos::ZERO);
    for pair in readings.windows(2) {
        unexplained += pair[1].1.totals.delay - pair[0].1.totals.delay;
        let [first, end] = [pair[0].0, pair[1].0]
            .map(|at| spans.partition_point(|it| it.time.end <= at && !is_open(it)));
        let with = |activity| {
            (first..end).filter(|&index| spans[index].activity == activity).collect::<Vec<_>>()
        };
        unexplained = unexplained
            - with(Activity::Runnable).iter().map(|&index| spans[index].duration()).sum();
        // Where no context switches were recorded, the delay may have been in that time.
        let between = pair[0].0..pair[1].0;
        let touched = spans[first..spans.len().min(end + 1)].iter();
        let recorded: Nanos = touched.map(|span| overlap(&span.time, &between)).sum();
        unexplained = unexplained - (between.end - between.start - recorded);
        let mut blocked = with(Activity::Blocked);
        blocked.retain(|&index| !has_known_end(index));
        blocked.sort_by_key(|&index| spans[index].duration());
        // A loop's shortest sleep is about what it asked for. What the other sleeps took beyond that
        // may have been delay, and must not be put down to the longest wait.
        let asked_for = blocked.first().map_or(Nanos::ZERO, |&index| spans[index].duration());
        for &index in &blocked {
            let least = if blocked.last() == Some(&index) { Nanos::ZERO } else { asked_for };
            delays[index] = unexplained.min(spans[index].duration() - least);
            unexplained = unexplained - delays[index];
        }
        // A thread that moves to another CPU while it waits is charged before its wait is over.
        if first < end || spans.get(end).is_none_or(|span| span.activity == Activity::Running) {
            unexplained = Nanos::ZERO;
        }
    }
    let split = |(index, delay): (usize, Nanos)| {
        let span = &spans[index];
        // A thread that was seen ready had been woken, even if it has not been charged yet.
        let inside = readings.iter().skip(readings.partition_point(|it| it.0 <= span.time.start));
        let inside = inside.take_while(|it| it.0 < span.time.end || is_open(span));
        let ready = inside.fold(None, |ready, it| match it.1.state() {
            Some(State::Ready) => ready.or(Some(it).filter(|_| it.0 - span.time.start > STATE_LAG)),
            Some(_) => None,
            None => ready,
        });
        let ready = ready.filter(|_| span.activity == Activity::Blocked && !has_known_end(index));
        let woken = ready.map_or(BootTime::MAX, |it| it.0).min(span.time.end - delay);
        let cpu = span.cpu.or(ready.and_then(|it| Some(it.1.stat?.cpu)));
        let waiting =
            Span { time: woken..span.time.end, activity: Activity::Runnable, cpu, ..*span };
        [Span { time: span.time.start..woken, ..*span }, waiting]
    };
    delays.into_iter().enumerate().flat_map(split).filter(|span| !span.time.is_empty()).collect()
}

/// Covers `time` with the better spans, then with the estimates, and then with unknown ones.
fn fill(time: &Range<BootTime>, better: Vec<Span>, estimated: &[Span]) -> Vec<Span> {
    let (mut spans, mut better) = (Vec::<Span>::new(), better.into_iter().peekable());
    let mut now = time.start;
    while now < time.end {
        while better.next_if(|span| span.time.end <= now).is_some() {}
        let limit = better.peek().map_or(time.end, |span| span.time.start);
        let estimate = estimated.get(estimated.partition_point(|span| span.time.end <= now));
        let next = match (better.next_if(|span| span.time.start <= now), estimate) {
            (Some(span), _) => span,
            (None, Some(span)) if span.time.start <= now => {
                Span { time: now..span.time.end.min(limit), ..*span }
            }
            (None, later) => {
                let end = later.map_or(limit, |span| span.time.start.min(limit));
                Span { time: now..end, activity: Activity::Unknown, is_exact: false, cpu: None }
            }
        };
        let end = next.time.end.min(time.end);
        match spans.last_mut() {
            Some(last)
                if !next.is_exact && (last.activity, last.cpu) == (next.activity, next.cpu) =>
            {
                last.time.end = end
            }
            _ => spans.push(Span { time: now..end, ..next }),
        }
        now = end;
    }
    spans
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::events::{Reading, Schedstat, Stat};
    use Activity::{Blocked, Runnable, Running, Stopped, Unknown};
    use profmon_units::MILLISECOND;

    /// Each reading has its time, the totals of running and of waiting, and the state.
    fn thread(switches: &[(u64, Switch)], readings: &[(u64, u64, u64, State)]) -> Thread {
        let mut thread = Thread::default();
        for &(at, switch) in switches {
            thread.switches.push(BootTime(at), switch);
        }
        for &(at, run, delay, state) in readings {
            let totals = Schedstat { run: Nanos(run), delay: Nanos(delay), slices: 0 };
            let stat = Some(Stat { state, ..Stat::default() });
            thread.readings.push(BootTime(at), Reading { totals, stat, progress: None });
        }
        thread
    }

    fn phases(thread: &Thread, time: Range<u64>) -> Vec<(Activity, u64)> {
        let spans = spans(thread, &(BootTime(time.start)..BootTime(time.end)));
        spans.iter().map(|span| (span.activity, span.duration().0)).collect()
    }

    #[test]
    fn readings_far_outside_a_stall_give_only_what_must_have_been_inside() {
        let ms = MILLISECOND.0;
        let phases = |ran: u64| {
            let readings = [(0, 0, 0, State::Ready), (100 * ms, ran * ms, 0, State::Sleeping)];
            phases(&thread(&[], &readings), 30 * ms..70 * ms)
        };
        assert_eq!(phases(50), [(Unknown, 40 * ms)]);
        assert_eq!(phases(90), [(Unknown, 10 * ms), (Running, 30 * ms)]);
        assert_eq!(phases(0), [(Blocked, 40 * ms)]);
    }

    #[test]
    fn the_delay_that_no_preemption_explains_is_the_wait_after_a_wakeup() {
        let switches = [
            (0, Switch::In(0)),
            (10, Switch::Preempted(0)),
            (15, Switch::In(0)),
            (20, Switch::Blocked),
            (80, Switch::In(1)),
        ];
        let thread = thread(&switches, &[(5, 0, 0, State::Ready), (90, 25, 45, State::Ready)]);
        let expected = [
            (Running, 5),
            (Runnable, 5),
            (Running, 5),
            (Blocked, 20),
            (Runnable, 40),
            (Running, 10),
        ];
        assert_eq!(phases(&thread, 5..90), expected);
    }

    #[test]
    fn the_delays_after_earlier_sleeps_do_not_turn_a_long_sleep_into_a_wait_for_a_cpu() {
        let sleeps = [(0, 1), (10, 51), (60, 101), (110, 170)];
        let switches = sleeps.map(|(from, to)| [(from, Switch::Blocked), (to, Switch::In(0))]);
        let readings = [(0, 0, 0, State::Ready), (180, 37, 80, State::Ready)];
        assert_eq!(phases(&thread(switches.as_flattened(), &readings), 110..170), [(Blocked, 60)]);
    }

    #[test]
    fn a_stop_is_told_from_a_wait_and_lost_switches_leave_the_time_unknown() {
        let switches = [
            (0, Switch::In(0)),
            (10, Switch::Blocked),
            (50, Switch::In(0)),
            (60, Switch::RecordingEnds),
        ];
        let thread = thread(&switches, &[(30, 10, 0, State::Stopped)]);
        assert_eq!(
            phases(&thread, 0..100),
            [(Running, 10), (Stopped, 40), (Running, 10), (Unknown, 40)]
        );
    }

    #[test]
    fn without_switches_a_late_charge_is_spread_over_the_time_before_it() {
        let ready = State::Ready;
        let readings = [
            (0, 0, 0, ready),
            (10, 4, 0, State::Sleeping),
            (20, 4, 0, State::Sleeping),
            (30, 4, 0, ready),
            (40, 4, 0, ready),
            (50, 6, 23, ready),
        ];
        assert_eq!(
            phases(&thread(&[], &readings), 0..50),
            [(Running, 4), (Blocked, 21), (Runnable, 23), (Running, 2)]
        );
    }

    #[test]
    fn switches_that_were_only_added_up_leave_no_time_unknown() {
        let switches = [(0, Switch::In(0)), (10, Switch::RecordingEnds), (40, Switch::In(0))];
        let mut thread = thread(&switches, &[]);
        let sums = Sums { running: Nanos(9), runnable: Nanos(1), blocked: Nanos(20) };
        thread.sums.push(BootTime(40), sums);
        assert_eq!(
            phases(&thread, 0..50),
            [(Running, 10), (Blocked, 20), (Runnable, 1), (Running, 9), (Running, 10)]
        );
    }

    #[test]
    fn a_state_from_just_before_a_wait_does_not_end_that_wait() {
        let ms = MILLISECOND.0;
        let switches = [(0, Switch::Blocked), (150 * ms, Switch::In(0))];
        for readings in [
            &[(30_000, 0, 0, State::Ready)][..],
            &[(ms, 0, 0, State::Ready), (2 * ms, 0, 0, State::Sleeping)],
        ] {
            assert_eq!(phases(&thread(&switches, readings), 0..150 * ms), [(Blocked, 150 * ms)]);
        }
    }

    #[test]
    fn time_on_a_cpu_that_was_never_charged_was_stolen() {
        let stolen_with = |charged| {
            let readings = [(0, 0, 0, State::Ready), (50, charged, 0, State::Ready)];
            stolen(
                &thread(&[(0, Switch::In(0))], &readings),
                &(BootTime(0)..BootTime(50)),
                Nanos(4),
            )
            .0
        };
        assert_eq!((stolen_with(47), stolen_with(10)), (0, 36));
    }
}
