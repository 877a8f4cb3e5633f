//! Describes a table. Each column is a function, so cells are made only when they are needed.

use super::axis::Axis;
use crate::ui::figures::{self, Format};
use crate::ui::link::Link;
use crate::ui::theme;
use profmon_units::{Nanos, or_dash};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Line;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::rc::Rc;

const FIGURE_WIDTH: u16 = 8;

/// A function of a row's index.
type OfRow<'a, T> = Box<dyn Fn(usize) -> T + 'a>;
type Painter<'a> = Box<dyn Fn(usize, Rect, &mut Buffer) + 'a>;

pub struct Table<'a> {
    pub title: String,
    /// What an empty table shows: one line that tells the user how to get data into it.
    pub if_empty: &'static str,
    /// A key for each row, which keeps the selection on the same row from one redraw to the next.
    pub keys: Vec<u64>,
    pub columns: Vec<Column<'a>>,
    pub link: Option<OfRow<'a, Option<Link>>>,
    /// The column that the table is sorted by until the user chooses another.
    pub sort: Option<usize>,
    pub is_sortable: bool,
    /// The row that is selected until the user selects another.
    pub preselected: Option<u64>,
    /// Set if its picture is drawn over time.
    pub time: Option<TimeColumn>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TimeColumn {
    /// It lies among the other columns, with an axis of its own.
    Inline,
    /// It lies below each row, on the axis of the charts.
    Strip,
}

impl Table<'_> {
    /// For a table as wide as the screen, above or below a chart.
    pub fn with_strips(self) -> Self {
        Self { time: self.time.map(|_| TimeColumn::Strip), ..self }
    }

    /// For a narrow table on a screen with charts, whose axis it could not share.
    pub fn without_time(mut self) -> Self {
        let pictures =
            self.columns.iter_mut().filter(|it| matches!(it.content, Content::Picture { .. }));
        pictures.for_each(|column| column.needs_width = u16::MAX);
        Self { time: None, ..self }
    }
}

pub struct Column<'a> {
    pub title: &'static str,
    /// The column is left out if the table is narrower than this.
    pub needs_width: u16,
    pub content: Content<'a>,
}

pub enum Content<'a> {
    /// Text, which the filter searches.
    Text(OfRow<'a, Line<'static>>),
    Figure {
        width: u16,
        text: OfRow<'a, Line<'static>>,
        value: OfRow<'a, Option<f64>>,
    },
    /// A drawing, which takes the width that the other columns leave.
    Picture {
        axis: Box<dyn Fn(u16) -> Axis + 'a>,
        paint: Painter<'a>,
    },
}

pub fn key(identity: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(identity)
}

/// Builds a table over rows of any type.
pub struct Rows<'a, R> {
    rows: Rc<[R]>,
    table: Table<'a>,
}

impl<'a, R: 'a> Rows<'a, R> {
    pub fn new<K: Hash>(
        title: impl Into<String>,
        rows: impl IntoIterator<Item = R>,
        identity: impl Fn(&R) -> K,
    ) -> Self {
        let rows: Rc<[R]> = rows.into_iter().collect();
        let table = Table {
            title: title.into(),
            if_empty: "Nothing yet.",
            keys: rows.iter().map(|row| key(identity(row))).collect(),
            columns: Vec::new(),
            link: None,
            sort: None,
            is_sortable: true,
            preselected: None,
            time: None,
        };
        Self { rows, table }
    }

    fn of_row<T>(&self, function: impl Fn(&R) -> T + 'a) -> OfRow<'a, T> {
        let rows = self.rows.clone();
        Box::new(move |index| function(&rows[index]))
    }

    fn column(mut self, title: &'static str, content: Content<'a>) -> Self {
        self.table.columns.push(Column { title, needs_width: 0, content });
        self
    }

    /// Adds a column of text. The first column shows the table's title in place of its own.
    pub fn text<T: Into<Line<'static>>>(
        self,
        title: &'static str,
        text: impl Fn(&R) -> T + 'a,
    ) -> Self {
        let text = self.of_row(move |row| text(row).into());
        self.column(title, Content::Text(text))
    }

    pub fn figure(
        self,
        title: &'static str,
        format: Format,
        value: impl Fn(&R) -> Option<f64> + Clone + 'a,
    ) -> Self {
        let shown = value.clone();
        let text = move |row: &R| {
            let value = shown(row);
            let style = if value.is_some() { theme::PLAIN } else { theme::FAINT };
            (or_dash(value.map(format)), style)
        };
        self.written(title, FIGURE_WIDTH, text, value)
    }

    /// Adds a column of whole numbers, for a figure that every row has.
    pub fn number(
        self,
        title: &'static str,
        format: Format,
        value: impl Fn(&R) -> u64 + Clone + 'a,
    ) -> Self {
        self.figure(title, format, move |row| Some(value(row) as f64))
    }

    /// Adds a column for a duration that every row has.
    pub fn duration(self, title: &'static str, value: impl Fn(&R) -> Nanos + Clone + 'a) -> Self {
        self.figure(title, figures::time, move |row| Some(value(row).as_f64()))
    }

    /// Adds a column of figures for which each row supplies its own text.
    pub fn written(
        self,
        title: &'static str,
        width: u16,
        text: impl Fn(&R) -> (String, Style) + 'a,
        value: impl Fn(&R) -> Option<f64> + 'a,
    ) -> Self {
        let text = self.of_row(move |row| {
            let (text, style) = text(row);
            Line::styled(text, style).right_aligned()
        });
        let (width, value) = (width.max(title.len() as u16 + 1), self.of_row(value));
        self.column(title, Content::Figure { width, text, value })
    }

    pub fn picture(
        self,
        axis: impl Fn(u16) -> Axis + 'a,
        paint: impl Fn(&R, Rect, &mut Buffer) + 'a,
    ) -> Self {
        let rows = self.rows.clone();
        let paint: Painter = Box::new(move |index, area, buffer| paint(&rows[index], area, buffer));
        self.column("", Content::Picture { axis: Box::new(axis), paint })
    }

    /// Says that the picture is drawn over the window's time, so that the mouse can choose a time in it.
    pub fn over_time(mut self) -> Self {
        self.table.time = Some(TimeColumn::Inline);
        self
    }

    /// Shows the column that was added last only if the table is at least this wide.
    pub fn if_as_wide_as(mut self, width: u16) -> Self {
        if let Some(column) = self.table.columns.last_mut() {
            column.needs_width = width;
        }
        self
    }

    /// Sets the width of the column that was added last, which has to be a column of figures.
    pub fn width(mut self, cells: u16) -> Self {
        if let Some(Content::Figure { width, .. }) =
            self.table.columns.last_mut().map(|column| &mut column.content)
        {
            *width = cells;
        }
        self
    }

    /// Sorts by the column that was added last.
    pub fn sorted(mut self) -> Self {
        self.table.sort = self.table.columns.len().checked_sub(1);
        self
    }

    /// Turns sorting off. The rows of a tree or a histogram only make sense in their own order.
    pub fn in_fixed_order(mut self) -> Self {
        self.table.is_sortable = false;
        self
    }

    pub fn preselecting(mut self, identity: impl Hash) -> Self {
        self.table.preselected = Some(key(identity));
        self
    }

    pub fn opens(mut self, link: impl Fn(&R) -> Option<Link> + 'a) -> Self {
        self.table.link = Some(self.of_row(link));
        self
    }

    pub fn or_else(mut self, if_empty: &'static str) -> Table<'a> {
        self.table.if_empty = if_empty;
        self.table
    }
}
