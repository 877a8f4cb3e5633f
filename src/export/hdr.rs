//! An interval log of `HdrHistogram`: nanoseconds, with a tag for each tick, scope and interval.

use crate::target::{Target, TimeRange};
use anyhow::{Context, Result};
use hdrhistogram::Histogram;
use hdrhistogram::serialization::V2DeflateSerializer;
use hdrhistogram::serialization::interval_log::{IntervalLogWriterBuilder, Tag};
use profmon_model::Model;
use profmon_units::{SECOND, Seconds, Time, WallTime};
use profmon_update::{Kind, Merge, NameId, SeriesId, Slice, Totals, Update};
use std::collections::BTreeMap;
use std::io::Write;
use std::time::Duration;

/// The Java tools count in signed numbers, and double the highest value when they resize.
const LONGEST_NS: u64 = 1 << 61;

pub fn write(target: Target, time_range: &TimeRange, out: &mut dyn Write) -> Result<()> {
    let mut log = Log {
        out,
        start_ns: None,
        end_ns: Time::ZERO,
        slices: BTreeMap::new(),
        tags: BTreeMap::new(),
    };
    let model = target.walk(time_range, |model, update| log.add(model, update))?;
    log.end_interval(&model)
}

struct Log<'a> {
    out: &'a mut dyn Write,
    /// Of the interval that `slices` are gathered for. None before the header is written.
    start_ns: Option<Time>,
    end_ns: Time,
    slices: BTreeMap<(Kind, NameId), Slice>,
    /// The series that each tag stands for.
    tags: BTreeMap<String, (Kind, NameId)>,
}

impl Log<'_> {
    fn add(&mut self, model: &Model, update: &Update) -> Result<()> {
        let is_first = self.start_ns.is_none();
        if is_first {
            model.require_totals()?;
            self.start_ns = Some(model.part.as_ref().map_or(Time::ZERO, |part| part.from_ns));
            let started = Seconds(model.clock.wall_time(Time::ZERO) - WallTime::EPOCH);
            writeln!(self.out, "#[Histogram log format version 1.3]")?;
            writeln!(self.out, "#[StartTime: {started:.3} (seconds since epoch)]")?;
            writeln!(self.out, "#[BaseTime: {started:.3} (seconds since epoch)]")?;
        }
        let period = self.end_ns..model.now_ns;
        let follows_gap = !is_first && update.follows_gap(period.start);
        if follows_gap {
            self.end_interval(model)?;
            let [from, to] = [period.start, period.end].map(|time| Seconds(time.age()));
            writeln!(self.out, "#Nobody was reading from {from:.3} to {to:.3}.")?;
        }
        for (id, buckets) in update.buckets.iter().filter(|(id, _)| id.kind.is_duration()) {
            self.slices.entry((id.kind, id.name)).or_default().buckets.merge(buckets);
        }
        for (id, totals) in update.totals.iter().filter(|(id, _)| id.kind.is_duration()) {
            self.slices.entry((id.kind, id.name)).or_default().totals.merge(totals);
        }
        self.end_ns = model.now_ns;
        // What came before the recording is an interval by itself, and so is a gap.
        if is_first || follows_gap || self.start_ns.is_some_and(|ns| self.end_ns - ns >= SECOND) {
            self.end_interval(model)?;
        }
        Ok(())
    }

    fn end_interval(&mut self, model: &Model) -> Result<()> {
        let start_ns = self.start_ns.unwrap_or(Time::ZERO);
        self.start_ns = Some(self.end_ns.max(start_ns));
        let [start, length] = [start_ns.age(), self.end_ns - start_ns].map(Duration::from);
        let mut serializer = V2DeflateSerializer::new();
        let mut lines =
            IntervalLogWriterBuilder::new().begin_log_with(&mut self.out, &mut serializer)?;
        for ((kind, name), slice) in std::mem::take(&mut self.slices) {
            let histogram = histogram(&slice, model)?;
            if !histogram.is_empty() {
                let tag = tag_of((kind, name), &mut self.tags, model);
                let tag = Tag::new(&tag).context("a name cannot be made a tag")?;
                lines.write_histogram(&histogram, start, length, Some(tag))?;
            }
        }
        Ok(())
    }
}

/// A tag cannot hold spaces, commas or quotes. Where replacing them makes two names alike, the name
/// that needed no change keeps its tag, and the others get a number.
fn tag_of(
    series: (Kind, NameId),
    tags: &mut BTreeMap<String, (Kind, NameId)>,
    model: &Model,
) -> String {
    let name = model.name(series.1).to_string();
    let plain = name.replace([' ', ',', '"'], "_");
    let is_free = |text: &String| {
        let is_owner =
            |(id, _): (SeriesId, _)| id.name != series.1 && model.name(id.name).raw() == text;
        *text == name || !model.series_of(series.0).any(is_owner)
    };
    let candidates =
        [plain.clone()].into_iter().chain((2_u32..).map(|number| format!("{plain}~{number}")));
    let mut free = candidates.filter(is_free).map(|text| format!("{}.{text}", series.0.word()));
    free.find(|tag| *tags.entry(tag.clone()).or_insert(series) == series).unwrap_or_default()
}

fn histogram(slice: &Slice, model: &Model) -> Result<Histogram<u64>> {
    let mut histogram = Histogram::new(3)?;
    let Totals { min, max, .. } = slice.totals;
    let ns = |cycles| model.clock.ns(cycles).0.min(LONGEST_NS);
    for (low, high, count) in slice.buckets.ranges() {
        // The run's extremes are exact. Its longest duration is kept, and no middle passes either.
        let known = |extreme| Some(extreme).filter(|extreme| (low..=high).contains(extreme));
        let middle =
            low.midpoint(high).max(known(min).unwrap_or(low)).min(known(max).unwrap_or(high));
        histogram.record(ns(known(max).unwrap_or(middle)))?;
        histogram.record_n(ns(middle), count - 1)?;
    }
    Ok(histogram)
}
