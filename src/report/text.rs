//! A report for people to read.

use super::causes::{PartyReport, TimeSplit};
use super::functions::{growth_text, running_text};
use super::table::table;
use super::{LaneReport, MemoryReport, Report, ScopeTree, ThreadReport, TickReport};
use profmon_units::{Amount, Bytes, Grouped, Nanos, counted, or_dash};
use profmon_update::{GaugeValue, State, Unit};
use std::fmt::{self, Display, Formatter};

/// The JSON has all that are kept.
const SLOWEST_SHOWN: usize = 3;
/// The text has the slowest requests of this many intervals.
const REQUESTS_SHOWN: usize = 5;
const MARKS_SHOWN: usize = 10;
/// More calls of one scope in a row share a line.
const LONGEST_RUN_SHOWN: usize = 8;

fn time(ns: Option<Nanos>) -> String {
    or_dash(ns)
}

fn size(bytes: Option<u64>) -> String {
    or_dash(bytes.map(Bytes))
}

fn count(count: Option<u64>) -> String {
    or_dash(count.map(Grouped))
}

fn section(out: &mut Formatter<'_>, title: impl Display, body: &str) -> fmt::Result {
    if !body.is_empty() {
        writeln!(out, "\n{title}")?;
    }
    body.lines()
        .try_for_each(|line| writeln!(out, "{}{line}", if line.is_empty() { "" } else { "  " }))
}

impl Display for Report {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        if !self.incidents.is_empty() || !self.processes.is_empty() {
            let incidents = super::IncidentReport::text(&self.incidents);
            writeln!(out, "Incidents, the worst first")?;
            let lines =
                if incidents.is_empty() { "None in this time." } else { &incidents }.lines();
            { lines }.try_for_each(|line| writeln!(out, "  {line}"))?;
            section(out, "Processes", &super::RunReport::text(&self.processes))?;
            writeln!(out)?;
        }
        let process = &self.process;
        let state = match process.stopped_by.zip(process.stopped_since.as_ref()) {
            Some((by, since)) => format!("{by} {since}"),
            None => process.state_in_words.clone(),
        };
        writeln!(out, "{} (pid {}), {state}", process.name, process.pid)?;
        let (from, wall) = (process.from.format("%Y-%m-%d %H:%M:%S"), process.wall_ns);
        writeln!(out, "from {from}, wall time {wall}, CPU time {}", time(process.cpu_ns))?;
        let findings: Vec<&str> =
            self.headline.iter().chain(&self.findings).map(String::as_str).collect();
        section(out, "Findings", &findings.join("\n"))?;
        let crash = process.crash.iter().flat_map(|crash| &crash.stack.lines);
        section(
            out,
            "Where it crashed",
            &crash.map(|it| it.trim_start()).collect::<Vec<_>>().join("\n"),
        )?;
        section(out, "Not timed", &self.untimed.join("\n"))?;
        let notes: Vec<String> = self.observer_notes.iter().map(ToString::to_string).collect();
        section(out, "What the observer left out", &notes.join("\n"))?;
        for cycle in &self.deadlocks {
            let lines: Vec<String> = cycle.iter().flat_map(PartyReport::lines).collect();
            section(out, "Deadlocked threads", &lines.join("\n"))?;
        }
        for (lane, cause) in self.ticks.iter().filter_map(|it| Some((it, it.overdue.as_ref()?))) {
            section(
                out,
                format!("{} on {} now", lane.name, lane.thread),
                &cause.lines().join("\n"),
            )?;
        }
        section(out, "Memory", &self.memory_table())?;
        let MemoryReport { census, held, .. } = &self.memory;
        census.iter().try_for_each(|it| section(out, it.title(), &it.text(held)))?;
        if let Some(heap) = &self.heap {
            section(out, heap.peak_title(), &super::sites::peak_text(&heap.sites))?;
            let interval = size(heap.sample_interval_bytes);
            let title = format!("Call sites (estimates, from a sample every {interval})");
            section(out, title, &super::sites::text(&heap.sites))?;
            if let Some(mapped) = &self.memory.mapped {
                let title = format!(
                    "Mapped with mmap, apart from the heap: {} at its peak",
                    Bytes(mapped.peak_bytes)
                );
                section(out, title, &super::sites::peak_text(&mapped.sites))?;
            }
        }
        if self.heap.is_none() {
            let title = "Memory growth (estimates, by first touch; not the live heap)";
            section(out, title, &growth_text(&self.memory.growth))?;
        }
        for (title, text) in self.runtime.iter().flat_map(super::runtime::RuntimeReport::sections) {
            section(out, title, &text)?;
        }
        section(out, "Counters and gauges", &self.metrics_table())?;
        section(out, "Ticks", &self.lanes_table())?;
        section(out, "Scopes", &self.scopes_table())?;
        section(out, "Intervals", &self.intervals_table())?;
        section(out, "Scopes by thread", &self.threads_table())?;
        section(out, "Functions (estimates, from samples)", &running_text(&self.functions))?;
        section(out, "Waits (estimates, from samples)", &self.waits)?;
        // The moment of a death that nobody watched is unknown.
        let at_least = if process.state == State::Died { " (for at least this long)" } else { "" };
        section(
            out,
            format!("Open scopes{at_least}"),
            &self.threads.iter().map(open_text).collect::<String>(),
        )?;
        section(out, "CPU by thread", &super::OsThreadReport::text(&self.tasks))?;
        for lane in &self.ticks {
            section(
                out,
                format!("Slowest ticks of {} on {}", lane.name, lane.thread),
                &slowest_text(lane),
            )?;
        }
        for interval in self.intervals.iter().take(REQUESTS_SHOWN) {
            section(
                out,
                format!("Slowest of {}", interval.name),
                &super::requests::RequestReport::text(&interval.slowest),
            )?;
        }
        for (poll, cause) in
            self.long_polls.iter().filter_map(|it| Some((it, it.cause.as_ref()?))).take(1)
        {
            section(out, format!("The long poll of {}", poll.name), &cause.lines().join("\n"))?;
        }
        let marks = self.marks.iter().skip(self.marks.len().saturating_sub(MARKS_SHOWN));
        let marks =
            marks.map(|it| [it.time.to_string(), it.thread.to_string(), it.text.to_string()]);
        section(out, "Latest marks", &table(["time", "thread", "mark"], marks))
    }
}

