//! A large chart over time, inside a border.
//!
//! ```text
//! ╭ title ──────────────── facts ╮
//! │ 201 MiB      █  ─────        │
//! │     0 B ▃▄▅▆▇██▃▄▅▆████▃▄▅▆▇█│
//! ╰─────────-1m──────◆────────now╯
//! ```

use super::axis::Axis;
use super::bars::{Bar, Bars, Scale};
use super::panel::{self, columns, dot, row, write};
use crate::ui::figures::{Facts, Format};
use crate::ui::theme;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Modifier, Style};
use ratatui::text::Line;
use ratatui::widgets::Widget;

const GUTTER: u16 = 11;

/// How many bars a chart of this width has.
pub fn columns_in(width: u16) -> u16 {
    width.saturating_sub(GUTTER + 2).max(1)
}

/// A thin line through the bars.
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
        self.bars.render(plot, buffer);
        if let Some(Trace { values, symbol, style }) = self.trace {
            for (x, value) in (0..plot.width).zip(values) {
                let Some(value) = value else { continue };
                let eighths = scale.height(value, u32::from(plot.height) * 8);
                let y = plot.height - eighths.div_ceil(8).max(1) as u16;
                let cell = &mut buffer[(plot.x + x, plot.y + y)];
                match cell.symbol() {
                    " " => cell.set_char(symbol).set_style(style),
                    "█" => cell.set_char(symbol).set_style(Modifier::REVERSED),
                    _ => cell,
                };
            }
        }

        let is_empty = self.bars.bars.iter().all(|bar| *bar == Bar::None);
        if is_empty {
            write(&Line::styled("No data for this time.", theme::FAINT), row(plot, 0), buffer);
        }

        // Each label gives the value at the top of its row. The last gives the chart's lowest
        // value.
        let last = plot.height - 1;
        for y in (0..plot.height)
            .filter(|_| !is_empty)
            .filter(|&y| y == 0 || y == last || y % 4 == 0 && y + 2 < last)
        {
            let depth =
                if y == last && y > 0 { 1.0 } else { f64::from(y) / f64::from(plot.height) };
            let value = scale.high * (1.0 - depth) + scale.low * depth;
            let label = Line::from((self.format)(value)).right_aligned();
            write(&label, columns(row(inside, y.into()), 0, GUTTER - 1), buffer);
        }
        let border = Rect { y: plot.bottom(), height: 1, ..plot };
        let cursor = self.bars.cursor.map(|x| (x, '▲', theme::STRONG));
        self.axis.draw(border, buffer);
        for (x, symbol, style) in self.marks.iter().map(|&x| (x, '◆', theme::WARNING)).chain(cursor)
        {
            // Do not draw over a label.
            if buffer
                .cell((border.x + x, border.y))
                .is_some_and(|it| ["─", "◆"].contains(&it.symbol()))
            {
                dot(symbol, style, (x, 0), border, buffer);
            }
        }
    }
}
