//! Trace Event JSON. Times are microseconds since the start of the earliest process.

use super::events::{self, Event};
use super::nested::Nesting;
use super::waterfall::{self, Edge};
use crate::recording::Player;
use crate::report::{CauseReport, json};
use crate::target::{Excerpt, Target};
use anyhow::Result;
use profmon_model::{Cause, Model, Usual};
use profmon_units::{Nanos, Time, WallTime};
use profmon_update::label::Label;
use profmon_update::{ALL_THREADS, Loss, Party, SeriesId, ThreadId, Tick, Track};
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::io::Write;
use std::ops::Range;

/// A thread's states, and its stalls, are on two tracks of their own. This is added to its number.
const STATES: ThreadId = 1 << 22;
const STALLS: ThreadId = 2 << 22;
/// After an `exec`, the threads of the next program need other numbers.
const NEXT_PROGRAM: ThreadId = 4 << 22;
/// Each hop of a stall's chain has a track too. This is added once more for each.
const HOPS: ThreadId = 1 << 28;
const MOST_HOPS: usize = 8;
const METADATA: &str = r#""ph":"M","cat":"__metadata""#;
/// Observed ticks are held until the end, when their stacks have names. Later ones get no stall.
const MOST_STALLS: usize = 1 << 17;

pub fn write(mut excerpts: Vec<Excerpt>, out: &mut dyn Write) -> Result<()> {
    write!(out, r#"{{"displayTimeUnit":"ns","traceEvents":["#)?;
    let starts = excerpts.iter_mut().map(|it| match &mut it.target {
        Target::Recording(player) => player.started().map(Some),
        Target::Process(_) => Ok(None),
    });
    let starts: Vec<Option<WallTime>> = starts.collect::<Result<_>>()?;
    let origin = starts.iter().flatten().copied().min();
    let (mut separator, mut started, mut dropped) = ("", None, BTreeMap::<Loss, u64>::new());
    let mut programs: BTreeMap<Option<u32>, ThreadId> = BTreeMap::new();
    for (Excerpt { target, range }, start) in excerpts.into_iter().zip(starts) {
        let program = programs
            .entry(target.player().map(Player::pid))
            .and_modify(|it| *it = it.wrapping_add(NEXT_PROGRAM));
        let shift_ns = start.zip(origin).map_or(Nanos::ZERO, |(start, origin)| start - origin);
        let mut trace = Trace {
            out,
            separator,
            shift_ns,
            first_thread: *program.or_default(),
            lane_ends_ns: BTreeMap::new(),
            observed: Vec::new(),
            flows: 0,
        };
        let model = events::each(target, &range, |model, event| trace.add(model, event))?;
        trace.add_open_scopes(&model)?;
        trace.add_observations(&model)?;
        trace.add_requests(&model)?;
        trace.add_names(&model)?;
        separator = trace.separator;
        started = started.or(Some(model.clock.wall_time(Time::ZERO) - shift_ns));
        for (kind, count) in model.lost {
            let sum = dropped.entry(kind).or_default();
            *sum = sum.saturating_add(count);
        }
    }
    Ok(writeln!(out, "\n],\"otherData\":{}}}", json!({ "started": started, "dropped": dropped }))?)
}

/// Writes the events of one process.
struct Trace<'a> {
    out: &'a mut dyn Write,
    separator: &'static str,
    /// How long after the earliest process this one started.
    shift_ns: Nanos,
    first_thread: ThreadId,
    lane_ends_ns: BTreeMap<SeriesId, Time>,
    observed: Vec<(SeriesId, Tick)>,
    /// How many arrows have been written.
    flows: u64,
}

fn micros(ns: Nanos) -> String {
    format!("{}.{:03}", ns.0 / 1000, ns.0 % 1000)
}

