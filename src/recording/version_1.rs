//! Reads the content of a block of version 1, which `postcard` encoded by position.
//!
//! The types here are copies of those that version 1 stored. Their order and their fields' types
//! are frozen. A field that was added to a working type since then gets its default.

use anyhow::{Result, ensure};
use profmon_units::{Cycles, Nanos, Time};
use profmon_update::label::Label;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::sync::Arc;

/// A recorder put three in a block. Far more would only be a way to fill the memory.
const MOST_UPDATES: usize = 4096;

pub fn decode(mut bytes: &[u8]) -> Result<Vec<profmon_update::Update>> {
    let mut updates = Vec::new();
    while !bytes.is_empty() {
        ensure!(updates.len() < MOST_UPDATES, "a block holds too many updates");
        let (update, rest) = postcard::take_from_bytes::<Update>(bytes)?;
        updates.push(update.upgrade()?);
        bytes = rest;
    }
    Ok(updates)
}

/// Converts a value of version 1 to its working type.
trait Upgrade<T> {
    fn upgrade(self) -> Result<T>;
}

/// Declares structs whose fields become the fields of the same name in `update`.
macro_rules! structs {
    ($($name:ident { $($field:ident: $type:ty),* $(,)? })*) => {$(
        #[derive(Deserialize)]
        struct $name { $($field: $type,)* }

        impl Upgrade<profmon_update::$name> for $name {
            #[allow(clippy::needless_update)]
            fn upgrade(self) -> Result<profmon_update::$name> {
                Ok(profmon_update::$name { $($field: self.$field.upgrade()?,)* ..Default::default() })
            }
        }
    )*};
}

/// Declares enums whose variants become the variants of the same name in `update`.
macro_rules! enums {
    ($($name:ident { $($variant:ident $(($held:ident: $type:ty))?),* $(,)? })*) => {$(
        #[derive(Deserialize)]
        enum $name { $($variant $(($type))?,)* }

        impl Upgrade<profmon_update::$name> for $name {
            fn upgrade(self) -> Result<profmon_update::$name> {
                Ok(match self {
                    $(Self::$variant $(($held))? => profmon_update::$name::$variant $(($held))?,)*
                })
            }
        }
    )*};
}

/// A map, which `postcard` encodes as the list of its entries.
type Map<K, V> = Vec<(K, V)>;

#[derive(Deserialize)]
struct Update {
    at_ns: u64,
    process: Option<Process>,
    clock: Option<Clock>,
    system: Option<System>,
    os_threads: Option<Vec<OsThread>>,
    names: Map<u32, Name>,
    threads: Map<u32, Thread>,
    counters: Map<u32, Counter>,
    gauges: Map<u32, Gauge>,
    heap: Option<Heap>,
    modules: Map<u32, Module>,
    /// By site. Each site had a stack of its own.
    stacks: Map<u32, Vec<Address>>,
    frames: Map<Address, Vec<Frame>>,
    sites: Map<u32, SiteCounts>,
    lost: Map<Loss, u64>,
    totals: Map<SeriesId, Totals>,
    buckets: Map<SeriesId, Vec<u8>>,
    magnitudes: Map<(u32, u8), Magnitude>,
    deadlines: Map<SeriesId, Deadlines>,
    /// Each tick but a list's first is its difference from the one before.
    ticks: Map<SeriesId, Vec<Tick>>,
    marks: Vec<Mark>,
    heap_history: Vec<Timed<Level>>,
    region_points: Vec<RegionPoint>,
    past: Option<Past>,
}

#[derive(Deserialize)]
struct Timed<T> {
    start_ns: u64,
    end_ns: u64,
    value: T,
}

