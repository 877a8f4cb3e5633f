//! The summary of a model. Its fields are the JSON of `profmon report`, so they only ever grow.
//!
//! What a target does not have, or cannot give for a range, is `None` and never a made-up zero.

mod causes;
pub mod crash;
mod durations;
mod functions;
pub mod held;
pub mod incidents;
pub mod json;
mod memory;
mod one_line;
mod request_sentences;
mod requests;
mod runtime;
pub mod sentences;
mod sites;
pub mod table;
mod text;
mod threads;
mod ticks;
pub mod verdict;

pub use causes::{CauseReport, EvidenceReport, PartyReport};
pub use durations::{Durations, IntervalReport, ScopeReport};
pub use incidents::{IncidentReport, RunReport};
pub use memory::{HeapReport, MemoryReport, RegionReport};
pub use sites::SiteReport;
pub use threads::{LimitReport, OsThreadReport};
pub use ticks::{LaneReport, ScopeTree, TickReport};

use profmon_model::{Model, Verdict};
use profmon_units::{Nanos, Time, WallTime};
use profmon_update::label::Label;
use profmon_update::{ClockKind, GaugeValue, Killed, Kind, Loss, State, StoppedBy, ThreadId, Unit};
use serde::{Serialize, Serializer};
use std::collections::BTreeMap;

const LATEST_MARKS: usize = 64;

#[derive(Debug, Serialize)]
pub struct Report {
    pub schema: u32,
    pub process: ProcessReport,
    /// Of `profmon watch`, the worst first.
    pub incidents: Vec<IncidentReport>,
    /// Those that the folder of `profmon watch` holds in the report's time.
    pub processes: Vec<RunReport>,
    pub verdict: Verdict,
    /// What the text says before the findings.
    #[serde(skip)]
    headline: Option<String>,
    pub findings: Vec<String>,
    /// What does work and was not timed.
    pub untimed: Vec<String>,
    /// What the observer has left out or switched off. None of it is wrong with the process.
    pub observer_notes: Vec<Label>,
    /// What the observer may see. It is empty if the process was not observed.
    pub evidence: Vec<EvidenceReport>,
    /// In each, every thread waits for the next, and the last for the first.
    pub deadlocks: Vec<Vec<PartyReport>>,
    /// The times at which nobody was reading.
    pub gaps: Vec<GapReport>,
    /// The times at which the process was seen to be stopped.
    pub stops: Vec<StopReport>,
    pub memory: MemoryReport,
    pub heap: Option<HeapReport>,
    pub runtime: Option<runtime::RuntimeReport>,
    pub regions: Vec<RegionReport>,
    pub counters: Vec<CounterReport>,
    pub gauges: Vec<GaugeReport>,
    pub scopes: Vec<ScopeReport>,
    pub intervals: Vec<IntervalReport>,
    /// The longest first.
    pub long_polls: Vec<requests::LongPollReport>,
    pub ticks: Vec<LaneReport>,
    pub threads: Vec<ThreadReport>,
    pub tasks: Vec<OsThreadReport>,
    pub limits: Vec<LimitReport>,
    /// By self time. It is empty if the process was not observed.
    pub functions: Vec<functions::FunctionReport>,
    /// The text's table of where threads were blocked.
    #[serde(skip)]
    waits: String,
    pub marks: Vec<MarkReport>,
    pub dropped: BTreeMap<Loss, u64>,
}

#[derive(Debug, Serialize)]
pub struct ProcessReport {
    pub pid: u32,
    pub name: Label,
    #[serde(serialize_with = "state_name")]
    pub state: State,
    #[serde(skip)]
    pub state_in_words: String,
    pub exit_status: Option<u8>,
    /// As `SIGSEGV`. It is known only if a monitor saw the process die.
    pub signal: Option<String>,
    pub oom_killed: Option<bool>,
    /// Where the signal came from, if programs in the kernel saw that.
    pub crash: Option<crash::CrashReport>,
    /// Set if the process is stopped at the end of the report's time.
    pub stopped_by: Option<StoppedBy>,
    #[serde(skip)]
    pub stopped_since: Option<String>,
    pub probe: bool,
    /// The report covers `wall_ns` from this time on.
    pub from: WallTime,
    pub wall_ns: Nanos,
    pub cpu_ns: Option<Nanos>,
    pub clock: Option<ClockKind>,
    pub ns_per_cycle: Option<f64>,
    /// What an empty scope measures.
    pub scope_overhead_ns: Option<Nanos>,
}

