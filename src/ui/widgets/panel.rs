//! The border around a chart or a table, and text that is cut to fit its space.

use crate::ui::figures::Facts;
use crate::ui::theme;
use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Rect};
use ratatui::style::Style;
use ratatui::text::Line;
use ratatui::widgets::{Block, BorderType, Widget};

/// Draws a border, and returns the area inside it.
pub fn border(area: Rect, buffer: &mut Buffer) -> Rect {
    border_in(theme::FAINT, area, buffer)
}

pub fn border_in(style: Style, area: Rect, buffer: &mut Buffer) -> Rect {
    Block::bordered().border_type(BorderType::Rounded).border_style(style).render(area, buffer);
    area.inner(Margin::new(1, 1))
}

/// Draws a border with a title on the left and facts on the right. Returns the area inside it.
pub fn titled(title: &str, facts: Facts, area: Rect, buffer: &mut Buffer) -> Rect {
    let inside = border(area, buffer);
    let border = row(area, 0).inner(Margin::new(1, 0));
    let title = Line::styled(format!(" {title} "), theme::STRONG);
    let room = border.width.saturating_sub(title.width() as u16);
    write(&title, border, buffer);
    write(&facts.line(room).right_aligned(), border, buffer);
    inside
}

/// Returns one row of `area`. The result is empty if there is no such row.
pub fn row(area: Rect, index: usize) -> Rect {
    let y = area.y.saturating_add(index.try_into().unwrap_or(u16::MAX));
    Rect { y, height: 1, ..area }.intersection(area)
}

/// Returns some columns of `area`. The result is empty if there are no such columns.
pub fn columns(area: Rect, first: u16, width: u16) -> Rect {
    Rect { x: area.x.saturating_add(first), width, ..area }.intersection(area)
}

/// Replaces only the cells that `line` covers. A line that is too long ends in an ellipsis.
pub fn write(line: &Line, area: Rect, buffer: &mut Buffer) {
    let area = area.intersection(buffer.area);
    if area.is_empty() {
        return;
    }
    let spare = usize::from(area.width).checked_sub(line.width());
    let is_right = line.alignment == Some(ratatui::layout::Alignment::Right);
    let x = area.x + if is_right { spare.unwrap_or(0) as u16 } else { 0 };
    let covered = Rect { x, width: area.width - spare.unwrap_or(0) as u16, height: 1, ..area };
    buffer.set_style(covered, Style::reset());
    let (end, _) = buffer.set_line(x, area.y, line, covered.width - u16::from(spare.is_none()));
    if spare.is_none() {
        buffer[(end, area.y)].set_char('…');
    }
}

/// Fills the cells of `area` that are still blank.
pub fn behind(symbol: char, style: Style, area: Rect, buffer: &mut Buffer) {
    for position in area.intersection(buffer.area).positions() {
        if buffer[position].symbol() == " " {
            buffer[position].set_char(symbol).set_style(style);
        }
    }
}

/// Draws one symbol, unless its position is outside `area`.
pub fn dot(symbol: char, style: Style, (x, y): (u16, u16), area: Rect, buffer: &mut Buffer) {
    if x < area.width
        && y < area.height
        && let Some(cell) = buffer.cell_mut((area.x + x, area.y + y))
    {
        cell.reset();
        cell.set_char(symbol).set_style(style);
    }
}
