//! Recordings of made-up updates, whole and harmed.

use super::block::{HEADER_BYTES, Header, Kind, MAGIC, Parsed, VERSION};
use super::{Direction, Player, Recorder};
use crate::report::{Report, json};
use crate::target::{Target, TimeRange, player_for};
use anyhow::Result;
use profmon_model::Model;
use profmon_probe::segment::buckets;
use profmon_units::{Cycles, MILLISECOND, Nanos, Time};
use profmon_update::{Clock, Deadlines, Loss, Name, Node, Process, SeriesId, Thread, Tick, Ticks};
use profmon_update::{Totals, Tree, Update};
use std::ops::Range;
use tempfile::NamedTempFile;

const LANE: SeriesId = SeriesId { kind: profmon_update::Kind::Tick, name: 1, thread: 1 };
const UPDATE_NS: Nanos = MILLISECOND.times(200);

/// Every 97th is late.
fn tick(number: u64, per_update: u64) -> Tick {
    let cycles = 10_000 + number.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(17) % 100_000;
    let scope = Node { name: 2, depth: 1, cycles: Cycles(cycles / 2), ..Node::default() };
    Tick {
        number,
        start_ns: Time::ZERO + (number - 1) * UPDATE_NS / per_update,
        over_budget: number.is_multiple_of(97),
        cycles: Cycles(cycles),
        tree: Tree::new(&[scope], Vec::new()),
        ..Tick::default()
    }
}

fn update(index: u64, per_update: u64) -> Update {
    let ticks: Vec<Tick> =
        (1..=per_update).map(|it| tick(index * per_update + it, per_update)).collect();
    let late = ticks.iter().filter(|tick| tick.is_late()).count() as u64;
    let totals = Totals {
        count: per_update,
        cycles: Cycles(index),
        max: Cycles(110_000),
        ..Totals::default()
    };
    let mut update = Update {
        at_ns: Time::ZERO + (index + 1) * UPDATE_NS,
        totals: [(LANE, totals)].into(),
        buckets: [(LANE, [(buckets::index(10_000 + index), per_update)].into_iter().collect())]
            .into(),
        deadlines: [(LANE, Deadlines { late, ..Deadlines::default() })].into(),
        ticks: [(LANE, Ticks(ticks))].into(),
        ..Update::default()
    };
    if index == 0 {
        let name = |text: &str| Name { text: text.into(), ..Name::default() };
        update.process = Some(Process { pid: 7, has_probe: true, ..Process::default() });
        update.clock = Some(Clock {
            ns_per_cycle: 1.0,
            wall_offset_us: 1_800_000_000_000_000,
            ..Clock::default()
        });
        update.names = [(1, name("control")), (2, name("plan"))].into();
        update.threads = [(1, Thread { name: "main".into(), ..Thread::default() })].into();
    }
    update
}

/// The file's bytes, and the recorder's own model at the end.
fn record(updates: u64, per_update: u64) -> (Vec<u8>, Model) {
    let folder = tempfile::tempdir().unwrap();
    let mut recorder = Recorder::create(&folder.path().join("made.pmon"), false).unwrap();
    let mut model = Model::default();
    for update in (0..updates).map(|index| update(index, per_update)) {
        model.apply(&update);
        recorder.write(0, &update, &model).unwrap();
    }
    recorder.end(0, &model).unwrap();
    recorder.flush(Default::default).unwrap();
    (std::fs::read(recorder.path()).unwrap(), model)
}

fn open(bytes: &[u8]) -> Result<Player> {
    let file = NamedTempFile::new()?;
    std::fs::write(&file, bytes)?;
    player_for(file.path(), None)
}

fn blocks(bytes: &[u8]) -> Vec<(Range<usize>, Header)> {
    let mut start = 0;
    let next = || {
        let Parsed::Header(header) = Header::parse(bytes[start..].first_chunk()?) else {
            return None;
        };
        let place = start..start + HEADER_BYTES + header.bytes as usize;
        start = place.end;
        Some((place, header))
    };
    std::iter::from_fn(next).collect()
}

fn plain_content(bytes: &[u8], block: Range<usize>) -> Vec<u8> {
    zstd::decode_all(&bytes[block]).unwrap()
}

