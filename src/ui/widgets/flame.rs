//! A tick's scopes over time, one row for each depth.

use super::axis::Axis;
use super::panel::{columns, dot, row, write};
use crate::ui::theme;
use profmon_units::Nanos;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Modifier, Style};
use ratatui::text::Line;
use std::ops::Range;

pub struct ScopeBar {
    /// The scope's start and end, counted from the start of the tick.
    pub ns: Range<Nanos>,
    pub row: usize,
    pub label: String,
    pub style: Style,
    pub is_selected: bool,
}

/// The visible part of a tick.
pub struct Flame {
    pub ns: Range<Nanos>,
}

impl Flame {
    fn length_ns(&self) -> Nanos {
        (self.ns.end - self.ns.start).max(Nanos(1))
    }

    fn place(&self, ns: Nanos) -> f64 {
        (ns - self.ns.start).as_f64() / self.length_ns().as_f64()
    }

    /// Returns an axis with labels at round times.
    pub fn axis(&self, width: u16) -> Axis {
        let least_ns = self.length_ns() / u64::from(width / 12).max(1);
        let steps = (0..19).flat_map(|power| [1, 2, 5].map(|digit| digit * 10_u64.pow(power)));
        let step_ns = { steps }.find(|&step| step > least_ns.0).map_or(Nanos::MAX, Nanos);
        let (first, last) = (self.ns.start.0.div_ceil(step_ns.0), self.ns.end.0 / step_ns.0);
        // When zoomed in late in a tick, the labels need more than three digits to differ.
        let text = |step: u64| {
            if step > first.max(100) {
                format!("+{}", (step - first) * step_ns)
            } else {
                (step * step_ns).to_string()
            }
        };
        Axis((first..=last).map(|step| (self.place(step * step_ns), text(step))).collect())
    }

    /// Draws a dotted vertical line at `ns`. Call it before `draw`, so that the scopes cover it.
    pub fn draw_limit(&self, ns: Nanos, area: Rect, buffer: &mut Buffer) {
        if self.ns.contains(&ns) {
            let x = (self.place(ns) * f64::from(area.width)) as u16;
            (0..area.height).for_each(|y| dot('┊', theme::LATE, (x, y), area, buffer));
        }
    }

    /// Each scope gets at least one cell. If several fall into one cell, it shows the selected
    /// scope, or else the longest.
    pub fn draw(&self, mut scope_bars: Vec<ScopeBar>, area: Rect, buffer: &mut Buffer) {
        scope_bars.retain(|scope_bar| {
            scope_bar.ns.end >= self.ns.start && scope_bar.ns.start <= self.ns.end
        });
        scope_bars.sort_by_key(|scope_bar| {
            (scope_bar.is_selected, scope_bar.ns.end - scope_bar.ns.start)
        });
        let x = |ns| ((self.place(ns) * f64::from(area.width)).round() as u16).min(area.width);
        for scope_bar in scope_bars {
            let first = x(scope_bar.ns.start).min(area.width.saturating_sub(1));
            let width = x(scope_bar.ns.end).saturating_sub(first).max(1);
            let cells = columns(row(area, scope_bar.row), first, width);
            let style = if scope_bar.is_selected { theme::STRONG } else { scope_bar.style };
            let style = style.add_modifier(Modifier::REVERSED);
            (0..cells.width).for_each(|x| dot(' ', style, (x, 0), cells, buffer));
            dot('▏', style, (0, 0), cells, buffer);
            if width > 3 {
                write(&Line::styled(scope_bar.label, style), columns(cells, 1, width), buffer);
            }
        }
    }
}
