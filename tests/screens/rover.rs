//! Recordings of a made-up rover, which are the same on every machine.

use profmon::recording::Recorder;
use profmon_model::Model;
use profmon_probe::segment::buckets;
use profmon_units::{Cycles, MILLISECOND, Nanos, SECOND, Time};
use profmon_update::{
    Clock, ClockKind, Counter, Deadlines, Gauge, GaugeValue, Heap, HeapCounts, Kind, Level, Mark,
    Merge, Name, Node, OpenScope, OsThread, Process, SeriesId, System, Thread, Tick, Timed, Totals,
    Tree, Unit, Update, Usage,
};
use tempfile::TempPath;

pub const SECONDS: u64 = 20;
pub const LANE: SeriesId = SeriesId { kind: Kind::Tick, name: 0, thread: 1 };
const NAMES: [&str; 9] =
    ["control", "sense", "plan", "search", "load_map", "parse", "frames", "gpu", "queue"];
const MIB: u64 = 1 << 20;

/// 14:00 by the local clock, wherever that is.
fn wall_offset_us() -> i64 {
    let start = jiff::civil::date(2030, 1, 15).at(14, 0, 0, 0);
    start.to_zoned_datetime(jiff::tz::TimeZone::system()).unwrap().timestamp().as_microsecond()
}

fn count(update: &mut Update, id: SeriesId, cycles: Cycles, totals: Totals) {
    let totals = Totals { count: 1, cycles, min: cycles, max: cycles, ..totals };
    update.totals.entry(id).or_default().merge(&totals);
    update
        .buckets
        .entry(id.merged())
        .or_default()
        .merge(&[(buckets::index(cycles.0), 1)].into_iter().collect());
}

/// There are 50 ticks a second. #300 and #700 are blocked in `load_map`, and #500 searches too
/// often.
fn add_tick(update: &mut Update, number: u64) {
    let node = |name, depth, start, cycles| Node {
        name,
        depth,
        start: Cycles(start),
        cycles: Cycles(cycles),
        ..Node::default()
    };
    let sense = 1_000_000 + number % 7 * 100_000;
    let searches = if number == 500 { 60 } else { 3 };
    let load = [(300, 28), (700, 18)]
        .iter()
        .find(|it| it.0 == number)
        .map_or(0, |it| it.1 * MILLISECOND.0);
    let plan = searches * 200_000 + load;
    let mut nodes = vec![node(1, 1, 0, sense)];
    nodes.extend((0..searches).map(|call| node(3, 2, sense + call * 200_000, 200_000)));
    let (allocations, allocated_bytes) = if load > 0 { (1, 12 * MIB) } else { (0, 0) };
    let allocating = |node| Node { allocations, allocated_bytes, ..node };
    nodes.extend((load > 0).then(|| allocating(node(4, 2, sense + plan - load, load))));
    nodes.push(allocating(node(2, 1, sense, plan)));
    for it in &nodes {
        let own_cycles = if it.name == 2 { Cycles::ZERO } else { it.cycles };
        let Node { allocations, allocated_bytes, .. } = *it;
        let totals = Totals { own_cycles, allocations, allocated_bytes, ..Totals::default() };
        count(update, SeriesId { kind: Kind::Scope, name: it.name, ..LANE }, it.cycles, totals);
    }
    // A cycle of this clock lasts one nanosecond.
    let (cycles, duration) = (Cycles(sense + plan), Nanos(sense + plan));
    let start_ns = Time::ZERO + (number - 1) * 20 * MILLISECOND;
    count(update, LANE, cycles, Totals::default());
    let (elements, parse) =
        (100 << (number % 5), SeriesId { kind: Kind::Interval, name: 5, ..LANE });
    count(update, parse, Cycles(elements * 30), Totals { elements, ..Totals::default() });
    count(update, SeriesId { kind: Kind::PerElement, ..parse }, Cycles(30_000), Totals::default());

    let marks: Vec<_> =
        (load > 0).then(|| (duration, "loaded a tile".into())).into_iter().collect();
    let mark = |(ns, text): &(Nanos, _)| Mark {
        at_ns: start_ns + *ns,
        thread: 1,
        text: Clone::clone(text),
    };
    update.marks.extend(marks.iter().map(mark));
    let over_budget = duration > 10 * MILLISECOND;
    let deadlines = Deadlines {
        budget_ns: Some(10 * MILLISECOND),
        late: over_budget.into(),
        ..Deadlines::default()
    };
    update.deadlines.entry(LANE).or_default().merge(&deadlines);
    let level = Level::flat((update.heap.as_ref().unwrap().live_bytes + allocated_bytes) as f64);
    update.heap_history.push(Timed { start_ns, end_ns: start_ns + 20 * MILLISECOND, value: level });
    update.ticks.entry(LANE).or_default().0.push(Tick {
        number,
        start_ns,
        gap_ns: 20 * MILLISECOND,
        wall_offset_us: update.clock.unwrap().wall_offset_us,
        over_budget,
        allocations,
        allocated_bytes,
        usage: Some(Usage {
            cpu_ns: duration - Nanos(load),
            waits: (load > 0).into(),
            ..Usage::default()
        }),
        cycles,
        tree: Tree::new(&nodes, marks),
        ..Tick::default()
    });
}