/// Rewrites each block with good checksums.
fn resealed(bytes: &[u8], mut change: impl FnMut(&mut Header, &mut Vec<u8>)) -> Vec<u8> {
    let reseal = |(place, mut header): (_, Header)| {
        let mut plain = plain_content(bytes, place);
        change(&mut header, &mut plain);
        header.seal(&plain).unwrap()
    };
    blocks(bytes).into_iter().flat_map(reseal).collect()
}

fn read_through(player: Player) -> (Vec<Tick>, Model) {
    let mut ticks = Vec::new();
    let model = Target::Recording(player).walk(&TimeRange::default(), |_, update| {
        ticks.extend(update.ticks.values().flat_map(|ticks| ticks.0.clone()));
        Ok(())
    });
    (ticks, model.unwrap())
}

fn report(model: &Model) -> String {
    json::pretty(&Report::of(model)).unwrap()
}

#[test]
fn the_checkpoints_before_the_last_take_a_small_part_of_a_file_of_any_length() {
    for updates in [60, 120, 240] {
        let (bytes, _) = record(updates, 100);
        let checkpoints = blocks(&bytes).into_iter().filter(|(_, it)| it.kind == Kind::Checkpoint);
        let mut sizes: Vec<usize> = checkpoints.map(|(place, _)| place.len()).collect();
        sizes.pop().expect("a file ends with a checkpoint");
        assert!(sizes.iter().sum::<usize>() <= bytes.len() / 12, "{sizes:?} of {}", bytes.len());
    }
}

#[test]
fn the_report_is_the_live_one_by_every_way_through_the_file() {
    let (bytes, live) = record(300, 100);
    assert!(blocks(&bytes).iter().filter(|(_, it)| it.kind == Kind::Checkpoint).count() > 1);
    let mut player = open(&bytes).unwrap();
    assert_eq!(report(&player.last_model().unwrap()), report(&live));
    assert_eq!(report(&player.seek(Time::MAX).unwrap()), report(&live));
    assert_eq!(
        report(&player.seek(Time::ZERO + 200 * UPDATE_NS).unwrap()),
        report(&record(200, 100).1)
    );
    assert_eq!(report(&read_through(player).1), report(&live));
}

#[test]
fn every_recorded_tick_can_be_found_from_either_side() {
    let player = open(&record(400, 5).0).unwrap();
    for wanted in (1..=2000).map(|number| tick(number, 5)) {
        for direction in [Direction::Forward, Direction::Back] {
            let is_it = |tick: &Tick| tick.number == wanted.number;
            let found = player.find_tick(LANE, wanted.start_ns, direction, wanted.is_late(), is_it);
            assert_eq!(found.unwrap().as_ref(), Some(&wanted));
        }
    }
}

#[test]
fn a_file_cut_at_any_length_has_all_its_whole_blocks_and_a_note() {
    let (bytes, _) = record(12, 3);
    let blocks = blocks(&bytes);
    for length in 0..bytes.len() {
        let last_whole = blocks.iter().rfind(|(place, _)| place.end <= length);
        match (open(&bytes[..length]), last_whole) {
            (Ok(mut player), Some((_, header))) => {
                let model = player.last_model().unwrap();
                assert_eq!(model.totals[&LANE].count, header.until_ns / UPDATE_NS.0 * 3);
                assert!(model.process.notes[0].raw().contains("was not closed"));
                assert!(model.lost.is_empty(), "a cut at {length} is taken for damage");
            }
            (Err(error), None) => {
                let expected = if length == 0 { "is empty" } else { "no whole block" };
                assert!(error.to_string().contains(expected), "{error}");
            }
            _ => panic!("a cut at {length} opens wrongly"),
        }
    }
}

#[test]
fn damage_costs_only_its_block_and_is_reported() {
    type Harm = fn(&mut Vec<u8>, Range<usize>);
    let (bytes, _) = record(30, 20);
    let harms: [Harm; 5] = [
        |bytes, block| bytes[block.start + MAGIC.len()] ^= 2,
        |bytes, block| bytes[block.end - 1] ^= 1,
        |bytes, block| bytes[block].fill(0),
        |bytes, block| drop(bytes.drain(block.start + HEADER_BYTES + 1..block.end)),
        |bytes, block| drop(bytes.splice(block.end - 1..block.end - 1, MAGIC.repeat(9))),
    ];
    let mut from_ns = 0;
    for (place, header) in blocks(&bytes).into_iter().filter(|(_, it)| it.kind != Kind::End) {
        let harmed_ns = std::mem::replace(&mut from_ns, header.until_ns)..header.until_ns;
        let all = (1..=600).map(|number| tick(number, 20));
        let others: Vec<Tick> = all.filter(|tick| !harmed_ns.contains(&tick.start_ns.0)).collect();
        for (index, harm) in harms.iter().enumerate() {
            let mut harmed = bytes.clone();
            harm(&mut harmed, place.clone());
            let mut player = open(&harmed).unwrap();
            let last = player.last_model().unwrap();
            let (ticks, walked) = read_through(player);
            assert!(ticks == others, "harm {index} to {header:?}");
            assert_eq!(last.totals[&LANE].count, 600);
            for model in [last, walked] {
                assert_eq!(model.lost[&Loss::DamagedBlocks], 1, "harm {index} to {header:?}");
                assert_eq!(model.lane_name(LANE), "control on main");
            }
        }
    }
}

