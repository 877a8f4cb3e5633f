//! Labels along a border.

use super::panel::{columns, write};
use crate::ui::theme;
use crate::ui::window::Window;
use crate::units::{Nanos, SECOND};
use crate::update::Clock;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Line;

/// Each label's place, from 0 to 1, and its text.
#[derive(Clone, Debug, Default)]
pub struct Axis(pub Vec<(f64, String)>);

impl Axis {
    /// The labels count back from now if the window ends now. Otherwise they give the time of day.
    pub fn of_time(window: &Window, clock: Clock, ends_now: bool, width: u16) -> Self {
        let parts = match width {
            0..20 => 1,
            20..40 if !ends_now => 1,
            20..100 => 2,
            _ => 4,
        };
        let pattern = match window.length_ns.0 / SECOND.0 {
            0..4 => "%H:%M:%S%.3f",
            4..43_200 => "%H:%M:%S",
            _ => "%m-%d %H:%M",
        };
        let label = |part: u64| {
            let ago_ns = window.length_ns / parts * (parts - part);
            let text = match (ends_now, ago_ns) {
                (true, Nanos::ZERO) => "now".to_owned(),
                (true, _) => format!("-{}", round(ago_ns)),
                _ => (clock.wall_time(window.end_ns) - ago_ns).format(pattern),
            };
            (part as f64 / parts as f64, text)
        };
        Self((0..=parts).map(label).collect())
    }

    /// A label that would touch the one before is left out.
    pub fn draw(&self, area: Rect, buffer: &mut Buffer) {
        let mut free_from = 0;
        for (place, text) in &self.0 {
            let line = Line::styled(text.as_str(), theme::PLAIN);
            let width = line.width() as u16;
            let Some(last) = area.width.checked_sub(width) else { continue };
            let x = ((place * f64::from(area.width)) as u16).saturating_sub(width / 2).min(last);
            if x >= free_from {
                write(&line, columns(area, x, width), buffer);
                free_from = x + width + 1;
            }
        }
    }
}

/// Writes a duration as briefly as possible, such as `7.5s` or `2m`.
pub fn round(ns: Nanos) -> String {
    let text = if ns == 60 * SECOND { "1m".to_owned() } else { ns.to_string() };
    match text.split_once(' ') {
        Some((digits, unit)) => format!("{}{unit}", digits.parse::<f64>().unwrap_or_default()),
        None => {
            ["00s", "00m", "00h"].iter().fold(&*text, |it, end| it.trim_end_matches(end)).into()
        }
    }
}
