//! Time by function, and memory growth by stack, in a report.

use super::table::table;
use profmon_model::{Function, Functions, Growth, Model};
use profmon_units::{Bytes, Nanos, Percent};
use profmon_update::label::Label;
use serde::Serialize;
use std::cmp::Reverse;

/// The JSON has this many functions by each of self time, total time and waiting time.
const MOST_FUNCTIONS: usize = 200;
const MOST_GROWTHS: usize = 50;
const RUNNING_SHOWN: usize = 15;
const WAITING_SHOWN: usize = 8;
const WAITING_FRAMES: usize = 8;
const GROWTHS_SHOWN: usize = 8;

#[derive(Debug, Serialize)]
pub struct FunctionReport {
    pub name: Label,
    pub self_ns: Nanos,
    pub total_ns: Nanos,
    pub wait_ns: Nanos,
    pub place: Option<Label>,
    /// Of the running time of all functions.
    #[serde(skip)]
    shares: [f64; 2],
}

impl FunctionReport {
    /// By self time.
    pub(super) fn all(model: &Model) -> Vec<Self> {
        let Functions { mut all, running_ns, .. } =
            Functions::of(model, &model.profiles.whole, None);
        let mut kept = Vec::new();
        let measures: [fn(&Function) -> Nanos; 3] =
            [|it| it.self_ns, |it| it.total_ns, |it| it.wait_ns];
        for measure in measures {
            all.sort_by_key(|it| Reverse(measure(it)));
            let count = all.partition_point(|it| measure(it) > Nanos::ZERO);
            kept.extend(all.drain(..count.min(MOST_FUNCTIONS)));
        }
        kept.sort_by_key(|it| Reverse(it.self_ns));
        let report = |Function { name, place, self_ns, total_ns, wait_ns }| {
            let shares = [self_ns, total_ns].map(|ns| ns.share_of(running_ns));
            Self { name, self_ns, total_ns, wait_ns, place, shares }
        };
        kept.into_iter().map(report).collect()
    }
}

pub(super) fn running_text(all: &[FunctionReport]) -> String {
    let rows = all.iter().filter(|it| it.self_ns > Nanos::ZERO).take(RUNNING_SHOWN).map(|it| {
        let [own, total] = it.shares.map(|share| Percent(share).to_string());
        let place = it.place.as_ref().map(Label::to_string).unwrap_or_default();
        [it.name.to_string(), it.self_ns.to_string(), own, total, place]
    });
    table(["function", ">self time", ">self", ">total", ""], rows)
}

/// The stacks in which threads were blocked longest.
pub(super) fn waiting_text(model: &Model) -> String {
    let waits = model
        .profiles
        .whole
        .0
        .iter()
        .filter(|(key, _)| key.spent == profmon_update::Spent::Waiting);
    let mut sums = std::collections::BTreeMap::<_, Nanos>::new();
    for (key, &ns) in waits {
        let steps = key.stack.map(|id| model.stack(id)).unwrap_or_default();
        // The last step in a library names the call, and the steps above it say who made it.
        let first_own = steps.iter().position(|step| !step.is_system());
        let (has_own, first_own) = (first_own.is_some(), first_own.unwrap_or(0));
        let below_main = steps.iter().take_while(|step| !step.starts_a_thread());
        let shown: Vec<_> = below_main
            .enumerate()
            .filter(|(at, step)| at + 1 == first_own || !step.is_system() || !has_own)
            .map(|(_, step)| step)
            .take(WAITING_FRAMES)
            .collect();
        let names: Vec<String> =
            shown.iter().rev().map(|step| step.short_function().to_string()).collect();
        let path =
            if names.is_empty() { profmon_model::NO_STACK.into() } else { names.join(" › ") };
        *sums.entry((key.thread.to_string(), path)).or_default() += Nanos(ns);
    }
    let mut rows: Vec<_> = sums.into_iter().collect();
    rows.sort_by_key(|(_, ns)| Reverse(*ns));
    let rows = rows
        .into_iter()
        .take(WAITING_SHOWN)
        .map(|((thread, path), ns)| [thread, ns.to_string(), path]);
    table(["thread", ">blocked", "in"], rows)
}

#[derive(Debug, Serialize)]
pub struct GrowthReport {
    pub bytes: u64,
    /// Innermost first.
    pub stack: Vec<Label>,
    #[serde(skip)]
    headline: String,
}

impl GrowthReport {
    /// The largest first.
    pub(super) fn all(model: &Model) -> Vec<Self> {
        let all = Growth::all(model, &model.profiles.whole).into_iter().take(MOST_GROWTHS);
        all.map(|it| Self { bytes: it.bytes, headline: it.headline(4), stack: it.stack }).collect()
    }
}

pub(super) fn growth_text(all: &[GrowthReport]) -> String {
    let rows =
        all.iter().take(GROWTHS_SHOWN).map(|it| [Bytes(it.bytes).to_string(), it.headline.clone()]);
    table([">grew by", "in"], rows)
}
