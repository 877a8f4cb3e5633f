//! Looks at a living process from outside, to say what its slow ticks did and who held them up.
//!
//! The observer never stops, signals, traces or writes to the target. It runs on a thread of its
//! own, because reading a process that hangs in the kernel can hang too. That thread keeps a few
//! seconds of history, and each update asks it about the slow ticks that have ended.

mod census;
mod competitors;
mod deadlock;
mod evidence;
mod explain;
mod follower;
mod lanes;
mod loops;
mod perf;
mod process;
mod profile_writer;
mod profiler;
mod quota;
mod sampler;
mod scopes;
mod selection;
mod sights;
mod switches;
mod task;
mod thread;
mod thread_ids;
mod throttling;
mod timeline;
mod wait;
mod worker;

pub use loops::TickOptions;

use super::pending_update::PendingUpdate;
use super::segment::Segment;
use super::stack_table::StackTable;
use crate::units::{BootTime, MILLISECOND, Nanos, SECOND, Time};
use crate::update::{Address, Kind, Loss, Observed, Party, SeriesId, Stack, StackId, ThreadId};
use selection::{Reason, Selection};
use sights::Sight;
use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender, TryRecvError};
use std::time::Duration;
use worker::{Answer, Question};

/// An observer that takes longer is left behind, so that the rest of the update still arrives.
const LONGEST_WAIT: Duration = Duration::from_millis(700);
/// Where no update will follow, nothing is held up but the command's end.
const LONGEST_LAST_WAIT: Duration = Duration::from_secs(5);
/// From these sizes of the table of stacks on, baseline ticks and then all ticks add none to it.
/// The rest of the table is left to the heap.
const MOST_STACKS_FOR_BASELINES: usize = 1 << 13;
const MOST_STACKS: usize = 1 << 17;
/// Under `run`, a process without a lane is observed from this age on, so that builds stay cheap.
const YOUNGEST_UNDER_RUN: Nanos = SECOND.times(2);

/// A shorter pass of a loop that is only polled was never seen by itself.
const SHORTEST_POLLED_PASS: Nanos = MILLISECOND.times(5);

const SHORTEST_OBSERVED_SCOPE: Nanos = MILLISECOND.times(20);
/// In one update.
const MOST_OBSERVED_SCOPES: usize = 4;

#[derive(Default)]
pub struct Observer {
    /// None until the process is worth observing.
    questions: Option<Sender<Question>>,
    /// The answer to a question that was not waited for to the end.
    unanswered: Option<Receiver<Answer>>,
    /// A blocked thread is described only once, so these must arrive even if an answer does not.
    sights: Option<Receiver<Vec<Sight>>>,
    started: Time,
    known_segments: usize,
    /// A thread that has ended no longer has its id in the segment.
    tids: HashMap<ThreadId, u32>,
    lanes: HashMap<SeriesId, Selection>,
    lost_records: u64,
    lost_stacks: u64,
    profile: profile_writer::ProfileWriter,
    unobserved_ticks: u64,
    pub loops: loops::Loops,
}

/// A tick or a lone scope in the pending update, and the time to observe for it.
struct Chosen {
    /// For a scope outside ticks, it is that scope's series.
    lane: SeriesId,
    index: usize,
    reason: Reason,
    tid: u32,
    time: Range<Time>,
}

