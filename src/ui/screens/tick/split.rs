//! The strip under a tick's scopes that shows when its thread ran, was blocked or lacked a CPU.

use crate::ui::theme;
use crate::ui::widgets::panel::dot;
use crate::units::Nanos;
use crate::update::{Activity, Observation};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use std::collections::BTreeMap;
use std::ops::Range;

fn look(activity: Activity) -> (char, Style) {
    match activity {
        Activity::Running => ('█', theme::GOOD),
        Activity::Blocked => ('░', theme::HEAP),
        Activity::Runnable => ('▒', theme::BUDGET),
        Activity::Stopped => ('╳', theme::BUDGET),
        Activity::Unknown => ('·', theme::FAINT),
    }
}

/// Each column shows what took most of its time. `in_sight` counts from the observation's start.
pub fn draw(observation: &Observation, in_sight: &Range<Nanos>, area: Rect, buffer: &mut Buffer) {
    let edge =
        |x: u16| in_sight.start + (in_sight.end - in_sight.start) * x.into() / area.width.into();
    for x in 0..area.width {
        let (mut shares, mut start) = (BTreeMap::<Activity, Nanos>::new(), Nanos::ZERO);
        for &(activity, duration) in &observation.phases {
            *shares.entry(activity).or_default() +=
                (start + duration).min(edge(x + 1)) - start.max(edge(x));
            start += duration;
        }
        let main = shares.into_iter().filter(|(_, ns)| *ns > Nanos::ZERO).max_by_key(|(_, ns)| *ns);
        let (symbol, style) = look(main.unwrap_or_default().0);
        dot(symbol, style, (x, 0), area, buffer);
    }
}

/// Names each symbol, with its total time.
pub fn legend(observation: &Observation) -> Line<'static> {
    let activities = [
        Activity::Running,
        Activity::Blocked,
        Activity::Runnable,
        Activity::Stopped,
        Activity::Unknown,
    ];
    let seen = activities.into_iter().filter(|it| observation.time_in(*it) > Nanos::ZERO);
    let parts = seen.flat_map(|activity| {
        let (symbol, style) = look(activity);
        [
            Span::styled(symbol.to_string(), style),
            format!(" {} {}  ", activity.words(), observation.time_in(activity)).into(),
        ]
    });
    parts.chain((!observation.is_exact).then(|| Span::styled("estimated", theme::FAINT))).collect()
}
