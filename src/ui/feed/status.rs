//! How a feed describes itself and its processes to the user.

use crate::report::verdict::remarks;
use crate::ui::keys::Binding;
use crate::ui::tables::processes::Candidate;
use profmon_model::{Model, Severity};
use profmon_units::{Bytes, counted};
use profmon_update::{Direction, Process};
use ratatui::text::Span;

/// What the header and the footer say about a feed.
#[derive(Default)]
pub struct Status {
    /// Whether the model advances by itself. It does not while the feed is paused.
    pub is_moving: bool,
    /// What the header shows while the process runs, such as `● live`.
    pub state: Span<'static>,
    /// The recording that is being written or played.
    pub file: Option<Span<'static>>,
    pub failure: Option<String>,
    pub bindings: Vec<&'static Binding>,
}

/// `work` tells the process from its siblings.
pub fn candidate(
    process: &Process,
    peak_heap_bytes: Option<u64>,
    work: Option<String>,
) -> Candidate {
    let peak = peak_heap_bytes.map(|it| format!("heap peak {:>8}", Bytes(it)));
    let remark = peak.into_iter().chain(work).collect::<Vec<_>>().join("  ");
    Candidate { pid: process.pid, name: process.name.clone(), state: process.state, remark }
}

/// Its CPU time, its memory and its requests, followed by its first problem.
pub fn work_of(model: &Model) -> Option<String> {
    let (cpu_ns, resident) = (model.system.cpu_ns?, Bytes(model.system.resident_bytes?));
    let served = model.traffic().filter(|(_, it)| it.direction == Direction::Served);
    let count: u64 =
        served.filter_map(|(name, _)| Some(model.interval(name)?.whole.totals.count)).sum();
    let requests = if count > 0 { counted(count, "request") } else { String::new() };
    let problem = model
        .is_running()
        .then(|| remarks(model).0.into_iter().find(|it| it.severity < Severity::Note));
    let problem =
        problem.flatten().map(|it| format!("▲ {}", it.in_brief().sentence)).unwrap_or_default();
    Some(format!("cpu {cpu_ns:>7}  rss {resident:>8}  {requests:>15}  {problem}"))
}