impl Observer {
    /// Adds observations to the slow ticks in `out`, and what else the observer knows.
    pub fn read(&mut self, segments: &[Segment], out: &mut PendingUpdate) {
        self.loops.read(out);
        let is_first = self.questions.is_none();
        let is_brief = out.is_wanted_from_start && out.now_ns.age() < YOUNGEST_UNDER_RUN;
        if is_first && (out.update.deadlines.is_empty() && is_brief || !out.is_running()) {
            return;
        }
        if is_first {
            self.start(out);
        }
        let chosen = self.choose(out);
        let patience = match (out.is_last(), is_first) {
            (true, _) => LONGEST_LAST_WAIT,
            (false, true) => Duration::ZERO,
            (false, false) => LONGEST_WAIT,
        };
        let stretches = chosen
            .iter()
            .map(|it| (it.tid, out.boot_time(it.time.start)..out.boot_time(it.time.end)));
        let has_late_tick =
            out.update.ticks.values().flat_map(|it| &it.0).any(|tick| tick.over_budget);
        match self.ask(segments, stretches.collect(), has_late_tick, patience) {
            Some(answer) => self.add(answer, chosen, out),
            None => {
                self.unobserved_ticks += chosen
                    .iter()
                    .filter(|it| it.reason != Reason::Baseline && it.lane.kind == Kind::Tick)
                    .count() as u64
            }
        }
        // A single look is too short for a profile.
        if !is_first {
            self.profile.write(self.started, out);
        }
        out.count_lost(Loss::ObserverSamples, self.lost_records.saturating_add(self.lost_stacks));
        out.count_lost(Loss::UnobservedTicks, self.unobserved_ticks);
    }

    fn start(&mut self, out: &mut PendingUpdate) {
        let ((questions, received), pid) = (mpsc::channel(), out.process.pid);
        // The thread is never joined. It ends by itself when the sender is dropped.
        let thread = std::thread::Builder::new().name("observer".into());
        let (inferred, (seen, sights)) = (self.loops.pulses(), mpsc::channel());
        self.sights = Some(sights);
        let is_frugal = self.loops.options.is_frugal;
        if let Err(error) =
            thread.spawn(move || worker::run(pid, is_frugal, inferred, &received, seen))
        {
            out.note(&format!("The observer could not start: {error}."));
        }
        (self.questions, self.started) = (Some(questions), out.now_ns);
    }

    fn choose(&mut self, out: &PendingUpdate) -> Vec<Chosen> {
        self.tids
            .extend(out.update.threads.iter().filter_map(|(id, thread)| Some((*id, thread.tid?))));
        let (clock, mut chosen) = (out.update.clock.unwrap_or_default(), Vec::new());
        for (&lane, ticks) in &out.update.ticks {
            let Some(&tid) = self.tids.get(&lane.thread) else { continue };
            let mut of_lane =
                self.lanes.entry(lane).or_default().choose(&ticks.0, clock, self.started);
            if self.loops.is_estimated(lane) {
                of_lane.retain(|(.., time)| time.end - time.start >= SHORTEST_POLLED_PASS);
            }
            chosen.extend(of_lane.into_iter().map(|(index, reason, time)| Chosen {
                lane,
                index,
                reason,
                tid,
                time,
            }));
        }
        let scopes =
            out.update.lone_scopes.iter().filter(|it| it.depth == 0 && it.start_ns >= self.started);
        let mut long: Vec<_> =
            scopes.filter(|scope| scope.duration_ns >= SHORTEST_OBSERVED_SCOPE).collect();
        long.sort_by_key(|scope| std::cmp::Reverse(scope.duration_ns));
        chosen.extend(long.into_iter().take(MOST_OBSERVED_SCOPES).filter_map(|scope| {
            let lane = SeriesId { kind: Kind::Scope, name: scope.name, thread: scope.thread };
            Some(Chosen {
                lane,
                index: 0,
                reason: Reason::Slow,
                tid: *self.tids.get(&scope.thread)?,
                time: scope.start_ns..scope.end_ns(),
            })
        }));
        chosen
    }

