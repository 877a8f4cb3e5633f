//! Follows the requests of the target and of its backends, and adds the target's to updates.

use super::explain::{Evidence, RequestExplainer};
use super::publisher::{Publisher, SLOW};
use super::timeline::IdleWaits;
use super::turns::Turns;
use crate::diagnosis::lanes::{Interest, Level};
use crate::diagnosis::loops::Loops;
use crate::diagnosis::settings::Settings;
use crate::diagnosis::spans::overlap;
use crate::diagnosis::stack_ids::Purpose;
use crate::diagnosis::stalls::Context;
use crate::events::{FiberState, SocketEvent, Turn};
use crate::history::History;
use profmon_units::{BootTime, MILLISECOND, Nanos, SECOND};
use profmon_update::label::Label;
use profmon_update::{
    Clock, EvidenceKind, Observation, Request, Role, Span, TaskId, Update, WaitKind,
};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// The threads of this many open requests get attention.
const MOST_ATTENDED: usize = 16;
/// In one update.
const MOST_EXPLAINED: usize = 32;
const MOST_OPEN_SHOWN: usize = 8;
const SHORTEST_OPEN_SHOWN: Nanos = MILLISECOND.times(500);
const MOST_SPANS: usize = 48;
const MOST_UNTIMED: usize = 3;
/// A request is explained this long after its end, when its backend's end has been told too.
const SETTLED_AFTER: Nanos = MILLISECOND.times(5);

#[derive(Default)]
pub struct Requests {
    /// By pid, for the target and its backends.
    turns: BTreeMap<u32, Turns>,
    /// Those of the target and its workers that have ended and are in no update yet, each with its pid.
    pending: Vec<(u32, Turn)>,
    idle: IdleWaits,
    learned_until: BootTime,
    publisher: Publisher,
    /// The target's threads that have read a request or replied to one.
    pub servers: BTreeSet<u32>,
    /// Whether the target has served a request that was timed exactly.
    pub is_serving: bool,
    /// Whether it has served or sent any request.
    pub has_any: bool,
    /// The sentences about connections that cannot be timed.
    pub untimed: Vec<Label>,
}

impl Requests {
    pub fn add(&mut self, pid: u32, event: SocketEvent, history: &History, settings: &Settings) {
        let is_target = pid == settings.pid;
        self.has_any |= matches!(event, SocketEvent::Open(_) | SocketEvent::Ended(_));
        match &event {
            SocketEvent::Open(turn) | SocketEvent::Ended(turn)
                if (is_target || turn.is_of_worker) && turn.is_served() && !turn.is_polled() =>
            {
                self.is_serving = true;
                self.servers.extend([turn.first, turn.last].into_iter().filter_map(|it| it?.tid));
            }
            SocketEvent::Skipped(direction, count) if is_target => {
                self.publisher.skip(*direction, *count)
            }
            SocketEvent::Untimed(sentence) if is_target && self.untimed.len() < MOST_UNTIMED => {
                // Two sentences that differ only in their figures say the same.
                let words = |it: &Label| it.raw().replace(|it: char| it.is_ascii_digit(), "");
                if self.untimed.iter().all(|known| words(known) != words(sentence)) {
                    self.untimed.push(sentence.clone());
                }
            }
            _ => {}
        }
        let main = history.threads.get(&TaskId { pid, tid: pid }).and_then(|thread| thread.stat);
        let only_thread = main.filter(|stat| stat.threads == 1).map(|_| pid);
        let is_exact = history.has(EvidenceKind::Sockets);
        let ended = self.turns.entry(pid).or_default().add(event, is_exact, only_thread);
        self.pending
            .extend(ended.filter(|it| is_target || it.is_of_worker).map(|it| (pid, it.clone())));
    }

    /// A thread that works on a request is watched as one in a tick is.
    pub fn add_interests(
        &self,
        interests: &mut BTreeMap<TaskId, Interest>,
        (history, loops): (&History, &Loops),
        now: BootTime,
    ) {
        let reading = self.turns.iter().flat_map(|(&pid, turns)| {
            let of =
                move |(&tid, connection)| Some((TaskId { pid, tid }, turns.open.get(connection)?));
            turns.reading.iter().filter_map(of)
        });
        // The task of a request can move to another thread than the one that has read it.
        let carrying = self.turns.values().flat_map(|turns| {
            history.fibers.iter().filter_map(|(connection, looks)| {
                let (turn, (at, serving)) = (turns.open.get(connection)?, looks.back()?);
                match serving.holder.as_ref().unwrap_or(&serving.fiber).state {
                    FiberState::OnThread(task) if *at >= turn.began => Some((task, turn)),
                    _ => None,
                }
            })
        });
        let reading = reading
            .filter(|(_, turn)| !history.fibers.contains_key(&turn.connection))
            .chain(carrying);
        let interest = |(task, turn): (TaskId, &Turn)| {
            let since = turn.first.filter(|_| !turn.name.traffic.is_blocking)?.at;
            let age = Some(now - since).filter(|age| *age > SLOW)?;
            let wait = history.threads.get(&task).and_then(|thread| thread.present_wait());
            if wait.is_some_and(|wait| self.idle.contains(task, &wait.blocked, turn, loops)) {
                return None;
            }
            let limit = self.publisher.usual(&turn.name).unwrap_or_default() * 3 / 2 + SLOW;
            let (level, overdue_for) =
                if age > limit { (Level::Close, age - limit) } else { (Level::Waits, age) };
            Some((task, Interest { level, overdue_for, since: Some(since), ..Interest::default() }))
        };
        let mut all: Vec<(TaskId, Interest)> = reading.filter_map(interest).collect();
        all.sort_by_key(|(_, it)| (Reverse(it.level), it.overdue_for));
        for (task, interest) in all.into_iter().take(MOST_ATTENDED) {
            interests.entry(task).or_default().merge(interest);
        }
    }

