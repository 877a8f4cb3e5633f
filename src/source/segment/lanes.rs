//! Each lane's limits, and its ticks since the last read.

use super::blocks::{Blocks, Listed};
use super::features::has_feature;
use super::mapping::Mapping;
use super::siphon::{Siphon, Tank};
use crate::source::Fidelity;
use parking_lot::MappedMutexGuard;
use profmon_probe::segment::{Feature, Lane, LateStarts, List, Outliers, View, Word, records};
use profmon_units::{Nanos, Time};
use profmon_update::label::Label;
use profmon_update::{Clock, Deadlines, Kind, Loss, Merge, Node, Tick, Tree, Usage};
use std::sync::Arc;

/// With twice as many lanes, a sparing reader takes every second usual tick, and so on.
const LANES_READ_IN_FULL: usize = 32;

pub struct Lanes {
    listed: Listed<Followed>,
    siphon: Siphon,
    has_been_read: bool,
    copy: Vec<u64>,
}

#[derive(Default)]
struct Followed {
    deadlines: Option<Deadlines>,
    /// The number of the latest tick that was read or given up.
    number: u64,
    /// The number and the start of the latest tick that was read.
    latest: Option<(u64, Time)>,
}

impl Lanes {
    pub fn new(mapping: Arc<Mapping>) -> Self {
        let (listed, siphon) = (Listed::default(), Siphon::new(mapping));
        Self { listed, siphon, has_been_read: false, copy: Vec::new() }
    }

    pub fn read_ticks(&mut self, blocks: &mut Blocks<'_>) {
        let Fidelity { is_sparing, siphon_pauses } = blocks.out.fidelity.clone();
        let stride =
            if is_sparing { (self.listed.0.len() / LANES_READ_IN_FULL).max(1) as u64 } else { 1 };
        let counts_losses =
            std::mem::replace(&mut self.has_been_read, true) || blocks.out.is_wanted_from_start;
        self.siphon.set_pauses(blocks.view(), siphon_pauses);
        let lanes = blocks.list::<Lane, _>(List::Lanes, &mut self.listed);
        for (index, (lane, followed)) in lanes.enumerate() {
            let Some(tank) = self.siphon.tank(blocks.view(), index) else { break };
            let number = followed.number;
            let (mut ticks, passed_over) =
                followed.read(blocks, lane, tank, stride, &mut self.copy);
            // The probe counts the ticks of a lane without a ring as lost trees.
            if counts_losses && lane.recent.get() != 0 {
                let missed =
                    (followed.number - number).saturating_sub((ticks.len() + passed_over) as u64);
                blocks.out.count_overwritten(Loss::OverwrittenTicks, missed);
            }
            if !ticks.is_empty() {
                let id = blocks.series_id(Kind::Tick, &lane.series);
                blocks.out.update.ticks.entry(id).or_default().0.append(&mut ticks);
            }
        }
    }

    pub fn read_deadlines(&mut self, blocks: &mut Blocks<'_>, clock: Clock) {
        for (lane, followed) in blocks.list::<Lane, _>(List::Lanes, &mut self.listed) {
            let id = blocks.series_id(Kind::Tick, &lane.series);
            let deadlines = Deadlines {
                budget_ns: limit(lane.budget_ns.get().into()),
                period_ns: limit(lane.period_ns.get().into()),
                late: lane.late.get(),
                late_starts: lane.late_starts.get(),
                missed_periods: lane.missed_periods.get(),
                max_allocations: lane.max_allocations.get(),
                max_allocated_bytes: lane.max_allocated.get(),
                ..Deadlines::default()
            };
            let before = followed.deadlines.replace(deadlines);
            if before != Some(deadlines) {
                let added = deadlines.since(before.unwrap_or_default());
                blocks.out.update.deadlines.entry(id).or_default().merge(&added);
            }
            let last = blocks.out.update.ticks.get(&id).and_then(|ticks| ticks.0.last());
            blocks.out.saw(last.map_or(Time::ZERO, |tick| tick.end_ns(clock)));
        }
    }
}

/// The probe writes zero for no limit.
fn limit(ns: Nanos) -> Option<Nanos> {
    (ns > Nanos::ZERO).then_some(ns)
}

/// The rings of the ticks that the probe keeps after the lane's own ring has moved on.
fn kept_rings<'a>(view: View<'a>, lane: &'a Lane) -> impl Iterator<Item = &'a Word> {
    let worst_starts = view.extension::<LateStarts>(lane).into_iter().flat_map(|it| &it.kept);
    let outliers = view.extension::<Outliers>(lane).into_iter().flat_map(|it| &it.kept);
    lane.kept.iter().chain(worst_starts).chain(outliers)
}

