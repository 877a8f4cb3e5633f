//! The scope that holds most of a tick's excess over the usual tick.

use crate::{Branch, Model, Usual};
use profmon_units::{Grouped, Nanos, counted};

pub struct Culprit {
    pub branch: Branch,
    excess_ns: Nanos,
    usual_calls: u64,
    /// Whether it is the number of calls that explains the excess.
    pub is_called_more: bool,
}

impl Culprit {
    pub fn usual_ns(&self) -> Nanos {
        self.branch.total_ns - self.excess_ns
    }
}

/// As `20.0 ms in plan › load`.
pub fn place(culprit: Option<&Culprit>, tick_excess_ns: Nanos, model: &Model) -> String {
    let Some(Culprit { branch, excess_ns, usual_calls, is_called_more }) = culprit else {
        return "in no single scope".to_owned();
    };
    let calls = (*is_called_more || (1..=branch.calls / 2).contains(usual_calls)).then(|| {
        format!(" ({} instead of {})", counted(branch.calls, "call"), Grouped(*usual_calls))
    });
    let path = model.path(branch.path.iter().copied());
    // Other scopes may have been quicker than usual.
    format!("{} in {path}{}", tick_excess_ns.min(*excess_ns), calls.unwrap_or_default())
}

/// Goes down as long as one scope holds half of the excess.
pub fn culprit(branches: &[Branch], usual: &Usual, tick_excess_ns: Nanos) -> Option<Culprit> {
    let mut found: Option<Culprit> = None;
    while found.as_ref().is_none_or(|culprit| !culprit.is_called_more) {
        let outer = found.as_ref().map_or(&[][..], |culprit| &culprit.branch.path);
        let inside = |it: &&Branch| it.path.len() == outer.len() + 1 && it.path.starts_with(outer);
        let worst = branches.iter().filter(inside).map(|branch| compare(branch, usual));
        match worst.max_by_key(|culprit| culprit.excess_ns) {
            Some(culprit) if culprit.excess_ns >= tick_excess_ns / 2 => found = Some(culprit),
            _ => break,
        }
    }
    found
}

fn compare(branch: &Branch, usual: &Usual) -> Culprit {
    let usual = usual.branch(&branch.path);
    let excess_ns = branch.total_ns - usual.map_or(Nanos::ZERO, |usual| usual.total_ns);
    let explains = |usual: &&Branch| {
        let more_calls = branch.calls.saturating_sub(usual.calls);
        more_calls * (usual.total_ns / usual.calls) > excess_ns / 2
    };
    let (usual_calls, is_called_more) =
        (usual.map_or(0, |it| it.calls), usual.as_ref().is_some_and(explains));
    Culprit { branch: branch.clone(), excess_ns, usual_calls, is_called_more }
}
