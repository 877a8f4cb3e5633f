//! What the user has chosen in a screen's tables: the focus, selections, orders and the filter.

use super::keys::{self, Action, Binding};
use super::widgets::list::List;
use super::widgets::table::{Content, Table};
use ratatui::layout::{Position, Rect};
use std::cell::RefCell;
use std::collections::BTreeMap;

#[derive(Clone, Debug, Default)]
pub struct Choices {
    pub filter: String,
    /// The index of a table.
    focus: Option<usize>,
    tables: BTreeMap<usize, Choice>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Choice {
    selected: Option<u64>,
    sort: Option<(usize, bool)>,
}

impl Choices {
    /// Filters and sorts a table as the user has chosen. `index` identifies the table on its
    /// screen, and must stay the same when other tables appear or disappear.
    pub fn arrange<'a>(&self, index: usize, table: Table<'a>) -> List<'a> {
        self.filtered(index, table, &self.filter.to_lowercase())
    }

    /// Like `arrange`, but ignores the filter. It suits a table with the details of a selected row.
    pub fn arrange_unfiltered<'a>(&self, index: usize, table: Table<'a>) -> List<'a> {
        self.filtered(index, table, "")
    }

    fn filtered<'a>(&self, index: usize, table: Table<'a>, filter: &str) -> List<'a> {
        let choice = self.tables.get(&index).copied().unwrap_or_default();
        let fits = |row: &usize| {
            let holds = |content: &Content| matches!(content, Content::Text(text) if text(*row).to_string().to_lowercase().contains(filter));
            filter.is_empty() || table.columns.iter().any(|column| holds(&column.content))
        };
        let mut order: Vec<usize> = (0..table.keys.len()).filter(fits).collect();
        let sort = choice.sort.or(table.sort.map(|column| (column, false)));
        if let Some((column, reversed)) = sort {
            match table.columns.get(column).map(|column| &column.content) {
                Some(Content::Text(text)) => order.sort_by_cached_key(|&row| text(row).to_string()),
                Some(Content::Figure { value, .. }) => {
                    let values = order.iter().map(|&row| (value(row).unwrap_or(f64::MIN), row));
                    let mut values: Vec<(f64, usize)> = values.collect();
                    values.sort_by(|a, b| b.0.total_cmp(&a.0));
                    order = values.into_iter().map(|(_, row)| row).collect();
                }
                _ => {}
            }
            if reversed {
                order.reverse();
            }
        }
        let place = |key: Option<u64>| order.iter().position(|&row| Some(table.keys[row]) == key);
        let selected = place(choice.selected).or_else(|| place(table.preselected)).unwrap_or(0);
        List { index, table, order, selected, sort, is_focused: false, drawn: RefCell::default() }
    }

    pub fn arrange_all<'a>(&self, tables: impl IntoIterator<Item = Table<'a>>) -> Vec<List<'a>> {
        tables.into_iter().enumerate().map(|(index, table)| self.arrange(index, table)).collect()
    }

    /// Until the user moves it, the focus is on the first table with rows.
    pub fn focus_one(&self, lists: &mut [List]) {
        let chosen = lists.iter().position(|list| Some(list.index) == self.focus);
        let index = chosen.or_else(|| lists.iter().position(|list| !list.order.is_empty()));
        if let Some(list) = lists.get_mut(index.unwrap_or(0)) {
            list.is_focused = true;
        }
    }

    /// Applies an action to the tables, and ignores any other action. If `flows` is set, moving
    /// past the end of a table selects a row in the next table that has rows.
    pub fn act(&mut self, action: Action, lists: &[List], flows: bool) {
        let Some(focus) = lists.iter().position(|list| list.is_focused) else { return };
        let list = &lists[focus];
        match action {
            Action::Select(rows) => self.select(rows, focus, lists, flows),
            Action::Scroll(rows) => self.select(rows, focus, lists, false),
            Action::NextTable => self.focus = Some(lists[(focus + 1) % lists.len()].index),
            Action::Sort | Action::Reverse => {
                let choice = self.tables.entry(list.index).or_default();
                choice.selected = list.selected_row().map(|row| list.table.keys[row]);
                choice.sort = match (action, list.sort) {
                    (Action::Reverse, Some((column, reversed))) => Some((column, !reversed)),
                    (_, sort) => next_sortable(list, sort.map(|it| it.0)).map(|it| (it, false)),
                };
            }
            _ => {}
        }
    }

    pub fn focus_on(&mut self, aim: &Aim) {
        self.focus = Some(aim.table);
    }

    /// Selects the row under the mouse, or sorts by the column whose heading it is on.
    pub fn click(&mut self, aim: &Aim) {
        self.focus_on(aim);
        let choice = self.tables.entry(aim.table).or_default();
        choice.selected = aim.row.or(choice.selected);
        choice.sort = aim.sort.or(choice.sort);
    }

    fn select(&mut self, rows: i32, focus: usize, lists: &[List], flows: bool) {
        let list = &lists[focus];
        let end = list.order.len().saturating_sub(1);
        let has_rows = |index: &usize| flows && !lists[*index].order.is_empty();
        let beyond = match rows {
            -1 if list.selected == 0 => (0..focus).rev().find(has_rows),
            1 if list.selected == end => (focus + 1..lists.len()).find(has_rows),
            _ => None,
        };
        self.focus = Some(lists[beyond.unwrap_or(focus)].index);
        let place = list.selected.saturating_add_signed(rows as isize).min(end);
        let selected = list.order.get(place).map(|&row| list.table.keys[row]);
        self.tables.entry(list.index).or_default().selected = selected;
    }
}

