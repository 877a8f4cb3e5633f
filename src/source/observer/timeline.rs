//! When one thread ran, was blocked, or waited for a CPU.
//!
//! Context switches give exact times, but do not say when a blocked thread was woken. The
//! scheduler's total of time spent waiting for a CPU supplies that. Where there are no context
//! switches, the scheduler's totals and the polled state give an estimate.

use super::task::{Schedstat, Stat, State};
use crate::units::{BootTime, Nanos};
use crate::update::Activity;
use std::collections::VecDeque;
use std::ops::Range;

const MOST_CHANGES: usize = 1 << 15;
const MOST_READINGS: usize = 1 << 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// Context switches are recorded from here on.
    RecordingBegins,
    /// Context switches are not recorded from here on, or were lost.
    RecordingEnds,
    /// The thread got this CPU.
    In(u32),
    Blocked,
    Preempted(u32),
}

#[derive(Clone, Copy, Debug)]
pub struct Reading {
    pub at: BootTime,
    pub totals: Schedstat,
    pub stat: Option<Stat>,
}

impl Reading {
    fn state(&self) -> Option<State> {
        self.stat.map(|stat| stat.state)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Span {
    pub time: Range<BootTime>,
    pub activity: Activity,
    pub is_exact: bool,
    /// The CPU that a runnable thread waited for.
    pub cpu: Option<u32>,
}

impl Span {
    pub fn duration(&self) -> Nanos {
        self.time.end - self.time.start
    }
}

pub fn overlap(first: &Range<BootTime>, second: &Range<BootTime>) -> Nanos {
    first.end.min(second.end) - first.start.max(second.start)
}

/// How often the scheduler charges a running thread.
pub fn scheduler_tick() -> Nanos {
    Nanos(rustix::time::clock_getres(rustix::time::ClockId::MonotonicCoarse).tv_nsec as u64)
}

#[derive(Default)]
pub struct Timeline {
    changes: VecDeque<(BootTime, Change)>,
    readings: VecDeque<Reading>,
}

impl Timeline {
    pub fn add_change(&mut self, at: BootTime, change: Change) {
        if self.changes.len() == MOST_CHANGES {
            self.changes.pop_front();
        }
        let at = self.changes.back().map_or(at, |(last, _)| at.max(*last));
        self.changes.push_back((at, change));
    }

    pub fn add_reading(&mut self, reading: Reading) {
        if self.readings.len() == MOST_READINGS {
            // The totals are cumulative, so every other reading still covers the whole time.
            let mut keeps = false;
            self.readings.retain(|_| {
                keeps = !keeps;
                keeps
            });
        }
        self.readings.push_back(reading);
    }

    pub fn last_change(&self) -> Option<(BootTime, Change)> {
        self.changes.back().copied()
    }

    pub fn last_reading(&self) -> Option<&Reading> {
        self.readings.back()
    }

    /// How often the thread has blocked since `time`. Without context switches, since the reading before last.
    pub fn waits_since(&self, time: BootTime) -> usize {
        if self.last_change().is_none_or(|(_, change)| change == Change::RecordingEnds) {
            let mut slices = self.readings.iter().rev().map(|it| it.totals.slices);
            return slices
                .next()
                .zip(slices.next())
                .map_or(0, |(last, before)| last.saturating_sub(before) as usize);
        }
        let recent = self.changes.iter().rev().take_while(|(at, _)| *at >= time);
        recent.filter(|(_, change)| *change == Change::Blocked).count()
    }

    /// For a thread that was blocked at `time`, the latest moment by which it had been woken.
    pub fn woken_by(&self, time: BootTime) -> BootTime {
        let reading = self.readings.get(self.readings.partition_point(|it| it.at <= time));
        let later = self.changes.range(self.changes.partition_point(|(at, _)| *at <= time)..);
        let switch = { later }.find(|(_, change)| matches!(change, Change::In(_)));
        reading.map_or(time, |it| it.at).min(switch.map_or(BootTime::MAX, |(at, _)| *at))
    }

    /// For a thread that was ready at the latest reading: whether it has lately lacked a CPU.
    pub fn was_kept_from_cpu(&self) -> bool {
        let mut latest = self.readings.iter().rev();
        let Some((after, before)) = latest.next().zip(latest.next()) else { return false };
        let has_waited = after.totals.delay - before.totals.delay > (after.at - before.at) / 4;
        has_waited
            || match self.last_change() {
                Some((_, Change::In(_))) => false,
                Some((at, Change::Blocked | Change::Preempted(_))) => at < before.at,
                // A running thread is charged at every tick of the scheduler.
                _ => {
                    let mut earlier = latest
                        .take_while(|it| it.totals == after.totals && it.state() == after.state());
                    earlier.any(|it| after.at - it.at > scheduler_tick())
                }
            }
    }

    pub fn forget_before(&mut self, time: BootTime) {
        self.changes.drain(..self.changes.partition_point(|(at, _)| *at < time).saturating_sub(1));
        self.readings.drain(..self.readings.partition_point(|it| it.at < time).saturating_sub(1));
    }

    /// The readings during `time`, with the last one before it and the first one after it.
    fn readings_around(&self, time: &Range<BootTime>) -> Vec<Reading> {
        let first = self.readings.partition_point(|it| it.at <= time.start).saturating_sub(1);
        let end =
            (self.readings.partition_point(|it| it.at < time.end) + 1).min(self.readings.len());
        self.readings.range(first.min(end)..end).copied().collect()
    }

    /// Consecutive spans that cover exactly `time`.
    pub fn spans(&self, time: &Range<BootTime>) -> Vec<Span> {
        let readings = self.readings_around(time);
        let (Some(first), Some(last)) = (readings.first(), readings.last()) else {
            return fill(time, self.switched(time), &[]);
        };
        let mut exact = self.switched(&(first.at.min(time.start)..last.at.max(time.end)));
        mark_stops(&mut exact, &readings);
        fill(time, with_wakeups(exact, &readings, self.last_change()), &estimate(&readings))
    }

    /// The whole spans between context switches that touch `time`.
    fn switched(&self, time: &Range<BootTime>) -> Vec<Span> {
        let first = self.changes.partition_point(|(at, _)| *at <= time.start).saturating_sub(1);
        let changes = (first..self.changes.len())
            .map(|index| (self.changes[index], self.changes.get(index + 1)));
        let span = |((start, change), next): ((BootTime, Change), Option<&(BootTime, Change)>)| {
            let (activity, cpu) = match (change, next.map(|(_, next)| *next)) {
                (Change::In(_), _)
                | (Change::RecordingBegins, Some(Change::Blocked | Change::Preempted(_))) => {
                    (Activity::Running, None)
                }
                (Change::Preempted(cpu), _) => (Activity::Runnable, Some(cpu)),
                (Change::Blocked, Some(Change::In(cpu))) => (Activity::Blocked, Some(cpu)),
                (Change::Blocked, _) => (Activity::Blocked, None),
                (Change::RecordingBegins | Change::RecordingEnds, _) => return None,
            };
            Some(Span {
                time: start..next.map_or(time.end, |(at, _)| *at),
                activity,
                is_exact: true,
                cpu,
            })
        };
        changes.take_while(|((at, _), _)| *at < time.end).filter_map(span).collect()
    }

    /// The page faults from the first reading in `time` to the first after it.
    pub fn page_faults(&self, time: &Range<BootTime>, count: fn(Stat) -> u64) -> u64 {
        let readings = self.readings_around(time).into_iter().filter(|it| it.at >= time.start);
        let counts: Vec<u64> = readings.filter_map(|it| it.stat.map(count)).collect();
        counts.last().zip(counts.first()).map_or(0, |(last, first)| last.saturating_sub(*first))
    }

    /// The time that the thread had a CPU but was not charged for, because the hypervisor had taken
    /// that CPU away. The scheduler's total lags by up to `scheduler_tick`.
    pub fn stolen(&self, time: &Range<BootTime>, scheduler_tick: Nanos) -> Nanos {
        let readings = self.readings_around(time);
        let Some((first, last)) = readings.first().zip(readings.last()) else { return Nanos::ZERO };
        let covered = first.at.max(time.start)..last.at.min(time.end);
        let running =
            self.switched(&covered).into_iter().filter(|it| it.activity == Activity::Running);
        let on_cpu: Nanos = running.map(|span| overlap(&span.time, &covered)).sum();
        let charged = last.totals.run - first.totals.run;
        on_cpu - charged - scheduler_tick
    }
}

/// A stop wakes a sleeping thread, so a span in which it was seen stopped was a stop throughout.
fn mark_stops(spans: &mut [Span], readings: &[Reading]) {
    for reading in readings.iter().filter(|it| it.state() == Some(State::Stopped)) {
        let index = spans.partition_point(|span| span.time.end <= reading.at);
        if let Some(span) = spans.get_mut(index).filter(|it| it.activity == Activity::Blocked) {
            span.activity = Activity::Stopped;
        }
    }
}

/// Turns the end of each blocked span into the wait for a CPU that followed the wakeup.
fn with_wakeups(
    spans: Vec<Span>,
    readings: &[Reading],
    last: Option<(BootTime, Change)>,
) -> Vec<Span> {
    let is_open = |span: &Span| last.is_some_and(|(at, _)| at == span.time.start);
    let (mut delays, mut unexplained) = (vec![Nanos::ZERO; spans.len()], Nanos::ZERO);
    for pair in readings.windows(2) {
        unexplained += pair[1].totals.delay - pair[0].totals.delay;
        let [first, end] = [pair[0].at, pair[1].at]
            .map(|at| spans.partition_point(|it| it.time.end <= at && !is_open(it)));
        let with = |activity| {
            (first..end).filter(|&index| spans[index].activity == activity).collect::<Vec<_>>()
        };
        unexplained = unexplained
            - with(Activity::Runnable).iter().map(|&index| spans[index].duration()).sum();
        let mut blocked = with(Activity::Blocked);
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
    let split = |(span, delay): (Span, Nanos)| {
        // A thread that was seen ready had been woken, even if it has not been charged yet.
        let inside = readings.iter().skip(readings.partition_point(|it| it.at <= span.time.start));
        let mut inside = inside.take_while(|it| it.at < span.time.end || is_open(&span));
        let ready = inside
            .find(|it| it.state() == Some(State::Ready) && span.activity == Activity::Blocked);
        let woken = ready.map_or(BootTime::MAX, |it| it.at).min(span.time.end - delay);
        let cpu = span.cpu.or(ready.and_then(|it| Some(it.stat?.cpu)));
        let waiting =
            Span { time: woken..span.time.end, activity: Activity::Runnable, cpu, ..span };
        [Span { time: span.time.start..woken, ..span }, waiting]
    };
    spans.into_iter().zip(delays).flat_map(split).filter(|span| !span.time.is_empty()).collect()
}

/// The scheduler charges time when it is over, so this goes backwards and carries what does not
/// fit between two readings to the ones before.
fn estimate(readings: &[Reading]) -> Vec<Span> {
    let (mut spans, mut run, mut delay) = (Vec::new(), Nanos::ZERO, Nanos::ZERO);
    for pair in readings.windows(2).rev() {
        let [before, after] = [pair[0], pair[1]];
        let is_off = |reading: Reading| reading.state().is_some_and(|state| state != State::Ready);
        if is_off(after) {
            (run, delay) = (Nanos::ZERO, Nanos::ZERO);
        }
        run += after.totals.run - before.totals.run;
        delay += after.totals.delay - before.totals.delay;
        let length = after.at - before.at;
        let (mut running, mut waiting) = (run.min(length), delay.min(length));
        // Where both do not fit, what was charged at a new time slice came first.
        if after.totals.slices == before.totals.slices && after.totals.run == before.totals.run {
            running = running.min(length - waiting);
        } else {
            waiting = waiting.min(length - running);
        }
        (run, delay) = (run - running, delay - waiting);
        let rest = length - running - waiting;
        let other = if [before, after].iter().any(|it| it.state() == Some(State::Stopped)) {
            Activity::Stopped
        } else if [before, after].iter().all(|it| it.state() == Some(State::Ready)) {
            Activity::Unknown
        } else {
            Activity::Blocked
        };
        let leading = match (is_off(before), is_off(after)) {
            (true, true) => rest / 2,
            (false, true) => Nanos::ZERO,
            (_, false) => rest,
        };
        let parts = [
            (other, leading),
            (Activity::Runnable, waiting),
            (Activity::Running, running),
            (other, rest - leading),
        ];
        let (mut end, cpu) = (after.at, before.stat.or(after.stat).map(|stat| stat.cpu));
        for (activity, duration) in parts.into_iter().rev().filter(|part| part.1 > Nanos::ZERO) {
            spans.push(Span { time: end - duration..end, activity, is_exact: false, cpu });
            end = end - duration;
        }
    }
    spans.reverse();
    spans
}

/// Covers `time` with the exact spans, then with estimates, and then with unknown ones.
fn fill(time: &Range<BootTime>, exact: Vec<Span>, estimated: &[Span]) -> Vec<Span> {
    let (mut spans, mut exact) = (Vec::<Span>::new(), exact.into_iter().peekable());
    let mut now = time.start;
    while now < time.end {
        while exact.next_if(|span| span.time.end <= now).is_some() {}
        let limit = exact.peek().map_or(time.end, |span| span.time.start);
        let estimate = estimated.get(estimated.partition_point(|span| span.time.end <= now));
        let next = match (exact.next_if(|span| span.time.start <= now), estimate) {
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
    use Activity::{Blocked, Runnable, Running, Stopped, Unknown};

    /// Each reading has its time, the totals of running and of waiting, and the state.
    fn timeline(changes: &[(u64, Change)], readings: &[(u64, u64, u64, State)]) -> Timeline {
        let mut timeline = Timeline::default();
        for &(at, change) in changes {
            timeline.add_change(BootTime(at), change);
        }
        for &(at, run, delay, state) in readings {
            let totals = Schedstat { run: Nanos(run), delay: Nanos(delay), slices: 0 };
            let stat =
                Some(Stat { state, minor_faults: 0, major_faults: 0, cpu: 0, is_real_time: false });
            timeline.add_reading(Reading { at: BootTime(at), totals, stat });
        }
        timeline
    }

    fn phases(timeline: &Timeline, time: Range<u64>) -> Vec<(Activity, u64)> {
        let spans = timeline.spans(&(BootTime(time.start)..BootTime(time.end)));
        spans.iter().map(|span| (span.activity, span.duration().0)).collect()
    }

    #[test]
    fn the_delay_that_no_preemption_explains_is_the_wait_after_a_wakeup() {
        let changes = [
            (0, Change::In(0)),
            (10, Change::Preempted(0)),
            (15, Change::In(0)),
            (20, Change::Blocked),
            (80, Change::In(1)),
        ];
        let timeline = timeline(&changes, &[(5, 0, 0, State::Ready), (90, 25, 45, State::Ready)]);
        let expected = [
            (Running, 5),
            (Runnable, 5),
            (Running, 5),
            (Blocked, 20),
            (Runnable, 40),
            (Running, 10),
        ];
        assert_eq!(phases(&timeline, 5..90), expected);
    }

    #[test]
    fn the_delays_after_earlier_sleeps_do_not_turn_a_long_sleep_into_a_wait_for_a_cpu() {
        let sleeps = [(0, 1), (10, 51), (60, 101), (110, 170)];
        let changes = sleeps.map(|(from, to)| [(from, Change::Blocked), (to, Change::In(0))]);
        let readings = [(0, 0, 0, State::Ready), (180, 37, 80, State::Ready)];
        assert_eq!(phases(&timeline(changes.as_flattened(), &readings), 110..170), [(Blocked, 60)]);
    }

    #[test]
    fn a_stop_is_told_from_a_wait_and_lost_switches_leave_the_time_unknown() {
        let changes = [
            (0, Change::In(0)),
            (10, Change::Blocked),
            (50, Change::In(0)),
            (60, Change::RecordingEnds),
        ];
        let timeline = timeline(&changes, &[(30, 10, 0, State::Stopped)]);
        assert_eq!(
            phases(&timeline, 0..100),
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
            phases(&timeline(&[], &readings), 0..50),
            [(Running, 4), (Blocked, 21), (Runnable, 23), (Running, 2)]
        );
    }

    #[test]
    fn time_on_a_cpu_that_was_never_charged_was_stolen() {
        let stolen = |charged| {
            let readings = [(0, 0, 0, State::Ready), (50, charged, 0, State::Ready)];
            timeline(&[(0, Change::In(0))], &readings)
                .stolen(&(BootTime(0)..BootTime(50)), Nanos(4))
                .0
        };
        assert_eq!((stolen(47), stolen(10)), (0, 36));
    }
}
