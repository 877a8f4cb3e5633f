//! What `planted.c` can plant, and whether an answer is right. The live tests and the benchmark share it.

use profmon::report::CauseReport;
use profmon_model::{Cause, Model, Usual};
use profmon_update::EvidenceKind::{self, Bpf, Memory, Perf};
use profmon_update::{SeriesId, Tick};
use serde_json::Value;

/// What is planted, its `kind` and `detail`, the thread that is behind it, and a part of what it is on.
pub type Stall =
    (&'static str, &'static str, Option<&'static str>, Option<&'static str>, &'static str);

#[rustfmt::skip]
pub const STALLS: [Stall; 14] = [
    ("work",         "work",      None,                None,           ""),
    ("minor_faults", "faults",    None,                None,           ""),
    ("sleep",        "blocked",   Some("sleep"),       None,           ""),
    ("mutex",        "blocked",   Some("lock"),        Some("helper"), "tiles"),
    ("rwlock",       "blocked",   Some("lock"),        Some("helper"), "index_lock"),
    ("condition",    "blocked",   Some("condition"),   Some("helper"), "loaded"),
    ("disk",         "blocked",   Some("disk"),        None,           "/data"),
    ("socket",       "blocked",   Some("network"),     None,           "tcp 127.0.0.1:"),
    ("pipe",         "blocked",   Some("pipe"),        None,           "pipe:"),
    ("flock",        "blocked",   Some("lock"),        Some("other"),  "/lock"),
    ("child",        "blocked",   Some("child"),       Some("child"),  ""),
    ("major_fault",  "faults",    Some("disk"),        None,           ""),
    ("competition",  "preempted", Some("competition"), Some("helper"), ""),
    ("stop",         "preempted", Some("stopped"),     None,           ""),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Score {
    Right,
    /// Something that this level of privilege should give is missing, but nothing is wrong.
    Unknown,
    Wrong,
    /// The observer has nothing on the tick.
    Missed,
}

fn judge(
    cause: &Value,
    stall: usize,
    place: &str,
    refused: &[EvidenceKind],
    has_bpf: bool,
) -> Score {
    let (planted, kind, detail, culprit, on) = STALLS[stall];
    // Only programs in the kernel see who writes to a pipe or a socket.
    let culprit =
        culprit.or((has_bpf && ["socket", "pipe"].contains(&planted)).then_some("helper"));
    let is_wait = detail.is_some() && kind != "preempted";
    // A fast disk answers a page fault sooner than `/proc` can be read, so its stack takes samples.
    let needs_samples = !is_wait || planted == "major_fault";
    let lacks = |evidence, is_needed: bool| is_needed && refused.contains(&evidence);
    let has_stack = kind != "preempted" && !lacks(Memory, is_wait) && !lacks(Perf, needs_samples);
    let stack = functions(cause);
    let named_place = stack.iter().find_map(|name| name.strip_prefix("place_"));
    let holder = &cause["wait"]["holder"];
    // On a busy machine, another process really has as much of that CPU as the planted competitor.
    let competitors = [0, 1].map(|rank| cause["competitors"][rank]["name"].as_str());
    let competitor =
        competitors.into_iter().find(|it| *it == culprit && it.is_some()).unwrap_or(competitors[0]);
    let named_culprit = holder["thread"].as_str().or(competitor);
    // Without the stack, a condition variable is a lock like any other.
    let is_vague = planted == "condition" && !has_stack && cause["detail"] == "lock";
    let is_detail =
        cause["detail"].as_str() == detail || is_vague || !is_wait && cause["detail"] == "kernel";
    if cause["kind"] != kind && cause["kind"] != "unknown"
        || !is_detail && !cause["detail"].is_null()
        || named_place.is_some_and(|named| named != place)
        || named_culprit.is_some_and(|named| Some(named) != culprit)
    {
        return Score::Wrong;
    }
    let has_holders_stack = !is_wait
        || culprit.is_none()
        || planted == "child"
        || functions(holder).contains(&"hold_up");
    let is_on_it = cause["wait"]["on"].as_str().unwrap_or_default().contains(on);
    let is_whole = !has_stack || named_place.is_some() && has_holders_stack && is_on_it;
    let has_culprit = named_culprit == culprit || is_wait && !has_stack;
    if cause["kind"] == kind && is_detail && is_whole && has_culprit {
        Score::Right
    } else {
        Score::Unknown
    }
}

/// `order` is the line that `planted.c` was given, as `mutex 3`. Returns the cause's sentence too.
pub fn score(order: &str, lane: SeriesId, tick: &Tick, model: &Model) -> (Score, String) {
    let (kind, place) = order.split_once(' ').expect("an order has two words");
    let stall = STALLS.iter().position(|it| it.0 == kind).expect("a known kind");
    let refused = model.observed.evidence.iter().filter(|it| it.remedy.is_some());
    let refused: Vec<EvidenceKind> = refused.map(|it| it.kind).collect();
    let has_bpf = model.observed.evidence.iter().any(|it| it.kind == Bpf && it.remedy.is_none());
    let cause = Cause::of(tick, &Usual::of(&model.lanes[&lane], model.clock), model);
    let sentence = cause.sentence.clone();
    let cause = serde_json::json!(CauseReport::of(cause, model));
    match judge(&cause, stall, place, &refused, has_bpf) {
        Score::Unknown if tick.observed.is_none() => (Score::Missed, sentence),
        score => (score, sentence),
    }
}

/// The function names in the `stack` of a cause or a holder.
pub fn functions(owner: &Value) -> Vec<&str> {
    owner["stack"].as_array().into_iter().flatten().filter_map(Value::as_str).collect()
}
