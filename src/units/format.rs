//! How figures are written: three significant digits and a unit.

use super::time::{Nanos, SECOND, WallTime};
use num_format::{Locale, ToFormattedString};
use std::fmt::{self, Display, Formatter};

#[derive(Clone, Copy, Debug)]
pub struct Bytes(pub u64);

/// A duration as seconds, with as many of their nine decimals as the format's precision asks for.
#[derive(Clone, Copy, Debug)]
pub struct Seconds(pub Nanos);

/// A plain number, as `41.0k`.
#[derive(Clone, Copy, Debug)]
pub struct Amount(pub f64);

/// A share of 1.
#[derive(Clone, Copy, Debug)]
pub struct Percent(pub f64);

/// A whole number in full, as `1,204,551`.
#[derive(Clone, Copy, Debug)]
pub struct Grouped<T>(pub T);

fn three_digits(value: f64) -> String {
    let decimals = usize::from(value.abs() < 99.95) + usize::from(value.abs() < 9.995);
    format!("{value:.decimals$}")
}

/// In the first of `units`, each `step` times the one before, that needs three digits at most.
fn scaled(mut value: f64, step: f64, units: &[&str]) -> String {
    for (index, unit) in units.iter().enumerate() {
        if value.abs() < 999.5 {
            let is_whole = index == 0 && value.fract() == 0.0;
            let digits = if is_whole { format!("{value:.0}") } else { three_digits(value) };
            return digits + unit;
        }
        value /= step;
    }
    format!("{:.2e}", value * step.powi(units.len() as i32))
}

impl Display for Nanos {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let seconds = self.0 / SECOND.0;
        out.pad(&match seconds {
            0..120 => scaled(self.0 as f64, 1000.0, &[" ns", " µs", " ms", " s"]),
            120..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
            3600..172_800 => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
            _ => format!("{}d{:02}h", seconds / 86_400, seconds / 3600 % 24),
        })
    }
}

impl Display for Seconds {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let (decimals, kept) =
            (format!("{:09}", self.0.0 % SECOND.0), out.precision().unwrap_or(9));
        write!(out, "{}.{decimals:.kept$}", self.0.0 / SECOND.0)
    }
}

impl Display for Bytes {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let units = [" B", " KiB", " MiB", " GiB", " TiB", " PiB", " EiB"];
        out.pad(&scaled(self.0 as f64, 1024.0, &units))
    }
}

impl Display for Amount {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        out.pad(&match self.0.abs() {
            size if size > 0.0 && size < 0.001 => format!("{:.2e}", self.0),
            size if size > 0.0 && size < 1.0 => format!("{:.3}", self.0),
            // An empty sum is negative zero, and adding zero drops that sign.
            _ => scaled(self.0 + 0.0, 1000.0, &["", "k", "M", "G", "T", "P", "E"]),
        })
    }
}

impl Display for Percent {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let decimals = usize::from(self.0.abs() < 0.9995);
        out.pad(&format!("{:.decimals$} %", self.0 * 100.0))
    }
}

impl<T: ToFormattedString> Display for Grouped<T> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        out.pad(&self.0.to_formatted_string(&Locale::en))
    }
}

impl WallTime {
    pub fn timestamp(self) -> jiff::Timestamp {
        jiff::Timestamp::from_nanosecond(self.0.into()).unwrap_or_default()
    }

    pub fn format(self, pattern: &str) -> String {
        self.timestamp()
            .to_zoned_datetime(jiff::tz::TimeZone::system())
            .strftime(pattern)
            .to_string()
    }
}

impl Display for WallTime {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        out.pad(&self.format("%H:%M:%S%.3f"))
    }
}

/// As RFC 3339 has it, in UTC.
impl serde::Serialize for WallTime {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{:.6}", self.timestamp()))
    }
}

/// The figure, or a dash where there is none.
pub fn or_dash(figure: Option<impl Display>) -> String {
    figure.map_or_else(|| "–".to_owned(), |figure| figure.to_string())
}

/// The name of a field of JSON, as `p99` for `p99_ns`.
pub fn without_unit(field: &str) -> &str {
    field.trim_end_matches("_ns").trim_end_matches("_bytes")
}

/// As `1 tick` or `1,200 ticks`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", Grouped(count), if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_have_three_digits_also_where_they_round_up() {
        let times = [0, 999, 1000, 9996, 999_600, 31_240_000, 8040 * SECOND.0, u64::MAX];
        let expected =
            ["0 ns", "999 ns", "1.00 µs", "10.0 µs", "1.00 ms", "31.2 ms", "2h14m", "213503d23h"];
        assert_eq!(times.map(|ns| Nanos(ns).to_string()), expected);
        let sizes = [12, 1010, 148 << 20, u64::MAX].map(|bytes| Bytes(bytes).to_string());
        assert_eq!(sizes, ["12 B", "0.99 KiB", "148 MiB", "16.0 EiB"]);
        let amounts = [-5.0, 0.25, 30.04, 41e3, 1e300, f64::NAN].map(|x| Amount(x).to_string());
        assert_eq!(amounts, ["-5", "0.250", "30.0", "41.0k", "1.00e300", "NaN"]);
    }

    #[test]
    fn the_most_negative_value_is_grouped() {
        assert_eq!(Grouped(i64::MIN).to_string(), "-9,223,372,036,854,775,808");
    }
}
