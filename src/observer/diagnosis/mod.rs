//! All the observer's reasoning. Events and the time go in, and wishes and explanations come out.
//!
//! Nothing here reads a file or a clock, or depends on the order of a hash table, so the same events
//! always give the same answer. `tests/structure` holds it to that.

mod accounts;
mod attention;
mod backlog;
mod coverage;
mod crash;
mod dependants;
mod explain;
mod growth;
mod lanes;
mod load;
mod loops;
mod present;
mod profile;
mod reached;
mod requests;
mod rivals;
mod runtime;
mod scopes;
mod settings;
mod slow_ticks;
mod spans;
mod stack_ids;
mod stalls;
mod standstills;
#[cfg(test)]
mod tests;
mod time_by_stack;
mod wakers;

pub use settings::{Settings, TickOptions};

use super::events::{Event, ROUND, ThreadEvent, TrapEvent, Wishes, spread};
use super::history::History;
use lanes::{Interest, Level};
use profmon_units::{BootTime, MILLISECOND, Nanos, SECOND};
use profmon_update::label::Label;
use profmon_update::{Clock, Cost, EvidenceKind, Loss, Observed, TaskId, Update};
use stack_ids::Purpose;
use stalls::Context;
use std::collections::{BTreeMap, BTreeSet};

/// Ticks are asked about up to this long after their end.
const HISTORY: Nanos = SECOND.times(3);
/// A tick that is only a little late will have ended before anyone reads about it.
const SHORTEST_OVERDUE: Nanos = MILLISECOND.times(100);
const MOST_OVERDUE: usize = 16;
/// The holders of this many long waits are followed.
const MOST_HOLDERS: usize = 8;
const FRUGAL_ROUND: Nanos = MILLISECOND.times(25);
/// The pause while no thread ticks. Waking up with cold caches costs more than unwinding ten samples.
const SLOW_ROUND: Nanos = MILLISECOND.times(40);
/// The kernel keeps what a stall needs, so the rounds that updates ask for are enough for a frugal observer.
const ROUND_WITH_BPF: Nanos = SECOND.times(2);
/// Any other observer also wants surveys for the time in waits. Its pauses vary, so that no loop stays in step.
const CALM_ROUND: Nanos = MILLISECOND.times(100);
const LANES_PER_ROUND: u64 = 48;
/// After a late tick more are likely to follow, so a frugal observer makes its rounds at the full rate.
const ALERT_FOR: Nanos = SECOND.times(10);

/// Why a round is made.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
pub enum Occasion {
    Routine,
    /// An update is waiting, so the history has to reach the present.
    Update,
    LastUpdate,
}

#[derive(Default)]
pub struct Diagnosis {
    settings: Settings,
    history: History,
    /// The time of the first update, and the start of the latest round.
    started: Option<BootTime>,
    round_at: BootTime,
    clock: Clock,
    alert_until: BootTime,
    failures: BTreeSet<Label>,
    cost: Option<Cost>,
    standstills: present::Standstills,
    /// The probe's threads that have lanes.
    marked: BTreeSet<profmon_update::ThreadId>,
    /// Why each thread was followed in the latest round.
    interests: BTreeMap<TaskId, Interest>,
    /// Threads in long waits for a lock, each with the start of its wait.
    held_up: Vec<(TaskId, BootTime)>,
    /// The oldest time that the previous update's open ticks needed.
    needed_since: BootTime,
    lanes: lanes::Lanes,
    load: load::Load,
    attention: attention::Attention,
    loops: loops::Loops,
    scouts: loops::Scouts,
    publisher: loops::Publisher,
    requests: requests::Requests,
    backlog: backlog::Backlog,
    stalls: stalls::Stalls,
    doing: present::Doing,
    coverage: coverage::Coverage,
    accounts: accounts::Accounts,
    growth: growth::Growth,
    profile: profile::PendingProfile,
    dependants: dependants::Dependants,
    reached: reached::Reached,
    runtime: runtime::Runtime,
    signals: crash::Signals,
    ids: stack_ids::StackIds,
}

impl Diagnosis {
    pub fn new(settings: Settings) -> Self {
        Self { settings, ..Self::default() }
    }

