//! The monitor believes no byte of a segment, a recording or a file of budgets.

mod readers;

use crate::command::{error_of, output_of, report};
use crate::exactness::watch;
use crate::host::finds;
use crate::program::{Program, path_of, segments_of};
use crate::recording::record;
use profmon::recording::{Header, Recorder};
use profmon::report::Report;
use profmon_model::Model;
use profmon_probe::segment::{self, Lane, List};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use readers::{EDIT_BYTES, Segment, file_of, read_budgets, read_recording, unseal};
use std::mem::offset_of;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use tempfile::NamedTempFile;

struct Specimen {
    segment: Vec<u8>,
    unsealed_recording: Vec<u8>,
}

static SPECIMEN: LazyLock<Specimen> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    let (copy, file) = (folder.path().join("specimen"), folder.path().join("specimen.pmon"));
    // Without its executable no case spends time on symbols.
    crate::isolation::run(&format!("cp '{}' '{}'", path_of("specimen").display(), copy.display()));
    let mut command = Command::new(&copy);
    // Printing a backtrace is slow, and its stack samples would be most of the recording.
    command.env("RUST_BACKTRACE", "0").env("PROFMON_SIZE", "1MiB");
    let mut program = Program::spawn(command.stderr(Stdio::null()));
    program.line();
    let mut recorder = record(&program.pid, &file);
    let segment = std::fs::File::open(&segments_of(&program.pid)[0]).unwrap();
    assert!(!program.finish().success() && recorder.finish().success());
    let mut bytes = vec![0; 1 << 20];
    segment.read_exact_at(&mut bytes, 0).unwrap();
    let unsealed_recording = unseal(&std::fs::read(file).unwrap());
    // The fuzz targets use the same specimens as their seeds.
    if let Some(folder) = std::env::var_os("PROFMON_TEST_SPECIMENS").map(PathBuf::from) {
        std::fs::write(folder.join("segment"), &bytes).unwrap();
        std::fs::write(folder.join("recording"), &unsealed_recording).unwrap();
    }
    Specimen { segment: bytes, unsealed_recording }
});

static SEGMENT: LazyLock<Segment> = LazyLock::new(|| Segment::new(SPECIMEN.segment.clone()));
static MODEL: LazyLock<Model> = LazyLock::new(|| SEGMENT.read_with(&[]).unwrap());
/// An unsealed recording with stack samples and an explained stall.
static OBSERVED: LazyLock<Vec<u8>> = LazyLock::new(|| {
    unseal(include_bytes!(
        "../../fixtures/v2-watch/box/incidents/2026-12-31T064504.404Z-late-night_loop.pmon"
    ))
});

#[test]
fn unharmed_the_specimens_reach_every_part_of_a_report() {
    let recorded = Report::of(&read_recording(&SPECIMEN.unsealed_recording).unwrap());
    for report in [&Report::of(&MODEL), &recorded] {
        let report = serde_json::to_value(report).unwrap();
        for list in ["regions", "counters", "gauges", "scopes", "intervals", "ticks", "marks"] {
            assert!(report[list][0].is_object(), "{list}");
        }
        assert!(report["heap"]["sites"][0].is_object() && finds(&report, "panicked in"));
        assert_eq!(report["dropped"]["trees"], 0, "a region leaves room for the lanes");
    }
    let observed = serde_json::to_value(Report::of(&read_recording(&OBSERVED).unwrap())).unwrap();
    assert!(observed["functions"][0].is_object() && finds(&observed, "in append_to_journal"));
    assert!(read_budgets(b"scope.plan.count == 7", &MODEL).unwrap().contains("0 of 1 budget"));
}

/// Bytes that mean something as varints, in place of up to two others.
fn splice() -> impl Strategy<Value = (Index, usize, Vec<u8>)> {
    let huge = [[0xff; 9].as_slice(), &[1]].concat();
    let bytes = prop_oneof![any::<u8>().prop_map(|byte| vec![byte]), Just(huge), Just(vec![0])];
    (any::<Index>(), prop_oneof![4 => Just(1), 1 => 0..3_usize], bytes)
}

fn spliced(bytes: &[u8], splices: Vec<(Index, usize, Vec<u8>)>) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    for (at, replaced, new) in splices {
        let at = at.index(bytes.len() - replaced);
        bytes.splice(at..at + replaced, new);
    }
    bytes
}

proptest! {
    // `PROPTEST_CASES` sets the number of cases.
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_time: 10_000,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_edit_of_a_segment_makes_the_monitor_panic(
        edits in prop::collection::vec(any::<[u8; EDIT_BYTES]>(), 1..100),
    ) {
        let _ = SEGMENT.read_with(edits.as_flattened());
    }

    #[test]
    fn no_edit_of_a_recording_makes_the_monitor_panic(
        splices in prop::collection::vec(splice(), 1..4),
    ) {
        let _ = read_recording(&spliced(&SPECIMEN.unsealed_recording, splices));
    }

    #[test]
    fn no_edit_of_what_the_observer_recorded_makes_the_monitor_panic(
        splices in prop::collection::vec(splice(), 1..4),
    ) {
        let _ = read_recording(&spliced(&OBSERVED, splices));
    }

    #[test]
    fn any_budget_gets_a_verdict_or_a_message_that_is_plain_text(
        file in "((scope|tick|heap|gauge|counter|interval|.)\\.(plan|control|load|.{0,3})\
                 (\\.(p99|max|count|.))? ?[<>=≤!]{0,2} ?-?[0-9._e]{0,25} ?(ms|µs|GiB|k|.{0,2})\
                 (#.)?[\r\n]){1,3}",
    ) {
        let text = read_budgets(file.as_bytes(), &MODEL).unwrap_or_else(|it| format!("{it:#}"));
        prop_assert!(!text.is_empty() && !text.contains(|it: char| it.is_control() && it != '\n'));
    }
}

