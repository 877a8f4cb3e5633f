//! What the target's threads are doing now: for the list of threads, and for findings about hangs.

use super::explain::Explainer;
use super::loops::{Loops, Scouts};
use super::stack_ids::Purpose;
use super::stalls::Context;
use super::standstills::{SHORTEST_STANDSTILL, deadlocks, long_waits};
use crate::events::{Blocker, SampleKind, State};
use crate::history::Thread;
use profmon_units::{BootTime, Nanos, SECOND, Time};
use profmon_update::{Activity, Party, Stack, Standstill, TaskId, WaitKind};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

const MOST_PAST: usize = 32;
const TELL_EVERY: Nanos = SECOND;
/// By this time, scouts have looked for the thread's loop for a whole second.
const SHORTEST_SPIN: Nanos = SECOND.times(2);

#[derive(Default)]
pub struct Doing {
    told: BTreeMap<u32, Party>,
    told_at: BootTime,
}

impl Doing {
    /// The threads that do something else than they did when they were last described, by their ids.
    pub fn changes(&mut self, context: &mut Context<'_>, is_last: bool) -> BTreeMap<u32, Party> {
        let (history, now) = (context.history, context.covered.end);
        if now - self.told_at < TELL_EVERY && !is_last || history.survey.is_none() {
            return BTreeMap::new();
        }
        let threads = history.living_threads_of(context.settings.pid);
        let all = threads.map(|(task, thread)| (task.tid, doing(task, thread, context))).collect();
        let before = std::mem::replace(&mut self.told, all);
        self.told_at = now;
        self.told
            .clone()
            .into_iter()
            .filter(|(tid, party)| before.get(tid) != Some(party))
            .collect()
    }
}

fn doing(task: TaskId, thread: &Thread, context: &mut Context<'_>) -> Party {
    let wait = thread.present_wait().map(|wait| &wait.blocked);
    let (activity, stack) = match thread.stat.map(|stat| stat.state) {
        Some(State::Stopped) => (Activity::Stopped, None),
        Some(State::Ready) if wait.is_none() => {
            (Activity::Running, latest_stack(thread, context.covered.end))
        }
        _ => (Activity::Blocked, wait.and_then(|wait| wait.stack.as_ref())),
    };
    let stack = stack.and_then(|stack| context.ids.id(stack, Purpose::Context));
    let wait = wait.filter(|_| activity == Activity::Blocked).map(|wait| wait.wait.clone());
    Party { pid: task.pid, tid: Some(task.tid), activity, stack, wait, ..Party::default() }
}

fn latest_stack(thread: &Thread, now: BootTime) -> Option<&Stack> {
    let mut recent = thread.samples.iter().rev().take_while(|(at, _)| now - *at < SECOND);
    let sample = recent.find(|(_, it)| {
        matches!(it.kind, SampleKind::Clock | SampleKind::ProcessClock | SampleKind::Busy)
    });
    sample.map(|(_, sample)| &sample.stack)
}

/// Remembers standstills that have ended, since a report made afterwards must not call the time healthy.
#[derive(Default)]
pub struct Standstills {
    present: Vec<Standstill>,
    past: Vec<Standstill>,
    present_at: Time,
}

impl Standstills {
    /// Returns the present ones, and then the longest of those that are over.
    pub fn update(
        &mut self,
        present: Vec<Standstill>,
        started: Time,
        now: Time,
    ) -> Vec<Standstill> {
        // A thread that spins is at another stack each time.
        let place =
            |it: &Standstill| it.party.wait.as_ref().map(|wait| (wait.kind as u8, it.party.stack));
        let length = |it: &Standstill| it.until_ns.unwrap_or(now) - it.since_ns;
        let until_ns = Some(std::mem::replace(&mut self.present_at, now));
        for old in std::mem::replace(&mut self.present, present) {
            let goes_on =
                |it: &Standstill| place(it) == place(&old) && Some(it.since_ns) < until_ns;
            // Idle waits end all the time, and would crowd out the others.
            let may_be_idle = old.party.wait.as_ref().is_some_and(|it| it.kind == WaitKind::Poll);
            if !self.present.iter().any(goes_on) && (!may_be_idle || old.since_ns < started) {
                self.past.push(Standstill { until_ns, ..old });
            }
        }
        self.past.sort_by_key(|it| (it.chain.is_empty(), Reverse(length(it))));
        let mut places = BTreeSet::new();
        self.past.retain(|it| places.len() < MOST_PAST && places.insert(place(it)));
        [&self.present[..], &self.past].concat()
    }
}

/// The deadlocks, and the long waits with their holders.
pub fn hangs(context: &mut Context<'_>) -> (Vec<Vec<Party>>, Vec<Standstill>) {
    let (history, settings) = (context.history, context.settings);
    let mut explainer = Explainer::new(history, settings.origin);
    let cycles = deadlocks(history, settings.pid).into_iter();
    let mut cycles: Vec<Vec<Party>> = cycles
        .map(|cycle| {
            cycle.iter().map(|(task, wait)| explainer.waiting_party(*task, wait)).collect()
        })
        .collect();
    let mut standstills = Vec::new();
    for long in long_waits(history, settings.pid) {
        let lately = (long.wait.last_seen - SHORTEST_STANDSTILL).max(long.wait.first_seen)
            ..long.wait.last_seen;
        let is_named = long.wait.blocked.has_holder()
            || matches!(long.wait.blocked.blocker, Some(Blocker::Process(..)));
        standstills.push(Standstill {
            party: explainer.waiting_party(long.task, long.wait),
            threads: long.threads,
            since_ns: settings.since_origin(long.since),
            until_ns: None,
            chain: if is_named {
                explainer.holders(long.task, long.wait, &lately)
            } else {
                Vec::new()
            },
        });
    }
    let parties = standstills.iter_mut().flat_map(|it| it.chain.iter_mut().chain([&mut it.party]));
    for party in cycles.iter_mut().flatten().chain(parties) {
        party
            .each_stack(&mut |index| context.ids.replace(index, &explainer.stacks, Purpose::Stall));
    }
    (cycles, standstills)
}

/// The first thread, if the process has a queue of events and that thread runs without ever waiting on it.
pub fn spinner(scouts: &Scouts, loops: &Loops, context: &mut Context<'_>) -> Option<Standstill> {
    let (history, pid) = (context.history, context.settings.pid);
    let main = TaskId { pid, tid: pid };
    let has_looked = scouts.have_been_out && loops.timed.is_empty() && !loops.has_seen_an_end;
    let since = *scouts
        .busy
        .get(&main)
        .filter(|_| has_looked && history.survey.is_some_and(|it| it.has_event_queue))?;
    let thread =
        history.threads.get(&main).filter(|_| context.covered.end - since >= SHORTEST_SPIN)?;
    let party = Party { name: thread.name.clone(), ..doing(main, thread, context) };
    Some(Standstill {
        party,
        threads: 1,
        since_ns: context.settings.since_origin(since),
        until_ns: None,
        chain: Vec::new(),
    })
}
