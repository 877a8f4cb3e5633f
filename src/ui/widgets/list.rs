//! Draws a table that has been filtered and sorted, with its headings in the top border.

use super::panel::{self, columns, dot, row, write};
use super::table::{Column, Content, Table};
use crate::ui::figures::Facts;
use crate::ui::link::Link;
use crate::ui::theme;
use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Rect};
use ratatui::text::Line;
use ratatui::widgets::Widget;
use unicode_width::UnicodeWidthStr;

/// A text column is sized for the visible rows and for this many rows at the top, so that its width
/// rarely changes while the user scrolls.
const ROWS_MEASURED: usize = 48;
const NARROWEST_TEXT: u16 = 8;

pub struct List<'a> {
    pub index: usize,
    pub table: Table<'a>,
    /// The indexes of the rows that pass the filter, in the order in which they are shown.
    pub order: Vec<usize>,
    /// An index into `order`.
    pub selected: usize,
    /// The column to sort by, and whether its usual order is reversed.
    pub sort: Option<(usize, bool)>,
    pub is_focused: bool,
}

impl List<'_> {
    pub fn selected_row(&self) -> Option<usize> {
        self.order.get(self.selected).copied()
    }

    pub fn link(&self) -> Option<Link> {
        self.table.link.as_ref()?(self.selected_row()?)
    }

    /// The height that is needed to show every row.
    pub fn full_height(&self) -> u16 {
        self.order.len().clamp(1, 1000) as u16 + 2
    }

    fn heading(&self, index: usize) -> String {
        let column = &self.table.columns[index];
        let title = if index == 0 { &self.table.title } else { column.title };
        let is_text = matches!(column.content, Content::Text(_));
        match self.sort.filter(|sort| sort.0 == index) {
            Some((_, reversed)) if is_text => {
                format!("{title}{}", if reversed { '▼' } else { '▲' })
            }
            Some((_, reversed)) => format!("{}{title}", if reversed { '▲' } else { '▼' }),
            None => title.to_owned(),
        }
    }

    /// Returns the width of each column. A column that is left out has a width of 0.
    fn widths(&self, visible: &[usize], width: u16) -> Vec<u16> {
        let measured = || self.order.iter().take(ROWS_MEASURED).chain(visible);
        let wish = |(index, column): (usize, &Column)| match &column.content {
            _ if width + 2 < column.needs_width => 0,
            Content::Text(text) => {
                let widths = measured().map(|&row| text(row).width() + usize::from(width > 90));
                widths.fold(self.heading(index).width(), usize::max).clamp(1, width.max(1).into())
                    as u16
            }
            Content::Figure { width, .. } => *width,
            Content::Picture { .. } => (width / 4).max(1),
        };
        let mut widths: Vec<u16> = self.table.columns.iter().enumerate().map(wish).collect();
        let used =
            |widths: &[u16]| 1 + widths.iter().map(|it| it + u16::from(*it > 0)).sum::<u16>();
        let of_kind = |wanted: fn(&Content) -> bool| {
            let columns = self.table.columns.iter().enumerate();
            columns.filter(move |(_, column)| wanted(&column.content)).map(|(index, _)| index)
        };
        let texts = || of_kind(|content| matches!(content, Content::Text(_)));
        while used(&widths) > width
            && let Some(widest) = texts().max_by_key(|&index| widths[index])
            && widths[widest] > NARROWEST_TEXT
        {
            widths[widest] -= 1;
        }
        let pictures = of_kind(|content| matches!(content, Content::Picture { .. }));
        if let Some(growing) = pictures.chain(texts().rev()).find(|&index| widths[index] > 0) {
            widths[growing] += width.saturating_sub(used(&widths));
        }
        widths
    }

    fn draw_heading(&self, index: usize, area: Rect, buffer: &mut Buffer) {
        let padded = Rect { x: area.x - 1, width: area.width + 2, ..area };
        let heading = Line::from(format!(" {} ", self.heading(index)));
        match &self.table.columns[index].content {
            Content::Picture { axis, .. } => axis(area.width).draw(area, buffer),
            _ if index == 0 => write(&heading.style(theme::STRONG), padded, buffer),
            _ if self.table.columns[index].title.is_empty() => {}
            Content::Text(_) => write(&heading, padded, buffer),
            Content::Figure { .. } => write(&heading.right_aligned(), padded, buffer),
        }
    }
}

impl Widget for &List<'_> {
    fn render(self, area: Rect, buffer: &mut Buffer) {
        if self.order.is_empty() {
            let inside = panel::titled(&self.table.title, Facts::default(), area, buffer);
            let is_filtered = !self.table.keys.is_empty();
            let text = if is_filtered { "Nothing fits the filter." } else { self.table.if_empty };
            return write(
                &Line::styled(text, theme::FAINT),
                inside.inner(Margin::new(1, 0)),
                buffer,
            );
        }
        let inside = panel::border(area, buffer);
        let height = usize::from(inside.height);
        let first = self.selected.saturating_sub(height / 2);
        let first = first.min(self.order.len().saturating_sub(height));
        let visible = &self.order[first..self.order.len().min(first + height)];
        let selected = (self.selected - first) as u16;

        let mut x = 1;
        for (index, width) in self.widths(visible, inside.width).into_iter().enumerate() {
            let column = columns(inside, x, width);
            if column.is_empty() || column.right() == inside.right() {
                continue;
            }
            x += width + 1;
            self.draw_heading(index, row(Rect { y: area.y, ..column }, 0), buffer);
            for (y, &source) in visible.iter().enumerate() {
                match &self.table.columns[index].content {
                    Content::Picture { paint, .. } => paint(source, row(column, y), buffer),
                    Content::Text(text) | Content::Figure { text, .. } => {
                        let mut line = text(source);
                        if index == 0 && self.is_focused && y == usize::from(selected) {
                            let uncoloured =
                                line.spans.iter_mut().filter(|it| it.style.fg.is_none());
                            uncoloured.for_each(|span| span.style = theme::SELECTED);
                        }
                        write(&line, row(column, y), buffer);
                    }
                }
            }
        }
        if self.is_focused {
            dot('▸', theme::KEY, (0, selected), inside, buffer);
        }
        if visible.len() < self.order.len() && !inside.is_empty() {
            let place = Line::from(format!(" {} of {} ", self.selected + 1, self.order.len()));
            let border = Rect { y: inside.bottom(), height: 1, ..inside };
            write(&place.style(theme::FAINT).right_aligned(), border, buffer);
        }
    }
}
