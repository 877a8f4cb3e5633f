//! Causes in a report: stacks, waits, the threads behind them, and what the observer was allowed to see.

use profmon_model::{Cause, CauseDetail, CauseKind, Model, Place, Step};
use profmon_units::Nanos;
use profmon_update::label::Label;
use profmon_update::{Activity, Convoy, DiskUser, EvidenceKind, Observation, Party, Role, Wait};
use serde::Serialize;
use std::fmt::Write;

/// The JSON has every frame.
const FRAMES_SHOWN: usize = 8;

#[derive(Debug, Serialize)]
pub struct CauseReport {
    pub kind: CauseKind,
    pub detail: Option<CauseDetail>,
    pub scope: Option<Label>,
    pub sentence: String,
    #[serde(flatten)]
    pub stack: StackReport,
    pub wait: Option<WaitReport>,
    pub competitors: Vec<CompetitorReport>,
}

#[derive(Debug, Default, Serialize)]
pub struct StackReport {
    /// Function names, innermost first.
    pub stack: Vec<Label>,
    /// The file and line of each.
    pub places: Vec<Option<Label>>,
    /// Whether outer frames are missing.
    pub stack_is_cut: bool,
    #[serde(skip)]
    pub(super) lines: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct WaitReport {
    pub call: Option<Label>,
    pub on: Option<String>,
    pub holder: Option<Box<PartyReport>>,
    /// Where no holder is known, the threads that may have ended the wait.
    pub suspects: Vec<PartyReport>,
    /// For a wait for the disk, the other processes that kept it busy.
    pub disk_users: Vec<DiskUser>,
}

#[derive(Debug, Serialize)]
pub struct PartyReport {
    pub thread: Label,
    pub tid: Option<u32>,
    pub pid: u32,
    /// The name of its process.
    pub process: Option<Label>,
    /// The name of the request that it was serving.
    pub request: Option<Label>,
    pub role: Role,
    /// Set if it stands for several threads that had the lock in turn.
    pub convoy: Option<Convoy>,
    pub state: Activity,
    #[serde(flatten)]
    pub stack: StackReport,
    /// What it waited for in turn.
    pub wait: Option<WaitReport>,
}

#[derive(Debug, Serialize)]
pub struct CompetitorReport {
    pub name: Label,
    pub pid: u32,
    pub cpu_ns: Nanos,
}

#[derive(Debug, Serialize)]
pub struct TimeSplit {
    pub running_ns: Nanos,
    pub blocked_ns: Nanos,
    pub runnable_ns: Nanos,
    pub stopped_ns: Nanos,
    pub unknown_ns: Nanos,
    /// Whether the times come from context switches, and not from polling.
    pub exact: bool,
}

#[derive(Debug, Serialize)]
pub struct EvidenceReport {
    pub name: EvidenceKind,
    pub available: bool,
    pub remedy: Option<Label>,
}

impl CauseReport {
    pub fn of(cause: Cause, model: &Model) -> Self {
        let wait = cause.wait.as_ref().and_then(|it| {
            let wait = WaitReport::of(it.wait.as_ref()?, &it.chain, &it.suspects, model);
            Some(WaitReport { disk_users: it.disk_users.clone(), ..wait })
        });
        let competitors = cause.competitors.into_iter();
        Self {
            kind: cause.kind,
            detail: cause.detail,
            scope: cause.path.last().map(|name| model.name(*name)),
            sentence: cause.sentence,
            stack: StackReport::of(cause.place, model),
            wait,
            competitors: competitors
                .map(|it| CompetitorReport { name: it.name, pid: it.pid, cpu_ns: it.cpu_ns })
                .collect(),
        }
    }

