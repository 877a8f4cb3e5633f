//! Upright bars, one for each column: a sparkline, or the body of a chart.

use super::panel::dot;
use crate::ui::theme;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Modifier, Style};
use ratatui::widgets::Widget;

const EIGHTHS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bar {
    /// Nothing happened, or the history does not reach back so far.
    None,
    /// The monitor was not reading the process at that time.
    Gap,
    /// A thread was ready to run, but had no CPU.
    Starved,
    Plain(f64),
    Late(f64),
    /// A tick that is past its limit and has not ended.
    Hung,
}

impl Bar {
    pub fn value(self) -> Option<f64> {
        match self {
            Self::Plain(value) | Self::Late(value) => Some(value).filter(|it| it.is_finite()),
            Self::None | Self::Gap | Self::Starved | Self::Hung => None,
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Scale {
    pub low: f64,
    pub high: f64,
}

impl Scale {
    /// Returns the smallest scale that includes zero and all of `values`.
    pub fn around(values: impl IntoIterator<Item = f64>) -> Self {
        let widen =
            |it: Self, value: f64| Self { low: it.low.min(value), high: it.high.max(value) };
        values.into_iter().fold(Self::default(), widen)
    }

    /// Returns a bar's height, from 0 to `steps`. Every value other than zero gets a visible bar.
    pub fn height(self, value: f64, steps: u32) -> u32 {
        // The values are halved first, so that their differences cannot overflow.
        let share = (value / 2.0 - self.low / 2.0) / (self.high / 2.0 - self.low / 2.0);
        let least = u32::from(value != 0.0 || self.low < 0.0);
        ((share * f64::from(steps)).round() as u32).max(least).min(steps)
    }
}

pub struct Bars {
    pub bars: Vec<Bar>,
    pub scale: Scale,
    pub style: Style,
    pub cursor: Option<u16>,
}

impl Bars {
    pub fn new(bars: Vec<Bar>, style: Style, cursor: Option<u16>) -> Self {
        let scale = Scale::around(bars.iter().filter_map(|bar| bar.value()));
        Self { bars, scale, style, cursor }
    }

    fn symbol(&self, bar: Bar, row: u16, rows: u16) -> (char, Style) {
        // A sparkline leaves the top of its row free, so that it does not touch the one above.
        let eighths = |value| {
            self.scale.height(value, (u32::from(rows) * 8).saturating_sub((rows == 1).into()))
        };
        let here = |value| eighths(value).saturating_sub(u32::from(row) * 8).min(8) as usize;
        match (bar, bar.value()) {
            (Bar::Gap, _) => ('╱', theme::FAINT),
            (Bar::Starved, _) => ('▒', theme::WARNING),
            (Bar::Hung, _) => ('▒', theme::LATE),
            (Bar::Late(_), _) if row == 0 => {
                ('!', theme::graded(theme::LATE, 0.0).add_modifier(Modifier::REVERSED))
            }

            (_, Some(value)) => {
                // A sparkline has one row, so its shade follows its value.
                let share = if rows == 1 {
                    f64::from(eighths(value)) / 8.0
                } else {
                    (f64::from(row) + 0.5) / f64::from(rows)
                };
                (
                    EIGHTHS[here(value)],
                    theme::graded(
                        if let Bar::Late(_) = bar { theme::BUDGET } else { self.style },
                        share,
                    ),
                )
            }
            (_, None) => (' ', self.style),
        }
    }
}

impl Widget for &Bars {
    fn render(self, area: Rect, buffer: &mut Buffer) {
        for (x, &bar) in (0..area.width).zip(&self.bars) {
            for row in 0..area.height {
                let (symbol, style) = match self.symbol(bar, row, area.height) {
                    (' ', _) if self.cursor == Some(x) => ('│', theme::STRONG),
                    (' ', _) => break,
                    (symbol, _) if self.cursor == Some(x) => (symbol, theme::STRONG),
                    drawn => drawn,
                };
                dot(symbol, style, (x, area.height - 1 - row), area, buffer);
            }
        }
    }
}

/// Draws a horizontal bar. Any share above zero is visible.
pub fn lying(share: f64, style: Style, area: Rect, buffer: &mut Buffer) {
    const TIPS: [char; 9] = [' ', '▏', '▎', '▍', '▌', '▋', '▊', '▉', '█'];
    let eighths = Scale { low: 0.0, high: 1.0 }.height(share, u32::from(area.width) * 8);
    for x in 0..eighths.div_ceil(8) {
        dot(TIPS[(eighths - x * 8).min(8) as usize], style, (x as u16, 0), area, buffer);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sparkline(values: &[f64]) -> String {
        let mut buffer = Buffer::empty(Rect::new(0, 0, values.len() as u16, 1));
        let bars = Bars::new(values.iter().map(|&it| Bar::Plain(it)).collect(), Style::new(), None);
        bars.render(buffer.area, &mut buffer);
        buffer.content.iter().map(ratatui::buffer::Cell::symbol).collect()
    }

    #[test]
    fn extreme_and_negative_values_have_the_right_heights() {
        assert_eq!(sparkline(&[i64::MIN as f64, -5.0, 0.0, i64::MAX as f64, f64::NAN]), "▁▄▄▇ ");
        assert_eq!(sparkline(&[f64::MIN, f64::MAX / 2.0, f64::MAX]), "▁▅▇");
        assert_eq!(sparkline(&[-8.0, -4.0, -1.0]), "▁▄▆");
    }

    #[test]
    fn one_in_a_million_is_visible_and_zero_is_not() {
        assert_eq!(sparkline(&[0.0, 1.0, 1e6]), " ▁▇");
        assert_eq!(sparkline(&[0.0, 0.0]), "  ");
    }
}
