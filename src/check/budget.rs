//! Reads budgets such as `scope.plan.p99 < 2 ms`. Pure functions of the text.

use super::figure::{Dimension, Kind};
use anyhow::{Context, Result, anyhow, bail, ensure};
use bytesize::ByteSize;
use profmon_update::label::Label;

/// Far more than the longest name that the probe keeps.
const LONGEST_BUDGET: usize = 1000;

/// A limit on one figure of a target.
#[derive(Clone, Debug, PartialEq)]
pub struct Budget {
    pub(crate) text: Label,
    pub(crate) kind: Kind,
    /// Empty for the kinds that have no names.
    pub(crate) name: String,
    pub(crate) field: &'static str,
    pub(crate) comparison: Comparison,
    /// In nanoseconds, bytes or plain numbers.
    pub(crate) limit: f64,
    /// What the limit was written in.
    pub(crate) unit: Dimension,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Comparison {
    Below,
    AtMost,
    Equal,
    AtLeast,
    Above,
}

impl Comparison {
    /// A sign stands before any other that it ends with.
    const SIGNS: [(&str, Self); 8] = [
        ("<=", Self::AtMost),
        (">=", Self::AtLeast),
        ("==", Self::Equal),
        ("<", Self::Below),
        (">", Self::Above),
        ("=", Self::Equal),
        ("≤", Self::AtMost),
        ("≥", Self::AtLeast),
    ];

