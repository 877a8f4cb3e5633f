//! How a thread's state is drawn: running, blocked, or waiting for a CPU.

use crate::ui::theme;
use profmon_units::{Nanos, Time};
use profmon_update::Activity;
use ratatui::style::Style;
use std::collections::BTreeMap;
use std::ops::Range;

pub fn look(activity: Activity) -> (char, Style) {
    match activity {
        Activity::Running => ('█', theme::RATE),
        Activity::Blocked => ('░', theme::HEAP),
        Activity::Runnable => ('▒', theme::WARNING),
        Activity::Stopped => ('╳', theme::BUDGET),
        Activity::Unknown => ('·', theme::FAINT),
    }
}

/// What took most of `time`. None if no phase reaches into it.
pub fn main_activity(
    phases: impl Iterator<Item = (Activity, Range<Time>)>,
    time: &Range<Time>,
) -> Option<Activity> {
    let mut shares = BTreeMap::<Activity, Nanos>::new();
    for (activity, phase) in phases {
        *shares.entry(activity).or_default() +=
            phase.end.min(time.end) - phase.start.max(time.start);
    }
    Some(shares.into_iter().filter(|(_, ns)| *ns > Nanos::ZERO).max_by_key(|(_, ns)| *ns)?.0)
}