    /// The connections of the target's open requests that are slow. The oldest come first, but for those that
    /// have been seen for seconds already.
    pub fn slow_connections(&self, pid: u32, now: BootTime) -> Vec<(u64, u32)> {
        let open = self.turns.get(&pid).into_iter().flat_map(|turns| turns.open.values());
        let is_slow =
            |it: &&Turn| it.is_served() && !it.name.traffic.is_blocking && now - it.began > SLOW;
        let mut slow: Vec<&Turn> = open.filter(is_slow).collect();
        slow.sort_by_key(|it| (now - it.began > SHORTEST_OPEN_SHOWN * 4, it.began));
        slow.into_iter()
            .filter_map(|it| Some((it.connection, it.descriptor?)))
            .take(MOST_ATTENDED)
            .collect()
    }

    /// Adds the requests that have ended. Returns the oldest of those that are open.
    pub fn add_to(
        &mut self,
        update: &mut Update,
        loops: &mut Loops,
        (clock, is_last): (Clock, bool),
        context: &mut Context<'_>,
    ) -> Vec<Request> {
        let (settings, history) = (context.settings, context.history);
        // No request may end after its update.
        let now = context.covered.end.min(settings.boot_time(update.at_ns));
        let settled = if is_last { BootTime::MAX } else { now - SETTLED_AFTER };
        let (pids, ended): (Vec<u32>, Vec<Turn>) =
            self.pending.extract_if(.., |(_, it)| it.ended <= Some(settled)).unzip();
        let owners: BTreeMap<u64, u32> = ended.iter().map(|it| it.connection).zip(pids).collect();
        if history.has(EvidenceKind::Sockets) {
            self.turns.entry(settings.pid).or_default().exact_since.get_or_insert(now);
        }
        let since = std::mem::replace(&mut self.learned_until, now);
        for (pid, turns) in &self.turns {
            let pooled = self.idle.learn(*pid, turns, since, history);
            pooled
                .into_iter()
                .filter(|_| *pid == settings.pid)
                .for_each(|task| loops.add_to_pool(task));
        }
        let kept = self.publisher.count(&ended, clock, update);
        let open = shown(&self.turns, &self.publisher, context, now);
        let evidence = Evidence {
            settings,
            history,
            loops,
            idle: &self.idle,
            turns: &self.turns,
            covered: context.covered.start..now,
        };
        let mut explainer = None;
        let mut request = |(rank, (pid, turn)): (usize, (u32, &Turn))| {
            let is_explained = rank < MOST_EXPLAINED
                && turn.duration(now) >= SLOW
                && !turn.name.traffic.is_blocking;
            let new = || RequestExplainer::new(evidence.clone());
            let explainer = is_explained.then(|| explainer.get_or_insert_with(new));
            let mut span = |turn: &Turn, depth| Span {
                name: self.publisher.name_id(&turn.name, update),
                depth,
                start_ns: settings.since_origin(turn.began),
                duration_ns: turn.duration(now),
                polls: None,
            };
            let mut request = Request {
                root: span(turn, 0),
                fields: turn.status.iter().map(|it| ("status".into(), it.clone())).collect(),
                queued_ns: turn
                    .is_served()
                    .then(|| turn.first.map_or(now, |it| it.at) - turn.began),
                is_open: turn.ended.is_none(),
                ..Request::default()
            };
            let Some(explainer) = explainer else { return request };
            let mut sent = if turn.is_served() { explainer.sent_by(pid, turn) } else { Vec::new() };
            sent.sort_by_key(|it| Reverse(it.duration(now)));
            request.spans_left_out = sent.len().saturating_sub(MOST_SPANS) as u32;
            request.spans = sent.into_iter().take(MOST_SPANS).map(|it| span(it, 1)).collect();
            request.spans.sort_by_key(|span| span.start_ns);
            let mut seen = explainer.observe(pid, turn);
            seen.each_stack(&mut |it| {
                context.ids.replace(it, &explainer.threads.stacks, Purpose::Stall)
            });
            Request { observed: Some(Arc::new(seen)), ..request }
        };
        let kept = kept.into_iter().map(|turn| (owners[&turn.connection], turn));
        let kept: Vec<Request> = kept.enumerate().map(&mut request).collect();
        let open = open.into_iter().enumerate().map(request).collect();
        update.requests.extend(kept);
        let of_ticks =
            update.ticks.values_mut().flat_map(|ticks| &mut ticks.0).map(|it| &mut it.observed);
        for seen in of_ticks.chain(update.requests.iter_mut().map(|it| &mut it.observed)).flatten()
        {
            self.name_requests_of_holders(Arc::make_mut(seen), settings);
        }
        open
    }

