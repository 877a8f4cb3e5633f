//! A large chart over time, inside a border.
//!
//! ```text
//! ╭ title ──────────────── facts ╮
//! │ 200 MiB   ⣀⣀⡠█⠒⠒⠒⠒⠉⠉         │
//! │     0 B ▃▄▅▆▇██▃▄▅▆████▃▄▅▆▇█│
//! ╰─────────-1m──────◆────────now╯
//! ```

use super::axis::Axis;
use super::bars::{Bar, Bars, Scale};
use super::grid::Grid;
use super::panel::{self, columns, dot, row, write};
use super::trace::Trace;
use crate::ui::figures::{Facts, Format};
use crate::ui::theme;
use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Rect};
use ratatui::text::Line;
use ratatui::widgets::Widget;

const GUTTER: u16 = 11;

/// How many bars a chart of this width has.
pub fn columns_in(width: u16) -> u16 {
    width.saturating_sub(GUTTER + 2).max(1)
}

/// Where the bars lie in a panel. Tables put their strips of time in the same columns.
pub fn plot_in(panel: Rect) -> Rect {
    columns(panel.inner(Margin::new(1, 1)), GUTTER, panel.width)
}

pub struct Chart {
    pub title: String,
    pub facts: Facts,
    pub bars: Bars,
    pub trace: Option<Trace>,
    /// A level that the bars should stay below, such as a budget.
    pub limit: Option<f64>,
    pub format: Format,
    pub axis: Axis,
    /// The columns that hold a mark.
    pub marks: Vec<u16>,
}

impl Widget for Chart {
    fn render(mut self, area: Rect, buffer: &mut Buffer) {
        let inside = panel::titled(&self.title, self.facts, area, buffer);
        let plot = plot_in(area);
        if plot.is_empty() {
            return;
        }
        let traced = self.trace.iter().flat_map(|trace| trace.values.iter().flatten().copied());
        let own = [self.bars.scale.low, self.bars.scale.high];
        let grid = Grid::over(
            Scale::around(traced.chain(own).chain(self.limit)),
            plot.height,
            self.format,
        );
        self.bars.scale = grid.scale;
        self.bars.render(plot, buffer);
        if let Some(trace) = &self.trace {
            trace.draw(grid.scale, plot, buffer);
        }
        if let Some(limit) = self.limit {
            let eighths = grid.scale.height(limit, u32::from(plot.height) * 8);
            let y = plot.height - eighths.div_ceil(8).max(1) as u16;
            panel::behind('┄', theme::BUDGET, row(plot, y.into()), buffer);
        }
        if self.bars.bars.iter().all(|bar| *bar == Bar::None) {
            write(&Line::styled("No data for this time.", theme::FAINT), row(plot, 0), buffer);
        } else {
            for (y, value) in grid.labels {
                let label = Line::from((self.format)(value)).right_aligned();
                write(&label, columns(row(inside, y.into()), 0, GUTTER - 1), buffer);
            }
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
