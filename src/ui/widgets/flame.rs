//! A tick's scopes over time, one row for each depth.

use super::axis::Axis;
use super::panel::{columns, dot, row, write};
use crate::ui::theme;
use crate::units::Nanos;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Modifier, Style};
use ratatui::text::Line;
use std::ops::Range;

pub struct Slab {
    /// Since the tick's start.
    pub ns: Range<Nanos>,
    pub row: usize,
    pub label: String,
    pub style: Style,
    pub is_selected: bool,
}

/// The part of a tick that is in sight.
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

    /// Labels at round times.
    pub fn axis(&self, width: u16) -> Axis {
        let least_ns = self.length_ns() / u64::from(width / 12).max(1);
        let steps = (0..19).flat_map(|power| [1, 2, 5].map(|digit| digit * 10_u64.pow(power)));
        let step_ns = { steps }.find(|&step| step > least_ns.0).map_or(Nanos::MAX, Nanos);
        let (first, last) = (self.ns.start.0.div_ceil(step_ns.0), self.ns.end.0 / step_ns.0);
        // Far into a tick, three digits would not tell the labels apart.
        let text = |step: u64| {
            if step > first.max(100) {
                format!("+{}", (step - first) * step_ns)
            } else {
                (step * step_ns).to_string()
            }
        };
        Axis((first..=last).map(|step| (self.place(step * step_ns), text(step))).collect())
    }

    /// A dotted line from top to bottom, to be drawn before the slabs.
    pub fn draw_limit(&self, ns: Nanos, area: Rect, buffer: &mut Buffer) {
        if self.ns.contains(&ns) {
            let x = (self.place(ns) * f64::from(area.width)) as u16;
            (0..area.height).for_each(|y| dot('┊', theme::LATE, (x, y), area, buffer));
        }
    }

    /// Each slab gets at least one cell. Where they compete, the selected and then the longest wins.
    pub fn draw(&self, mut slabs: Vec<Slab>, area: Rect, buffer: &mut Buffer) {
        slabs.retain(|slab| slab.ns.end >= self.ns.start && slab.ns.start <= self.ns.end);
        slabs.sort_by_key(|slab| (slab.is_selected, slab.ns.end - slab.ns.start));
        let x = |ns| ((self.place(ns) * f64::from(area.width)).round() as u16).min(area.width);
        for slab in slabs {
            let first = x(slab.ns.start).min(area.width.saturating_sub(1));
            let width = x(slab.ns.end).saturating_sub(first).max(1);
            let cells = columns(row(area, slab.row), first, width);
            let style = if slab.is_selected { theme::STRONG } else { slab.style };
            let style = style.add_modifier(Modifier::REVERSED);
            (0..cells.width).for_each(|x| dot(' ', style, (x, 0), cells, buffer));
            dot('▏', style, (0, 0), cells, buffer);
            if width > 3 {
                write(&Line::styled(slab.label, style), columns(cells, 1, width), buffer);
            }
        }
    }
}
