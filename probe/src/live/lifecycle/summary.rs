//! With `PROFMON_SUMMARY=1`, prints the totals to stderr at exit.

use crate::live::state::session::Session;
use crate::live::state::tls;
use crate::segment::gauge::{self, Reading};
use crate::segment::{
    CounterBlock, Cycles, GaugeBlock, List, Listed, NameBlock, Series, Thread, Word, name_paths,
};
use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::Write;
use std::os::fd::AsFd;

pub fn print_if_wanted(session: &Session) {
    if !session.settings.summary {
        return;
    }
    tls::slot().inside_probe(|| {
        // This uses a copy of the descriptor, since another thread may hold the lock of `stderr()` for ever.
        if let Ok(stderr) = std::io::stderr().as_fd().try_clone_to_owned() {
            let _ = File::from(stderr).write_all(summary(session).as_bytes());
        }
    });
}

type Names = BTreeMap<u64, String>;

fn summary(session: &Session) -> String {
    let header = session.header();
    let names: Names = listed(session, List::Names)
        .map(|name: &NameBlock| (name.id.get(), printable(name_paths::split(&name.text.bytes()).0)))
        .collect();
    let ran = duration((header.exit.at_ns.get() - header.started_ns.get()).as_f64());
    let cpu = duration(header.exit.cpu_ns.get().as_f64());
    let (program, pid) = (printable(&header.program.bytes()), header.pid.get());
    let lost = header.dropped.iter().map(Word::get).fold(0, u64::saturating_add);
    let warning = format!("lost or altered: {}; `profmon report` tells why\n", grouped(lost));
    [
        format!("profmon: {program} (pid {pid}), wall {ran}, cpu {cpu}\n"),
        table(["counter", "total"], counters(session, &names)),
        table(["gauge", "value"], gauges(session, &names)),
        table(["heap", "total"], heap(session)),
        durations(session, &names, "tick", List::Lanes),
        durations(session, &names, "scope", List::Scopes),
        durations(session, &names, "interval", List::Intervals),
        if lost > 0 { warning } else { String::new() },
    ]
    .concat()
}

fn listed<T: Listed + 'static>(session: &Session, list: List) -> impl Iterator<Item = &'static T> {
    let view = session.arena.view;
    let newest = session.header().lists[list as usize].acquire();
    std::iter::successors(view.block(newest), move |block: &&T| view.block(block.link().previous()))
}

fn name(names: &Names, id: &Word) -> String {
    names.get(&id.get()).cloned().unwrap_or_default()
}

fn counters(session: &Session, names: &Names) -> Vec<[String; 2]> {
    let mut totals = BTreeMap::<String, u64>::new();
    for counter in listed::<CounterBlock>(session, List::Counters) {
        let total = totals.entry(name(names, &counter.name)).or_default();
        *total = total.saturating_add(counter.total.get());
    }
    totals.into_iter().map(|(name, total)| [name, grouped(total)]).collect()
}

fn gauges(session: &Session, names: &Names) -> Vec<[String; 2]> {
    let row = |gauge: &GaugeBlock| {
        let value = match gauge::read(gauge, session.arena.view.extension(gauge)) {
            Reading::Integer(value) => grouped(value),
            Reading::Float(value) => format!("{value:?}"),
        };
        [name(names, &gauge.name), value]
    };
    let mut rows: Vec<_> = listed(session, List::Gauges).map(row).collect();
    rows.sort();
    rows
}

fn heap(session: &Session) -> Vec<[String; 2]> {
    let classes = listed(session, List::Threads).flat_map(|thread: &Thread| &thread.heap.classes);
    let [allocations, allocated, frees, returned] = classes.fold([0_u64; 4], |sums, class| {
        let counts = [&class.allocations, &class.allocated, &class.frees, &class.freed];
        std::array::from_fn(|index| sums[index].wrapping_add(counts[index].get()))
    });
    if allocations == 0 {
        return Vec::new();
    }
    let live = allocated.saturating_sub(returned);
    let rows = [
        ("live bytes", live),
        ("peak bytes", session.header().heap.peak.get().max(live)),
        ("allocated bytes", allocated),
        ("allocations", allocations),
        ("frees", frees),
    ];
    rows.map(|(label, value)| [label.to_owned(), grouped(value)]).into()
}

