//! Estimates a thread's spans from its polled state and the scheduler's totals.

use super::span::{LONGEST_GUESS, Readings, Span, overlap};
use crate::events::{Reading, State};
use crate::history::Thread;
use profmon_units::{BootTime, Nanos};
use profmon_update::Activity;
use std::ops::Range;

/// Adds the later readings up to the one that is charged with a wait for a CPU that goes on.
pub fn until_charged<'a>(
    thread: &'a Thread,
    mut readings: Vec<&'a (BootTime, Reading)>,
) -> Vec<&'a (BootTime, Reading)> {
    let Some(&&(at, last)) = readings.last() else { return readings };
    let mut latest = last;
    let later = thread.readings.range(thread.readings.count_until(at)..);
    readings.extend(later.take_while(|(_, next)| {
        let before = std::mem::replace(&mut latest, *next);
        before.totals == last.totals && before.state() == Some(State::Ready)
    }));
    readings
}

/// For how long the thread had been ready, with totals that stood still, at the reading with this time.
fn uncharged(thread: &Thread, at: BootTime) -> Nanos {
    let mut earlier = thread.readings.range(..thread.readings.count_until(at)).rev().peekable();
    let totals = earlier.peek().map(|(_, reading)| reading.totals);
    let stands = |it: &Reading| Some(it.totals) == totals && it.state() == Some(State::Ready);
    let since = earlier.take_while(|(_, it)| stands(it)).last().map_or(at, |(since, _)| *since);
    at - since
}

/// The scheduler charges time when it is over, so this goes backwards and carries what does not
/// fit between two readings to the ones before.
pub fn estimate(thread: &Thread, readings: &Readings<'_>, time: &Range<BootTime>) -> Vec<Span> {
    let (mut spans, mut run, mut delay) = (Vec::new(), Nanos::ZERO, Nanos::ZERO);
    // A wait for a CPU that is not over may have begun at any time since the reading before.
    let last = readings.last().filter(|(_, it)| it.state() == Some(State::Ready));
    let uncharged_since = last.map_or(BootTime::MAX, |(at, _)| *at - uncharged(thread, *at));
    for pair in readings.windows(2).rev() {
        let [(start, before), (mut end, after)] = [*pair[0], *pair[1]];
        let is_off = |reading: Reading| reading.state().is_some_and(|state| state != State::Ready);
        if is_off(after) {
            (run, delay) = (Nanos::ZERO, Nanos::ZERO);
        }
        run += after.totals.run - before.totals.run;
        delay += after.totals.delay - before.totals.delay;
        let length = end - start;
        // That time was a wait for a CPU, unless it is so short that the total of running may lag.
        let earlier = (delay > Nanos::ZERO).then(|| uncharged(thread, start));
        let earlier = earlier.filter(|wait| *wait > LONGEST_GUESS).unwrap_or_default();
        let (mut running, mut waiting) = (run.min(length), (delay - earlier).min(length));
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
        } else if [before, after].iter().all(|it| it.state() == Some(State::Ready))
            || end >= uncharged_since && length > LONGEST_GUESS
        {
            Activity::Unknown
        } else {
            Activity::Blocked
        };
        let leading = match (is_off(before), is_off(after)) {
            (true, true) => rest / 2,
            (false, true) => Nanos::ZERO,
            (_, false) => rest,
        };
        let mut parts = [
            (other, leading),
            (Activity::Runnable, waiting),
            (Activity::Running, running),
            (other, rest - leading),
        ];
        let outside = length - overlap(&(start..end), time);
        if outside > LONGEST_GUESS {
            // Any of the parts may have filled the time outside, so only the excess is sure.
            (parts[0].1, parts[3].1, end) = (Nanos::ZERO, rest, end.min(time.end));
            parts = parts.map(|(activity, duration)| (activity, duration - outside));
        }
        let cpu = before.stat.or(after.stat).map(|stat| stat.cpu);
        for (activity, duration) in parts.into_iter().rev().filter(|part| part.1 > Nanos::ZERO) {
            spans.push(Span { time: end - duration..end, activity, is_exact: false, cpu });
            end = end - duration;
        }
    }
    spans.reverse();
    spans
}
