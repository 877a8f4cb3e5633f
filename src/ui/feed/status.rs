//! How a feed describes itself and its processes to the user.

use crate::ui::keys::Binding;
use crate::ui::tables::processes::Candidate;
use crate::units::{Bytes, or_dash};
use crate::update::Process;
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

pub fn candidate(process: &Process, peak_heap_bytes: Option<u64>) -> Candidate {
    let peak = or_dash(peak_heap_bytes.map(Bytes));
    let remark = format!("heap peak {peak:>8}");
    Candidate { pid: process.pid, name: process.name.clone(), state: process.state, remark }
}
