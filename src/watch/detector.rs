//! Finds the events in the updates of one process.

use super::event::{Event, What};
use crate::recording::Trigger;
use profmon_model::{Fact, Lane, Model, NOTICEABLE_NS, Stalls, Subject, hangs};
use profmon_units::{Cycles, Nanos, SECOND, Time};
use profmon_update::{Kind, NameId, Resource, SeriesId, State, Tick, Update};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// A service manager stops a service with these, and takes them for a clean end.
const CLEAN_SIGNALS: [i32; 4] = [libc::SIGHUP, libc::SIGINT, libc::SIGTERM, libc::SIGPIPE];
/// Memory triggers at the higher share of its limit, and again only after it was below the lower.
const MEMORY_SHARES: Range<f64> = 0.8..0.9;
/// A hang is remembered for this long after its end, until its tick has been read.
const REMEMBERED_NS: Nanos = SECOND.times(3);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stuck {
    Lane(SeriesId),
    Thread(u32),
    Request(NameId),
    Stop,
    Deadlock,
}

pub struct Detector {
    /// What ended before this moment happened before the watch.
    since_ns: Time,
    /// A child's exit status is its parent's business.
    is_child: bool,
    previous_ns: Time,
    hangs: BTreeMap<Stuck, Range<Time>>,
    is_near_limit: bool,
}

impl Detector {
    pub fn new(since_ns: Time, is_child: bool) -> Self {
        Self {
            since_ns,
            is_child,
            previous_ns: Time::ZERO,
            hangs: BTreeMap::new(),
            is_near_limit: false,
        }
    }

    /// `model` has applied `update`.
    pub fn events(&mut self, update: &Update, model: &Model) -> Vec<Event> {
        let mut events = self.hangs(model);
        for (id, lane) in &model.lanes {
            let ticks = update.ticks.get(id).into_iter().flat_map(|ticks| &ticks.0);
            events.extend(ticks.filter_map(|tick| self.slow_tick(*id, lane, tick, model)));
        }
        if self.previous_ns >= self.since_ns {
            events.extend(self.slow_durations(update, model));
        }
        events.extend(self.memory(model).into_iter().chain(self.death(model)));
        self.previous_ns = model.now_ns;
        events
    }

    fn hangs(&mut self, model: &Model) -> Vec<Event> {
        let now_ns = model.now_ns;
        self.hangs.retain(|_, time| time.end >= self.previous_ns - REMEMBERED_NS);
        let events = hangs(model).filter(|_| model.is_running()).filter_map(|finding| {
            let (stuck, trigger) = match (&finding.fact, finding.subject) {
                (Fact::Deadlock(_), _) => (Stuck::Deadlock, Trigger::Deadlock),
                (_, Subject::Series(lane)) => (Stuck::Lane(lane), Trigger::Hang),
                (_, Subject::Task(tid)) => (Stuck::Thread(tid), Trigger::Hang),
                (_, Subject::Request(name, _)) => (Stuck::Request(name), Trigger::Hang),
                _ => (Stuck::Stop, Trigger::Hang),
            };
            let time = finding.time.unwrap_or(now_ns)..now_ns;
            let harm_ns = time.end - time.start;
            // A tracer stops a process for a moment at each system call.
            (stuck != Stuck::Stop || harm_ns > Nanos::ZERO).then_some(())?;
            let before = self.hangs.insert(stuck, time.clone());
            let is_continuation =
                before.is_some_and(|it| stuck == Stuck::Deadlock || it.end >= time.start);
            Some(Event {
                trigger,
                time,
                harm_ns,
                is_continuation,
                what: What::Hang(Box::new(finding)),
            })
        });
        events.collect()
    }

    fn slow_tick(&self, id: SeriesId, lane: &Lane, tick: &Tick, model: &Model) -> Option<Event> {
        let (duration_ns, end_ns) = (model.clock.ns(tick.cycles), tick.end_ns(model.clock));
        let trigger = if tick.is_late() {
            Trigger::Late
        } else {
            is_stall(id, lane, duration_ns, model).then_some(Trigger::Stall)?
        };
        let late_by_ns = tick.late_by_ns(model.clock).filter(|_| tick.started_late);
        let time = tick.start_ns - late_by_ns.unwrap_or_default()..end_ns;
        let was_hang = |stuck| self.hangs.get(&stuck).is_some_and(|hang| hang.end >= time.start);
        (end_ns >= self.since_ns).then(|| Event {
            trigger,
            is_continuation: was_hang(Stuck::Lane(id)) || was_hang(Stuck::Stop),
            time: time.clone(),
            harm_ns: model.clock.ns(tick.stall()),
            what: What::Tick(id, tick.clone()),
        })
    }

