//! What is wrong with the target, as sentences. Each rule is a function of the model.

use super::{Cause, Lane, Model, Usual, late_causes};
use crate::units::{Bytes, Grouped, MILLISECOND, counted};
use crate::update::{ClockKind, Loss, SeriesId, Thread};

/// Causes are worked out for the lanes with the most late ticks only, since that takes a while.
const LATE_LANES: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    Trouble,
    Warning,
    Note,
}

#[derive(Clone, Debug)]
pub struct Finding {
    pub severity: Severity,
    pub sentence: String,
}

/// The gravest first.
pub fn findings(model: &Model) -> Vec<Finding> {
    let mut threads: Vec<_> =
        model.threads.values().filter_map(|it| last_stack(it, model)).collect();
    if threads.is_empty() && model.process.state.has_failed() {
        threads.push(format!("The process is {}, with no scope open.", model.process.state));
    }
    let stalls = model.lanes.iter().filter_map(|(id, lane)| stall(*id, lane, model));
    let trouble = threads.into_iter().chain(stalls).map(|sentence| (Severity::Trouble, sentence));
    let warnings = late_ticks(model).into_iter().chain(growth(model)).chain(outside_heap(model));
    let notes = model.process.notes.iter().map(ToString::to_string);
    let losses = model.lost.iter().filter_map(|(kind, count)| loss(*kind, *count));
    trouble
        .chain(warnings.map(|sentence| (Severity::Warning, sentence)))
        .chain(notes.chain(losses).chain(set_up(model)).map(|sentence| (Severity::Note, sentence)))
        .map(|(severity, sentence)| Finding { severity, sentence })
        .collect()
}

fn last_stack(thread: &Thread, model: &Model) -> Option<String> {
    let path = model.path(thread.open.iter().map(|scope| scope.name));
    let verb = match (thread.open.first()?, thread.panicked_at_ns) {
        (_, Some(_)) => "panicked in",
        (_, None) if model.process.state.has_failed() => "was last in",
        _ => return None,
    };
    Some(format!("Thread {} {verb} {path}.", thread.name))
}

fn stall(id: SeriesId, lane: &Lane, model: &Model) -> Option<String> {
    if let Some(silent_ns) = model.silent_for(id) {
        let (name, period) = (model.lane_name(id), lane.deadlines.period_ns?);
        return Some(format!("{name} has not ticked for {silent_ns} (period {period})."));
    }
    // A tick that is only a little late shows on its lane, and would make this line flicker.
    let running = model.hung_for(id).filter(|&ns| ns > 200 * MILLISECOND)?;
    let path = model.path(model.open_tick(id)?.iter().map(|scope| scope.name));
    Some(format!("{} is still running after {running}, in {path}.", model.lane_name(id)))
}

fn late_ticks(model: &Model) -> Vec<String> {
    let mut lanes: Vec<_> = model.lanes.iter().filter(|(_, lane)| !lane.late.is_empty()).collect();
    lanes.sort_by_key(|(_, lane)| std::cmp::Reverse(lane.deadlines.late));
    let sentence = |(id, lane): (&SeriesId, &Lane)| {
        let causes = late_causes(lane, &Usual::of(lane, model.clock), model);
        let (Cause { headline, .. }, ticks) = causes.first()?;
        let known = lane.late.len() as u64;
        let late = counted(lane.deadlines.late.max(known), "late tick");
        let of = if lane.deadlines.late > known { "of the latest" } else { "of" };
        Some(format!("{}: {late}. {} {of} {known}: {headline}.", model.lane_name(*id), ticks.len()))
    };
    lanes.into_iter().take(LATE_LANES).filter_map(sentence).collect()
}

fn growth(model: &Model) -> Option<String> {
    let per_minute = Bytes((model.heap_growth()? * 60.0) as u64);
    Some(format!("The heap grows steadily, by {per_minute} a minute."))
}

fn outside_heap(model: &Model) -> Option<String> {
    let outside = model.outside_heap_bytes()?;
    // An allocator keeps memory that was freed, so the peak is what it may explain.
    let is_most = outside > (64 << 20).max(model.heap.as_ref()?.peak_bytes);
    let is_python = model.process.name.raw().starts_with("python");
    let remedy = if is_python { " PYTHONMALLOC=malloc brings Python's objects in." } else { "" };
    is_most.then(|| {
        format!(
            "Most memory ({}) is outside the counted heap: another allocator, or mmap.{remedy}",
            Bytes(outside)
        )
    })
}

fn loss(kind: Loss, count: u64) -> Option<String> {
    let what = match kind {
        Loss::Names => {
            "Uses of names that share the overflow row (make fewer, or raise PROFMON_SIZE)"
        }
        Loss::Events => "Events lost to a full segment (raise PROFMON_SIZE, or free /dev/shm)",
        Loss::HistogramCells => "Durations missing from histograms (raise PROFMON_SIZE)",
        Loss::Trees => "Ticks whose tree found no room (raise PROFMON_SIZE)",
        Loss::TreeScopes => "Short scopes left out of full trees (totals have them)",
        Loss::DeepScopes => "Scopes nested too deeply to count",
        Loss::Misnested => "Ends without a start, or out of order (across an await, use interval!)",
        Loss::Reentrant => "Events lost inside signal handlers or ending threads",
        Loss::ClockSteps => "Durations taken as zero since the clock stepped back",
        Loss::Regions => "Memory regions beyond a thread's limit",
        Loss::HeapSamples => {
            "Heap samples without a call site (raise PROFMON_SIZE or PROFMON_SAMPLE)"
        }
        Loss::OverwrittenTicks => "Ticks overwritten before they were read (totals have them)",
        Loss::OverwrittenMarks => "Marks overwritten before they were read",
        Loss::OverwrittenRegionPoints => "Points of regions overwritten before they were read",
        Loss::DamagedBlocks => "Damaged parts of the recording that were skipped",
    };
    (count > 0).then(|| format!("{what}: {}.", Grouped(count)))
}

fn set_up(model: &Model) -> Option<String> {
    let sentence = if !model.process.has_probe {
        "No probe here. Call profmon_probe::start(), or start the program with `profmon run`."
    } else if model.clock.kind == ClockKind::Monotonic {
        "Times come from the monotonic clock, not the cycle counter, so scopes cost more."
    } else {
        return None;
    };
    Some(sentence.to_owned())
}
