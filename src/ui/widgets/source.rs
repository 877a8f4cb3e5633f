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
/// The width of a line's number, with the space around it.
const MARGIN: u16 = 8;

pub fn draw(excerpt: &Excerpt, area: Rect, buffer: &mut Buffer) {
    let place = excerpt.place.to_string();
    let title = place.rmatch_indices('/').nth(1).map_or(&*place, |(at, _)| &place[at + 1..]);
    let warning = excerpt.is_newer.then_some("▲ edited since the program started");
    let inside = panel::titled(title, Facts::default().maybe("", warning), area, buffer);
    // The answer may be at the end of the marked line, so that one is wrapped and not cut.
    let width = usize::from(inside.width.saturating_sub(MARGIN)).max(1);
    let (mut lines, mut own) = (Vec::new(), 0..0);
    for (number, text) in &excerpt.lines {
        let text = text.to_string();
        if *number != excerpt.line {
            let margin = Span::styled(format!(" {number:5}  "), theme::FAINT);
            lines.push(Line::from_iter([margin, Span::styled(text, theme::PLAIN)]));
            continue;
        }
        let (first, mut margin) = (lines.len(), format!("›{number:5}"));
        for part in textwrap::wrap(&text, width) {
            let margin = format!("{:1$}", std::mem::take(&mut margin), usize::from(MARGIN));
            let code = Span::styled(part.into_owned(), theme::STRONG);
            lines.push(Line::from_iter([Span::styled(margin, theme::LATE), code]));
        }
        own = first..lines.len();
    }
    let height = usize::from(inside.height);
    let before = (height + 1).saturating_sub(own.len()) / 2;
    let first = own.start.saturating_sub(before).min(lines.len().saturating_sub(height));
    for (index, line) in lines.iter().skip(first).take(height).enumerate() {
        write(line, row(inside, index), buffer);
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
