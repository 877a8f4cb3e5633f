//! The source lines around one line, which stands in the middle.

use super::panel::{self, row, write};
use crate::ui::figures::Facts;
use crate::ui::source_file::Excerpt;
use crate::ui::theme;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

/// With its border, this shows one line before and one after.
pub const LEAST_HEIGHT: u16 = 5;
/// From this width on, the source stands beside a table.
pub const WIDE: u16 = 150;

pub fn draw(excerpt: &Excerpt, area: Rect, buffer: &mut Buffer) {
    let place = excerpt.place.to_string();
    let title = place.rmatch_indices('/').nth(1).map_or(&*place, |(at, _)| &place[at + 1..]);
    let warning = excerpt.is_newer.then_some("▲ edited since the program started");
    let inside = panel::titled(title, Facts::default().maybe("", warning), area, buffer);
    let height = usize::from(inside.height);
    let own = excerpt.lines.iter().position(|(number, _)| *number == excerpt.line).unwrap_or(0);
    let first = own.saturating_sub(height / 2).min(excerpt.lines.len().saturating_sub(height));
    for (index, (number, text)) in excerpt.lines.iter().skip(first).take(height).enumerate() {
        let (sign, [margin, code]) = if *number == excerpt.line {
            ('›', [theme::LATE, theme::STRONG])
        } else {
            (' ', [theme::FAINT, theme::PLAIN])
        };
        let spans = [
            Span::styled(format!("{sign}{number:5}  "), margin),
            Span::styled(text.to_string(), code),
        ];
        write(&Line::from_iter(spans), row(inside, index), buffer);
    }
}

/// Draws the excerpt beside `area`'s own content on a wide screen, and else below it, if `height`
/// leaves room. Returns what remains for that content.
pub fn draw_by(excerpt: Option<&Excerpt>, height: u16, area: Rect, buffer: &mut Buffer) -> Rect {
    let Some(excerpt) = excerpt else { return area };
    if area.width >= WIDE {
        let width = area.width / 2;
        draw(excerpt, panel::columns(area, width, area.width), buffer);
        return Rect { width, ..area };
    }
    let below = area.height.saturating_sub(height).max(area.height * 2 / 5);
    if below < LEAST_HEIGHT {
        return area;
    }
    draw(excerpt, Rect { y: area.bottom() - below, height: below, ..area }, buffer);
    Rect { height: area.height - below, ..area }
}
