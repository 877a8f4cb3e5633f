//! A thin line through a chart, in braille dots: two across and four down in each cell.

use super::bars::Scale;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Modifier, Style};

const BLANK: u32 = 0x2800;
/// The bits of a cell's left and right dots, from the bottom up.
const DOTS: [[u32; 4]; 2] = [[0x40, 0x04, 0x02, 0x01], [0x80, 0x20, 0x10, 0x08]];

pub struct Trace {
    /// One for each column.
    pub values: Vec<Option<f64>>,
    pub style: Style,
}

impl Trace {
    /// A cell's left dots lead from the level of the column before to its own.
    pub fn draw(&self, scale: Scale, plot: Rect, buffer: &mut Buffer) {
        let level = |value: &Option<f64>| {
            Some(scale.height((*value)?, u32::from(plot.height) * 4).max(1) - 1)
        };
        let mut before = None;
        for (x, own) in (plot.x..plot.right()).zip(self.values.iter().map(level)) {
            let from = std::mem::replace(&mut before, own);
            let Some(own) = own else { continue };
            let from = from.unwrap_or(own);
            let rise = from.min(own)..=from.max(own);
            for row in rise.start() / 4..=rise.end() / 4 {
                let dots = (0..4).map(|dot| {
                    let height = row * 4 + dot as u32;
                    DOTS[0][dot] * u32::from(rise.contains(&height))
                        + DOTS[1][dot] * u32::from(height == own)
                });
                let symbol = char::from_u32(BLANK + dots.sum::<u32>()).unwrap_or(' ');
                let cell = &mut buffer[(x, plot.bottom() - 1 - row as u16)];
                match cell.symbol() {
                    " " => cell.set_char(symbol).set_style(self.style),
                    "█" => cell.set_char(symbol).set_style(Modifier::REVERSED),
                    _ => cell,
                };
            }
        }
    }
}
