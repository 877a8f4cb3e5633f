//! Stretches a chart's scale a little, so that round values fall on the edges of its rows.

use super::bars::Scale;
use crate::ui::figures::Format;

const ROWS_PER_LABEL: u16 = 3;
const ROUND_DIGITS: [f64; 7] = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 8.0];

pub struct Grid {
    pub scale: Scale,
    /// A row, counted from the top, and the value at its upper edge. The last row has the lowest value.
    pub labels: Vec<(u16, f64)>,
}

/// Round values in rising order, from a little below `least`. Bytes are round in powers of 1,024.
fn round_steps(least: f64, is_bytes: bool) -> impl Iterator<Item = f64> {
    let thousand: f64 = if is_bytes { 1024.0 } else { 1000.0 };
    let first = least.log(thousand).floor() as i32;
    let first = if is_bytes { first.max(0) } else { first };
    let units = (first..first.saturating_add(2)).map(move |power| thousand.powi(power));
    let decades = units.flat_map(|unit| [unit, 10.0 * unit, 100.0 * unit]);
    decades.flat_map(|decade| ROUND_DIGITS.map(|digit| digit * decade))
}

impl Grid {
    /// `rows` is at least 1.
    pub fn over(needed: Scale, rows: u16, format: Format) -> Self {
        let fit = |step: f64| {
            let low = (needed.low / step).floor() * step;
            let rows_per_step = (step * f64::from(rows) / (needed.high - low)).floor();
            let high = low + step * f64::from(rows) / rows_per_step;
            let is_fit =
                rows_per_step >= ROWS_PER_LABEL.min(rows).into() && high.is_finite() && high > low;
            is_fit.then_some((Scale { low, high }, step, (rows_per_step as u16).min(rows)))
        };
        let least = (needed.high - needed.low) / f64::from(rows);
        let (scale, step, rows_per_step) = round_steps(least, format(1024.0).contains("iB"))
            .find_map(fit)
            .unwrap_or((needed, needed.high - needed.low, rows));
        let steps = (1..=rows / rows_per_step)
            .map(|count| (rows - count * rows_per_step, scale.low + f64::from(count) * step));
        let lowest = (rows > 1).then_some((rows - 1, scale.low));
        Self { scale, labels: steps.chain(lowest).collect() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ui::figures;

    fn labels(low: f64, high: f64, rows: u16, format: Format) -> Vec<String> {
        let grid = Grid::over(Scale { low, high }, rows, format);
        assert!(grid.scale.low <= low && grid.scale.high >= high);
        grid.labels.into_iter().map(|(row, value)| format!("{row}: {}", format(value))).collect()
    }

    #[test]
    fn labels_are_round_in_the_unit_that_they_are_written_in() {
        let mib = f64::from(1 << 20);
        assert_eq!(
            labels(0.0, 187.0 * mib, 7, figures::size),
            ["4: 100 MiB", "1: 200 MiB", "6: 0 B"]
        );
        assert_eq!(labels(0.0, 31.2e6, 1, figures::time), ["0: 40.0 ms"]);
        assert_eq!(labels(-2.0, 5.0, 9, figures::amount), ["6: 0", "3: 3", "0: 6", "8: -3"]);
    }
}