    /// Returns whether the events call for new wishes at once.
    pub fn absorb(&mut self, events: Vec<Event>, now: BootTime) -> bool {
        let (pid, loops_before, mut has_blocker) =
            (self.settings.pid, self.loops.timed.len(), false);
        for event in events {
            self.reached.follow(&event, pid);
            match &event {
                Event::Death(at, death) => self.signals.add(*at, death),
                Event::Thread(_, _, ThreadEvent::Trap(TrapEvent::Scouting)) => {
                    self.scouts.have_been_out = true
                }
                Event::Thread(task, at, event) => {
                    let is_attended =
                        self.interests.get(task).is_some_and(|it| it.level > Level::Background);
                    has_blocker |= is_attended
                        && matches!(event, ThreadEvent::Blocked(it) if it.blocker.is_some());
                    if task.pid == pid {
                        self.loops.add(*task, *at, event, &self.history, &self.settings);
                    }
                }
                Event::Socket(pid, event) => {
                    self.requests.add(*pid, event.clone(), &self.history, &self.settings)
                }
                Event::UntimedWorkerRan(time) => self.coverage.untimed_workers_ran += *time,
                Event::Runtime(event) => self.runtime.add(event, now),
                Event::Module(module) => _ = self.ids.table.module(module.clone()),
                Event::LoopNamed(callers, name) => {
                    self.publisher.add_name(callers.clone(), name.clone())
                }
                Event::PageChecked(stack, is_unchanged) => {
                    self.growth.add_check(stack.clone(), *is_unchanged)
                }
                Event::Failure(sentence) => _ = self.failures.insert(sentence.clone()),
                Event::Cost(cost) => self.cost = Some(cost.clone()),
                _ => {}
            }
            self.history.add(event);
        }
        self.load.follow(&self.history, pid);
        self.accounts.follow(&self.history, pid);
        self.loops.advance(&self.history, now)
            || has_blocker
            || self.loops.timed.len() > loops_before
    }

    /// Every event from before `now` has to be absorbed.
    pub fn wishes(&mut self, now: BootTime, occasion: Occasion) -> Wishes {
        let Settings { pid, ref options, profiles_from, .. } = self.settings;
        let (history, started) = (&self.history, self.started.unwrap_or(now));
        self.round_at = now;
        let inferred = self.loops.pulses(options.budget, now);
        self.interests = self.lanes.interests(history.pulses.iter().chain(&inferred), now);
        let has_ticks = !self.interests.is_empty() || !self.loops.timed.is_empty();
        let stretch = (self.interests.len() as u64).div_ceil(LANES_PER_ROUND).clamp(1, 5);
        for (task, since) in &self.held_up {
            self.interests.entry(*task).or_default().merge(Interest::close(now - *since));
        }
        self.requests.add_interests(&mut self.interests, (history, &self.loops), now);
        let lacks_threads = attention::add_blockers(&mut self.interests, history, pid);
        // Where nothing is timed, there is no stall that context switches could explain.
        let spares_switches = self.load.is_frantic()
            && !has_ticks
            && self.interests.is_empty()
            && !self.requests.has_any;
        let is_profiled = (now >= profiles_from || has_ticks) && !self.spares_perf();
        let samples_process = is_profiled && self.samples_process();
        for task in self.load.busiest.iter().filter(|_| is_profiled && !samples_process) {
            self.interests.entry(*task).or_default().is_profiled = true;
        }
        // A hang from before the observer came is looked at as closely as a new one.
        let mut recent = self.interests.clone();
        for interest in recent.values_mut() {
            interest.overdue_for = interest.overdue_for.min(now - started);
        }

        let is_polled = self.loops.timed.values().any(|it| it.is_confirmed && it.is_polled());
        let longest = match (options.is_frugal && now > self.alert_until && !is_polled, has_ticks) {
            (true, _) if history.has(EvidenceKind::Bpf) => ROUND_WITH_BPF,
            (_, false) if history.pulses.is_empty() => SLOW_ROUND,
            (true, _) | (_, false) => FRUGAL_ROUND,
            // A loop that is too fast to be timed in full keeps its CPU busy, and the observer's work may come out of that.
            _ if history.pulses.is_empty() && self.loops.are_all_fast(now) => 2 * ROUND,
            _ => ROUND * stretch,
        };
        let close = recent.values().filter(|it| it.level == Level::Close).copied();
        let poll_every = close.map(attention::poll_every).fold(Nanos::MAX, Nanos::min);
        let unhurried = match (is_polled, options.is_frugal) {
            (true, _) => longest,
            (_, true) => ROUND_WITH_BPF,
            _ => CALM_ROUND / 2 + CALM_ROUND * (spread(now.0) >> 56) / 256,
        };
        let survey_every = match (options.is_frugal, history.has(EvidenceKind::Bpf)) {
            (true, true) => SECOND,
            (true, false) => SECOND / 4,
            (false, _) => SECOND / 20,
        };
        let threads = self.load.threads() as u64;
        let mut wishes = Wishes {
            pause: poll_every.min(longest),
            unhurried_pause: poll_every.max(SLOW_ROUND).min(unhurried),
            survey_every: if lacks_threads {
                Nanos::ZERO
            } else {
                (survey_every * (threads / 4).clamp(1, 4)).min(SECOND)
            },
            is_last: occasion == Occasion::LastUpdate,
            processes: self.reached.pids(),
            spares_switches,
            ..Wishes::default()
        };
        self.attention.wish(&recent, history, (now, occasion > Occasion::Routine), &mut wishes);
        self.loops.wish(now, &mut wishes);
        self.publisher.wish(&self.loops, &mut wishes);
        wishes.connections = self.requests.slow_connections(pid, now);
        wishes.poll_sockets_every = requests::poll_every(history, &self.settings);
        if options.function.is_none() {
            self.scouts.wish(&self.loops, history, pid, now, &mut wishes);
        }
        wishes.process_sampling = samples_process.then(|| {
            let delicate = history
                .living_threads_of(pid)
                .map(|(task, _)| task)
                .filter(|it| self.is_delicate(*it));
            (self.load.process_sampling(now), delicate.collect())
        });
        wishes
    }