    fn slow_durations<'a>(
        &'a self,
        update: &'a Update,
        model: &'a Model,
    ) -> impl Iterator<Item = Event> {
        update.buckets.iter().filter_map(move |(id, buckets)| {
            matches!(id.kind, Kind::Scope | Kind::Interval).then_some(())?;
            if model.traffic_of(id.name).is_some() {
                return self.slow_request(*id, update, model);
            }
            let series = model.series.get(id)?;
            let longest = buckets.ranges().last().map_or(Cycles::ZERO, |(_, high, _)| high);
            let harm_ns = model.clock.ns(longest.min(series.whole.totals.max));
            (harm_ns >= NOTICEABLE_NS && harm_ns >= Stalls::of(series, model.clock)?.above_ns)
                .then_some(())?;
            // A slow scope on a thread that ticks is judged as a part of its tick.
            let ticking: BTreeSet<_> = model.lanes.keys().map(|lane| lane.thread).collect();
            let mut threads = update.totals.keys().filter(|own| own.merged() == *id);
            (id.kind == Kind::Interval || threads.any(|own| !ticking.contains(&own.thread)))
                .then_some(())?;
            let time = self.previous_ns - harm_ns..model.now_ns;
            Some(Event { harm_ns, ..Event::new(Trigger::Stall, time, What::Duration(*id)) })
        })
    }

    /// A request on a socket is judged as the findings judge it.
    fn slow_request(&self, id: SeriesId, update: &Update, model: &Model) -> Option<Event> {
        let own = update.requests.iter().filter(|it| it.root.name == id.name);
        let root = own
            .filter(|it| it.root.duration_ns >= NOTICEABLE_NS)
            .find(|it| model.is_slow(it))?
            .root;
        let hang = self.hangs.get(&Stuck::Request(id.name));
        Some(Event {
            harm_ns: root.duration_ns,
            is_continuation: hang.is_some_and(|hang| hang.end >= root.start_ns),
            ..Event::new(Trigger::Stall, root.start_ns..root.end_ns(), What::Duration(id))
        })
    }

    fn memory(&mut self, model: &Model) -> Option<Event> {
        let limit = *model.limits.get(&Resource::CgroupMemory)?;
        let share = if self.is_near_limit { MEMORY_SHARES.start } else { MEMORY_SHARES.end };
        let was_near = std::mem::replace(&mut self.is_near_limit, limit.share() >= share);
        let time = model.now_ns..model.now_ns;
        (self.is_near_limit && !was_near)
            .then(|| Event::new(Trigger::Memory, time, What::Memory(limit)))
    }

    fn death(&self, model: &Model) -> Option<Event> {
        let is_death = match (model.process.killed, model.process.state) {
            (Some(killed), _) => !CLEAN_SIGNALS.contains(&killed.signal.into()),
            // An end of which nothing is known is most often a clean one.
            (None, State::Running | State::Replaced | State::Exited(Some(0) | None)) => false,
            (None, _) => !self.is_child,
        };
        is_death.then(|| Event::new(Trigger::Death, model.now_ns..model.now_ns, What::Death))
    }
}

fn is_stall(id: SeriesId, lane: &Lane, duration_ns: Nanos, model: &Model) -> bool {
    let has_limit = lane.deadlines.budget_ns.or(lane.deadlines.period_ns).is_some();
    if has_limit || !Stalls::is_long_enough(duration_ns) {
        return false;
    }
    let stalls = model.series.get(&id).and_then(|series| Stalls::of(series, model.clock));
    stalls.is_some_and(|stalls| duration_ns >= stalls.above_ns)
        || lane.deadlines.inferred.is_some() && duration_ns >= NOTICEABLE_NS
}
