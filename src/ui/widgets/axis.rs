//! Labels along a border.

use super::panel::{columns, write};
use crate::ui::theme;
use crate::ui::window::Window;
use profmon_units::{Nanos, SECOND, WallTime};
use profmon_update::Clock;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Line;

/// Each label's place, from 0 to 1, and its text.
#[derive(Clone, Debug, Default)]
pub struct Axis(pub Vec<(f64, String)>);

impl Axis {
    /// The labels lie at round times. They count back from now if the window ends now, and give
    /// the time of day otherwise.
    pub fn of_time(window: &Window, clock: Clock, ends_now: bool, width: u16) -> Self {
        let room = if ends_now { 12 } else { 15 };
        let step_ns = round_step(window.length_ns * room / width.max(1).into())
            .min(round_step(window.length_ns / 2));
        let end = clock.wall_time(window.end_ns);
        let first_ago_ns =
            if ends_now { Nanos::ZERO } else { Nanos((end - WallTime::EPOCH).0 % step_ns.0) };
        let pattern = match step_ns.0 {
            ..1_000 => ":%S%.9f",
            1_000..1_000_000 => ":%S%.6f",
            1_000_000..1_000_000_000 => "%H:%M:%S%.3f",
            _ if step_ns < 3600 * SECOND => "%H:%M:%S",
            _ => "%m-%d %H:%M",
        };
        let label = |ago_ns: Nanos| {
            let text = match (ends_now, ago_ns) {
                (true, Nanos::ZERO) => "now".to_owned(),
                (true, _) => format!("-{}", round(ago_ns)),
                _ => (end - ago_ns).format(pattern),
            };
            (1.0 - ago_ns.share_of(window.length_ns), text)
        };
        let steps = (0..=(window.length_ns - first_ago_ns).0 / step_ns.0).rev();
        Self(steps.map(|steps| label(first_ago_ns + steps * step_ns)).collect())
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

/// The shortest step of at least this length that people count time in.
fn round_step(least_ns: Nanos) -> Nanos {
    let fractions =
        (0..9).flat_map(|power| [1, 2, 5].map(|digit| Nanos(digit * 10_u64.pow(power))));
    let sixtieths = [1, 60]
        .into_iter()
        .flat_map(|unit| [1, 2, 5, 10, 15, 30].map(|count| unit * count * SECOND));
    let hours =
        [1, 2, 3, 6, 12, 24, 48, 7 * 24, 28 * 24, 128 * 24].map(|count| count * 3600 * SECOND);
    fractions.chain(sixtieths).chain(hours).find(|&step| step >= least_ns).unwrap_or(least_ns)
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