    /// A thread that held a lock was serving the request that it had open for most of that time, if it had only one.
    fn name_requests_of_holders(&self, seen: &mut Observation, settings: &Settings) {
        let parties = seen.portions.iter_mut().flat_map(|portion| &mut portion.chain);
        for party in parties.filter(|it| matches!(it.role, Role::Holder | Role::Waker)) {
            let start = settings.boot_time(party.start_ns);
            let time = start..start + party.phases.iter().map(|(_, duration)| *duration).sum();
            let all = self.turns.get(&party.pid).into_iter().flat_map(|turns| turns.around(&time));
            let mut own = all.filter(|turn| {
                let read = turn.first.filter(|first| turn.is_served() && first.tid == party.tid);
                let served = read.map(|first| first.at..turn.time(time.end).end);
                served.is_some_and(|it| overlap(&it, &time) > (time.end - time.start) / 2)
            });
            party.request =
                own.next().filter(|_| own.next().is_none()).map(|turn| turn.name.text());
        }
    }

    /// `observed` are the pids of the target and of the processes that it has led to.
    pub fn forget_before(
        &mut self,
        time: BootTime,
        history: &History,
        (pid, observed): (u32, &[u32]),
    ) {
        self.turns.values_mut().for_each(|turns| turns.forget_before(time));
        self.turns.retain(|other, turns| {
            observed.contains(other)
                || !turns.ended.is_empty()
                || turns.open.values().any(|it| it.is_of_worker)
        });
        self.idle.keep_processes(|other| other == pid || self.turns.contains_key(&other));
        self.servers.retain(|&tid| history.threads.contains_key(&TaskId { pid, tid }));
    }
}

/// How often the target's TCP connections are to be polled.
pub fn poll_every(history: &History, settings: &Settings) -> Option<Nanos> {
    let every = match (history.has(EvidenceKind::Sockets), settings.options.is_frugal) {
        (true, true) => 2 * SECOND,
        (true, false) => 400 * MILLISECOND,
        (false, true) => 250 * MILLISECOND,
        (false, false) => 50 * MILLISECOND,
    };
    // The first survey tells whether the process has only one thread.
    (!settings.options.ignores_requests && history.survey.is_some()).then_some(every)
}

/// The oldest open request of each name, with its pid. Those that are meant to wait come last.
fn shown<'a>(
    turns: &'a BTreeMap<u32, Turns>,
    publisher: &Publisher,
    context: &Context<'_>,
    now: BootTime,
) -> Vec<(u32, &'a Turn)> {
    // A blocking write is reported when it is over. Polling soon tells whether it is the reply.
    let may_be_replying = |pid: u32, turn: &Turn| {
        let task = TaskId { pid, tid: turn.first?.tid? };
        let wait = &context.history.threads.get(&task)?.present_wait()?.blocked.wait;
        let call = wait.call.as_ref().filter(|_| wait.kind == WaitKind::Network)?.raw();
        Some(
            (call.starts_with("send") || call.starts_with("write"))
                && turn.duration(now) < 10 * SECOND,
        )
    };
    // A process also writes to sockets that never answer, as that of its log.
    let is_request = |turn: &Turn| turn.is_served() || publisher.usual(&turn.name).is_some();
    let all = turns.iter().flat_map(|(pid, turns)| turns.open.values().map(|it| (*pid, it)));
    let own = all.filter(|(pid, it)| *pid == context.settings.pid || it.is_of_worker);
    let old = own.filter(|(_, it)| it.duration(now) >= SHORTEST_OPEN_SHOWN);
    let mut old: Vec<(u32, &Turn)> =
        old.filter(|(pid, it)| may_be_replying(*pid, it) != Some(true) && is_request(it)).collect();
    old.sort_by_key(|(_, it)| (it.name.traffic.is_blocking, it.began));
    let mut names = BTreeSet::new();
    old.into_iter().filter(|(_, it)| names.insert(&it.name)).take(MOST_OPEN_SHOWN).collect()
}
