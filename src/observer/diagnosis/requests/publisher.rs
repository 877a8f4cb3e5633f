//! Makes each name of request an interval, with totals and a histogram, and chooses the requests to keep.

use crate::events::{FIRST_ID, Turn, TurnName};
use profmon_probe::segment::buckets;
use profmon_units::{BootTime, Cycles, MILLISECOND, Nanos};
use profmon_update::label::Label;
use profmon_update::{
    ALL_THREADS, Clock, Direction, Kind, Merge, Name, NameId, SeriesId, Totals, Traffic, Update,
};
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// The names of loops have the ids below this one.
const FIRST_NAME: NameId = FIRST_ID + (1 << 16);
/// Past this many in one direction, further names share one.
const MOST_NAMES: usize = 128;
/// The kernel's programs tell every request that is this long, and may skip quicker ones.
pub const SLOW: Nanos = MILLISECOND.times(5);
const SLOWEST: usize = 8;
/// Of one name in one update.
const MOST_KEPT: usize = 16;

struct Series {
    id: NameId,
    traffic: Traffic,
    /// It moves a step towards each duration, and so settles at the median.
    usual: Option<Nanos>,
    /// The longest first.
    slowest: Vec<Nanos>,
    extremes: Option<(Cycles, Cycles)>,
}

#[derive(Default)]
pub struct Publisher {
    /// For each direction, by their texts.
    series: [BTreeMap<Label, Series>; 2],
    /// For each direction, the requests that were skipped and have not been counted yet.
    skipped: [u64; 2],
    /// And the latest quick request, which stands for them if no other has ended.
    latest_quick: [Option<Turn>; 2],
}

impl Publisher {
    pub fn skip(&mut self, direction: Direction, count: u64) {
        self.skipped[direction as usize] += count;
    }

    /// None until one of that name has ended.
    pub fn usual(&self, name: &TurnName) -> Option<Nanos> {
        self.series[name.traffic.direction as usize].get(&name.text())?.usual
    }

    pub fn name_id(&mut self, name: &TurnName, update: &mut Update) -> NameId {
        self.series_of(name, update).id
    }

    fn series_of(&mut self, name: &TurnName, update: &mut Update) -> &mut Series {
        let id = FIRST_NAME + self.series.iter().map(BTreeMap::len).sum::<usize>() as NameId;
        let (all, mut text) = (&mut self.series[name.traffic.direction as usize], name.text());
        if all.len() >= MOST_NAMES && !all.contains_key(&text) {
            let sent = if name.traffic.direction == Direction::Sent { "sent " } else { "" };
            let what = if name.traffic.is_blocking { "blocking requests" } else { "requests" };
            text = format!("(other {sent}{what})").as_str().into();
        }
        let series = all.entry(text.clone()).or_insert_with(|| Series {
            id,
            traffic: name.traffic.clone(),
            usual: None,
            slowest: Vec::new(),
            extremes: None,
        });
        // A name is exact from its first exact request on.
        let resolutions = name.traffic.resolution_ns.zip(series.traffic.resolution_ns);
        let resolution_ns = resolutions.map(|(new, known)| new.max(known));
        if series.id == id || resolution_ns != series.traffic.resolution_ns {
            series.traffic.resolution_ns = resolution_ns;
            let traffic = Some(series.traffic.clone());
            update.names.insert(series.id, Name { text, traffic, ..Name::default() });
        }
        series
    }

    /// Counts the requests, which have ended. Returns those that are worth keeping, the slowest first.
    pub fn count<'a>(
        &mut self,
        turns: &'a [Turn],
        clock: Clock,
        update: &mut Update,
    ) -> Vec<&'a Turn> {
        let mut sums: BTreeMap<NameId, (Totals, BTreeMap<usize, u64>)> = BTreeMap::new();
        let mut add = |series: &mut Series, turn: &Turn, weight: u64| {
            let cycles = clock.cycles(duration(turn));
            let (min, max) =
                series.extremes.map_or((cycles, cycles), |it| (it.0.min(cycles), it.1.max(cycles)));
            series.extremes = Some((min, max));
            let (totals, counts) = sums.entry(series.id).or_default();
            let count = totals.count + if turn.is_counted { 0 } else { weight };
            let cycles_sum = totals.cycles + cycles * weight;
            *totals =
                Totals { count, cycles: cycles_sum, own_cycles: cycles_sum, min, max, ..*totals };
            *counts.entry(buckets::index(cycles.0)).or_default() += weight;
        };
        let mut notable = Vec::new();
        for turn in turns {
            let series = self.series_of(&turn.name, update);
            add(series, turn, 1);
            notable.extend(series.is_notable(turn).then_some((series.id, turn)));
        }
        for (turn, weight) in self.stand_ins(turns) {
            add(self.series_of(&turn.name, update), &turn, weight);
        }
        for (name, (totals, counts)) in sums {
            let id = SeriesId { kind: Kind::Interval, name, thread: ALL_THREADS };
            update.totals.entry(id).or_default().merge(&totals);
            update.buckets.entry(id).or_default().merge(&counts.into_iter().collect());
        }
        notable.sort_by_key(|(_, turn)| Reverse(duration(turn)));
        let mut kept: BTreeMap<NameId, usize> = BTreeMap::new();
        notable.retain(|(name, _)| {
            *kept.entry(*name).and_modify(|it| *it += 1).or_default() < MOST_KEPT
        });
        notable.into_iter().map(|(_, turn)| turn).collect()
    }

    /// Shares the skipped requests out evenly among the quick ones that were told.
    fn stand_ins(&mut self, turns: &[Turn]) -> Vec<(Turn, u64)> {
        let mut all = Vec::new();
        for direction in [Direction::Served, Direction::Sent] {
            let under = |limit: Nanos| -> Vec<&Turn> {
                let own = turns.iter().filter(|it| it.name.traffic.direction == direction);
                own.filter(|it| duration(it) < limit && !it.is_counted).collect()
            };
            let quick = Some(under(SLOW)).filter(|it| !it.is_empty());
            let mut quick = quick.unwrap_or_else(|| under(20 * SLOW));
            let latest = &mut self.latest_quick[direction as usize];
            *latest = quick.pop().cloned().or(latest.take());
            let Some(latest) = latest else { continue };
            quick.push(latest);
            let (skipped, count) =
                (std::mem::take(&mut self.skipped[direction as usize]), quick.len() as u64);
            let shares = (0..).map(|rank| skipped * (rank + 1) / count - skipped * rank / count);
            all.extend(
                quick.into_iter().zip(shares).filter(|it| it.1 > 0).map(|it| (it.0.clone(), it.1)),
            );
        }
        all
    }
}

fn duration(turn: &Turn) -> Nanos {
    turn.duration(BootTime::ZERO)
}

impl Series {
    /// Whether it is among the slowest so far, far above the usual, long queued, or a server's error.
    fn is_notable(&mut self, turn: &Turn) -> bool {
        let duration = duration(turn);
        let usual = self.usual.unwrap_or(duration);
        self.usual = Some(duration.clamp(usual - usual / 8, usual + usual / 8 + Nanos(1)));
        let rank = self.slowest.partition_point(|slower| *slower >= duration);
        self.slowest.insert(rank, duration);
        self.slowest.truncate(SLOWEST);
        let queued = turn.first.map_or(Nanos::ZERO, |first| first.at - turn.began);
        let has_failed = turn.status.as_ref().is_some_and(|it| it.raw().starts_with('5'));
        let is_slow = duration > usual * 2 + SLOW || queued > 4 * SLOW || has_failed;
        rank < SLOWEST || is_slow && !self.traffic.is_blocking
    }
}
