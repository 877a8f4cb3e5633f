//! What a runtime says about its process, in a report: its heap, its pauses and its tasks.

use super::causes::StackReport;
use super::table::table;
use profmon_model::{Model, Place};
use profmon_units::{Bytes, Grouped, Nanos};
use profmon_update::label::Label;
use profmon_update::{FiberGroup, Pause, Timed};
use serde::Serialize;
use std::collections::BTreeMap;

const GROUPS_SHOWN: usize = 8;

#[derive(Debug, Serialize)]
pub struct RuntimeReport {
    pub heap_bytes: Option<u64>,
    /// By kind.
    pub pauses: Vec<PausesReport>,
    /// How many tasks the runtime schedules, such as goroutines.
    pub tasks: Option<u64>,
    /// The largest first.
    pub task_groups: Vec<GroupReport>,
    #[serde(skip)]
    noun: Label,
}

#[derive(Debug, Default, Serialize)]
pub struct PausesReport {
    pub kind: Label,
    pub count: u64,
    pub total_ns: Nanos,
    pub max_ns: Nanos,
}

#[derive(Debug, Serialize)]
pub struct GroupReport {
    pub count: u32,
    /// By how many they have kept growing.
    pub growth: Option<u32>,
    #[serde(flatten)]
    pub stack: StackReport,
    #[serde(skip)]
    place: String,
}

impl RuntimeReport {
    /// None unless the process has a runtime that says something.
    pub(super) fn of(model: &Model) -> Option<Self> {
        let mut by_kind: BTreeMap<&Label, PausesReport> = BTreeMap::new();
        for pause in &model.pauses {
            let (sum, ns) = (by_kind.entry(&pause.value.kind).or_default(), pause.duration_ns());
            *sum = PausesReport {
                kind: pause.value.kind.clone(),
                count: sum.count + 1,
                total_ns: sum.total_ns + ns,
                max_ns: sum.max_ns.max(ns),
            };
        }
        let (heap_bytes, fibers) =
            (model.system.runtime_heap_bytes, model.observed.fibers.as_ref());
        let group = |it: &FiberGroup| GroupReport {
            count: it.count,
            growth: it.growing.map(|(_, before)| it.count.saturating_sub(before)),
            stack: StackReport::of(Some(Place::whole(it.stack)), model),
            place: place_of(it, model),
        };
        (heap_bytes.is_some() || fibers.is_some() || !by_kind.is_empty()).then(|| Self {
            heap_bytes,
            pauses: by_kind.into_values().collect(),
            tasks: fibers.map(|it| it.count),
            task_groups: fibers.iter().flat_map(|it| &it.groups).map(group).collect(),
            noun: fibers.map(|it| it.noun.clone()).unwrap_or_default(),
        })
    }

    /// Each with its title.
    pub(super) fn sections(&self) -> [(String, String); 2] {
        let heap = self.heap_bytes.map(|it| format!("  {} now\n", Bytes(it))).unwrap_or_default();
        let pauses = self.pauses.iter().map(|it| {
            [
                it.kind.to_string(),
                Grouped(it.count).to_string(),
                it.total_ns.to_string(),
                it.max_ns.to_string(),
            ]
        });
        let groups = self.task_groups.iter().take(GROUPS_SHOWN).map(|it| {
            let growth = it.growth.map(|it| format!("+{}", Grouped(it))).unwrap_or_default();
            [Grouped(it.count).to_string(), growth, it.place.clone()]
        });
        [
            (
                "The runtime's heap".to_owned(),
                heap + &table(["pauses of 1 ms or more", ">count", ">total", ">max"], pauses),
            ),
            (
                format!("All {}s: {}", self.noun, Grouped(self.tasks.unwrap_or(0))),
                table([">count", ">growing", "waiting in"], groups),
            ),
        ]
    }
}

/// The program's own function, and the library function that it waits in.
fn place_of(group: &FiberGroup, model: &Model) -> String {
    let place = Place::whole(group.stack);
    let steps = place.telling_steps(model);
    match (steps.iter().any(|step| !step.is_system()), steps.first().filter(|it| it.is_system())) {
        (true, Some(call)) => format!(
            "{} › {}",
            place.function_and_line(model).unwrap_or_default(),
            call.short_function()
        ),
        (true, None) => place.function_and_line(model).unwrap_or_default(),
        (false, _) => {
            steps.last().map(|step| step.short_function().to_string()).unwrap_or_default()
        }
    }
}

/// `time` is as ` at 14:02:11`.
pub(super) fn paused(count: u64, longest: &Timed<Pause>, time: &str) -> String {
    let others = if count > 1 {
        format!(" It is the longest of {count} long pauses.")
    } else {
        String::new()
    };
    format!("All threads were paused{time} for {}.{others}", longest.in_words())
}

pub(super) fn fibers_grow(noun: &Label, group: &FiberGroup, model: &Model) -> String {
    let (since_ns, before) = group.growing.unwrap_or_default();
    format!(
        "More and more {noun}s wait in {}: {} now, and {} only {} ago.",
        place_of(group, model),
        Grouped(group.count),
        Grouped(before),
        model.now_ns - since_ns
    )
}