#[test]
fn a_later_version_gets_a_message_with_both_versions() {
    let (mut bytes, _) = record(1, 1);
    bytes[MAGIC.len()] = 99;
    let checksum = crc32fast::hash(&bytes[..HEADER_BYTES - 4]);
    bytes[HEADER_BYTES - 4..HEADER_BYTES].copy_from_slice(&checksum.to_le_bytes());
    let message = format!("{:#}", open(&bytes).err().unwrap());
    assert!(message.contains("version 99") && message.contains(&format!("version {VERSION};")));
}

#[test]
fn a_file_with_unknown_fields_and_unknown_kinds_of_block_shows_the_rest() {
    let (bytes, live) = record(12, 3);
    // Field 2 holds the updates. A second occurrence adds to it, here a string with the tag 900.
    let grown = resealed(&bytes, |_, plain| plain.extend(b"\x12\x06\xa2\x38\x03new"));
    let later = Header { kind: Kind::Unknown, ..Header::default() }.seal(b"anything").unwrap();
    let mut player = open(&[later.clone(), grown, later].concat()).unwrap();
    assert_eq!(report(&player.last_model().unwrap()), report(&live));
    assert_eq!(report(&read_through(player).1), report(&live));
}

#[test]
fn a_tree_that_does_not_decode_is_counted_as_damage() {
    let (bytes, _) = record(12, 3);
    let tree = tick(10, 3).tree;
    let harmed = resealed(&bytes, |header, plain| {
        let place = memchr::memmem::find(plain, tree.packed());
        if let Some(place) = place.filter(|_| header.kind == Kind::Updates) {
            plain[place + 2] = 100;
        }
    });
    let (ticks, model) = read_through(open(&harmed).unwrap());
    assert_eq!((ticks.len(), model.lost[&Loss::DamagedBlocks]), (27, 1));
    assert!(ticks.iter().all(|tick| tick.tree.scopes(model.clock).len() == 1));
}

#[test]
fn an_idle_process_gets_fewer_blocks_and_its_first_news_is_written_in_time() {
    let file = NamedTempFile::new().unwrap();
    let (mut recorder, mut model) =
        (Recorder::create(file.path(), true).unwrap(), Model::default());
    for index in 0..=14 {
        let idle = Update { at_ns: Time::ZERO + (index + 1) * UPDATE_NS, ..Update::default() };
        let lost = [(Loss::Names, 1)].into_iter().filter(|_| index == 11).collect();
        let update = if index == 0 { update(0, 1) } else { Update { lost, ..idle } };
        model.apply(&update);
        recorder.write(0, &update, &model).unwrap();
    }
    recorder.flush(Default::default).unwrap();
    let blocks = blocks(&std::fs::read(file).unwrap());
    let ends: Vec<u64> = blocks.iter().map(|(_, it)| it.until_ns / UPDATE_NS.0 - 1).collect();
    assert_eq!(ends, [0, 5, 10, 13]);
}

#[test]
fn the_headers_alone_give_the_wall_times() {
    let (bytes, live) = record(12, 3);
    let player = open(&bytes).unwrap();
    let [first, last] = [1, 12].map(|it| live.clock.wall_time(Time::ZERO + it * UPDATE_NS));
    assert_eq!(player.wall_times(), Some(first..=last));
}

#[test]
fn zstd_reads_the_whole_file() {
    let (bytes, _) = record(12, 3);
    let plain: usize = blocks(&bytes).into_iter().map(|it| plain_content(&bytes, it.0).len()).sum();
    assert_eq!(zstd::decode_all(bytes.as_slice()).unwrap().len(), plain);
}
