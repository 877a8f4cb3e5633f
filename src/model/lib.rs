//! What is known of one process, folded from its updates into bounded memory.
#![allow(missing_docs, clippy::missing_errors_doc, clippy::return_self_not_must_use)]

mod allocator_frames;
mod cause;
mod censuses;
mod ended_threads;
mod fields;
mod findings;
mod fold;
mod functions;
mod gaps;
mod growth;
mod heap;
mod heap_functions;
mod held;
mod history;
mod holdings;
mod jitter;
mod lane;
mod lone_scopes;
mod long_names;
mod merged;
mod profiles;
mod queries;
mod requests;
mod series;
mod sites;
mod snapshot;
mod stack;
mod stalls;
mod standing;
mod threads;
mod tracks;
mod traffic;

pub use cause::{
    Cause, CauseDetail, CauseKind, LongPoll, Place, RequestCause, activity_and_place,
    describe_activity, describe_wait, late_causes,
};
pub use fields::{Model, Part};
pub use findings::{Fact, Finding, Severity, SlowServed, Subject, findings, hangs};
pub use functions::{CUT, CallPath, Function, Functions};
pub use gaps::Gaps;
pub use growth::Growth;
pub use heap::is_far_larger;
pub use heap_functions::HeapFunctions;
pub use held::{Explanation, Held};
pub use lane::{Jitter, Lane};
pub use merged::{Branch, Usual};
pub use series::{Percentiles, Series};
pub use sites::{CallSites, Site};
pub use snapshot::Detail;
pub use stack::{NO_STACK, Step, telling};
pub use stalls::{NOTICEABLE_NS, Stalls};
pub use standing::{Standing, Untimed, Verdict};
pub use tracks::Tracks;
pub use traffic::RequestsByName;