#[derive(Debug, Serialize)]
pub struct GapReport {
    pub from: WallTime,
    pub to: WallTime,
}

#[derive(Debug, Serialize)]
pub struct StopReport {
    pub from: WallTime,
    pub to: WallTime,
    pub by: StoppedBy,
}

#[derive(Debug, Serialize)]
pub struct CounterReport {
    pub name: Label,
    pub unit: Unit,
    pub total: Option<u64>,
}

#[derive(Debug, Serialize)]
pub struct GaugeReport {
    pub name: Label,
    pub unit: Unit,
    #[serde(serialize_with = "plain_number")]
    pub value: Option<GaugeValue>,
}

#[derive(Debug, Serialize)]
pub struct ThreadReport {
    pub name: Label,
    /// None once it has ended.
    pub tid: Option<u32>,
    pub panicked: bool,
    /// Outermost first: at the panic, at the process's death, or now.
    pub open: Vec<OpenReport>,
    pub allocations: Option<u64>,
    pub allocated_bytes: Option<u64>,
    pub scopes: Vec<durations::ThreadScope>,
}

#[derive(Debug, Serialize)]
pub struct OpenReport {
    pub name: Label,
    /// Its number, if it is a tick.
    pub tick: Option<u64>,
    pub open_for_ns: Nanos,
}

#[derive(Debug, Serialize)]
pub struct MarkReport {
    pub time: WallTime,
    pub thread: Label,
    pub text: Label,
}

#[allow(clippy::trivially_copy_pass_by_ref, reason = "serde passes a reference")]
fn state_name<S: Serializer>(state: &State, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(match state {
        State::Running => "running",
        State::Exited(_) | State::Replaced => "exited",
        State::Died => "died",
    })
}

#[allow(clippy::ref_option, reason = "serde passes a reference")]
fn plain_number<S: Serializer>(
    value: &Option<GaugeValue>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    match value {
        Some(GaugeValue::Integer(value)) => serializer.serialize_i64(*value),
        Some(GaugeValue::Float(value)) => serializer.serialize_f64(*value),
        None => serializer.serialize_none(),
    }
}

impl Report {
    pub fn of(model: &Model) -> Self {
        let counters = model.counters.iter().map(|(id, counter)| CounterReport {
            name: model.name(*id),
            unit: counter.unit,
            total: model.counted(*id),
        });
        let gauges = model.gauges.iter().map(|(id, gauge)| GaugeReport {
            name: model.name(*id),
            unit: gauge.unit,
            value: model.has_totals().then_some(gauge.value),
        });
        let gaps = model.gaps.all().iter().map(|gap| GapReport {
            from: model.clock.wall_time(gap.start),
            to: model.clock.wall_time(gap.end),
        });
        let stops = model.stops.iter().map(|stop| StopReport {
            from: model.clock.wall_time(stop.start_ns),
            to: model.clock.wall_time(stop.end_ns),
            by: stop.value,
        });
        let long_polls = model.long_polls();
        let tasks = model.counted_os_threads();
        let marks = model.marks.iter().skip(model.marks.len().saturating_sub(LATEST_MARKS));
        let (remarks, summary) = verdict::remarks(model);
        Self {
            schema: 1,
            incidents: Vec::new(),
            processes: Vec::new(),
            process: process(model),
            verdict: summary.verdict,
            headline: summary.headline,
            findings: remarks.into_iter().map(|it| it.sentence).collect(),
            untimed: summary.untimed,
            observer_notes: sentences::observer_notes(model),
            evidence: EvidenceReport::all(model),
            deadlocks: PartyReport::deadlocks(model),
            gaps: gaps.collect(),
            stops: stops.collect(),
            runtime: runtime::RuntimeReport::of(model),
            functions: functions::FunctionReport::all(model),
            waits: functions::waiting_text(model),
            memory: MemoryReport::of(model),
            heap: HeapReport::of(model),
            regions: RegionReport::all(model),
            counters: by_name(counters, |it| &it.name),
            gauges: by_name(gauges, |it| &it.name),
            scopes: ScopeReport::all(model),
            intervals: IntervalReport::all(&long_polls, model),
            long_polls: requests::LongPollReport::all(&long_polls, model),
            ticks: LaneReport::all(model),
            threads: model.threads.keys().filter_map(|id| thread(*id, model)).collect(),
            tasks: tasks.iter().map(|thread| OsThreadReport::of(thread, model)).collect(),
            limits: LimitReport::all(model),
            marks: marks
                .map(|mark| MarkReport {
                    time: model.clock.wall_time(mark.at_ns),
                    thread: model.thread_name(mark.thread),
                    text: mark.text.clone(),
                })
                .collect(),
            dropped: model.lost.clone(),
        }
    }
}

