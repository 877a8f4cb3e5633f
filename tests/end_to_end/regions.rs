//! Memory regions, against known answers.

use crate::command::output_of;
use crate::program::Program;
use profmon::target::{Target, TimeRange};
use profmon_model::Model;
use profmon_update::{Loss, RegionPoint};

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;

fn model() -> Model {
    let program = Program::start("regions", &[]);
    Target::open(&program.pid, None).unwrap().model(&TimeRange::default()).unwrap()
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
        // The margin allows for the stack that ordinary calls take.
        let found = peak(&points(&model, name));
        assert!((right..right + 12 * KIB).contains(&found), "{name}: {found}");
    }
}

#[test]
fn a_point_comes_after_16_kib_or_10_ms_and_at_the_finish() {
    let model = model();
    // Every second step of 10 KiB records a point. On a busy machine, elapsed time adds a few more.
    assert!((50..75).contains(&points(&model, "steps").len()));
    assert!((6..=11).contains(&points(&model, "slow").len()));
}

#[test]
fn a_reset_begins_time_and_use_anew() {
    let points = points(&model(), "reset");
    let parts: Vec<_> = points.chunk_by(|left, right| left.start_ns == right.start_ns).collect();
    assert_eq!(parts.iter().map(|part| peak(part) / MIB).collect::<Vec<_>>(), [7, 2]);
    assert!((parts[1][0].start_ns - parts[0][0].start_ns).0 >= 50_000_000);
}

#[test]
fn a_ninth_open_region_is_counted_as_lost() {
    assert_eq!(model().lost[&Loss::Regions], 1);
}

#[test]
fn sqlplot_has_each_region_as_a_func_with_its_own_time() {
    let program = Program::start("regions", &[]);
    let text = output_of(&["export", &program.pid, "--format", "sqlplot"]);
    let point = |line: &str| {
        let (seconds, bytes) =
            line.strip_prefix("RESULT\tfunc=reset\tts=")?.split_once("\tmem=")?;
        Some((seconds.parse::<f64>().unwrap(), bytes.parse::<u64>().unwrap() / MIB))
    };
    let points: Vec<_> = text.lines().filter_map(point).collect();
    assert_eq!(points.iter().map(|point| point.1).max(), Some(7));
    assert!(!points.is_sorted_by_key(|point| point.0), "{points:?}");
}