    fn ask(
        &mut self,
        segments: &[Segment],
        stretches: Vec<(u32, Range<BootTime>)>,
        has_late_tick: bool,
        patience: Duration,
    ) -> Option<Answer> {
        let is_busy = self
            .unanswered
            .as_ref()
            .is_some_and(|it| matches!(it.try_recv(), Err(TryRecvError::Empty)));
        if is_busy && patience < LONGEST_LAST_WAIT {
            return None;
        }
        let known = std::mem::replace(&mut self.known_segments, segments.len());
        let segments = segments.iter().skip(known).map(Segment::pulses).collect();
        let (reply, answer) = mpsc::channel();
        let profile = self.profile.sender.clone();
        self.questions
            .as_ref()?
            .send(Question {
                segments,
                stretches,
                has_late_tick,
                is_last: patience == LONGEST_LAST_WAIT,
                reply,
                profile,
            })
            .ok()?;
        let answered = answer.recv_timeout(patience).ok();
        // The first answer is not waited for, and so says nothing about a hang.
        self.unanswered = (answered.is_none() && !patience.is_zero()).then_some(answer);
        answered
    }

    fn add(&mut self, answer: Answer, chosen: Vec<Chosen>, out: &mut PendingUpdate) {
        let Answer { observations, overdue, mut deadlocks, stacks, evidence, notes, lost_records } =
            answer;
        self.lost_records = lost_records;
        for (Chosen { lane, index, reason, time, .. }, observation) in
            chosen.into_iter().zip(observations)
        {
            let Some(mut observation) = observation else { continue };
            (observation.start_ns, observation.is_baseline) =
                (time.start, reason == Reason::Baseline);
            observation.each_stack(&mut |id| self.store(id, &stacks, &mut out.stacks, reason));
            if lane.kind == Kind::Scope {
                out.update.observed_scopes.push((lane.thread, observation));
                continue;
            }
            let Some(tick) = out.update.ticks.get_mut(&lane).map(|ticks| &mut ticks.0[index])
            else {
                continue;
            };
            let slot = if reason == Reason::StartedLate {
                &mut tick.observed_start
            } else {
                &mut tick.observed
            };
            *slot = Some(Arc::new(observation));
        }
        // What a process was stuck in stays of interest after it has been killed for that.
        if !out.is_running() {
            return;
        }
        let sights: Vec<Sight> =
            self.sights.iter().flat_map(Receiver::try_iter).flatten().collect();
        for Sight { tid, activity, stack, wait } in sights {
            let (mut id, found) = (stack.as_ref().map(|_| 0), stack.as_slice());
            self.store(&mut id, found, &mut out.stacks, Reason::Baseline);
            let (pid, tid_of_party) = (out.process.pid, Some(tid));
            let party =
                Party { pid, tid: tid_of_party, activity, stack: id, wait, ..Party::default() };
            out.update.doing.insert(tid, party);
        }
        let mut overdue_by_thread = BTreeMap::new();
        for (tid, start, mut observation) in overdue {
            observation.start_ns = out.since_origin(start);
            observation
                .each_stack(&mut |id| self.store(id, &stacks, &mut out.stacks, Reason::Slow));
            let thread = out.update.threads.iter().find(|(_, thread)| thread.tid == Some(tid));
            overdue_by_thread.extend(thread.map(|(id, _)| (*id, observation)));
        }
        for party in deadlocks.iter_mut().flatten() {
            party.each_stack(&mut |id| self.store(id, &stacks, &mut out.stacks, Reason::Slow));
        }
        out.update.observed =
            Some(Observed { evidence, notes, overdue: overdue_by_thread, deadlocks });
    }

    /// Replaces an index into the answer's stacks by an id in the process's table.
    fn store(
        &mut self,
        id: &mut Option<StackId>,
        stacks: &[Arc<crate::stacks::Unwound>],
        table: &mut StackTable,
        reason: Reason,
    ) {
        let Some(found) = id.and_then(|index| stacks.get(index as usize)) else { return };
        let addresses = found.frames.iter().map(|(module, offset)| Address {
            module: table.module((**module).clone()),
            offset: *offset,
        });
        let stack = Stack { addresses: addresses.collect(), is_cut: found.is_cut };
        let most = if reason == Reason::Baseline { MOST_STACKS_FOR_BASELINES } else { MOST_STACKS };
        *id = table.stack_within(stack, most + self.profile.stacks_added);
        self.lost_stacks += u64::from(id.is_none() && reason != Reason::Baseline);
    }
}
