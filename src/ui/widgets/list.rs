//! Draws a table that has been filtered and sorted, with its headings in the top border.

use super::chart;
use super::panel::{self, columns, dot, row, write};
use super::table::{Column, Content, Table, TimeColumn};
use crate::ui::figures::Facts;
use crate::ui::link::Link;
use crate::ui::theme;
use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Rect};
use ratatui::text::Line;
use ratatui::widgets::Widget;
use std::cell::RefCell;
use std::ops::Range;
use unicode_width::UnicodeWidthStr;

/// A text column is sized for the visible rows and for this many rows at the top, so that its width
/// rarely changes while the user scrolls.
const ROWS_MEASURED: usize = 48;
const NARROWEST_TEXT: u16 = 8;
const ROWS_COPIED: usize = 40;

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
    pub drawn: RefCell<Drawn>,
}

/// Where a list's parts are on the screen, for the mouse. It is empty until the list is drawn.
#[derive(Default)]
pub struct Drawn {
    pub area: Rect,
    /// Each with its index into `List::order`.
    pub rows: Vec<(Rect, usize)>,
    /// Each with its column's index.
    pub headings: Vec<(Rect, usize)>,
    /// The column of pictures.
    pub plot: Rect,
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
        (self.order.len().min(1000) as u16 * self.row_height()).max(1) + 2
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
            Content::Picture { .. } if self.has_strips() => 1,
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
            Content::Picture { .. } if self.has_strips() => {}
            Content::Picture { axis, .. } => axis(area.width).draw(area, buffer),
            _ if index == 0 => write(&heading.style(theme::STRONG), padded, buffer),
            _ if self.table.columns[index].title.is_empty() => {}
            Content::Text(_) => write(&heading, padded, buffer),
            Content::Figure { .. } => write(&heading.right_aligned(), padded, buffer),
        }
    }
}

impl List<'_> {
    /// Whether each row gets a second line, for a strip that lies column for column under the charts.
    fn has_strips(&self) -> bool {
        self.table.time == Some(TimeColumn::Strip)
    }

    fn row_height(&self) -> u16 {
        1 + u16::from(self.has_strips())
    }

    /// The largest height up to `most` that shows whole rows only.
    pub fn height_within(&self, most: u16) -> u16 {
        let height = self.full_height().min(most);
        height - height.saturating_sub(2) % self.row_height()
    }

    /// A heading and the first rows, with every cell in full. An empty table gives nothing.
    pub fn as_text(&self) -> Vec<String> {
        let shown =
            self.table.columns.iter().enumerate().filter(|(_, it)| it.needs_width < u16::MAX);
        let cells: Vec<_> = shown
            .filter_map(|(index, column)| match &column.content {
                Content::Text(text) | Content::Figure { text, .. } => Some((index, text)),
                Content::Picture { .. } => None,
            })
            .collect();
        let mut table = comfy_table::Table::new();
        table.load_style(comfy_table::presets::NOTHING);
        table.add_row(cells.iter().map(|(index, _)| self.heading(*index)));
        for &row in self.order.iter().take(ROWS_COPIED) {
            table.add_row(cells.iter().map(|(_, text)| text(row).to_string()));
        }
        let more = self
            .order
            .len()
            .checked_sub(ROWS_COPIED + 1)
            .map(|more| format!(" and {} more", more + 1));
        let lines = [String::new()].into_iter().chain(table.lines()).chain(more);
        lines.filter(|_| !self.order.is_empty()).collect()
    }

    fn draw_strips(&self, visible: &[usize], area: Rect, buffer: &mut Buffer) {
        let plot = chart::plot_in(area);
        for column in self.table.columns.iter().filter(|_| !plot.is_empty()) {
            if let Content::Picture { axis, paint } = &column.content {
                axis(plot.width).draw(Rect { y: plot.bottom(), height: 1, ..plot }, buffer);
                for (y, &source) in visible.iter().enumerate() {
                    paint(source, row(plot, 2 * y + 1), buffer);
                }
            }
        }
        self.drawn.borrow_mut().plot = plot;
    }

    fn draw_column(&self, index: usize, visible: Range<usize>, area: Rect, buffer: &mut Buffer) {
        for (y, place) in visible.enumerate() {
            let (source, cell) = (self.order[place], row(area, y * usize::from(self.row_height())));
            match &self.table.columns[index].content {
                Content::Picture { .. } if self.has_strips() => {}
                Content::Picture { paint, .. } => {
                    self.drawn.borrow_mut().plot = area;
                    paint(source, cell, buffer);
                }
                Content::Text(text) | Content::Figure { text, .. } => {
                    let mut line = text(source);
                    if index == 0 && self.is_focused && place == self.selected {
                        let uncoloured = line.spans.iter_mut().filter(|it| it.style.fg.is_none());
                        uncoloured.for_each(|span| span.style = theme::SELECTED);
                    }
                    write(&line, cell, buffer);
                }
            }
        }
    }
}

impl Widget for &List<'_> {
    fn render(self, area: Rect, buffer: &mut Buffer) {
        self.drawn.borrow_mut().area = area;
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
        let inside = panel::border_in(
            if self.is_focused { theme::FOCUS } else { theme::FAINT },
            area,
            buffer,
        );
        let height = usize::from(inside.height.div_ceil(self.row_height()));
        let first = self.selected.saturating_sub(height / 2);
        let first = first.min(self.order.len().saturating_sub(height));
        let places = first..self.order.len().min(first + height);
        let visible = &self.order[places.clone()];
        let top_of = |place: usize| (place - first) as u16 * self.row_height();

        let mut x = 1;
        for (index, width) in self.widths(visible, inside.width).into_iter().enumerate() {
            let column = columns(inside, x, width);
            if column.is_empty() || column.right() == inside.right() {
                continue;
            }
            x += width + 1;
            let heading = row(Rect { y: area.y, ..column }, 0);
            self.draw_heading(index, heading, buffer);
            self.drawn.borrow_mut().headings.push((heading, index));
            self.draw_column(index, places.clone(), column, buffer);
        }
        if self.has_strips() {
            self.draw_strips(visible, area, buffer);
        }
        let cells =
            |place| Rect { y: inside.y + top_of(place), height: self.row_height(), ..inside };
        self.drawn.borrow_mut().rows = places.map(|place| (cells(place), place)).collect();
        if self.is_focused {
            dot('▸', theme::KEY, (0, top_of(self.selected)), inside, buffer);
        }
        if visible.len() < self.order.len() && !inside.is_empty() {
            let place = Line::styled(
                format!(" {} of {} ", self.selected + 1, self.order.len()),
                theme::FAINT,
            );
            let border = Rect { y: inside.bottom(), height: 1, ..inside };
            write(&if self.has_strips() { place } else { place.right_aligned() }, border, buffer);
        }
    }
}