impl Report {
    fn memory_table(&self) -> String {
        let (memory, heap) = (&self.memory, self.heap.as_ref());
        let row = |name: &str, now: Option<u64>, peak: Option<u64>, note: Option<String>| {
            now.or(peak).map(|_| [name.to_owned(), size(now), size(peak), note.unwrap_or_default()])
        };
        let parts = memory.anonymous_bytes.map(|anonymous| {
            let (file, shared) = (size(memory.file_bytes), size(memory.shared_bytes));
            format!("{} anonymous, {file} file, {shared} shared", Bytes(anonymous))
        });
        let traffic = heap.and_then(|heap| {
            let (allocations, frees) =
                (counted(heap.allocations?, "allocation"), counted(heap.frees?, "free"));
            Some(format!("{allocations} of {}, {frees}", size(heap.allocated_bytes)))
        });
        let rows = [
            row("virtual", memory.virtual_bytes, memory.virtual_peak_bytes, None),
            row("resident", memory.resident_bytes, memory.resident_peak_bytes, parts),
            heap.and_then(|heap| row("heap", heap.live_bytes, heap.peak_bytes, traffic)),
            row("outside the heap", memory.outside_heap_bytes, None, None),
        ];
        let regions = self
            .regions
            .iter()
            .map(|it| row(&format!("region {}", it.name), None, Some(it.peak_bytes), None));
        table(["", ">now", ">peak", ""], rows.into_iter().chain(regions).flatten())
    }