fn by_name<T>(items: impl Iterator<Item = T>, name: fn(&T) -> &Label) -> Vec<T> {
    let mut items: Vec<T> = items.collect();
    items.sort_by(|left, right| name(left).cmp(name(right)));
    items
}

fn process(model: &Model) -> ProcessReport {
    let (process, clock) = (&model.process, Some(model.clock).filter(|_| model.process.has_probe));
    let from_ns = model.part.as_ref().map_or(Time::ZERO, |part| part.from_ns);
    ProcessReport {
        pid: process.pid,
        name: process.name.clone(),
        state: process.state,
        state_in_words: process.state_in_words(),
        signal: process.killed.map(Killed::signal_name),
        oom_killed: process.killed.map(|killed| killed.by_oom_killer),
        crash: crash::CrashReport::of(model),
        exit_status: if let State::Exited(status) = process.state { status } else { None },
        stopped_by: model.stop().map(|stop| stop.by),
        stopped_since: model.stop().map(|stop| sentences::since(stop, model)),
        probe: process.has_probe,
        from: model.clock.wall_time(from_ns),
        wall_ns: model.now_ns - from_ns,
        cpu_ns: model.cpu_ns(),
        clock: clock.map(|clock| clock.kind),
        ns_per_cycle: clock.map(|clock| clock.ns_per_cycle),
        scope_overhead_ns: clock.map(|clock| clock.ns(clock.scope_overhead)),
    }
}

/// None for one that has done nothing.
fn thread(id: ThreadId, model: &Model) -> Option<ThreadReport> {
    let thread = model.threads.get(&id)?;
    let until_ns = thread.panicked_at_ns.unwrap_or(model.now_ns);
    let open = thread.open.iter().filter(|_| model.has_totals()).map(|scope| {
        let lane = profmon_update::SeriesId { kind: Kind::Tick, name: scope.name, thread: id };
        let last = model.lanes.get(&lane).and_then(|lane| lane.recent.back());
        // Unwinding has ended the tick that was open at a panic.
        let has_ended = last.is_some_and(|tick| tick.end_ns(model.clock) > until_ns);
        // A tick is recorded a moment before it is counted and closed, and a kill can fall between.
        let ended = match model.part {
            None => model.totals.get(&lane).map_or(0, |totals| totals.count),
            Some(_) => last.map_or(0, |tick| tick.number),
        };
        let number = ended.saturating_add((!has_ended).into());
        OpenReport {
            name: model.name(scope.name),
            tick: scope.is_tick.then_some(number),
            open_for_ns: until_ns - scope.start_ns,
        }
    });
    let heap = Some(thread.heap).filter(|_| model.heap.is_some() && model.part.is_none());
    let report = ThreadReport {
        name: thread.name.clone(),
        tid: thread.tid,
        panicked: thread.panicked_at_ns.is_some(),
        open: open.collect(),
        allocations: heap.map(|heap| heap.allocations),
        allocated_bytes: heap.map(|heap| heap.allocated_bytes),
        scopes: durations::ThreadScope::all(id, model),
    };
    let is_idle =
        report.scopes.is_empty() && report.open.is_empty() && thread.heap.allocations == 0;
    (thread.tid.is_some() || !is_idle).then_some(report)
}