/// The part of a table that the mouse points at.
#[derive(Clone, Copy)]
pub struct Aim {
    table: usize,
    /// The row's key.
    row: Option<u64>,
    /// The order that a click on the heading gives.
    sort: Option<(usize, bool)>,
    /// Whether that row has the selection and the focus already.
    pub is_selected: bool,
    /// Whether some of the rows are out of sight.
    pub scrolls: bool,
    pub plot: Rect,
    pub is_over_time: bool,
}

impl Aim {
    /// The lists must have been drawn.
    pub fn at(position: Position, lists: &[List]) -> Option<Self> {
        let list = lists.iter().find(|list| list.drawn.borrow().area.contains(position))?;
        let drawn = list.drawn.borrow();
        let under = |parts: &[(Rect, usize)]| {
            parts.iter().find(|it| it.0.contains(position)).map(|it| it.1)
        };
        let is_sortable = |&column: &usize| {
            list.table.is_sortable
                && !matches!(list.table.columns[column].content, Content::Picture { .. })
        };
        Some(Self {
            table: list.index,
            row: under(&drawn.rows).map(|place| list.table.keys[list.order[place]]),
            sort: under(&drawn.headings)
                .filter(is_sortable)
                .map(|it| (it, list.sort == Some((it, false)))),
            is_selected: list.is_focused && under(&drawn.rows) == Some(list.selected),
            scrolls: drawn.rows.len() < list.order.len(),
            plot: drawn.plot,
            is_over_time: list.table.time.is_some(),
        })
    }
}

fn next_sortable(list: &List, after: Option<usize>) -> Option<usize> {
    let columns = &list.table.columns;
    let first = after.map_or(0, |column| column + 1);
    let mut candidates = (first..first + columns.len()).map(|index| index % columns.len());
    candidates.find(|&index| !matches!(columns[index].content, Content::Picture { .. }))
}

pub fn focused<'l, 'a>(lists: &'l [List<'a>]) -> Option<&'l List<'a>> {
    lists.iter().find(|list| list.is_focused)
}

/// Returns the keys that work in these tables, in two groups: the main keys and the others.
pub fn bindings(lists: &[List]) -> [Vec<&'static Binding>; 2] {
    let Some(list) = focused(lists) else { return Default::default() };
    let opens = list.table.link.is_some() && !list.order.is_empty();
    let main = [Some(keys::SELECT), opens.then_some(keys::OPEN)];
    let (table, sort) = (lists.len() > 1, list.table.is_sortable);
    let rest = [table.then_some(keys::TABLE), Some(keys::FILTER), sort.then_some(keys::SORT)];
    [main.into_iter().flatten().collect(), rest.into_iter().flatten().collect()]
}
