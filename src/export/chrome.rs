//! Trace Event JSON. Times are microseconds since the process's start.

use super::events::{self, Event};
use super::nested::Nesting;
use crate::model::Model;
use crate::report::json;
use crate::target::{Target, TimeRange};
use crate::units::{Nanos, Time};
use crate::update::{ALL_THREADS, NameId, SeriesId, ThreadId, Tick, Track};
use anyhow::Result;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::Write;
use std::ops::Range;

pub fn write(target: Target, time_range: &TimeRange, out: &mut dyn Write) -> Result<()> {
    write!(out, r#"{{"displayTimeUnit":"ns","traceEvents":["#)?;
    let mut trace = Trace { out, separator: "", lane_ends_ns: BTreeMap::new() };
    let model = events::each(target, time_range, |model, event| trace.add(model, event))?;
    trace.add_open_scopes(&model)?;
    trace.add_names(&model)?;
    let started = model.clock.wall_time(Time::ZERO);
    Ok(writeln!(
        out,
        "\n],\"otherData\":{}}}",
        json!({ "started": started, "dropped": model.lost })
    )?)
}

struct Trace<'a> {
    out: &'a mut dyn Write,
    separator: &'static str,
    lane_ends_ns: BTreeMap<SeriesId, Time>,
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
                let id = time.start.0;
                [("b", time.start), ("e", time.end)].into_iter().try_for_each(|(phase, at_ns)| {
                    let fields = format!(r#""ph":"{phase}","cat":"{kind}","id":"{id:#x}""#);
                    self.event(model, ALL_THREADS, name, at_ns, fields, &json!({}))
                })
            }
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
        let mut args = allocated(tick.allocations, tick.allocated_bytes);
        (args["number"], args["late"]) = (tick.number.into(), tick.is_late().into());
        if let Some(ns) = tick.late_by_ns(model.clock) {
            args["late_by_ns"] = ns.0.into();
        }
        if tick.scopes_left_out > 0 {
            args["scopes_left_out"] = tick.scopes_left_out.into();
        }
        self.slice(model, lane.thread, ("tick", lane.name), start_ns..end_ns, &args)?;
        let inside = |ns: Nanos| outside(tick.start_ns + ns).clamp(start_ns, end_ns);
        for scope in nesting.own_scopes(lane, tick, model) {
            let times = inside(scope.start_ns)..inside(scope.start_ns + scope.duration_ns);
            let args = allocated(scope.allocations, scope.allocated_bytes);
            self.slice(model, lane.thread, ("scope", scope.name), times, &args)?;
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
                self.slice(model, *id, (kind, scope.name), times, &json!({ "open": true }))?;
            }
        }
        Ok(())
    }

    fn add_names(&mut self, model: &Model) -> Result<()> {
        let threads = model.threads.iter().map(|(id, it)| (*id, "thread_name", &it.name));
        for (id, what, name) in threads.chain([(ALL_THREADS, "process_name", &model.process.name)])
        {
            let fields = r#""ph":"M","cat":"__metadata""#;
            self.event(model, id, what, Time::ZERO, fields, &json!({ "name": name }))?;
        }
        Ok(())
    }

    fn slice(
        &mut self,
        model: &Model,
        thread: ThreadId,
        (kind, name): (&str, NameId),
        times: Range<Time>,
        args: &Value,
    ) -> Result<()> {
        let duration = micros(times.end - times.start);
        let (name, start_ns) = (model.name(name), times.start);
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
        let (name, args, ts) = (json::compact(&name)?, json::compact(args)?, micros(at_ns.age()));
        let pid = model.process.pid;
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
