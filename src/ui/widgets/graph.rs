//! A flame graph of stacks, with callers above their callees, and the keyboard's place in it.

use crate::ui::figures::Format;
use crate::ui::keys::Action;
use crate::ui::theme;
use crate::ui::widgets::flame::{Flame, ScopeBar};
use crate::ui::widgets::panel::{row, write};
use crate::ui::widgets::table::key;
use profmon_units::{Nanos, Percent};
use profmon_update::label::Label;
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::text::Line;
use std::cell::Cell;
use std::collections::BTreeMap;
use std::rc::Rc;

/// A stack as indexes into a list of names, outermost first, and its time or its bytes.
type Path<'a> = (&'a [usize], u64);

/// The stacks that begin with the same functions.
#[derive(Clone)]
pub struct Node<'a> {
    name: Label,
    depth: usize,
    weight: u64,
    paths: Vec<Path<'a>>,
    names: Rc<[&'a Label]>,
}

impl<'a> Node<'a> {
    pub fn root(
        names: impl Iterator<Item = &'a Label>,
        paths: impl Iterator<Item = Path<'a>>,
    ) -> Self {
        let paths: Vec<Path> = paths.collect();
        let weight = paths.iter().fold(0, |sum, path| path.1.saturating_add(sum));
        Self { name: "all".into(), depth: 0, weight, paths, names: names.collect() }
    }

    /// In the order of their names, so that they keep their places while their weights change.
    fn callees(&self) -> Vec<Self> {
        let mut callees: BTreeMap<&Label, Self> = BTreeMap::new();
        for &path in &self.paths {
            let Some(&index) = path.0.get(self.depth) else { continue };
            let (name, depth) = (self.names[index], self.depth + 1);
            let new = || Self {
                name: name.clone(),
                depth,
                weight: 0,
                paths: Vec::new(),
                names: self.names.clone(),
            };
            let callee = callees.entry(name).or_insert_with(new);
            callee.weight = callee.weight.saturating_add(path.1);
            callee.paths.push(path);
        }
        callees.into_values().collect()
    }

    /// The node at the end of `names`, or the deepest one on the way that exists.
    fn descend(&self, names: &[Label]) -> Self {
        let callee = |name| self.callees().into_iter().find(|it| it.name == name);
        match names.first().cloned().and_then(callee) {
            Some(callee) => callee.descend(&names[1..]),
            None => self.clone(),
        }
    }
}

#[derive(Default)]
pub struct Graph {
    /// The functions from the root to the selected one.
    selected: Vec<Label>,
    /// The depth of the selected function's caller that fills the width.
    zoom: usize,
    /// Where the bars were last drawn, and the depth of their first row.
    drawn: Cell<(Rect, usize)>,
}

impl Graph {
    /// Returns whether the action was used.
    pub fn act(&mut self, action: Action, root: &Node) -> bool {
        self.selected.truncate(root.descend(&self.selected).depth);
        match action {
            Action::Select(rows @ ..0) => {
                self.selected.truncate(self.selected.len().saturating_add_signed(rows as isize));
            }
            Action::Select(rows) => {
                let mut node = root.descend(&self.selected);
                for _ in 0..rows {
                    let Some(widest) = node.callees().into_iter().max_by_key(|it| it.weight) else {
                        break;
                    };
                    self.selected.push(widest.name.clone());
                    node = widest;
                }
            }
            Action::Cursor(steps) => {
                if let Some((name, callers)) = self.selected.split_last_mut() {
                    let siblings = root.descend(callers).callees();
                    let place = siblings.iter().position(|it| it.name == *name).unwrap_or(0);
                    if let Some(next) = siblings.get(place.saturating_add_signed(steps as isize)) {
                        *name = next.name.clone();
                    }
                }
            }
            Action::Open => self.zoom = self.selected.len(),
            Action::Point(at) if self.drawn.get().0.contains(at) => self.click(at, root),
            Action::Leave if self.zoom > 0 => self.zoom = 0,
            _ => return false,
        }
        self.zoom = self.zoom.min(self.selected.len());
        true
    }

    /// Selects the function under the mouse, or zooms to it if it is selected already.
    fn click(&mut self, at: Position, root: &Node) {
        let (area, first_depth) = self.drawn.get();
        let mut path = self.selected[..self.zoom.min(self.selected.len())].to_vec();
        let mut node = root.descend(&path);
        let mut offset =
            (f64::from(at.x - area.x) + 0.5) / f64::from(area.width) * node.weight as f64;
        while node.depth < first_depth + usize::from(at.y - area.y) {
            let under = node.callees().into_iter().find(|callee| {
                let is_under = offset < callee.weight as f64;
                offset -= if is_under { 0.0 } else { callee.weight as f64 };
                is_under
            });
            let Some(under) = under else { return };
            path.push(under.name.clone());
            node = under;
        }
        if path == self.selected {
            self.zoom = path.len();
        }
        self.selected = path;
    }

    /// The last row describes the selected function.
    pub fn draw(&self, root: &Node, format: Format, area: Rect, buffer: &mut Buffer) {
        let (top, selected) =
            (root.descend(&self.selected[..self.zoom]), root.descend(&self.selected));
        let height = area.height.saturating_sub(1);
        let text = format!(
            "{}: {}, {} of all",
            selected.name,
            format(selected.weight as f64),
            Percent(selected.weight as f64 / root.weight.max(1) as f64)
        );
        write(&Line::styled(text, theme::STRONG), row(area, height.into()), buffer);

        let first_depth = top.depth.max(selected.depth.saturating_sub(usize::from(height) * 2 / 3));
        // A flame lays its bars out along a time axis, which serves for any weight.
        let (flame, narrowest) = (
            Flame { ns: Nanos::ZERO..Nanos(top.weight) },
            top.weight / u64::from(area.width.max(1)) / 2,
        );
        let (mut bars, mut open) = (Vec::new(), vec![(top, Nanos::ZERO, true)]);
        while let Some((node, start, leads_to_selected)) = open.pop() {
            let mut next = start;
            for callee in
                node.callees().into_iter().filter(|it| it.depth < first_depth + usize::from(height))
            {
                let leads =
                    leads_to_selected && self.selected.get(node.depth) == Some(&callee.name);
                let start = next;
                next += Nanos(callee.weight);
                if leads || callee.weight >= narrowest {
                    open.push((callee, start, leads));
                }
            }
            let is_selected = leads_to_selected && node.depth == selected.depth;
            bars.extend(node.depth.checked_sub(first_depth).map(|row| ScopeBar {
                ns: start..start + Nanos(node.weight),
                row,
                label: format!("{}{}", if is_selected { "▸" } else { "" }, node.name),
                style: theme::hue(key(&node.name) as u32 % 64),
                is_selected,
            }));
        }
        self.drawn.set((Rect { height, ..area }, first_depth));
        flame.draw(bars, Rect { height, ..area }, buffer);
    }
}