    /// The sentence, and below it the stack of each thread that it names.
    pub fn lines(&self) -> Vec<String> {
        let mut lines = vec![self.sentence.clone()];
        lines.extend(self.stack.lines.iter().cloned());
        let first = self.wait.as_ref().and_then(|wait| wait.holder.as_deref());
        let chain = std::iter::successors(first, |party| party.wait.as_ref()?.holder.as_deref());
        lines.extend(
            chain
                .chain(self.wait.iter().flat_map(|wait| &wait.suspects))
                .flat_map(PartyReport::lines),
        );
        lines
    }
}

impl StackReport {
    pub(super) fn of(place: Option<Place>, model: &Model) -> Self {
        let Some(place) = place else { return Self::default() };
        let (steps, shown) = (place.steps(model), place.brief_steps(model));
        let line =
            |step: &Step<'_>| format!("  at {} ({})", step.short_function(), step.short_place());
        let mut lines: Vec<String> = shown.iter().take(FRAMES_SHOWN).map(line).collect();
        if shown.len() > FRAMES_SHOWN {
            lines.push(format!("  and {} more", shown.len() - FRAMES_SHOWN));
        } else if place.is_cut(model) {
            lines.push("  (the stack is cut here)".to_owned());
        }
        Self {
            stack: steps.iter().map(Step::function).collect(),
            places: steps.iter().map(Step::place).collect(),
            stack_is_cut: place.is_cut(model),
            lines,
        }
    }
}

impl WaitReport {
    fn of(wait: &Wait, chain: &[Party], suspects: &[Party], model: &Model) -> Self {
        Self {
            call: wait.call.clone(),
            on: model.subject_of(wait),
            holder: chain
                .split_first()
                .map(|(first, rest)| Box::new(PartyReport::of(first, rest, model))),
            suspects: suspects.iter().map(|party| PartyReport::of(party, &[], model)).collect(),
            disk_users: Vec::new(),
        }
    }
}

impl PartyReport {
    pub fn deadlocks(model: &Model) -> Vec<Vec<Self>> {
        let cycle = |cycle: &Vec<Party>| cycle.iter().map(|it| Self::of(it, &[], model)).collect();
        model.observed.deadlocks.iter().map(cycle).collect()
    }

    /// `chain` is whom the party waited for.
    fn of(party: &Party, chain: &[Party], model: &Model) -> Self {
        // A file may claim a chain of any length, and each link nests one level deeper.
        let chain = &chain[..chain.len().min(16)];
        Self {
            thread: party.name.clone(),
            tid: party.tid,
            pid: party.pid,
            process: party.process.clone(),
            request: party.request.clone(),
            role: party.role,
            convoy: party.convoy,
            state: party.activity,
            stack: StackReport::of(party.stack.map(Place::whole), model),
            wait: party.wait.as_ref().map(|wait| WaitReport::of(wait, chain, &[], model)),
        }
    }

    pub fn lines(&self) -> Vec<String> {
        let title = format!("\"{}\" ({}):", self.thread, self.tid.unwrap_or(self.pid));
        (!self.stack.lines.is_empty())
            .then_some(title)
            .into_iter()
            .chain(self.stack.lines.iter().cloned())
            .collect()
    }
}

impl TimeSplit {
    pub fn of(observation: &Observation) -> Self {
        Self {
            running_ns: observation.time_in(Activity::Running),
            blocked_ns: observation.time_in(Activity::Blocked),
            runnable_ns: observation.time_in(Activity::Runnable),
            stopped_ns: observation.time_in(Activity::Stopped),
            unknown_ns: observation.time_in(Activity::Unknown),
            exact: observation.is_exact,
        }
    }

    pub fn line(&self) -> String {
        let parts = [
            (Activity::Running, self.running_ns),
            (Activity::Blocked, self.blocked_ns),
            (Activity::Runnable, self.runnable_ns),
            (Activity::Stopped, self.stopped_ns),
            (Activity::Unknown, self.unknown_ns),
        ];
        let mut line = String::new();
        for (activity, ns) in parts.into_iter().filter(|(_, ns)| *ns > Nanos::ZERO) {
            let _ = write!(
                line,
                "{}{} {ns}",
                if line.is_empty() { "" } else { ", " },
                activity.words()
            );
        }
        line + if self.exact { "" } else { " (estimated)" }
    }
}

impl EvidenceReport {
    pub fn all(model: &Model) -> Vec<Self> {
        let evidence = model.observed.evidence.iter();
        evidence
            .map(|it| Self {
                name: it.kind,
                available: it.remedy.is_none(),
                remedy: it.remedy.clone(),
            })
            .collect()
    }
}
