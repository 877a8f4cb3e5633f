//! Explains the whole time of one request: its queue, its own work, and the requests that it sent.

use super::fibers;
use super::parts::Parts;
use super::timeline::{IdleWaits, Mark, Use, marks, uses};
use super::turns::Turns;
use crate::diagnosis::explain::{Explainer, LONGEST_CHAIN};
use crate::diagnosis::loops::Loops;
use crate::diagnosis::settings::Settings;
use crate::diagnosis::spans::overlap;
use crate::events::{Fiber, Touch, Turn, TurnName};
use crate::history::History;
use profmon_units::{BootTime, MILLISECOND, Nanos, counted};
use profmon_update::label::Label;
use profmon_update::{
    Activity, Direction, Observation, Party, Portion, Role, TaskId, Traffic, Wait, WaitKind,
};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

/// A request is followed through this many processes behind the target.
const MOST_BACKENDS: usize = 3;
/// A stretch that is a smaller part of the request than this is not looked at.
const FINEST: u64 = 64;
/// The two ends of a connection report one moment at slightly different times.
const SLACK: Nanos = MILLISECOND;

type Stretch<'a> = (Range<BootTime>, Use<'a>);

/// All that is known, for the explanations of one update.
#[derive(Clone)]
pub struct Evidence<'a> {
    pub settings: &'a Settings,
    pub history: &'a History,
    pub loops: &'a Loops,
    pub idle: &'a IdleWaits,
    /// By pid.
    pub turns: &'a BTreeMap<u32, Turns>,
    /// When the observer came, and the time up to which the history is complete.
    pub covered: Range<BootTime>,
}

pub struct RequestExplainer<'a> {
    evidence: Evidence<'a>,
    /// The ids of stacks in the results are indexes into its `stacks`.
    pub threads: Explainer<'a>,
    /// By pid, and then by thread.
    marks: BTreeMap<u32, BTreeMap<u32, Vec<Mark<'a>>>>,
}

impl<'a> RequestExplainer<'a> {
    pub fn new(evidence: Evidence<'a>) -> Self {
        let of = |turns: &'a Turns| marks(turns.ended.iter().chain(turns.open.values()));
        let marks = evidence.turns.iter().map(|(pid, turns)| (*pid, of(turns))).collect();
        Self {
            threads: Explainer::new(evidence.history, evidence.settings.origin),
            evidence,
            marks,
        }
    }

    /// It covers the request's time since the observer came.
    pub fn observe(&mut self, pid: u32, turn: &Turn) -> Observation {
        let mut seen = self.observe_at(pid, turn, 0);
        let duration_ns = seen.duration_ns();
        let handed_on = seen.portions.iter().filter(|it| may_be_handed_on(it));
        // With more than a third, that time can outweigh both the request's work and its wait for a CPU.
        if turn.is_served() && handed_on.map(|it| it.duration_ns).sum::<Nanos>() * 3 > duration_ns {
            let start = self.evidence.settings.boot_time(seen.start_ns);
            let time = start..start + duration_ns;
            let work = self.threads.work_of_process(pid, &time);
            // On a busy machine, work takes several times as long as it runs.
            let work_ns: Nanos = work.iter().map(|it| it.duration_ns).sum();
            if work_ns + self.threads.delay_of_work(pid, &time) > duration_ns / 4 {
                seen.meanwhile = work;
            }
        }
        seen
    }

    /// `depth` counts the processes between the target and this one.
    fn observe_at(&mut self, pid: u32, turn: &Turn, depth: usize) -> Observation {
        let (covered, mut parts) = (self.evidence.covered.clone(), Parts::default());
        let time = turn.time(covered.end);
        let time = time.start.max(covered.start).min(time.end)..time.end;
        if turn.is_served() {
            let read = turn.first.map_or(time.end, |first| first.at.clamp(time.start, time.end));
            self.add_queue(pid, turn, &(time.start..read), &mut parts);
            // A thread that has read a request may go on with any other task, so only the request's own task counts.
            if self.evidence.history.with_fibers.contains(&pid) {
                self.add_fiber(pid, turn, &(read..time.end), depth, &mut parts);
            } else {
                self.add_service(pid, turn, &(read..time.end), depth, &mut parts);
            }
        } else {
            parts.add_wait(&time, self.reply(turn, depth));
        }
        Observation {
            start_ns: self.evidence.settings.since_origin(time.start),
            ..parts.finish(&time)
        }
    }