    /// NaN meets no limit.
    pub fn holds(self, value: f64, limit: f64) -> bool {
        value.partial_cmp(&limit).is_some_and(|order| match self {
            Self::Below => order.is_lt(),
            Self::AtMost => order.is_le(),
            Self::Equal => order.is_eq(),
            Self::AtLeast => order.is_ge(),
            Self::Above => order.is_gt(),
        })
    }
}

/// Reads a file of budgets: one a line, with blank lines and `#` comments between them.
pub fn parse_budgets(file: &[u8]) -> Result<Vec<Budget>> {
    let (text, ..) = encoding_rs::UTF_8.decode(file);
    let budgets = text
        .lines()
        .flat_map(|line| line.split('\r'))
        .zip(1..)
        .map(|(line, number)| (without_comment(line).trim(), number))
        .filter(|(line, _)| !line.is_empty())
        .map(|(line, number)| parse_budget(line).with_context(|| format!("line {number}")))
        .collect::<Result<Vec<_>>>()?;
    ensure!(
        !budgets.is_empty(),
        "it holds no budget; write one a line, as in `scope.plan.p99 < 2ms`"
    );
    Ok(budgets)
}

/// A name may hold a `#`, so after other text a comment begins only where a limit has ended.
fn without_comment(line: &str) -> &str {
    let starts_comment = |&at: &usize| {
        let before = line[..at].trim();
        let limit = split(before).map(|(.., limit)| limit);
        before.is_empty() || limit.is_some_and(|limit| split_number(limit).0.parse::<f64>().is_ok())
    };
    let mut signs =
        line.match_indices('#').map(|(at, _)| at).take_while(|&at| at <= LONGEST_BUDGET);
    signs.find(starts_comment).map_or(line, |at| &line[..at])
}

pub fn parse_budget(text: &str) -> Result<Budget> {
    let text = text.trim();
    ensure!(text.len() <= LONGEST_BUDGET, "a budget has at most {LONGEST_BUDGET} bytes");
    // As it was copied from a command line.
    let unquoted = |quote| text.strip_prefix(quote)?.strip_suffix(quote);
    let text = unquoted('\'').or_else(|| unquoted('"')).unwrap_or(text);
    read(text).map_err(|error| anyhow!(Label::from(&*format!("budget `{text}`: {error}"))))
}

fn read(text: &str) -> Result<Budget> {
    let (subject, comparison, limit_text) = split(text).context(
        "it has no limit; write it as in 'scope.plan.p99<2ms', in quotes so that the shell keeps the `<`",
    )?;
    ensure!(!subject.ends_with(['<', '>', '=', '!']), "compare with <, <=, ==, >= or >");
    let (kind, rest) = subject.split_once('.').unwrap_or((subject, ""));
    let kind = Kind::parse(kind)?;
    let (name, field) = kind.split(rest)?;
    let (limit, unit) = limit(limit_text, kind.dimension(field), subject.ends_with("_ns"))?;
    Ok(Budget { text: text.into(), kind, name: name.to_owned(), field, comparison, limit, unit })
}

/// At the last sign, since a name may hold such signs too.
fn split(text: &str) -> Option<(&str, Comparison, &str)> {
    let (at, last) = text.rmatch_indices(['<', '>', '=', '≤', '≥']).next()?;
    let (head, limit) = text.split_at(at + last.len());
    Comparison::SIGNS.iter().find_map(|&(sign, comparison)| {
        Some((head.strip_suffix(sign)?.trim(), comparison, limit.trim()))
    })
}

fn split_number(text: &str) -> (&str, &str) {
    let number = text.trim_end_matches(|c: char| !c.is_ascii_digit());
    (number, text[number.len()..].trim())
}

fn limit(text: &str, dimension: Dimension, in_nanoseconds: bool) -> Result<(f64, Dimension)> {
    let (digits, unit) = split_number(text);
    ensure!(
        !digits.contains(','),
        "a comma in `{text}` could mean two things; write 1.5 for a fraction, and 1500 or 1_500"
    );
    let number = digits.replace('_', "").parse::<f64>().ok().filter(|number| number.is_finite());
    let number = number.with_context(|| {
        format!("`{text}` is no number; write it as in {}", dimension.example())
    })?;
    ensure!(number >= 0.0 || dimension == Dimension::Any, "this figure is never negative");
    // Keyboards have two different signs for "micro".
    let unit = unit.to_lowercase().replace(['µ', 'μ'], "u");
    let one = format!("1{unit}");
    let nanoseconds =
        || Some((humantime::parse_duration(&one).ok()?.as_nanos() as f64, Dimension::Time));
    let bytes = || Some((one.parse::<ByteSize>().ok()?.as_u64() as f64, Dimension::Bytes));
    let size = match (dimension, unit.as_str()) {
        (Dimension::Time, "") if number != 0.0 && !in_nanoseconds => {
            bail!("`{text}` has no unit; write {text}ms, {text}us or {text}s")
        }
        _ if unit.is_empty() => return Ok((number, Dimension::Count)),
        (Dimension::Time, "m") => bail!("`{text}` could mean two things; write ms or min"),
        (Dimension::Time, _) => nanoseconds(),
        (Dimension::Bytes | Dimension::Any, "byte" | "bytes") => Some((1.0, Dimension::Bytes)),
        (Dimension::Bytes, _) | (Dimension::Count, "k" | "m" | "g") => bytes(),
        (Dimension::Count, _) => None,
        (Dimension::Any, _) => bytes().or_else(nanoseconds),
    };
    let (size, written_in) = size.with_context(|| {
        format!(
            "`{text}` has no unit that fits this figure; write it as in {}",
            dimension.example()
        )
    })?;
    // 1.1 ms must be 1,100,000 ns, which the product of floats misses by a hair.
    let exact = number * size;
    ensure!(exact.is_finite(), "`{text}` is too large");
    Ok((if (exact - exact.round()).abs() < 1e-6 { exact.round() } else { exact }, written_in))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_are_read_as_people_type_them() {
        for (text, limit) in [
            ("scope.a.p99<2ms", 2e6),
            ("scope.a.p99 <= 1.1 ms", 1.1e6),
            ("scope.a.p99<2us", 2e3),
            ("scope.a.p99<2µs", 2e3),
            ("scope.a.p99≤2\u{a0}μs", 2e3),
            ("Scopes.a.P99_ns<2e3", 2e3),
            ("'scope.a.total<2 Seconds'", 2e9),
            ("heap.peak<200mb", 2e8),
            ("heap.peak_bytes<1.5GiB", 1_610_612_736.0),
            ("heap.allocations<1.5k", 1500.0),
            ("counter.sent>1_000", 1000.0),
            ("gauge.offset>-0.5", -0.5),
        ] {
            assert_eq!(parse_budget(text).unwrap().limit.to_bits(), f64::to_bits(limit), "{text}");
        }
    }

    #[test]
    fn a_name_may_hold_dots_signs_and_words_for_figures() {
        for (text, name, field) in [
            ("scope.db.query.p99.9<1s", "db.query", "p999_ns"),
            ("scope.Vec<u8>::push #2.max<1s", "Vec<u8>::push #2", "max_ns"),
            ("scope.max.min>0", "max", "min_ns"),
            ("counter.http.requests>0", "http.requests", "total"),
            ("counter.http.total>0", "http", "total"),
            ("tick.control.allocations<1", "control", "max_allocations"),
            ("dropped<1", "", "total"),
        ] {
            let budget = &parse_budgets(format!("{text} # why").as_bytes()).unwrap()[0];
            assert_eq!((&*budget.name, budget.field), (name, field));
        }
    }

    #[test]
    fn what_is_unclear_is_refused_with_its_remedy() {
        for (text, remedy) in [
            ("scope.a.p99", "in quotes"),
            ("scope.a.p99<2", "write 2ms"),
            ("scope.a.p99<2m", "ms or min"),
            ("scope.a.p99<1,5ms", "1.5"),
            ("scope.a.p99<2MiB", "2ms or"),
            ("scope.a.p99<inf", "no number"),
            ("scope.a.p99=<2ms", "compare with"),
            ("scope.a.p95<2ms", "p90, p99"),
            ("scope.a<2ms", "scope.NAME.FIGURE"),
            ("scpoe.a.max<2ms", "did you mean `scope`"),
            ("heap.peak<-1", "never negative"),
            ("heap.peak<1 heap.live<1", "no figure"),
            ("# nothing", "holds no budget"),
        ] {
            let message = format!("{:#}", parse_budgets(text.as_bytes()).unwrap_err());
            assert!(message.contains(remedy), "{text}: {message}");
        }
    }

    #[test]
    fn a_file_may_come_from_windows() {
        let text = "\u{feff}# Limits\r\n\r\nscope.a.max < 2 µs\r\nheap.peak<1kb\r\n";
        let wide: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let plain = parse_budgets(b"scope.a.max < 2 \xc2\xb5s\nheap.peak<1kb").unwrap();
        assert_eq!(parse_budgets(text.as_bytes()).unwrap(), plain);
        assert_eq!(parse_budgets(&wide).unwrap(), plain);
        assert_eq!(parse_budgets(b"\r\n\r\nwrong").unwrap_err().to_string(), "line 3");
    }
}
