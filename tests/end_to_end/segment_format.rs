//! A segment from a newer or an older probe opens, and nothing in a segment can harm its host.

use crate::command::{named, report};
use crate::program::{Program, path_of, segments_of};
use profmon_probe::segment::{
    self, Extension, Header, Lane, LateStarts, List, Listed, Outliers, Site, View, Word, records,
};
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use serde_json::Value;
use std::os::unix::fs::FileExt;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const UNKNOWN: u64 = 0xdead_beef_dead_beef;

/// A copy of a real segment, which a test edits into what another probe would have written.
struct Copy(Vec<AtomicU64>);

impl Copy {
    fn of_specimen() -> Self {
        let mut command = Command::new(path_of("specimen"));
        let mut program = Program::spawn(command.env("PROFMON_SIZE", "2MiB").stderr(Stdio::null()));
        program.line();
        let bytes = std::fs::read(&segments_of(&program.pid)[0]).unwrap();
        Self(bytes.as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word).into()).collect())
    }

    fn view(&self) -> View<'_> {
        View::new(&self.0).unwrap()
    }

    fn words(&self, offset: u64, bytes: usize) -> Vec<u64> {
        self.0[offset as usize / 8..][..bytes / 8].iter().map(|word| word.load(Relaxed)).collect()
    }

    /// Returns the offset of a new block with these words.
    fn add_block(&self, words: &[u64]) -> u64 {
        let offset = self.view().header().used.add(size_of_val(words).next_multiple_of(64) as u64);
        for (place, &word) in self.0[offset as usize / 8..].iter().zip(words) {
            place.store(word, Relaxed);
        }
        offset
    }

    fn listed<T: Listed>(&self, list: List) -> Vec<&T> {
        let newest = self.view().block(self.view().header().lists[list as usize].get());
        let previous = |block: &&T| self.view().block(block.link().previous());
        std::iter::successors(newest, previous).collect()
    }

    /// Appends two unknown words to a block by moving it. Returns its old and its new offset.
    fn grow<T: Listed>(&self, block: &T, trailing_words: usize) -> (u64, u64) {
        let (offset, size) = (self.view().offset_of(block), block.link().stated_size());
        let trailing = self.words(offset + size as u64, trailing_words * 8);
        let moved =
            self.add_block(&[self.words(offset, size), vec![UNKNOWN; 2], trailing].concat());
        self.view().block::<T>(moved).unwrap().link().set(block.link().previous(), size + 16);
        (offset, moved)
    }

    /// Grows every block of a list. Returns their old and their new offsets.
    fn grow_all<T: Listed>(&self, list: List, trailing_words: fn(&T) -> usize) -> Vec<(u64, u64)> {
        let head = &self.view().header().lists[list as usize];
        let blocks = self.listed::<T>(list);
        assert!(!blocks.is_empty(), "{list:?}");
        head.set(0);
        let grow = |block: &T| {
            block.link().set(head.get(), block.link().stated_size());
            let (old, new) = self.grow(block, trailing_words(block));
            head.set(new);
            (old, new)
        };
        blocks.into_iter().rev().map(grow).collect()
    }

    /// Gives the head of each tick in a ring two more words, behind the one that is known.
    fn grow_ticks(&self, ring: &Word) {
        let Some(old) = self.view().ring(ring.get()) else { return };
        let capacity = old.words.len() * 3 / 2;
        ring.set(self.add_block(&[vec![capacity as u64], vec![0; 3 + capacity]].concat()));
        for record in old.read(&mut 0, &mut Vec::new()) {
            let added = (record[0] >> 4 & 15) as usize;
            let (head, rest) = record.split_at(records::Tick::WORDS + added);
            let mut head = head.to_vec();
            head.resize(records::Tick::WORDS + 1, 0);
            head[0] = head[0] & !0xf0 | 3 << 4;
            assert!(self.view().ring(ring.get()).unwrap().push(&head, &[UNKNOWN; 2], rest));
        }
    }

    fn report(&self) -> Value {
        let file = tempfile::NamedTempFile::new().unwrap();
        let bytes: Vec<u8> = self.0.iter().flat_map(|it| it.load(Relaxed).to_ne_bytes()).collect();
        std::fs::write(&file, bytes).unwrap();
        report(file.path().to_str().unwrap())
    }
}