    fn uses(&self, task: TaskId, turn: &Turn, time: &Range<BootTime>) -> Vec<Stretch<'a>> {
        let Evidence { history, idle, loops, .. } = self.evidence;
        let is_idle = |blocked: &_| idle.contains(task, blocked, turn, loops);
        uses(history.threads.get(&task), self.marks_of(task), is_idle, time)
    }

    fn marks_of(&self, task: TaskId) -> &[Mark<'a>] {
        self.marks.get(&task.pid).and_then(|it| it.get(&task.tid)).map_or(&[], Vec::as_slice)
    }

    /// The time from the request's arrival to its first read.
    fn add_queue(&mut self, pid: u32, turn: &Turn, time: &Range<BootTime>, parts: &mut Parts) {
        let (length, whole) = (time.end - time.start, turn.duration(self.evidence.covered.end));
        if length <= whole / FINEST {
            return parts.add_wait(time, queue(None, Vec::new()));
        }
        let reader = turn.first.and_then(|first| first.tid).or_else(|| self.only_server(pid));
        let reader = reader.map(|tid| TaskId { pid, tid });
        let stretches = reader.map(|task| self.uses(task, turn, time)).unwrap_or_default();
        let longest = stretches.into_iter().max_by_key(|(it, _)| it.end - it.start);
        if let Some((task, (stretch, what))) = reader.zip(longest)
            && stretch.end - stretch.start > length / 2
            && !(what.is_for(turn) && turn.is_polled())
            && let Some(seen) = self.threads.observe(task, time)
        {
            // A thread that lacks a CPU has no other work to blame.
            if seen.time_in(Activity::Runnable) > length / 2 && !matches!(what, Use::Serving(_)) {
                return parts.add(time, seen);
            }
            if let Some(portion) = self.behind(task, &(stretch, what)) {
                return parts.add_wait(time, portion);
            }
        }
        let others = self.evidence.turns.get(&pid).into_iter().flat_map(|turns| turns.around(time));
        let ahead =
            others.filter(|it| it.is_served() && it.ended.is_some_and(|at| time.contains(&at)));
        let ahead = Some(ahead.count() as u64).filter(|count| *count > 0);
        parts.add_wait(
            time,
            queue(ahead.map(|it| counted(it, "other request").as_str().into()), Vec::new()),
        );
    }

    /// The thread that will read a request, if no other has read any.
    fn only_server(&self, pid: u32) -> Option<u32> {
        let threads = self.marks.get(&pid).filter(|threads| threads.len() == 1)?;
        threads.keys().next().copied()
    }

    /// A wait for a thread that is busy with something else. None if it was idle or was not seen.
    fn behind(&mut self, task: TaskId, (time, what): &Stretch<'a>) -> Option<Portion> {
        let request = match what {
            Use::Serving(turn) => Some(turn.name.text()),
            Use::Other => None,
            Use::Idle => return None,
        };
        let seen = self.threads.observe(task, time).unwrap_or_default();
        let chain = self.chain(task, request, seen);
        let first = &chain[0];
        // A wait for events in between two requests is a thread's idle wait, even if it is not known as one.
        let kinds = [WaitKind::Poll, WaitKind::Futex, WaitKind::Network];
        let may_be_idle = first.activity == Activity::Unknown
            || may_wait_in(&kinds, first.activity, first.wait.as_ref());
        (first.request.is_some() || !may_be_idle).then(|| queue(None, chain))
    }

    /// The time from the request's first read to its reply.
    fn add_service(
        &mut self,
        pid: u32,
        turn: &Turn,
        time: &Range<BootTime>,
        depth: usize,
        parts: &mut Parts,
    ) {
        let [reader, replier] = [turn.first, turn.last].map(|touch| touch?.tid);
        let Some(task) = replier.or(reader).map(|tid| TaskId { pid, tid }) else { return };
        let mut stretches = self.uses(task, turn, time);
        let shortest = turn.duration(self.evidence.covered.end) / FINEST;
        // A request that changes threads may have waited for any of them.
        if reader != Some(task.tid) {
            stretches.iter_mut().filter(|it| !it.1.is_for(turn)).for_each(|it| it.1 = Use::Idle);
        }
        let mut sent = self.sent_by(pid, turn);
        sent.sort_by_key(|it| Reverse(it.duration(time.end)));
        let main = sent.first().copied().filter(|it| it.duration(time.end) > shortest);
        let awaited = main.map_or(time.start..time.start, |it| it.time(time.end));
        let reply = main.map(|it| self.reply(it, depth));
        for (stretch, what) in stretches {
            let (length, shared) = (stretch.end - stretch.start, overlap(&stretch, &awaited));
            if what.is_for(turn) && length > shortest {
                let Some(mut seen) = self.threads.observe(task, &stretch) else { continue };
                if let Some(reply) = &reply {
                    put_reply(&mut seen, reply, shared);
                }
                parts.add(&stretch, seen);
            } else if let Some(reply) = reply.as_ref().filter(|_| shared > length / 2) {
                parts.add_wait(&stretch, reply.clone());
            } else if length > shortest
                && let Some(portion) = self.behind(task, &(stretch.clone(), what))
            {
                parts.add_wait(&stretch, portion);
            }
        }
    }

    /// The same time, where a task serves the request. It stays unknown if that task was not seen.
    fn add_fiber(
        &mut self,
        pid: u32,
        turn: &Turn,
        time: &Range<BootTime>,
        depth: usize,
        parts: &mut Parts,
    ) {
        let Evidence { history, turns, .. } = self.evidence;
        let stretches = fibers::stretches(turn.connection, time, history);
        let sent = stretches.first().and_then(|_| {
            self.sent_by(pid, turn).into_iter().max_by_key(|it| it.duration(time.end))
        });
        let reply = sent.map(|it| (self.reply(it, depth), it.time(time.end)));
        for stretch in &stretches {
            let is_served_by = |other: &Turn, holder: &Fiber| {
                let looks = history.fibers.get(&other.connection).into_iter();
                looks
                    .flat_map(|it| it.during(&other.time(time.end)))
                    .any(|it| it.1.fiber.name == holder.name)
            };
            let request = stretch.holder().and_then(|holder| {
                Some(
                    turns
                        .get(&pid)?
                        .around(&stretch.time)
                        .find(|it| is_served_by(it, holder))?
                        .name
                        .text(),
                )
            });
            let Some(mut seen) = stretch.observe(pid, request, &mut self.threads) else { continue };
            if let Some((reply, awaited)) = &reply {
                put_reply(&mut seen, reply, overlap(&stretch.time, awaited));
            }
            parts.add(&stretch.time, seen);
        }
    }

    /// The requests that were surely sent for this one: right after its read, or with their replies
    /// read right before its own.
    pub fn sent_by(&self, pid: u32, turn: &Turn) -> Vec<&'a Turn> {
        let now = self.evidence.covered.end;
        let (Some(turns), time) = (self.evidence.turns.get(&pid), turn.time(now)) else {
            return Vec::new();
        };
        let inside = |it: &&Turn| {
            !it.is_served() && it.began >= time.start && it.time(now).end <= time.end + SLACK
        };
        let mut sent: Vec<&Turn> = turns.around(&time).filter(inside).collect();
        sent.sort_by_key(|it| it.began);
        // The next mark on the thread of a touch, or the one before it.
        let is_next_to = |touch: Option<Touch>, is_read: bool| {
            let Some((at, tid)) = touch.and_then(|it| Some((it.at, it.tid?))) else { return false };
            let marks = self.marks_of(TaskId { pid, tid });
            let index = marks.partition_point(|mark| mark.at < at).checked_sub(is_read.into());
            let mark = index.and_then(|index| marks.get(index));
            mark.is_some_and(|it| it.is_read == is_read && Use::Serving(it.turn).is_for(turn))
        };
        let final_reply =
            sent.iter().filter(|it| is_next_to(it.last, false)).map(|it| it.ended).max();
        // An event loop also sends requests of its own while a served one waits.
        let mut busy_until = turn.first.map_or(time.start, |first| first.at);
        let is_idle = |tid: Option<u32>, time: Range<BootTime>| {
            let stretches =
                tid.map(|tid| self.uses(TaskId { pid, tid }, turn, &time)).unwrap_or_default();
            stretches
                .iter()
                .any(|(it, what)| matches!(what, Use::Idle) && it.end - it.start > 5 * SLACK)
        };
        sent.retain(|it| {
            let follows = is_next_to(it.first, true)
                && (it.began - busy_until <= 5 * SLACK
                    || !is_idle(it.first.and_then(|it| it.tid), busy_until..it.began));
            if follows {
                busy_until = busy_until.max(it.time(now).end);
            }
            follows || Some(it.ended) == final_reply && is_next_to(it.last, false)
        });
        sent
    }

    /// A wait for the reply to `sent`, which goes on into its server's request if that was seen.
    fn reply(&mut self, sent: &Turn, depth: usize) -> Portion {
        let (now, turns) = (self.evidence.covered.end, self.evidence.turns);
        let time = sent.time(now);
        let of_server = |(pid, turns): (&u32, &'a Turns)| {
            let same = turns.around(&time).filter(|it| it.is_served() && it.link == sent.link);
            Some((*pid, same.max_by_key(|it| overlap(&it.time(now), &time))?))
        };
        let served = turns.iter().find_map(of_server).filter(|_| depth < MOST_BACKENDS);
        let served =
            served.filter(|(_, it)| overlap(&it.time(now), &time) > (time.end - time.start) / 2);
        // A request that its server has not read yet has left no event there.
        let is_busy = |pid: &u32| turns.get(pid).is_some_and(|it| !it.reading.is_empty());
        let unread = sent.server.filter(|pid| sent.ended.is_none() && is_busy(pid));
        let unread = unread.filter(|_| depth < MOST_BACKENDS).map(|pid| (pid, as_unread(sent)));
        let chain = if let Some((pid, served)) =
            served.or(unread.as_ref().map(|(pid, it)| (*pid, it)))
        {
            let tid = served.last.or(served.first).and_then(|touch| touch.tid).unwrap_or(pid);
            let seen = self.observe_at(pid, served, depth + 1);
            self.chain(TaskId { pid, tid }, Some(served.name.text()), seen)
        } else {
            let server =
                sent.server.map(|pid| self.threads.party(Role::Awaited, TaskId { pid, tid: pid }));
            server.map(|party| Party { tid: None, ..party }).into_iter().collect()
        };
        let on = Some(sent.name.traffic.peer.clone());
        blocked(Wait { kind: WaitKind::Reply, on, ..Wait::default() }, chain)
    }

    /// The thread with what it mostly did, followed by whom it waited for.
    fn chain(&self, task: TaskId, request: Option<Label>, seen: Observation) -> Vec<Party> {
        let all = [
            Activity::Unknown,
            Activity::Runnable,
            Activity::Stopped,
            Activity::Running,
            Activity::Blocked,
        ];
        let mut activity = all.into_iter().max_by_key(|it| seen.time_in(*it)).unwrap_or_default();
        // On a busy machine, work takes several times as long as it runs, and is still the cause.
        if activity == Activity::Runnable
            && seen.time_in(Activity::Running) > seen.duration_ns() / 16
        {
            activity = Activity::Running;
        }
        let activity = if seen.portions.is_empty() { Activity::Unknown } else { activity };
        let is_main =
            |it: &Portion| it.activity == activity && (it.stack.is_some() || it.wait.is_some());
        let Observation { start_ns, phases, portions, .. } = seen;
        let Portion { stack, wait, chain, .. } =
            self.threads.typical(portions.into_iter().filter(is_main).collect());
        let party = self.threads.party(Role::Awaited, task);
        let party = Party { activity, stack, wait, request, start_ns, phases, ..party };
        [party].into_iter().chain(chain).take(2 * LONGEST_CHAIN).collect()
    }
}