fn update(second: u64) -> Update {
    let name = |text: &str| Name {
        text: text.into(),
        place: Some("src/main.rs:41".into()),
        ..Name::default()
    };
    let heap = HeapCounts {
        allocations: second * 32,
        allocated_bytes: second * MIB,
        ..HeapCounts::default()
    };
    let cpu_ns = second * 100 * MILLISECOND;
    let mut update = Update {
        at_ns: Time::ZERO + second * SECOND,
        process: Some(Process {
            pid: 4711,
            name: "rover".into(),
            has_probe: true,
            ..Process::default()
        }),
        clock: Some(Clock {
            kind: ClockKind::TimeStampCounter,
            ns_per_cycle: 1.0,
            wall_offset_us: wall_offset_us(),
            scope_overhead: Cycles(12),
        }),
        system: Some(System {
            virtual_bytes: Some(300 * MIB),
            virtual_peak_bytes: Some(320 * MIB),
            resident_bytes: Some((second + 15) * MIB),
            resident_peak_bytes: Some((second + 15) * MIB),
            anonymous_bytes: Some((second + 3) * MIB),
            file_bytes: Some(10 * MIB),
            shared_bytes: Some(2 * MIB),
            runtime_heap_bytes: None,
            cpu_ns: Some(cpu_ns),
        }),
        os_threads: Some(vec![OsThread {
            tid: 4711,
            name: "main".into(),
            cpu_ns,
            load: Some(0.1),
            runnable_share: Some(if second == 10 { 0.4 } else { 0.01 }),
            ..OsThread::default()
        }]),
        names: (0..).zip(NAMES.map(name)).collect(),
        threads: [(1, Thread { name: "main".into(), tid: Some(4711), heap, ..Thread::default() })]
            .into(),
        counters: [
            (6, Counter { unit: Unit::Count, total: second * 50 }),
            (7, Counter { unit: Unit::BusyNanos, total: second * second * 20 * MILLISECOND.0 }),
        ]
        .into(),
        gauges: [(
            8,
            Gauge { unit: Unit::Count, value: GaugeValue::Integer(second as i64 % 8 - 2) },
        )]
        .into(),
        heap: Some(Heap {
            is_known_to_scopes: true,
            sample_interval: 512 << 10,
            live_bytes: second * MIB,
            peak_bytes: 26 * MIB,
            peak_ns: None,
            mapped: None,
            classes: [(15, heap)].into(),
        }),
        ..Update::default()
    };
    (1..=50).for_each(|tick| add_tick(&mut update, (second - 1) * 50 + tick));
    update
}

/// `change` gets each update, one a second, before it is recorded.
pub fn recording(mut change: impl FnMut(&mut Update)) -> TempPath {
    let path = tempfile::NamedTempFile::new().unwrap().into_temp_path();
    let (mut recorder, mut model) = (Recorder::create(&path, true).unwrap(), Model::default());
    for mut update in (1..=SECONDS).map(update) {
        change(&mut update);
        model.apply(&update);
        recorder.write(0, &update, &model).unwrap();
    }
    recorder.end(0, &model).unwrap();
    recorder.flush(Default::default).unwrap();
    path
}

/// After #950 comes a tick that never leaves `plan`.
pub fn hang(update: &mut Update) {
    if update.at_ns.age() == SECONDS * SECOND {
        let open = |name, is_tick| OpenScope {
            name,
            is_tick,
            start_ns: Time::ZERO + (SECONDS - 1) * SECOND,
            may_be_over: false,
        };
        update.threads.get_mut(&1).unwrap().open = vec![open(0, true), open(2, false)];
        update.ticks.clear();
        update.totals.clear();
    }
}

/// Names that are empty, huge, wide or full of control characters.
pub fn awkward_names(update: &mut Update) {
    let huge = "long ".repeat(400);
    let texts = ["日本語の名前🦀", "", "\x1b[2J\x07\r\n\t", &huge, "e\u{301}\u{202e}\u{200d}👩‍🔬ｗ"];
    for (name, text) in update.names.values_mut().zip(texts.iter().cycle()) {
        (name.text, name.place) = ((*text).into(), Some(texts[2].into()));
    }
    update.process.as_mut().unwrap().name = [texts[2], texts[0], &huge].concat().as_str().into();
    update.threads.get_mut(&1).unwrap().name = [texts[0], texts[2]].concat().as_str().into();
    update.marks.iter_mut().for_each(|mark| mark.text = texts[2].into());
}

/// Figures at the ends of their types.
pub fn extreme_figures(update: &mut Update) {
    let second = update.at_ns.0 / SECOND.0;
    let floats = [f64::MIN, f64::NAN, f64::INFINITY, f64::MAX].map(GaugeValue::Float);
    let values = [&floats[..], &[i64::MIN, -5, 0, i64::MAX].map(GaugeValue::Integer)].concat();
    update.gauges.get_mut(&8).unwrap().value = values[second as usize % values.len()];
    update.counters.get_mut(&6).unwrap().total = u64::MAX - (SECONDS - second);
    update
        .heap
        .as_mut()
        .unwrap()
        .classes
        .insert(255, HeapCounts { freed_bytes: u64::MAX, ..HeapCounts::default() });
    for cycles in [0, 30 * 86_400 * SECOND.0, u64::MAX].map(Cycles) {
        count(update, SeriesId { kind: Kind::Scope, name: 4, ..LANE }, cycles, Totals::default());
    }
    let ticks = &mut update.ticks.get_mut(&LANE).unwrap().0;
    (ticks[0].cycles, ticks[1].cycles) =
        (Cycles::ZERO, if second > 15 { Cycles::MAX } else { Cycles(1) });
    let copies = update.ticks[&LANE].clone();
    update.ticks.insert(SeriesId { thread: 9, ..LANE }, copies);
    if second == SECONDS {
        update.at_ns = Time::MAX;
    }
}
