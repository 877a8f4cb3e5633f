//! A flame graph of stacks, with callers above their callees, and the keyboard's place in it.

use crate::label::Label;
use crate::model::{CallPath, Functions};
use crate::ui::keys::Action;
use crate::ui::theme;
use crate::ui::widgets::flame::{Flame, ScopeBar};
use crate::ui::widgets::panel::{row, write};
use crate::ui::widgets::table::key;
use crate::units::{Nanos, Percent};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Line;
use std::collections::BTreeMap;

/// The stacks that begin with the same functions.
pub struct Node<'a> {
    name: Label,
    depth: usize,
    ns: Nanos,
    paths: Vec<&'a CallPath>,
    functions: &'a Functions,
}

impl<'a> Node<'a> {
    pub fn root(functions: &'a Functions, is_waiting: bool) -> Self {
        let paths: Vec<_> =
            functions.paths.iter().filter(|it| it.is_waiting == is_waiting).collect();
        Self {
            name: "all".into(),
            depth: 0,
            ns: paths.iter().map(|it| it.ns).sum(),
            paths,
            functions,
        }
    }

    /// In the order of their names, so that they keep their places while their times change.
    fn callees(&self) -> Vec<Self> {
        let mut callees: BTreeMap<&Label, Self> = BTreeMap::new();
        for &path in &self.paths {
            let Some(&index) = path.functions.get(self.depth) else { continue };
            let (name, depth) = (&self.functions.all[index].name, self.depth + 1);
            let new =
                || Self { name: name.clone(), depth, ns: Nanos::ZERO, paths: Vec::new(), ..*self };
            let callee = callees.entry(name).or_insert_with(new);
            callee.ns += path.ns;
            callee.paths.push(path);
        }
        callees.into_values().collect()
    }

    /// The node at the end of `names`, or the deepest one on the way that exists.
    fn descend(&self, names: &[Label]) -> Self {
        let callee = |name| self.callees().into_iter().find(|it| it.name == name);
        match names.first().cloned().and_then(callee) {
            Some(callee) => callee.descend(&names[1..]),
            None => Self { name: self.name.clone(), paths: self.paths.clone(), ..*self },
        }
    }
}

#[derive(Default)]
pub struct Graph {
    /// The functions from the root to the selected one.
    selected: Vec<Label>,
    /// The depth of the selected function's caller that fills the width.
    zoom: usize,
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
                    let Some(widest) = node.callees().into_iter().max_by_key(|it| it.ns) else {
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
            Action::Leave if self.zoom > 0 => self.zoom = 0,
            _ => return false,
        }
        self.zoom = self.zoom.min(self.selected.len());
        true
    }

    /// The last row describes the selected function.
    pub fn draw(&self, root: &Node, area: Rect, buffer: &mut Buffer) {
        let (top, selected) =
            (root.descend(&self.selected[..self.zoom]), root.descend(&self.selected));
        let height = area.height.saturating_sub(1);
        let text = format!(
            "{}: {}, {} of all",
            selected.name,
            selected.ns,
            Percent(selected.ns.share_of(root.ns))
        );
        write(&Line::styled(text, theme::STRONG), row(area, height.into()), buffer);

        let first_depth = top.depth.max(selected.depth.saturating_sub(usize::from(height) * 2 / 3));
        let (flame, narrowest) =
            (Flame { ns: Nanos::ZERO..top.ns }, top.ns / u64::from(area.width.max(1)) / 2);
        let (mut bars, mut open) = (Vec::new(), vec![(top, Nanos::ZERO, true)]);
        while let Some((node, start, leads_to_selected)) = open.pop() {
            let mut next = start;
            for callee in
                node.callees().into_iter().filter(|it| it.depth < first_depth + usize::from(height))
            {
                let leads =
                    leads_to_selected && self.selected.get(node.depth) == Some(&callee.name);
                let start = next;
                next += callee.ns;
                if leads || callee.ns >= narrowest {
                    open.push((callee, start, leads));
                }
            }
            let is_selected = leads_to_selected && node.depth == selected.depth;
            bars.extend(node.depth.checked_sub(first_depth).map(|row| ScopeBar {
                ns: start..start + node.ns,
                row,
                label: format!("{}{}", if is_selected { "▸" } else { "" }, node.name),
                style: theme::hue(key(&node.name) as u32 % 64),
                is_selected,
            }));
        }
        flame.draw(bars, Rect { height, ..area }, buffer);
    }
}