/// Whether another thread may have worked on the request in this time, without a trace that leads there.
fn may_be_handed_on(portion: &Portion) -> bool {
    let kinds = [WaitKind::Futex, WaitKind::Poll, WaitKind::Channel, WaitKind::Condition];
    portion.activity == Activity::Unknown
        || may_wait_in(&kinds, portion.activity, portion.wait.as_ref())
}

/// Whether a thread is blocked in a wait of one of these kinds, or in one that was not seen.
fn may_wait_in(kinds: &[WaitKind], activity: Activity, wait: Option<&Wait>) -> bool {
    activity == Activity::Blocked && wait.is_none_or(|wait| kinds.contains(&wait.kind))
}

/// A sent request as its server has it before the first read.
fn as_unread(sent: &Turn) -> Turn {
    let traffic = Traffic { direction: Direction::Served, ..sent.name.traffic.clone() };
    let name = Arc::new(TurnName { operation: sent.name.operation.clone(), traffic });
    Turn { name, began: sent.began, ..Turn::default() }
}

fn blocked(wait: Wait, chain: Vec<Party>) -> Portion {
    Portion { activity: Activity::Blocked, wait: Some(wait), chain, ..Portion::default() }
}

fn queue(on: Option<Label>, chain: Vec<Party>) -> Portion {
    blocked(Wait { kind: WaitKind::Queue, on, ..Wait::default() }, chain)
}

/// A thread that blocked on a socket for most of `awaited` was waiting for that reply.
fn put_reply(seen: &mut Observation, reply: &Portion, awaited: Nanos) {
    let is_it = |it: &&mut Portion| {
        let kinds = [WaitKind::Network, WaitKind::Poll, WaitKind::Futex, WaitKind::Channel];
        may_wait_in(&kinds, it.activity, it.wait.as_ref())
            && it.duration_ns.abs_diff(awaited) < awaited / 2
    };
    if let Some(portion) = seen.portions.iter_mut().find(is_it) {
        let call = portion.wait.take().and_then(|wait| wait.call);
        portion.wait = reply.wait.clone().map(|wait| Wait { call, ..wait });
        portion.suspects.clear();
        // Where the server's request was not seen, the thread that ended the wait says more.
        if portion.chain.is_empty() || reply.chain.first().is_some_and(|it| it.request.is_some()) {
            portion.chain.clone_from(&reply.chain);
        }
    }
}