impl Followed {
    /// Of the usual ticks it takes one in `stride`, and also returns how many it passed over.
    fn read(
        &mut self,
        blocks: &mut Blocks<'_>,
        lane: &Lane,
        mut tank: MappedMutexGuard<'_, Tank>,
        stride: u64,
        copy: &mut Vec<u64>,
    ) -> (Vec<Tick>, usize) {
        // The probe writes a tick to the ring and to the kept slots before it counts the tick.
        let counted = lane.series.histogram.count.acquire();
        let siphoned = std::mem::take(&mut tank.records);
        let rest = blocks.records(lane.recent.acquire(), &mut tank.cursor, copy);
        drop(tank);
        let mut records: Vec<_> = siphoned.iter().chain(rest).collect();
        let number = |record: &&[u64]| Some(records::Tick::unpack(record)?.0.number);
        let latest = records.last().and_then(number).unwrap_or(0).max(counted);
        let is_whole = records.len() as u64 >= latest.saturating_sub(self.number);
        let passed_over = thin_out(&mut records, stride, lane);
        let mut ticks = ticks_of(blocks, records.into_iter());
        let missed = self.number.saturating_add(1)..=latest;
        if !is_whole {
            for slot in kept_rings(blocks.view(), lane) {
                let kept = read_ring(blocks, slot.acquire(), &mut 0, copy);
                ticks.extend(kept.into_iter().filter(|tick| missed.contains(&tick.number)));
            }
            ticks.sort_by_key(|tick| tick.number);
            ticks.dedup_by_key(|tick| tick.number);
        }
        ticks.retain(|tick| tick.number > self.number);
        // If the tick before was read too, the gap becomes the exact difference of their starts. A
        // recording can then compress it to almost nothing.
        for tick in &mut ticks {
            if let Some((number, start_ns)) = self.latest.replace((tick.number, tick.start_ns))
                && tick.number.wrapping_sub(number) == 1
                && tick.gap_ns > Nanos::ZERO
            {
                tick.gap_ns = tick.start_ns - start_ns;
            }
        }
        self.number = self.number.max(latest);
        (ticks, passed_over)
    }
}

/// Keeps every `stride`th tick, and each that is late, slow or a record. Returns how many it dropped.
fn thin_out(all: &mut Vec<&[u64]>, stride: u64, lane: &Lane) -> usize {
    let (before, histogram) = (all.len(), &lane.series.histogram);
    let mean = lane.series.total.get().0 / histogram.count.get().max(1);
    let slow = mean.saturating_mul(2).min(histogram.max.get().0);
    if stride > 1 {
        all.retain(|record| {
            records::Tick::unpack(record).is_none_or(|(tick, ..)| {
                tick.number % stride == 1
                    || tick.over_budget
                    || tick.started_late
                    || tick.cycles.0 >= slow
            })
        });
    }
    before - all.len()
}

fn read_ring(
    blocks: &mut Blocks<'_>,
    offset: u64,
    cursor: &mut u64,
    copy: &mut Vec<u64>,
) -> Vec<Tick> {
    let records = blocks.records(offset, cursor, copy);
    ticks_of(blocks, records.into_iter())
}

fn ticks_of<'a>(blocks: &mut Blocks<'_>, records: impl Iterator<Item = &'a [u64]>) -> Vec<Tick> {
    let mut nodes = Vec::new();
    records.filter_map(|record| tick(blocks, record, &mut nodes)).collect()
}

fn tick(blocks: &mut Blocks<'_>, record: &[u64], nodes: &mut Vec<Node>) -> Option<Tick> {
    let (tick, node_words, mark_words) = records::Tick::unpack(record)?;
    nodes.clear();
    for node in node_words.as_chunks().0.iter().copied().map(records::Node) {
        nodes.push(Node {
            name: blocks.name(node.name().into()),
            depth: node.depth(),
            start: node.cycles_after(tick.start_cycles).into(),
            cycles: node.cycles().into(),
            allocations: node.allocations().count(),
            allocated_bytes: node.allocations().bytes(),
        });
    }
    let marks = mark_words.chunks_exact(records::Mark::WORDS).filter_map(records::Mark::unpack);
    let marks = marks.map(|(ns, text)| ((ns - tick.start_ns).into(), Label::from_bytes(&text)));
    let ns_per_cycle = f64::from_bits(blocks.header().clock.ns_per_cycle.get());
    Some(Tick {
        number: tick.number,
        start_ns: blocks.out.since_origin(tick.start_ns.into()),
        gap_ns: Nanos((tick.gap.as_f64() * ns_per_cycle) as u64),
        wall_offset_us: blocks.out.wall_offset_us(tick.wall_offset_ns),
        over_budget: tick.over_budget,
        started_late: tick.started_late,
        late_by: tick.late_by.map(Into::into),
        scopes_left_out: tick.scopes_left_out,
        allocations: tick.allocations.count(),
        allocated_bytes: tick.allocations.bytes(),
        usage: tick.usage.map(|usage| Usage {
            minor_faults: usage.minor_faults,
            major_faults: usage.major_faults.into(),
            waits: usage.waits.into(),
            preemptions: usage.preemptions.into(),
            is_estimated_excess: usage.is_estimated_excess,
            is_pause_isolated: usage.is_estimated_excess
                && has_feature(blocks.header(), Feature::IsolatesPauseAfterSlowTick),
            cpu_ns: usage.cpu_ns.into(),
        }),
        cycles: tick.cycles.into(),
        tree: Tree::new(nodes, marks.collect()),
        observed: None,
        observed_start: None,
    })
}