#[rustfmt::skip]
structs! {
    Past {
        tracks: Map<Track, Vec<Timed<Level>>>,
        timelines: Map<SeriesId, Vec<Timed<Stretch>>>,
        slices: Map<SeriesId, Vec<Timed<Slice>>>,
    }
    Level { low: f64, high: f64 }
    Name { text: String, place: Option<String> }
    Counter { unit: Unit, total: u64 }
    Gauge { unit: Unit, value: GaugeValue }
    Mark { at_ns: u64, thread: u32, text: String }

    Process { pid: u32, name: String, state: State, has_probe: bool, notes: Vec<String> }
    Clock { kind: ClockKind, ns_per_cycle: f64, wall_offset_us: i64, scope_overhead: u64 }
    System {
        virtual_bytes: Option<u64>, virtual_peak_bytes: Option<u64>,
        resident_bytes: Option<u64>, resident_peak_bytes: Option<u64>,
        anonymous_bytes: Option<u64>, file_bytes: Option<u64>, shared_bytes: Option<u64>,
        cpu_ns: Option<u64>,
    }
    OsThread { tid: u32, name: String, cpu_ns: u64, load: Option<f32> }
    Thread {
        name: String, tid: Option<u32>, heap: HeapCounts, open: Vec<OpenScope>,
        panicked_at_ns: Option<u64>,
    }
    OpenScope { name: u32, is_tick: bool, start_ns: u64 }

    SeriesId { kind: Kind, name: u32, thread: u32 }
    Totals {
        count: u64, cycles: u64, own_cycles: u64, min: u64, max: u64, elements: u64,
        allocations: u64, allocated_bytes: u64,
    }
    Slice { totals: Totals, buckets: Vec<u8> }
    Magnitude { count: u64, cycles: u64, elements: u64 }
    Deadlines {
        budget_ns: Option<u64>, period_ns: Option<u64>, late: u64, late_starts: u64,
        missed_periods: u64, max_allocations: u64, max_allocated_bytes: u64,
    }
    Tick {
        number: u64, start_ns: u64, gap_ns: u64, wall_offset_us: i64, over_budget: bool,
        started_late: bool, scopes_left_out: u32, allocations: u64, allocated_bytes: u64,
        usage: Option<Usage>, cycles: u64, tree: Vec<u8>,
    }
    Usage {
        minor_faults: u32, major_faults: u32, waits: u32, preemptions: u32,
        is_estimated_excess: bool, cpu_ns: u64,
    }
    Stretch { late: u64, longest_cycles: u64, worst: Tick }

    Heap {
        live_bytes: u64, peak_bytes: u64, sample_interval: u64, is_known_to_scopes: bool,
        classes: Map<u8, HeapCounts>,
    }
    HeapCounts { allocations: u64, allocated_bytes: u64, frees: u64, freed_bytes: u64 }
    RegionPoint { name: u32, thread: u32, start_ns: u64, at_ns: u64, bytes: u64 }
    SiteCounts { samples: u64, heap: HeapCounts, peak_bytes: u64, growth: u64 }
    Module { path: String, build_id: Vec<u8> }
    Address { module: u32, offset: u64 }
    Frame { function: String, file: Option<String>, line: Option<u32> }
}

#[rustfmt::skip]
enums! {
    State { Running, Exited(status: Option<u8>), Died, Replaced }
    ClockKind { TimeStampCounter, GenericTimer, Monotonic }
    Unit { Count, Bytes, BusyNanos }
    GaugeValue { Integer(value: i64), Float(value: f64) }
    Kind { Tick, Scope, Interval, PerElement }
    Track {
        Heap, Resident, Cpu, Allocations, Counter(name: u32), Gauge(name: u32), Region(name: u32),
    }
    Loss {
        Names, Events, HistogramCells, Trees, TreeScopes, DeepScopes, Misnested, Reentrant,
        ClockSteps, Regions, HeapSamples, OverwrittenTicks, OverwrittenMarks,
        OverwrittenRegionPoints, DamagedBlocks,
    }
}

impl Upgrade<profmon_update::Update> for Update {
    #[allow(clippy::needless_update)]
    fn upgrade(mut self) -> Result<profmon_update::Update> {
        self.ticks.iter_mut().for_each(|(_, ticks)| undo_differences(ticks));
        let stacks = profmon_update::Stacks {
            modules: self.modules.upgrade()?,
            stacks: self.stacks.upgrade()?,
            frames: self.frames.upgrade()?,
            ..Default::default()
        };
        let mut sites: BTreeMap<u32, profmon_update::SiteCounts> = self.sites.upgrade()?;
        for (id, site) in &mut sites {
            site.stack = *id;
        }
        Ok(profmon_update::Update {
            at_ns: self.at_ns.upgrade()?,
            process: self.process.upgrade()?,
            clock: self.clock.upgrade()?,
            system: self.system.upgrade()?,
            os_threads: self.os_threads.upgrade()?,
            names: self.names.upgrade()?,
            threads: self.threads.upgrade()?,
            counters: self.counters.upgrade()?,
            gauges: self.gauges.upgrade()?,
            heap: self.heap.upgrade()?,
            stacks,
            sites,
            lost: self.lost.upgrade()?,
            totals: self.totals.upgrade()?,
            buckets: self.buckets.upgrade()?,
            magnitudes: self.magnitudes.upgrade()?,
            deadlines: self.deadlines.upgrade()?,
            ticks: self.ticks.upgrade()?,
            marks: self.marks.upgrade()?,
            heap_history: self.heap_history.upgrade()?,
            region_points: self.region_points.upgrade()?,
            past: self.past.upgrade()?,
            ..Default::default()
        })
    }
}

