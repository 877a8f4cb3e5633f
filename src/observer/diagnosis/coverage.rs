//! Keeps track of the work that nothing has timed. While there is any, the target is not called healthy.

use super::loops::Loops;
use super::requests::Requests;
use super::settings::Settings;
use super::standstills::SHORTEST_STANDSTILL;
use crate::history::{History, SeenWait, Thread};
use profmon_units::{BootTime, Nanos};
use profmon_update::label::Label;
use profmon_update::{
    Kind, THREADS_NAMED, TaskId, ThreadId, Update, WaitKind, helpers_time, threads_in_words,
};
use std::collections::{BTreeMap, BTreeSet};

/// An allocator's own thread serves nobody.
const HOUSEKEEPERS: [&str; 1] = ["jemalloc_bg_thd"];

#[derive(Default)]
pub struct Coverage {
    /// For each thread, its running time when it was first seen or last timed, and whether it is timed.
    threads: BTreeMap<TaskId, (Nanos, bool)>,
    /// Whether `threads` has had all the threads of one survey.
    has_all_threads: bool,
    /// The names of some threads that did untimed work and have ended.
    ended: BTreeSet<Label>,
    /// The probe's threads that have ticks or scopes.
    instrumented: BTreeSet<ThreadId>,
    /// Intervals belong to no thread. A program that has some is trusted to time its work with them.
    has_intervals: bool,
    /// Whether requests on the target's sockets are timed.
    is_serving: bool,
    started: Option<BootTime>,
    /// The running time of the workers that ended without an observer and without a request.
    pub untimed_workers_ran: Nanos,
    /// What makes the timing of loops incomplete. It is never forgotten.
    gaps: BTreeSet<&'static str>,
}

const POLLED: &str = "A pass that only computes can go unseen, because the loops are only polled. Perf events would time every pass.";
const TAKES_TURNS: &str = "Threads take turns at one event queue, so a task that waits for a lock or a reply is not timed. The probe would time it.";
const WORKERS: &str = "The work of short-lived children that have no requests is not timed. `profmon run` follows every child.";
const BLIND: &str =
    "The monitor got no CPU for over 100 ms, and a stall in that time would have gone unseen.";

impl Coverage {
    /// The sentences for this update, and whether the work of some threads is all that they are about.
    pub fn untimed(
        &mut self,
        update: &Update,
        history: &History,
        (loops, requests): (&Loops, &Requests),
        settings: &Settings,
    ) -> (Vec<Label>, bool) {
        let series = update.totals.keys().chain(update.deadlines.keys());
        self.has_intervals |= series.clone().any(|id| id.kind == Kind::Interval);
        self.instrumented.extend(series.map(|id| id.thread));
        let instrumented: BTreeSet<u32> =
            self.instrumented.iter().filter_map(|id| update.threads.get(id)?.tid).collect();
        let now = settings.boot_time(update.at_ns);
        let observed_for = now - *self.started.get_or_insert(now);
        self.is_serving = requests.is_serving;
        let (mut working, mut waiting) = (self.ended.clone(), BTreeSet::new());
        for (task, thread) in history.threads_of(settings.pid).filter(|_| !self.has_intervals) {
            let Some(((_, first), (_, last))) = thread.readings.front().zip(thread.readings.back())
            else {
                continue;
            };
            // A thread that the first survey did not find has started since, and all its time is new.
            let at_first = if self.has_all_threads { Nanos::ZERO } else { first.totals.run };
            let (before, was_timed) = *self.threads.get(&task).unwrap_or(&(at_first, false));
            let is_timed = loops.timed.get(&task).is_some_and(|it| it.is_confirmed)
                || loops.ended.iter().any(|(other, _)| *other == task)
                || thread.own_tid.is_some_and(|tid| instrumented.contains(&tid))
                || requests.servers.contains(&task.tid)
                || requests.is_serving && is_at_the_door(thread)
                || HOUSEKEEPERS.contains(&thread.name.raw())
                || was_timed && !thread.is_alive();
            self.threads.insert(task, (if is_timed { last.totals.run } else { before }, is_timed));
            // A new thread runs a little before it reads its first request, and a runtime has helpers.
            let allowed =
                if requests.is_serving { helpers_time(observed_for) } else { Nanos::ZERO };
            if !is_timed && last.totals.run > before + allowed {
                working.insert(thread.name.clone());
                if !thread.is_alive() && self.ended.len() <= THREADS_NAMED {
                    self.ended.insert(thread.name.clone());
                }
            } else if !is_timed && is_in_mid_work(thread, requests.is_serving) {
                waiting.insert(thread.name.clone());
            }
        }
        self.threads.retain(|task, _| history.threads.contains_key(task));
        self.has_all_threads = history.survey.is_some();
        let remedy = match (self.instrumented.is_empty(), &settings.options.function) {
            (false, _) => ". A tick or a scope there would time it",
            (true, Some(_)) => ". The probe would time it",
            (true, None) => {
                ", because no event loop was found there. `--tick FUNCTION` or the probe would time it"
            }
        };
        let working = threads_in_words(&working)
            .map(|threads| format!("The work of {threads} is not timed{remedy}."));
        let waiting = threads_in_words(&waiting).map(|threads| {
            format!("A wait of {threads} is not timed, and may be holding up work.")
        });
        let workers =
            (self.untimed_workers_ran > helpers_time(observed_for)).then(|| WORKERS.to_owned());
        let has_work = working.is_some();
        let sentences = [working, waiting, workers].into_iter().flatten();
        let sentences = sentences.chain(self.gaps_in(loops, settings, now));
        let own = sentences.map(|sentence| sentence.as_str().into());
        let all: Vec<Label> = requests.untimed.iter().cloned().chain(own).collect();
        let lacks_only_work = has_work && all.len() == 1;
        (all, lacks_only_work)
    }

