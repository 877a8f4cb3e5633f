//! The operating system's threads, and the process's limits, in a report.

use super::table::table;
use profmon_model::{Model, Place, Step, describe_activity};
use profmon_units::{Nanos, or_dash};
use profmon_update::label::Label;
use profmon_update::{Activity, OsThread, Resource};
use serde::Serialize;

/// The text lists the threads with the most CPU time. The JSON has all.
const THREADS_SHOWN: usize = 40;

#[derive(Debug, Serialize)]
pub struct OsThreadReport {
    pub tid: u32,
    pub name: Label,
    pub cpu_ns: Nanos,
    pub runnable_ns: Option<Nanos>,
    pub waits: Option<u64>,
    pub preemptions: Option<u64>,
    pub minor_faults: Option<u64>,
    pub major_faults: Option<u64>,
    pub read_bytes: Option<u64>,
    pub written_bytes: Option<u64>,
    /// These are as the observer last saw the thread.
    pub state: Option<Activity>,
    pub sentence: Option<String>,
    pub stack: Vec<Label>,
}

#[derive(Debug, Serialize)]
pub struct LimitReport {
    pub name: Resource,
    pub used: u64,
    pub limit: u64,
}

impl OsThreadReport {
    pub(super) fn of(thread: &OsThread, model: &Model) -> Self {
        let seen = model.doing.get(&thread.tid);
        let steps =
            seen.and_then(|it| Some(Place::whole(it.stack?).steps(model))).unwrap_or_default();
        Self {
            tid: thread.tid,
            name: thread.name.clone(),
            cpu_ns: thread.cpu_ns,
            runnable_ns: thread.runnable_ns,
            waits: thread.waits,
            preemptions: thread.preemptions,
            minor_faults: thread.minor_faults,
            major_faults: thread.major_faults,
            read_bytes: thread.read_bytes,
            written_bytes: thread.written_bytes,
            state: seen.map(|it| it.activity),
            sentence: seen
                .and_then(|it| describe_activity(it.activity, it.wait.as_ref(), it.stack, model)),
            stack: steps.iter().map(Step::function).collect(),
        }
    }

    pub(super) fn text(all: &[Self]) -> String {
        let mut all: Vec<&Self> =
            all.iter().filter(|it| it.cpu_ns > Nanos::ZERO || it.sentence.is_some()).collect();
        all.sort_by_key(|thread| std::cmp::Reverse(thread.cpu_ns));
        let rows = all.iter().take(THREADS_SHOWN).map(|it| {
            let (ran, sentence) = (it.cpu_ns.to_string(), it.sentence.clone().unwrap_or_default());
            [it.name.to_string(), it.tid.to_string(), ran, or_dash(it.runnable_ns), sentence]
        });
        let text = table(["thread", ">tid", ">CPU time", ">lacked a CPU", "last seen"], rows);
        match all.len().saturating_sub(THREADS_SHOWN) {
            0 => text,
            more => format!("{text}and {more} more, which --json lists\n"),
        }
    }
}

impl LimitReport {
    pub(super) fn all(model: &Model) -> Vec<Self> {
        let limits = model.limits.iter().filter(|_| model.has_totals());
        limits.map(|(name, it)| Self { name: *name, used: it.used, limit: it.most }).collect()
    }
}
