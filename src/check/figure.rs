//! The figures that a budget can limit. Each is a field of the report's JSON.

use crate::spelling;
use anyhow::{Context, Result, anyhow};
use profmon_units::without_unit;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Kind {
    pub word: &'static str,
    /// The part of the report: a list of items with names, or else one object.
    pub part: &'static str,
    pub has_names: bool,
    has_durations: bool,
    fields: &'static [&'static str],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dimension {
    Time,
    Bytes,
    Count,
    /// Only the target knows.
    Any,
}

const DURATIONS: [&str; 9] =
    ["count", "total_ns", "mean_ns", "min_ns", "p50_ns", "p90_ns", "p99_ns", "p999_ns", "max_ns"];

/// Other words for a field, which hold for the kinds that have it.
const ALIASES: [(&str, &str); 10] = [
    ("calls", "count"),
    ("avg", "mean_ns"),
    ("median", "p50_ns"),
    ("p99.9", "p999_ns"),
    ("late", "over_budget"),
    ("late_by", "late_by_max_ns"),
    ("late_by_ns", "late_by_max_ns"),
    ("allocations", "max_allocations"),
    ("allocated", "max_allocated_bytes"),
    ("allocated_bytes", "max_allocated_bytes"),
];

const KINDS: [Kind; 10] = [
    Kind::timed("scope", "scopes", &["self_ns", "allocations", "allocated_bytes"]),
    Kind::timed("interval", "intervals", &["elements", "cycles_per_1000_elements"]),
    Kind::timed(
        "tick",
        "ticks",
        &[
            "over_budget",
            "late_starts",
            "missed_periods",
            "jitter_ns",
            "late_by_p50_ns",
            "late_by_p99_ns",
            "late_by_p999_ns",
            "late_by_max_ns",
            "max_allocations",
            "max_allocated_bytes",
        ],
    ),
    Kind::named("counter", "counters", &["total"]),
    Kind::named("gauge", "gauges", &["value"]),
    Kind::named("region", "regions", &["peak_bytes"]),
    Kind::single("heap", &["live_bytes", "peak_bytes", "allocations", "frees", "allocated_bytes"]),
    Kind::single(
        "memory",
        &["resident_bytes", "resident_peak_bytes", "virtual_bytes", "virtual_peak_bytes"],
    ),
    Kind::single("process", &["cpu_ns", "wall_ns"]),
    Kind::single("dropped", &["total"]),
];

/// As ``; did you mean `plan`?``, or else a list of what there is.
pub(crate) fn advice<'a>(wrong: &str, known: impl Iterator<Item = &'a str>) -> String {
    const MOST_LISTED: usize = 20;
    let mut known = spelling::nearest(wrong, known);
    known.truncate(MOST_LISTED);
    spelling::question(wrong, &known).unwrap_or_else(|| match known.join("`, `") {
        _ if known.is_empty() => "; it has none".to_owned(),
        list => format!("; the nearest are `{list}`"),
    })
}

impl Kind {
    const fn single(word: &'static str, fields: &'static [&'static str]) -> Self {
        Self { word, part: word, has_names: false, has_durations: false, fields }
    }

    const fn named(
        word: &'static str,
        part: &'static str,
        fields: &'static [&'static str],
    ) -> Self {
        Self { part, has_names: true, ..Self::single(word, fields) }
    }

    const fn timed(
        word: &'static str,
        part: &'static str,
        fields: &'static [&'static str],
    ) -> Self {
        Self { has_durations: true, ..Self::named(word, part, fields) }
    }

    pub fn parse(text: &str) -> Result<Self> {
        let word = text.trim().to_lowercase();
        KINDS.into_iter().find(|kind| kind.word == word || kind.part == word).with_context(|| {
            format!(
                "no budget starts with `{text}`{}",
                advice(text, KINDS.iter().map(|it| it.word))
            )
        })
    }

    fn fields(self) -> impl Iterator<Item = &'static str> {
        DURATIONS.into_iter().filter(move |_| self.has_durations).chain(self.fields.iter().copied())
    }

    fn field(self, text: &str) -> Option<&'static str> {
        let word = text.trim().to_lowercase();
        let aliases = ALIASES.into_iter().filter(|(alias, _)| *alias == word);
        let mut words = [&*word].into_iter().chain(aliases.map(|(_, field)| field));
        words.find_map(|word| {
            self.fields().find(|field| *field == word || without_unit(field) == word)
        })
    }

    /// The name and the field in what follows the kind. A name may hold dots.
    pub fn split(self, text: &str) -> Result<(&str, &'static str)> {
        let at_dots = text.match_indices('.').map(|(at, _)| (&text[..at], &text[at + 1..]));
        let mut ways: Vec<_> = if self.has_names { at_dots.collect() } else { vec![("", text)] };
        if let ([only], false) = (self.fields, self.has_durations)
            && self.has_names != text.is_empty()
        {
            ways.push((text, only));
        }
        let found = ways.iter().find_map(|(name, word)| Some((name.trim(), self.field(word)?)));
        found.ok_or_else(|| {
            let (kind, known) =
                (self.word, self.fields().map(without_unit).collect::<Vec<_>>().join(", "));
            match ways.last().filter(|(_, word)| !word.is_empty()) {
                Some((_, word)) => anyhow!("{kind} has no figure `{word}`; choose from {known}"),
                None if self.has_names => anyhow!("write {kind}.NAME.FIGURE, with one of {known}"),
                None => anyhow!("write {kind}.FIGURE, with one of {known}"),
            }
        })
    }

    pub fn dimension(self, field: &str) -> Dimension {
        match field {
            _ if matches!(self.word, "counter" | "gauge") => Dimension::Any,
            _ if field.ends_with("_ns") => Dimension::Time,
            _ if field.ends_with("_bytes") => Dimension::Bytes,
            _ => Dimension::Count,
        }
    }
}

impl Dimension {
    pub fn example(self) -> &'static str {
        match self {
            Self::Time => "2ms or 1.5us",
            Self::Bytes => "200MiB or 1.5GB",
            Self::Count => "1500 or 1.5k",
            Self::Any => "1500, 200MiB or 2ms",
        }
    }
}