impl Trace<'_> {
    fn add(&mut self, model: &Model, event: Event<'_>) -> Result<()> {
        match event {
            Event::Tick(lane, tick, nesting) => self.add_tick(model, lane, tick, nesting),
            Event::Pause { kind, name, time } => {
                // An async slice gets a track of its own, where it overlaps no tick.
                let id = (time.start + self.shift_ns).0 ^ u64::from(model.process.pid);
                [("b", time.start), ("e", time.end)].into_iter().try_for_each(|(phase, at_ns)| {
                    let fields = format!(r#""ph":"{phase}","cat":"{kind}","id":"{id:#x}""#);
                    self.event(model, ALL_THREADS, name, at_ns, fields, &json!({}))
                })
            }
            Event::LoneScope(scope) => self.slice(
                model,
                scope.thread,
                ("lone_scope", &model.name(scope.name)),
                scope.start_ns..scope.end_ns(),
                &json!({}),
            ),
            Event::Mark(mark) => {
                let fields = r#""ph":"I","s":"t","cat":"mark""#;
                self.event(model, mark.thread, mark.text.raw(), mark.at_ns, fields, &json!({}))
            }
            Event::Value { track, at_ns, value } => {
                let (kind, name) = events::describe(track, model);
                // Viewers tell tracks apart by their names alone.
                let name = match track {
                    Track::Counter(_) | Track::Gauge(_) | Track::Region(_) => {
                        format!("{kind} {}", name.raw())
                    }
                    _ => name.raw().to_owned(),
                };
                let fields = format!(r#""ph":"C","cat":"{kind}""#);
                self.event(model, ALL_THREADS, &name, at_ns, fields, &json!({ "value": value }))
            }
        }
    }

    fn add_tick(
        &mut self,
        model: &Model,
        lane: SeriesId,
        tick: &Tick,
        nesting: &Nesting,
    ) -> Result<()> {
        // Starts and lengths are by different clocks, and viewers drop slices that overlap.
        let outside = |at_ns| nesting.outside_inner_ticks(at_ns, lane, model.clock.ns(tick.cycles));
        let start_ns =
            outside(tick.start_ns).max(self.lane_ends_ns.get(&lane).copied().unwrap_or_default());
        let end_ns = outside(tick.end_ns(model.clock)).max(start_ns);
        self.lane_ends_ns.insert(lane, end_ns);
        if (tick.observed.is_some() || tick.observed_start.is_some())
            && self.observed.len() < MOST_STALLS
        {
            self.observed.push((lane, tick.clone()));
        }
        let mut args = allocated(tick.allocations, tick.allocated_bytes);
        (args["number"], args["late"]) = (tick.number.into(), tick.is_late().into());
        if let Some(ns) = tick.late_by_ns(model.clock) {
            args["late_by_ns"] = ns.0.into();
        }
        if tick.scopes_left_out > 0 {
            args["scopes_left_out"] = tick.scopes_left_out.into();
        }
        self.slice(model, lane.thread, ("tick", &model.name(lane.name)), start_ns..end_ns, &args)?;
        let inside = |ns: Nanos| outside(tick.start_ns + ns).clamp(start_ns, end_ns);
        for scope in nesting.own_scopes(lane, tick, model) {
            let times = inside(scope.start_ns)..inside(scope.start_ns + scope.duration_ns);
            let args = allocated(scope.allocations, scope.allocated_bytes);
            self.slice(model, lane.thread, ("scope", &model.name(scope.name)), times, &args)?;
        }
        Ok(())
    }

    /// What the threads were in at the end, which for a dead process is where they died.
    fn add_open_scopes(&mut self, model: &Model) -> Result<()> {
        // A panic has closed its scopes, so they are in a tick already.
        let threads = model.threads.iter().filter(|(_, it)| it.panicked_at_ns.is_none());
        for (id, thread) in threads.filter(|_| model.part.is_none()) {
            for scope in &thread.open {
                let kind = if scope.is_tick { "tick" } else { "scope" };
                let times = scope.start_ns..model.now_ns;
                self.slice(
                    model,
                    *id,
                    (kind, &model.name(scope.name)),
                    times,
                    &json!({ "open": true }),
                )?;
            }
        }
        Ok(())
    }

    /// As async slices, since a request belongs to no thread.
    fn add_requests(&mut self, model: &Model) -> Result<()> {
        let whole =
            model.requests.all().filter(|it| std::ptr::eq(model.requests.outermost(it), *it));
        for (number, request) in whole.enumerate() {
            for Edge { is_start, at_ns, span, track } in waterfall::edges(request) {
                let mut args = json!({});
                if let Some(polls) = span.polls.filter(|_| is_start) {
                    args = json!({ "running_ns": polls.running_ns, "longest_poll_ns": polls.longest.duration_ns });
                }
                if is_start && span.depth == 0 {
                    args["fields"] =
                        json!(request.fields.iter().cloned().collect::<BTreeMap<_, _>>());
                }
                let (phase, pid) = (if is_start { "b" } else { "e" }, model.process.pid);
                let fields = format!(
                    r#""ph":"{phase}","cat":"request","id":"0x{pid:x}{number:05x}{track:02x}""#
                );
                self.event(model, ALL_THREADS, model.name(span.name).raw(), at_ns, fields, &args)?;
            }
        }
        Ok(())
    }

    /// What the observer saw of slow ticks: the thread's states, and the cause with its stack.
    fn add_observations(&mut self, model: &Model) -> Result<()> {
        let usual: BTreeMap<SeriesId, Usual> =
            model.lanes.iter().map(|(id, lane)| (*id, Usual::of(lane, model.clock))).collect();
        // Nested ticks are observed twice, and slices of one track must not overlap.
        let mut free_from: BTreeMap<ThreadId, Time> = BTreeMap::new();
        let mut hop_tracks = BTreeSet::new();
        let mut observed = std::mem::take(&mut self.observed);
        observed.sort_by_key(|(_, tick)| tick.start_ns);
        for (lane, tick) in &observed {
            let causes = [
                Cause::of_start(tick, model),
                usual.get(lane).map(|usual| Cause::of(tick, usual, model)),
            ];
            for (seen, cause) in [&tick.observed_start, &tick.observed].into_iter().zip(causes) {
                let free_ns = free_from.entry(lane.thread).or_default();
                let Some(seen) =
                    seen.as_ref().filter(|it| it.start_ns + it.duration_ns() > *free_ns)
                else {
                    continue;
                };
                let start_ns = seen.start_ns.max(*free_ns);
                for (activity, time) in seen.timed_phases().filter(|(_, time)| time.end > start_ns)
                {
                    *free_ns = time.end;
                    self.slice(
                        model,
                        lane.thread + STATES,
                        ("state", &activity.words().into()),
                        time.start.max(start_ns)..time.end,
                        &json!({}),
                    )?;
                }
                if let Some(cause) = cause.filter(|_| !seen.is_baseline) {
                    let (name, time) = (cause.headline.as_str().into(), start_ns..*free_ns);
                    let chain = cause.wait.as_ref().map(|it| &it.chain[..]).unwrap_or_default();
                    let hops = self.add_hops(model, lane.thread, chain, &time)?;
                    hop_tracks.extend((1..=hops).map(|hop| (lane.thread, hop)));
                    let args = serde_json::to_value(CauseReport::of(cause, model))?;
                    self.slice(model, lane.thread + STALLS, ("stall", &name), time, &args)?;
                }
            }
        }
        let own = free_from.into_keys().flat_map(|thread| {
            [(STATES, "states"), (STALLS, "stalls")]
                .map(|(track, what)| (thread, track, what.to_owned()))
        });
        let hops = hop_tracks.into_iter();
        let hops = hops
            .map(|(thread, hop)| (thread, STALLS + hop * HOPS, format!("waited for, hop {hop}")));
        for (thread, track, what) in own.chain(hops) {
            let name = json!({ "name": format!("{} {what}", model.thread_name(thread).raw()) });
            self.event(
                model,
                thread.wrapping_add(track),
                "thread_name",
                Time::ZERO,
                METADATA,
                &name,
            )?;
        }
        Ok(())
    }

    /// A slice for each thread behind a stall, with an arrow from its end to the one that it woke.
    /// Returns how many there are.
    fn add_hops(
        &mut self,
        model: &Model,
        thread: ThreadId,
        chain: &[Party],
        stall: &Range<Time>,
    ) -> Result<u32> {
        let (mut track, mut around, mut count) = (thread.wrapping_add(STALLS), stall.clone(), 0);
        for party in chain.iter().take(MOST_HOPS) {
            let end = party.timed_phases().last().map(|(_, time)| time.end.min(around.end));
            around = party.start_ns.max(around.start)..end.unwrap_or_default();
            if around.is_empty() {
                break;
            }
            let (woken, who) = (track, party.title(model.process.pid));
            (track, count) = (track.wrapping_add(HOPS), count + 1);
            let name =
                model.activity_of(party).map_or(who.clone(), |doing| format!("{who}: {doing}"));
            let args = json!({ "pid": party.pid, "tid": party.tid });
            self.slice(model, track, ("hop", &name.as_str().into()), around.clone(), &args)?;
            self.flows += 1;
            // A viewer ties each end of an arrow to the slice that is open at that time.
            let at_ns = around.start.max(around.end - Nanos(1000));
            let id = format!(
                "0x{:x}{:03x}{:06x}",
                model.process.pid,
                self.first_thread >> 24,
                self.flows
            );
            for (track, phase) in [(track, r#""ph":"s""#), (woken, r#""ph":"f","bp":"e""#)] {
                let fields = format!(r#"{phase},"cat":"wakeup","id":"{id}""#);
                self.event(model, track, "woke", at_ns, fields, &json!({}))?;
            }
        }
        Ok(count)
    }

    fn add_names(&mut self, model: &Model) -> Result<()> {
        let threads = model.threads.iter().map(|(id, it)| (*id, "thread_name", &it.name));
        for (id, what, name) in threads.chain([(ALL_THREADS, "process_name", &model.process.name)])
        {
            self.event(model, id, what, Time::ZERO, METADATA, &json!({ "name": name }))?;
        }
        Ok(())
    }

    fn slice(
        &mut self,
        model: &Model,
        thread: ThreadId,
        (kind, name): (&str, &Label),
        times: Range<Time>,
        args: &Value,
    ) -> Result<()> {
        let duration = micros(times.end - times.start);
        let start_ns = times.start;
        self.event(
            model,
            thread,
            name.raw(),
            start_ns,
            format_args!(r#""ph":"X","cat":"{kind}","dur":{duration}"#),
            args,
        )
    }

    fn event(
        &mut self,
        model: &Model,
        thread: ThreadId,
        name: &str,
        at_ns: Time,
        fields: impl Display,
        args: &Value,
    ) -> Result<()> {
        writeln!(self.out, "{}", std::mem::replace(&mut self.separator, ","))?;
        let (name, args, ts) =
            (json::compact(&name)?, json::compact(args)?, micros(at_ns.age() + self.shift_ns));
        let (pid, thread) = (
            model.process.pid,
            if thread == ALL_THREADS { thread } else { thread.wrapping_add(self.first_thread) },
        );
        Ok(write!(
            self.out,
            r#"{{"name":{name},{fields},"ts":{ts},"pid":{pid},"tid":{thread},"args":{args}}}"#
        )?)
    }
}

fn allocated(allocations: u64, bytes: u64) -> Value {
    match allocations {
        0 => json!({}),
        _ => json!({ "allocations": allocations, "allocated_bytes": bytes }),
    }
}