    fn metrics_table(&self) -> String {
        let unit = |unit| match unit {
            Unit::Count => String::new(),
            Unit::Bytes => "bytes".to_owned(),
            Unit::BusyNanos => "ns busy".to_owned(),
        };
        let counters =
            self.counters.iter().map(|it| [it.name.to_string(), count(it.total), unit(it.unit)]);
        let gauges = self.gauges.iter().map(|gauge| {
            let value = gauge.value.map(|value| match value {
                GaugeValue::Integer(value) => Grouped(value).to_string(),
                GaugeValue::Float(value) => {
                    // Sums of floats end in noise.
                    format!("{:?}", format!("{value:.11e}").parse().unwrap_or(value))
                }
            });
            [gauge.name.to_string(), or_dash(value), unit(gauge.unit)]
        });
        table(["name", ">value", ""], counters.chain(gauges))
    }

    fn lanes_table(&self) -> String {
        let row = |lane: &LaneReport| {
            let it = lane.durations;
            let [p50, p99, max, budget, period, jitter] =
                [it.p50_ns, it.p99_ns, it.max_ns, lane.budget_ns, lane.period_ns, lane.jitter_ns]
                    .map(time);
            let mark = match (lane.inferred, lane.sampled) {
                (false, _) => "",
                (true, false) => " (inferred)",
                (true, true) => " (inferred, sampled)",
            };
            [
                format!("{}{mark}", lane.name),
                lane.thread.to_string(),
                count(it.count),
                p50,
                p99,
                max,
                budget,
                period,
                jitter,
                time(lane.late_by_max_ns),
                count(lane.over_budget),
            ]
        };
        let headings = [
            "tick",
            "thread",
            ">count",
            ">p50",
            ">p99",
            ">max",
            ">budget",
            ">period",
            ">jitter",
            ">worst start",
            ">late",
        ];
        table(headings, self.ticks.iter().map(row))
    }

    fn scopes_table(&self) -> String {
        let rows = self.scopes.iter().map(|scope| {
            let it = scope.durations;
            let [total, own, p50, p99, max] =
                [it.total_ns, scope.self_ns, it.p50_ns, it.p99_ns, it.max_ns].map(time);
            [
                scope.name.to_string(),
                count(it.count),
                total,
                own,
                p50,
                p99,
                max,
                size(scope.allocated_bytes),
            ]
        });
        table(["scope", ">calls", ">total", ">self", ">p50", ">p99", ">max", ">allocated"], rows)
    }

    fn intervals_table(&self) -> String {
        let rows = self.intervals.iter().map(|interval| {
            let it = interval.durations;
            let [mean, p50, p99, max] = [it.mean_ns, it.p50_ns, it.p99_ns, it.max_ns].map(time);
            let [calls, elements, cost] =
                [it.count, interval.elements, interval.cycles_per_1000_elements].map(count);
            [interval.name.to_string(), calls, mean, p50, p99, max, elements, cost]
        });
        table(
            ["interval", ">count", ">mean", ">p50", ">p99", ">max", ">elements", ">cyc/kElem"],
            rows,
        )
    }

    fn threads_table(&self) -> String {
        let rows = self.threads.iter().flat_map(|thread| {
            let mut name = thread_title(thread);
            thread.scopes.iter().map(move |scope| {
                let [mean, min, max] = [Some(scope.mean_ns), scope.min_ns, scope.max_ns].map(time);
                let rounded =
                    |calls: f64| if calls < 0.1 { calls } else { (calls * 100.0).round() / 100.0 };
                let per_tick = or_dash(scope.calls_per_tick.map(rounded).map(Amount));
                let calls = count(Some(scope.count));
                [std::mem::take(&mut name), scope.name.to_string(), calls, mean, min, max, per_tick]
            })
        });
        table(["thread", "scope", ">calls", ">mean", ">min", ">max", ">calls per tick"], rows)
    }
}

