//! One hop of a chain as a row: what that thread did while it was waited for.

use super::panel::{columns, dot, write};
use super::states::{look, main_activity};
use crate::ui::theme;
use profmon_model::Model;
use profmon_units::Time;
use profmon_update::{Activity, Party};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Line;
use std::ops::Range;

/// As `└ tiles`, set in by the number of hops before it. Another process goes by its own name.
pub fn title(party: &Party, index: usize, model: &Model) -> String {
    let process = party.process.as_ref().filter(|_| party.pid != model.process.pid);
    match party.convoy {
        Some(convoy) => format!("{:index$}└ 1 of {}", "", convoy.threads),
        None => format!("{:index$}└ {}", "", process.unwrap_or(&party.name)),
    }
}

/// `times` has the time of each column. The words go on top where they leave both ends of the row in sight.
pub fn draw(
    party: &Party,
    times: impl Iterator<Item = Option<Range<Time>>>,
    model: &Model,
    area: Rect,
    buffer: &mut Buffer,
) {
    const LEFT_IN_SIGHT: u16 = 3;
    let mut drawn: Option<Range<u16>> = None;
    for (x, time) in (0..area.width).zip(times) {
        if let Some(activity) = time.and_then(|time| main_activity(party.timed_phases(), &time)) {
            let (symbol, style) = look(activity);
            dot(symbol, style, (x, 0), area, buffer);
            drawn = Some(drawn.map_or(x, |it| it.start)..x + 1);
        }
    }
    let Some(drawn) = drawn else { return };
    let function = party.stack.and_then(|it| profmon_model::Place::whole(it).function(model));
    let function = function.filter(|_| party.activity != Activity::Unknown);
    let room = (drawn.end - drawn.start).saturating_sub(2 * LEFT_IN_SIGHT);
    let words = model.activity_of(party).into_iter().chain(function);
    let mut lines = words.map(|words| Line::styled(format!(" {words} "), theme::PLAIN));
    if let Some(line) = lines.find(|line| line.width() <= room.into()) {
        write(&line, columns(area, drawn.start + LEFT_IN_SIGHT, room), buffer);
    }
}