    /// Whether the profile comes from one sampler for the whole process.
    fn samples_process(&self) -> bool {
        (self.load.is_crowd || self.load.is_restless())
            && !self.settings.options.is_frugal
            && !self.spares_perf()
    }

    /// Whether the profile is left to the kernel's programs. Their samples are fewer than perf's, but they
    /// add nothing to a context switch.
    fn spares_perf(&self) -> bool {
        // Only perf samples page faults.
        let is_frugal = self.settings.options.is_frugal && !self.growth.is_growing(self.round_at);
        self.history.has(EvidenceKind::Bpf) && (is_frugal || self.load.is_restless())
    }

    fn is_delicate(&self, task: TaskId) -> bool {
        let interest = self.interests.get(&task).copied().unwrap_or_default();
        self.history
            .threads
            .get(&task)
            .is_some_and(|thread| attention::is_delicate(thread, interest))
    }

    /// Adds inferred ticks, explanations, the profile and the state of threads. The update has to hold
    /// all current values of its process, and not only those that have changed.
    pub fn add_to(&mut self, update: &mut Update, is_last: bool) {
        let now = self.settings.boot_time(update.at_ns);
        let (is_first, started) = (self.started.is_none(), *self.started.get_or_insert(now));
        self.clock = update.clock.unwrap_or(self.clock);
        self.marked.extend(update.deadlines.keys().map(|lane| lane.thread));
        self.loops.probed =
            self.marked.iter().filter_map(|id| update.threads.get(id)?.tid).collect();
        if update.ticks.values().flat_map(|ticks| &ticks.0).any(|tick| tick.over_budget) {
            self.alert_until = now + ALERT_FOR;
        }
        self.backlog.release(update);
        let (untimed, lacks_only_work) = self.coverage.untimed(
            update,
            &self.history,
            (&self.loops, &self.requests),
            &self.settings,
        );
        self.publisher.add_to(
            update,
            &mut self.loops,
            &self.history,
            (&self.settings, self.clock, self.round_at, is_last),
        );
        // A single look is too short for a profile.
        if !is_first {
            self.add_profile(update, is_last);
        }
        if !is_first && !is_last {
            let covered = self.settings.since_origin(self.round_at.max(started));
            self.backlog.hold(update, covered, self.clock);
        }
        let (settings, history, covered) = (&self.settings, &self.history, started..self.round_at);
        let mut context = Context { settings, history, ids: &mut self.ids, covered };
        self.runtime.add_to(update, &context);
        self.stalls.explain(update, self.clock, &self.publisher, &mut context);
        let open_requests =
            self.requests.add_to(update, &mut self.loops, (self.clock, is_last), &mut context);
        // What a process was stuck in stays of interest after it has been killed for that.
        if update.is_running() && !history.permissions.is_empty() {
            update.doing = self.doing.changes(&mut context, is_last);
            let (deadlocks, mut standstills) = present::hangs(&mut context);
            standstills.extend(present::spinner(&self.scouts, &self.loops, &mut context));
            let standstills =
                self.standstills.update(standstills, settings.since_origin(started), update.at_ns);
            if self.marked.is_empty() && self.loops.timed.is_empty() && !settings.options.is_frugal
            {
                self.dependants.look(&mut context);
            } else {
                self.dependants.latest.clear();
            }
            let keepers = self
                .growth
                .keepers()
                .filter_map(|it| context.ids.id(it, Purpose::Profile))
                .collect();
            update.observed = Some(Observed {
                evidence: history.permissions.values().cloned().collect(),
                notes: self
                    .attention
                    .notes(history)
                    .chain(history.notes.values().flatten().cloned())
                    .chain(self.reached.note().filter(|_| history.has(EvidenceKind::Bpf)))
                    .collect(),
                overdue: overdue(&self.interests, update, &mut context),
                deadlocks,
                standstills,
                untimed,
                lacks_only_work,
                surveyed_since_ns: (history.survey.is_some() && !is_first)
                    .then(|| settings.since_origin(started)),
                keepers,
                fibers: self.runtime.fibers(&mut context),
                dependants: self.dependants.latest.clone(),
                open_requests,
            });
        }
        update.cost = self.cost.clone().filter(|_| update.is_running());
        self.reached.add_from(update, settings.pid, now);
        if let Some(process) = &mut update.process {
            process.notes.extend(self.failures.iter().cloned());
            self.signals.explain(process, &mut self.ids);
        }
        update.lost.insert(Loss::ObserverSamples, history.lost.saturating_add(self.ids.lost));
        update.lost.insert(Loss::UnobservedTicks, self.stalls.unobserved);
        update.stacks.extend(&self.ids.table.take_new());
        self.look_ahead(now.min(self.round_at));
    }