fn word_at(offset: usize) -> usize {
    u64::from_ne_bytes(*SPECIMEN.segment[offset..].first_chunk().unwrap()) as usize
}

/// The specimen in a sparse file of `size` bytes, with these words changed.
fn forged(size: u64, words: &[(usize, u64)]) -> NamedTempFile {
    let file = file_of(&SPECIMEN.segment);
    file.as_file().set_len(size).unwrap();
    for (offset, word) in words {
        file.as_file().write_all_at(&word.to_ne_bytes(), *offset as u64).unwrap();
    }
    file
}

fn refusal_of(file: &NamedTempFile) -> String {
    error_of(&["report", file.path().to_str().unwrap()])
}

#[test]
fn a_segment_of_a_later_version_gets_a_message_with_both_versions_and_the_remedy() {
    let message = refusal_of(&forged(1 << 20, &[(offset_of!(segment::Header, version), 99)]));
    let versions = format!("version 99, and this profmon reads up to version {}", segment::VERSION);
    assert!(message.contains(&versions) && message.contains("install a newer"), "{message}");
}

#[test]
fn a_segment_that_is_short_huge_or_hollow_is_refused() {
    let used = offset_of!(segment::Header, used);
    assert!(refusal_of(&forged(4096, &[])).contains("cut short"));
    assert!(refusal_of(&forged(1 << 20, &[(used, u64::MAX)])).contains("cut short"));
    assert!(refusal_of(&forged(1 << 40, &[])).contains("too large"));
    assert!(refusal_of(&forged(4 << 30, &[(used, 4 << 30)])).contains("holds almost none"));
}

#[test]
fn a_ring_of_a_huge_length_is_left_out_with_a_note() {
    let lane = word_at(offset_of!(segment::Header, lists) + List::Lanes as usize * 8);
    let ring = word_at(lane + offset_of!(Lane, recent));
    for capacity in [7 << 20, u64::MAX] {
        let used = (offset_of!(segment::Header, used), 60 << 20);
        let file = forged(60 << 20, &[used, (ring, capacity), (ring + 16, 7 << 20)]);
        let report = report(file.path().to_str().unwrap());
        assert!(finds(&report, "is damaged") && report["counters"][0]["total"] == 700, "{report}");
    }
}

#[test]
fn a_segment_that_shrinks_under_the_monitor_is_refused() {
    for size in [0, 4096, 20_000] {
        let victim = Program::start("victim", &[]);
        let mut watch = watch(&victim.pid);
        watch.set_fidelity(profmon::follow::Pace::EveryTick.fidelity());
        watch.read().unwrap();
        let file = std::fs::File::options().write(true).open(&segments_of(&victim.pid)[0]);
        file.unwrap().set_len(size).unwrap();
        assert!(watch.read().unwrap_err().to_string().contains("short while it was read"));
    }
}

/// A block with good checksums around any content.
fn block_around(content: &[u8]) -> Vec<u8> {
    let (bytes, checksum) = (content.len() as u32, crc32fast::hash(content));
    [&Header { bytes, checksum, ..Header::default() }.encode(), content].concat()
}

#[test]
fn a_decompression_bomb_is_refused_whatever_size_it_admits_to() {
    // A list of 60 million empty updates, which would take gigabytes.
    let mut plain = b"\x0a\x80\x80\x80\x1e".to_vec();
    plain.resize(plain.len() + (60 << 20), 0);
    let bomb = zstd::bulk::compress(&plain, 1).unwrap();
    let size = memchr::memmem::find(&bomb, &(plain.len() as u32).to_le_bytes()).unwrap();
    for (plain_bytes, reason) in
        [(61 << 20, "would unpack to"), (1000, "did not write"), (u32::MAX, "would unpack to")]
    {
        let mut bomb = bomb.clone();
        bomb[size..size + 4].copy_from_slice(&plain_bytes.to_le_bytes());
        let message = refusal_of(&file_of(&block_around(&bomb)));
        assert!(message.contains(reason), "{message}");
    }
    let padded = Header::default().seal(&plain).unwrap();
    assert!(refusal_of(&file_of(&padded)).contains("too many items"));
}

#[test]
fn a_block_of_our_own_opens_however_well_it_compresses() {
    let mut update = profmon_update::Update::default();
    update.process.get_or_insert_default().name = "x".repeat(1 << 20).as_str().into();
    let file = NamedTempFile::new().unwrap();
    let mut recorder = Recorder::create(file.path(), true).unwrap();
    recorder.write(0, &update, &profmon_model::Model::default()).unwrap();
    recorder.flush(Default::default).unwrap();
    assert!(output_of(&["report", file.path().to_str().unwrap()]).starts_with("xxx"));
}