#[test]
fn fields_lists_and_features_of_a_newer_probe_are_passed_over() {
    let copy = Copy::of_specimen();
    let before = copy.report();
    assert!(before["heap"]["sites"][0]["stack"][0].is_string());
    assert!(named(&before["ticks"], "poll")["slowest"][0].is_object());
    for lane in copy.listed::<Lane>(List::Lanes) {
        let starts = &copy.view().extension::<LateStarts>(lane).unwrap().kept;
        let outliers = &copy.view().extension::<Outliers>(lane).unwrap().kept;
        let rings = [&lane.recent].into_iter().chain(&lane.kept).chain(starts).chain(outliers);
        rings.for_each(|ring| copy.grow_ticks(ring));
    }
    copy.grow_all::<Lane>(List::Lanes, |_| 0);
    copy.grow_all::<segment::NameBlock>(List::Names, |_| 0);
    copy.grow_all::<segment::Thread>(List::Threads, |_| 0);
    copy.grow_all::<segment::Series>(List::Scopes, |_| 0);
    copy.grow_all::<segment::IntervalBlock>(List::Intervals, |_| 0);
    copy.grow_all::<segment::CounterBlock>(List::Counters, |_| 0);
    copy.grow_all::<segment::GaugeBlock>(List::Gauges, |_| 0);
    copy.grow_all::<segment::Samples>(List::Samples, |_| 0);
    let sites = copy.grow_all::<Site>(List::Sites, |site| site.depth.get() as usize);
    for sample in copy.listed::<segment::Samples>(List::Samples).iter().flat_map(|it| &it.samples) {
        let moved = sites.iter().find(|(old, _)| *old == sample.site.get());
        sample.site.set(moved.map_or(0, |(_, new)| *new));
    }
    let header = copy.view().header();
    header.features.add(1 << 63);
    header.lists[15].set(copy.add_block(&[64 << 32, UNKNOWN]));
    assert_eq!(copy.report(), before);
}

#[test]
fn extensions_that_an_older_probe_lacks_are_empty() {
    let copy = Copy::of_specimen();
    let mut before = copy.report();
    let has_lateness = |lane: &Value| !lane["late_by_max_ns"].is_null();
    assert!(before["ticks"].as_array().unwrap().iter().any(has_lateness));
    for lane in copy.listed::<Lane>(List::Lanes) {
        lane.link().set(lane.link().previous(), size_of::<Lane>());
        // Behind the block's end lies whatever came next.
        let first = (copy.view().offset_of(lane) as usize + LateStarts::OFFSET) / 8;
        let behind = &copy.0[first..][..(Outliers::END - LateStarts::OFFSET) / 8];
        for word in behind {
            word.store(UNKNOWN, Relaxed);
        }
    }
    for lane in before["ticks"].as_array_mut().unwrap() {
        for figure in ["p50", "p99", "p999", "max"] {
            lane[format!("late_by_{figure}_ns")].take();
        }
    }
    assert_eq!(copy.report(), before);
}

/// A host that has paused with ticks and scopes open, its segment, and the words in use there.
fn paused_host() -> (Program, std::fs::File, Vec<u64>) {
    let host = Program::start("host", &["scribbled"]);
    let file = std::fs::File::options().read(true).write(true).open(&segments_of(&host.pid)[0]);
    let (file, mut used) = (file.unwrap(), [0; 8]);
    file.read_exact_at(&mut used, std::mem::offset_of!(Header, used) as u64).unwrap();
    let mut bytes = vec![0; u64::from_ne_bytes(used) as usize];
    file.read_exact_at(&mut bytes, 0).unwrap();
    (host, file, bytes.as_chunks().0.iter().copied().map(u64::from_ne_bytes).collect())
}

#[test]
fn a_segment_holds_no_address_of_its_process() {
    let (host, _, words) = paused_host();
    let maps = std::fs::read_to_string(format!("/proc/{}/maps", host.pid)).unwrap();
    let range = |line: &str| {
        let (start, end) = line.split_once(' ').unwrap().0.split_once('-').unwrap();
        u64::from_str_radix(start, 16).unwrap()..u64::from_str_radix(end, 16).unwrap()
    };
    let wanted = maps.lines().filter(|it| it.contains("/dev/shm") || it.contains("[stack]"));
    let ranges: Vec<_> = wanted.map(range).collect();
    assert!(ranges.len() >= 2);
    assert_eq!(words.iter().find(|word| ranges.iter().any(|it| it.contains(word))), None);
}

#[test]
fn a_host_runs_on_when_its_open_frames_and_its_offsets_are_overwritten() {
    let mut random = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
    for round in 0..12 {
        let (mut host, file, words) = paused_host();
        let garbage = |_| match round % 4 {
            0 => 0,
            1 => u64::MAX,
            2 => random.next_u64(),
            _ => random.next_u64() >> (random.next_u32() % 64),
        };
        let header_bytes = size_of::<Header>();
        let garbage = (header_bytes / 8..words.len()).map(garbage).flat_map(u64::to_ne_bytes);
        file.write_all_at(&garbage.collect::<Vec<u8>>(), header_bytes as u64).unwrap();
        assert_eq!(host.step(""), "done", "round {round}");
        assert!(host.finish().success(), "round {round}");
    }
}