fn thread_title(thread: &ThreadReport) -> String {
    let tid = thread.tid.map_or_else(|| "ended".to_owned(), |tid| format!("tid {tid}"));
    format!("{} ({tid})", thread.name)
}

fn open_text(thread: &ThreadReport) -> String {
    let open = thread.open.iter().map(|scope| {
        let number = scope.tick.map(|number| format!(" #{number}")).unwrap_or_default();
        format!("{}{number} ({})", scope.name, scope.open_for_ns)
    });
    match open.collect::<Vec<_>>().join(" › ") {
        path if path.is_empty() => path,
        path if thread.panicked => format!("{}, at the panic: {path}\n", thread_title(thread)),
        path => format!("{}: {path}\n", thread_title(thread)),
    }
}

fn slowest_text(lane: &LaneReport) -> String {
    let known: usize = lane.late_causes.iter().map(|group| group.ticks).sum();
    let causes = lane
        .late_causes
        .iter()
        .map(|it| format!("{} of {known} late: {}\n", it.ticks, it.headline));
    let slowest = || lane.slowest.iter().take(SLOWEST_SHOWN);
    let is_late_start = |tick: &&TickReport| tick.late_by_ns > lane.period_ns.map(|ns| ns / 2);
    let starts = lane.worst_starts.iter().filter(is_late_start).take(SLOWEST_SHOWN);
    let starts = starts.filter(|tick| slowest().all(|slow| slow.number != tick.number));
    let mut ticks: Vec<_> = slowest().chain(starts).collect();
    ticks.sort_by_key(|tick| {
        let late_ns = tick.late_by_ns.filter(|_| is_late_start(tick)).unwrap_or_default();
        std::cmp::Reverse(tick.duration_ns.max(late_ns))
    });
    causes.chain(ticks.into_iter().map(tick_text)).collect()
}

fn tick_text(tick: &TickReport) -> String {
    fn add_rows(scopes: &[ScopeTree], depth: usize, rows: &mut Vec<[String; 3]>) {
        let is_repeat = |before: &ScopeTree, next: &ScopeTree| {
            before.name == next.name && before.scopes.is_empty() && next.scopes.is_empty()
        };
        let indent = "  ".repeat(depth);
        for run in scopes.chunk_by(is_repeat) {
            if run.len() > LONGEST_RUN_SHOWN {
                let durations = run.iter().map(|scope| scope.duration_ns);
                let (total, longest) = (Some(durations.clone().sum()), durations.max());
                let name = format!(
                    "{indent}{} × {}, the longest {}",
                    run[0].name,
                    run.len(),
                    time(longest)
                );
                rows.push([time(Some(run[0].start_ns)), time(total), name]);
                continue;
            }
            for scope in run {
                rows.push([
                    time(Some(scope.start_ns)),
                    time(Some(scope.duration_ns)),
                    format!("{indent}{}", scope.name),
                ]);
                add_rows(&scope.scopes, depth + 1, rows);
            }
        }
    }
    let mut rows = Vec::new();
    add_rows(&tick.scopes, 0, &mut rows);
    let mut lines = tick.cause.lines();
    let start = tick.start_cause.as_ref().filter(|it| it.sentence != tick.cause.sentence);
    lines.extend(start.map(|cause| cause.sentence.clone()));
    lines.extend(tick.time_split.as_ref().map(TimeSplit::line));
    lines.extend(table([">start", ">duration", "scope"], rows).lines().map(str::to_owned));
    lines.extend(tick.marks.iter().map(|mark| format!("mark: {mark}")));
    if tick.scopes_left_out > 0 {
        lines.push(format!("and {}", counted(tick.scopes_left_out.into(), "shorter scope")));
    }
    let (duration, late) = (tick.duration_ns, if tick.late { ", late" } else { "" });
    format!("#{} at {}: {duration}{late}\n  {}\n", tick.number, tick.time, lines.join("\n  "))
}