    fn add_profile(&mut self, update: &mut Update, is_last: bool) {
        let (pid, now) =
            (self.settings.pid, self.settings.boot_time(update.at_ns).min(self.round_at));
        let samples_process = self.samples_process();
        let mut accounts = std::mem::take(&mut self.accounts);
        let has_clock = samples_process && self.history.has(EvidenceKind::Perf);
        let is_pooled = |task| samples_process && !self.is_delicate(task);
        let mut rows = accounts.settle(&self.history, pid, is_pooled, (now, is_last, has_clock));
        self.accounts = accounts;
        if let Some(bytes) = update.system.and_then(|system| system.anonymous_bytes) {
            rows.extend(self.growth.explain(&self.history, pid, bytes, now));
        }
        self.profile.add_to(update, rows, &mut self.ids, (&self.settings, is_last));
    }

    /// Chooses the long waits whose holders are followed from now on, and forgets what no update can need.
    fn look_ahead(&mut self, now: BootTime) {
        let held = standstills::long_waits(&self.history, self.settings.pid)
            .into_iter()
            .filter(|it| it.wait.blocked.has_holder());
        self.held_up = held
            .map(|it| (it.task, it.since + standstills::SHORTEST_STANDSTILL))
            .take(MOST_HOLDERS)
            .collect();
        let needed =
            self.interests.values().filter_map(|it| it.since).fold(now - HISTORY, BootTime::min);
        let needed_before = std::mem::replace(&mut self.needed_since, needed);
        self.history.forget_before(needed.min(needed_before), self.settings.pid);
        let observed = [self.reached.pids(), vec![self.settings.pid]].concat();
        self.requests.forget_before(
            needed.min(needed_before),
            &self.history,
            (self.settings.pid, &observed),
        );
    }
}

/// For each thread whose tick is overdue, what it has done since the tick was due or began.
fn overdue(
    interests: &BTreeMap<TaskId, Interest>,
    update: &Update,
    context: &mut Context<'_>,
) -> BTreeMap<profmon_update::ThreadId, profmon_update::Observation> {
    let overdue = interests
        .iter()
        .filter(|(_, it)| it.level == Level::Close && it.overdue_for >= SHORTEST_OVERDUE);
    let observed = overdue.filter_map(|(task, interest)| {
        let (time, own_tid) =
            (interest.since?..context.covered.end, context.history.threads.get(task)?.own_tid);
        let (id, _) = update.threads.iter().find(|(_, thread)| thread.tid == own_tid)?;
        Some((*id, context.observe(*task, &time, Purpose::Stall)?))
    });
    observed.take(MOST_OVERDUE).collect()
}