    fn gaps_in(&mut self, loops: &Loops, settings: &Settings, now: BootTime) -> Vec<String> {
        let mut timed_share: f64 = 1.0;
        for timed in loops.timed.values().filter(|it| it.is_confirmed) {
            self.gaps.extend(timed.is_polled().then_some(POLLED));
            self.gaps.extend((timed.takes_turns && !self.has_intervals).then_some(TAKES_TURNS));
            self.gaps.extend(timed.may_have_missed_a_stall.then_some(BLIND));
            timed_share = timed_share.min(1.0 - timed.blind.share_of(now - timed.found_at));
        }
        // Whichever thread a task waits on, its request is timed.
        self.gaps.retain(|gap| !self.is_serving || *gap != TAKES_TURNS);
        // A loop's stall is caught halfway, but a call is timed only if a trap saw it begin.
        let function = settings.options.function.as_ref().filter(|_| timed_share < 1.0);
        let calls = function.map(|function| {
            format!(
                "Only about {:.0}% of the calls of {function} were timed, because there are over 300 a second, \
                 so a slow one can be missed. The probe would time them all.",
                (timed_share * 100.0).clamp(1.0, 99.0)
            )
        });
        self.gaps.iter().map(ToString::to_string).chain(calls).collect()
    }
}

/// Whether the thread accepts connections. Its delays are in the queued time of their requests.
fn is_at_the_door(thread: &Thread) -> bool {
    let call = thread.waits.back().and_then(|seen| seen.blocked.wait.call.as_ref());
    call.is_some_and(|call| call.raw().starts_with("accept"))
}

/// Whether the thread waits for something that it has asked for, as opposed to waiting for work.
/// While a process `is_serving`, whoever waits on one of its sockets is timed there.
fn is_in_mid_work(thread: &Thread, is_serving: bool) -> bool {
    // A long wait for a known holder is judged as a standstill.
    let is_judged = |seen: &&SeenWait| {
        let since = seen.blocked.since.unwrap_or(seen.first_seen);
        seen.blocked.has_holder() && seen.last_seen - since >= SHORTEST_STANDSTILL
    };
    thread.present_wait().filter(|it| !is_judged(it)).map(|seen| &seen.blocked.wait).is_some_and(
        |wait| match wait.kind {
            WaitKind::Network => !is_serving && !is_at_the_door(thread),
            kind => [
                WaitKind::Disk,
                WaitKind::MajorFault,
                WaitKind::Mutex,
                WaitKind::Monitor,
                WaitKind::ReadWriteLock,
                WaitKind::FileLock,
            ]
            .contains(&kind),
        },
    )
}
