//! One table with a row for each event, and at its end one for each total.

use super::events::{self, Event};
use super::nested::Nesting;
use crate::target::Excerpt;
use anyhow::Result;
use profmon_model::Model;
use profmon_units::{Nanos, Seconds, Time, WallTime};
use profmon_update::label::Label;
use profmon_update::{Kind, SeriesId, Tick};
use serde::Serialize;
use std::io::Write;

const HEADINGS: [&str; 9] =
    ["time", "seconds", "kind", "name", "thread", "tick", "depth", "duration_ns", "value"];

#[derive(Serialize)]
struct Row {
    time: WallTime,
    seconds: String,
    kind: &'static str,
    name: String,
    thread: Option<String>,
    tick: Option<u64>,
    depth: Option<usize>,
    duration_ns: Option<Nanos>,
    value: Option<String>,
    /// Only a table of what `watch` wrote has this column.
    #[serde(skip_serializing_if = "Option::is_none")]
    pid: Option<u32>,
}

impl Row {
    fn new(model: &Model, at_ns: Time, kind: &'static str, name: &Label) -> Self {
        Self {
            time: model.clock.wall_time(at_ns),
            seconds: format!("{:.9}", Seconds(at_ns.age())),
            kind,
            name: text(name),
            thread: None,
            tick: None,
            depth: None,
            duration_ns: None,
            value: None,
            pid: None,
        }
    }
}

/// A spreadsheet would run text that starts like a formula, quoted or not.
fn text(label: &Label) -> String {
    let text = label.to_string();
    if text.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{text}") } else { text }
}

pub fn write(excerpts: Vec<Excerpt>, out: &mut dyn Write) -> Result<()> {
    // With all text in quotes, a semicolon in a name starts no new cell in any locale.
    let mut builder = csv::WriterBuilder::new();
    builder.has_headers(false).quote_style(csv::QuoteStyle::NonNumeric);
    let has_pids =
        excerpts.iter().any(|it| it.target.player().is_some_and(|it| it.recording().is_of_watch()));
    writeln!(out, "{}{}", HEADINGS.join(","), if has_pids { ",pid" } else { "" })?;
    // A writer flushes when it is dropped, so none is made until the target has been read.
    let (mut out, mut table) = (Some(out), None);
    let mut add = |model: &Model, row: Row| {
        let row = Row { pid: has_pids.then_some(model.process.pid), ..row };
        table = table.take().or_else(|| Some(builder.from_writer(out.take()?)));
        table.as_mut().map_or(Ok(()), |table| table.serialize(row))
    };
    for Excerpt { target, range } in excerpts {
        let model = events::each(target, &range, |model, event| {
            Ok(rows(model, event).into_iter().try_for_each(|row| add(model, row))?)
        })?;
        totals(&model).chain(losses(&model)).try_for_each(|row| add(&model, row))?;
    }
    Ok(table.map_or(Ok(()), |mut table| table.flush())?)
}

fn rows(model: &Model, event: Event<'_>) -> Vec<Row> {
    match event {
        Event::Tick(lane, tick, nesting) => tick_rows(model, lane, tick, nesting),
        Event::Pause { kind, name, time } => {
            let duration_ns = Some(time.end - time.start);
            vec![Row { duration_ns, ..Row::new(model, time.start, kind, &name.into()) }]
        }
        // Scripts take every row of the kind `scope` for a part of a tick.
        Event::LoneScope(scope) => vec![Row {
            thread: Some(text(&model.thread_name(scope.thread))),
            depth: Some(scope.depth.into()),
            duration_ns: Some(scope.duration_ns),
            ..Row::new(model, scope.start_ns, "lone_scope", &model.name(scope.name))
        }],
        Event::Mark(mark) => {
            let thread = Some(text(&model.thread_name(mark.thread)));
            vec![Row { thread, ..Row::new(model, mark.at_ns, "mark", &mark.text) }]
        }
        Event::Value { track, at_ns, value } => {
            let (kind, name) = events::describe(track, model);
            vec![Row { value: Some(value.to_string()), ..Row::new(model, at_ns, kind, &name) }]
        }
    }
}

fn tick_rows(model: &Model, lane: SeriesId, tick: &Tick, nesting: &Nesting) -> Vec<Row> {
    let thread = text(&model.thread_name(lane.thread));
    let row = |kind, name, depth, after_ns: Nanos, duration_ns| Row {
        time: tick.time_of_day() + after_ns,
        thread: Some(thread.clone()),
        tick: Some(tick.number),
        depth: Some(depth),
        duration_ns: Some(duration_ns),
        ..Row::new(model, tick.start_ns + after_ns, kind, &model.name(name))
    };
    let value = Some(u8::from(tick.is_late()).to_string());
    let whole =
        Row { value, ..row("tick", lane.name, 0, Nanos::ZERO, model.clock.ns(tick.cycles)) };
    let scopes = nesting.own_scopes(lane, tick, model).into_iter();
    let scopes = scopes.map(|it| row("scope", it.name, it.depth + 1, it.start_ns, it.duration_ns));
    [whole].into_iter().chain(scopes).collect()
}

fn totals(model: &Model) -> impl Iterator<Item = Row> {
    model.totals.iter().filter(|_| model.has_totals()).filter_map(|(id, totals)| {
        let kind = match id.kind {
            Kind::Tick => "tick_total",
            Kind::Scope => "scope_total",
            Kind::Interval => "interval_total",
            Kind::PerElement | Kind::LateBy => return None,
        };
        Some(Row {
            thread: Some(text(&model.thread_name(id.thread))),
            duration_ns: Some(model.clock.ns(totals.cycles)),
            value: Some(totals.count.to_string()),
            ..Row::new(model, model.now_ns, kind, &model.name(id.name))
        })
    })
}

fn losses(model: &Model) -> impl Iterator<Item = Row> {
    model.lost.iter().filter(|(_, count)| **count > 0).map(|(kind, count)| {
        let name = Label::from(serde_json::json!(kind).as_str().unwrap_or_default());
        Row { value: Some(count.to_string()), ..Row::new(model, model.now_ns, "dropped", &name) }
    })
}