/// One name's durations on all threads.
struct Totals {
    calls: u64,
    total: Cycles,
    min: Cycles,
    max: Cycles,
}

fn durations(session: &Session, names: &Names, kind: &str, list: List) -> String {
    let names = &told_apart(session, names, list);
    let mut by_name = BTreeMap::<String, Totals>::new();
    for series in listed::<Series>(session, list) {
        let calls = series.histogram.count.acquire();
        if calls == 0 {
            continue;
        }
        let none = Totals { calls: 0, total: Cycles::ZERO, min: Cycles::MAX, max: Cycles::ZERO };
        let totals = by_name.entry(name(names, &series.name)).or_insert(none);
        totals.calls = totals.calls.saturating_add(calls);
        totals.total = totals.total + series.total.get();
        totals.min = totals.min.min(series.histogram.min.get());
        totals.max = totals.max.max(series.histogram.max.get());
    }
    let mut ended: Vec<_> = by_name.into_iter().collect();
    ended.sort_by_key(|(_, totals)| std::cmp::Reverse(totals.total));
    let row = |(name, totals): (String, Totals)| {
        let [total, mean, min, max] =
            [totals.total, totals.total / totals.calls, totals.min, totals.max]
                .map(|cycles| duration(cycles.as_f64() * session.ns_per_cycle()));
        [name, grouped(totals.calls), total, mean, min, max]
    };
    table([kind, "calls", "total", "mean", "min", "max"], ended.into_iter().map(row).collect())
}

/// The names of one list of series. Those that collide get a part of their path.
fn told_apart(session: &Session, names: &Names, list: List) -> Names {
    let used: BTreeSet<u64> = listed::<Series>(session, list).map(|it| it.name.get()).collect();
    let mut by_text = BTreeMap::<String, BTreeMap<u64, String>>::new();
    for block in listed::<NameBlock>(session, List::Names).filter(|it| used.contains(&it.id.get()))
    {
        let path = printable(name_paths::split(&block.text.bytes()).1);
        by_text.entry(name(names, &block.id)).or_default().insert(block.id.get(), path);
    }
    let spell = |(text, paths): (String, BTreeMap<u64, String>)| {
        let spelled =
            name_paths::tell_apart(&text, &paths.values().map(String::as_str).collect::<Vec<_>>());
        paths.into_keys().zip(spelled)
    };
    by_text.into_iter().flat_map(spell).collect()
}

/// Names on the left and figures on the right. Without rows it is empty.
fn table<const COLUMNS: usize>(
    heading: [&str; COLUMNS],
    mut rows: Vec<[String; COLUMNS]>,
) -> String {
    if rows.is_empty() {
        return String::new();
    }
    for row in &mut rows {
        row[0].insert_str(0, "  ");
    }
    rows.insert(0, heading.map(str::to_owned));
    let widths: [usize; COLUMNS] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0)
    });
    let cell = |(column, (text, width)): (usize, (String, usize))| match column {
        0 => format!("{text:width$}"),
        _ => format!("  {text:>width$}"),
    };
    let line = |row: [String; COLUMNS]| row.into_iter().zip(widths).enumerate().map(cell);
    rows.into_iter().flat_map(|row| line(row).chain(["\n".to_owned()])).collect()
}

/// A name must not steer the terminal, or start a line of its own.
fn printable(name: &[u8]) -> String {
    let show = |c: char| match c {
        '"' | '\'' | '\\' => c.to_string(),
        _ => c.escape_debug().to_string(),
    };
    String::from_utf8_lossy(name).chars().map(show).collect()
}

fn grouped(number: impl Into<i128>) -> String {
    let number = number.into();
    let mut text = number.unsigned_abs().to_string();
    for at in (1..text.len()).rev().skip(2).step_by(3) {
        text.insert(at, ',');
    }
    if number < 0 { format!("-{text}") } else { text }
}

fn duration(ns: f64) -> String {
    let units = [(1e9, "s"), (1e6, "ms"), (1e3, "µs")];
    match units.into_iter().find(|&(size, _)| ns >= size) {
        Some((size, unit)) => format!("{:.2} {unit}", ns / size),
        None => format!("{ns:.0} ns"),
    }
}