fn undo_differences(ticks: &mut [Tick]) {
    for index in 1..ticks.len() {
        let Tick { number, start_ns, wall_offset_us, .. } = ticks[index - 1];
        let tick = &mut ticks[index];
        tick.number = tick.number.wrapping_add(number);
        tick.gap_ns ^= tick.start_ns;
        tick.start_ns = tick.start_ns.wrapping_add(start_ns);
        tick.wall_offset_us = tick.wall_offset_us.wrapping_add(wall_offset_us);
    }
}

macro_rules! conversions {
    ($(|$old:ident: $from:ty| -> $to:ty $new:block)*) => {$(
        impl Upgrade<$to> for $from {
            fn upgrade(self) -> Result<$to> {
                let $old = self;
                Ok($new)
            }
        }
    )*};
}

conversions! {
    |old: bool| -> bool { old }
    |old: u8| -> u8 { old }
    |old: u32| -> u32 { old }
    |old: u64| -> u64 { old }
    |old: i64| -> i64 { old }
    |old: f32| -> f32 { old }
    |old: f64| -> f64 { old }
    |old: (u32, u8)| -> (u32, u8) { old }
    |old: u64| -> Nanos { Nanos(old) }
    |old: u64| -> Cycles { Cycles(old) }
    |old: u64| -> Time { Time(old) }
    |old: String| -> Label { old.as_str().into() }
    |old: Vec<u8>| -> profmon_update::Buckets { profmon_update::Buckets::from_packed(&old) }
    |old: Vec<Tick>| -> profmon_update::Ticks { profmon_update::Ticks(old.upgrade()?) }
    |old: Vec<Address>| -> profmon_update::Stack {
        profmon_update::Stack { addresses: old.upgrade()?, ..Default::default() }
    }
    // These trees had no version byte. Their layout became version 1 of the packed tree.
    |old: Vec<u8>| -> profmon_update::Tree {
        let version: &[u8] = if old.is_empty() { &[] } else { &[1] };
        profmon_update::Tree::from_packed(&[version, &old].concat())?
    }
}

impl<T, Old: Upgrade<T>> Upgrade<profmon_update::Timed<T>> for Timed<Old> {
    fn upgrade(self) -> Result<profmon_update::Timed<T>> {
        let (start_ns, end_ns) = (Time(self.start_ns), Time(self.end_ns));
        Ok(profmon_update::Timed { start_ns, end_ns, value: self.value.upgrade()? })
    }
}

impl<T, Old: Upgrade<T>> Upgrade<Option<T>> for Option<Old> {
    fn upgrade(self) -> Result<Option<T>> {
        self.map(Old::upgrade).transpose()
    }
}

impl<T, Old: Upgrade<T>> Upgrade<Vec<T>> for Vec<Old> {
    fn upgrade(self) -> Result<Vec<T>> {
        self.into_iter().map(Old::upgrade).collect()
    }
}

impl<T, Old: Upgrade<T>> Upgrade<Arc<[T]>> for Vec<Old> {
    fn upgrade(self) -> Result<Arc<[T]>> {
        self.into_iter().map(Old::upgrade).collect()
    }
}

impl<K: Ord, V, OldK: Upgrade<K>, OldV: Upgrade<V>> Upgrade<BTreeMap<K, V>> for Map<OldK, OldV> {
    fn upgrade(self) -> Result<BTreeMap<K, V>> {
        self.into_iter().map(|(key, value)| Ok((key.upgrade()?, value.upgrade()?))).collect()
    }
}
