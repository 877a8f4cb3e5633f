//! The strip under a tick's scopes that shows when its thread ran, was blocked or lacked a CPU.

use crate::ui::theme;
use crate::ui::widgets::panel::dot;
use crate::ui::widgets::states::{look, main_activity};
use profmon_units::Nanos;
use profmon_update::{Activity, Observation};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use ratatui::text::{Line, Span};

use std::ops::Range;

/// Each column shows what took most of its time. `in_sight` counts from the observation's start.
pub fn draw(observation: &Observation, in_sight: &Range<Nanos>, area: Rect, buffer: &mut Buffer) {
    let edge =
        |x: u16| in_sight.start + (in_sight.end - in_sight.start) * x.into() / area.width.into();
    for x in 0..area.width {
        let time = observation.start_ns + edge(x)..observation.start_ns + edge(x + 1);
        let (symbol, style) =
            look(main_activity(observation.timed_phases(), &time).unwrap_or_default());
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
