//! A large chart over time, in a frame.
//!
//! ```text
//! ╭ title ──────────────── facts ╮
//! │ 201 MiB      █  ─────        │
//! │     0 B ▃▄▅▆▇██▃▄▅▆████▃▄▅▆▇█│
//! ╰─────────-1m──────◆────────now╯
//! ```

use super::axis::Axis;
use super::bars::{Bars, Scale};
use super::panel::{self, columns, dot, row, write};
use crate::ui::figures::{Facts, Format};
use crate::ui::theme;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Line;
use ratatui::widgets::Widget;

const GUTTER: u16 = 11;

/// How many bars a chart of this width has.
pub fn columns_in(width: u16) -> u16 {
    width.saturating_sub(GUTTER + 2).max(1)
}

/// A thin line behind the bars.
pub struct Trace {
    pub values: Vec<Option<f64>>,
    pub symbol: char,
    pub style: Style,
}

pub struct Chart {
    pub title: String,
    pub facts: Facts,
    pub bars: Bars,
    pub trace: Option<Trace>,
    pub format: Format,
    pub axis: Axis,
    /// The columns that hold a mark.
    pub marks: Vec<u16>,
}

impl Widget for Chart {
    fn render(mut self, area: Rect, buffer: &mut Buffer) {
        let inside = panel::titled(&self.title, self.facts, area, buffer);
        let plot = columns(inside, GUTTER, inside.width);
        if plot.is_empty() {
            return;
        }
        let traced = self.trace.iter().flat_map(|trace| trace.values.iter().flatten().copied());
        let scale = Scale::around(traced.chain([self.bars.scale.low, self.bars.scale.high]));
        self.bars.scale = scale;
        if let Some(Trace { values, symbol, style }) = self.trace {
            for (x, value) in (0..).zip(values) {
                if let Some(rows) = value.map(|it| scale.height(it, u32::from(plot.height) * 8)) {
                    let y = plot.height - rows.div_ceil(8).max(1) as u16;
                    dot(symbol, style, (x, y), plot, buffer);
                }
            }
        }
        self.bars.render(plot, buffer);

        // A label gives the top of its row, and the last one the bottom of the chart.
        let last = plot.height - 1;
        for y in (0..plot.height).filter(|&y| y == 0 || y == last || y % 4 == 0 && y + 2 < last) {
            let depth =
                if y == last && y > 0 { 1.0 } else { f64::from(y) / f64::from(plot.height) };
            let value = scale.high * (1.0 - depth) + scale.low * depth;
            let label = Line::from((self.format)(value)).right_aligned();
            write(&label, columns(row(inside, y.into()), 0, GUTTER - 1), buffer);
        }
        let border = Rect { y: plot.bottom(), height: 1, ..plot };
        for x in self.marks {
            dot('◆', theme::WARNING, (x, 0), border, buffer);
        }
        self.axis.draw(border, buffer);
        if let Some(x) = self.bars.cursor {
            dot('▲', theme::STRONG, (x, 0), border, buffer);
        }
    }
}
