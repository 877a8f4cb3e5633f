//! Memory regions, against known answers.

use crate::program::Program;
use profmon::model::Model;
use profmon::target::{Between, Target};
use profmon::update::{Loss, RegionPoint};

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;

fn model() -> Model {
    let program = Program::start("regions", &[]);
    Target::open(&program.pid, None).unwrap().model(&Between::default()).unwrap()
}

fn points(model: &Model, name: &str) -> Vec<RegionPoint> {
    model.region_points.iter().filter(|it| model.name(it.name).raw() == name).copied().collect()
}

fn peak(points: &[RegionPoint]) -> u64 {
    points.iter().map(|point| point.bytes).max().unwrap()
}

#[test]
fn use_is_the_heap_above_the_baseline_plus_the_stack_below_it() {
    let model = model();
    for (name, right) in [
        ("above the baseline", 3 * MIB),
        ("below the baseline", 0),
        ("stack", 1000 * KIB),
        ("other thread", 5 * MIB),
        ("small spike", 12 * KIB),
    ] {
        // The rest is the stack of ordinary calls.
        let found = peak(&points(&model, name));
        assert!((right..right + 12 * KIB).contains(&found), "{name}: {found}");
    }
}

#[test]
fn a_point_comes_after_16_kib_or_10_ms_and_at_the_finish() {
    let model = model();
    // Every second step of 10 KiB gives one. On a busy machine time gives a few more.
    assert!((50..75).contains(&points(&model, "steps").len()));
    assert!((6..=11).contains(&points(&model, "slow").len()));
}

#[test]
fn a_reset_begins_time_and_use_anew() {
    let points = points(&model(), "reset");
    let parts: Vec<_> = points.chunk_by(|left, right| left.start_ns == right.start_ns).collect();
    assert_eq!(parts.iter().map(|part| peak(part) / MIB).collect::<Vec<_>>(), [7, 2]);
    assert!(parts[1][0].start_ns - parts[0][0].start_ns >= 50_000_000);
}

#[test]
fn a_ninth_open_region_is_counted_as_lost() {
    assert_eq!(model().lost[&Loss::Regions], 1);
}
