//! What the monitor reads is what the program did.

use crate::command::{named, number, wait_for};
use crate::program::Program;
use profmon::source::ProcessReader;
use profmon_model::Model;
use profmon_update::{Track, Update};
use serde_json::json;

pub fn watch(pid: &str) -> ProcessReader {
    ProcessReader::of_process(pid.parse().unwrap()).unwrap().unwrap()
}

#[test]
fn counts_are_exact_under_many_threads() {
    let report = Program::start("crowd", &[]).report();
    let lanes = report["ticks"].as_array().unwrap();
    assert_eq!(lanes.iter().map(|lane| number(&lane["count"])).collect::<Vec<_>>(), [2000; 32]);
    let (step, wait) = (named(&report["scopes"], "step"), named(&report["intervals"], "wait"));
    assert_eq!([&step["count"], &step["allocations"]], [192_000, 192_000]);
    assert_eq!(step["allocated_bytes"], 19_200_000);
    assert_eq!([&wait["count"], &wait["elements"]], [64_000, 320_000]);
    assert_eq!(named(&report["counters"], "jobs")["total"], 64_000);
    assert_eq!(named(&report["gauges"], "balance")["value"], 128_000);
    assert_eq!(named(&report["gauges"], "halves")["value"], json!(32_000.0));
    assert!(report["dropped"].as_object().unwrap().values().all(|count| count == 0), "{report}");
}

#[test]
fn a_buffer_that_was_freed_at_once_is_one_spike_in_the_history_from_before_the_attach() {
    let rover = Program::start("rover", &[]);
    let mut model = Model::default();
    model.apply(&watch(&rover.pid).read().unwrap());
    let spans = model.tracks.entries(Track::Heap);
    let spikes: Vec<_> = spans.iter().filter(|span| span.value.high > 1e6).collect();
    assert!(spikes.iter().all(|span| span.value.high as u64 >> 20 == 64), "{spikes:?}");
    // Its allocation and its free may fall into two slots.
    assert!((1..=3).contains(&spikes.len()), "{spans:?}");
    assert!(spans.last().unwrap().value.high < 1e6);
}

/// Checks the ticks and marks of the program `busy`, and returns how many ticks there are.
pub fn assert_untorn(model: &Model, update: &Update) -> usize {
    let ticks = update.ticks.values().flat_map(|ticks| &ticks.0);
    for tick in ticks.clone() {
        let (scopes, number) = (tick.tree.scopes(model.clock), tick.number);
        let names: Vec<_> = scopes.iter().map(|scope| model.name(scope.name).to_string()).collect();
        assert_eq!(names, vec![format!("scope-{}", number % 5); number as usize % 7 + 1]);
        let last = scopes.last().unwrap();
        assert!(last.start_ns + last.duration_ns <= model.clock.ns(tick.cycles), "{tick:?}");
        let marks: Vec<_> = tick.tree.marks().iter().map(|mark| mark.1.to_string()).collect();
        let mark = (number % 64 == 0).then(|| format!("{number} {number} {number}"));
        assert_eq!(marks, Vec::from_iter(mark));
        assert_eq!(tick.allocated_bytes, if number % 64 == 0 { 100_000 } else { 0 });
    }
    for mark in &update.marks {
        let words: Vec<&str> = mark.text.raw().split(' ').collect();
        assert_eq!(words, [words[0]; 3]);
    }
    ticks.count()
}

#[test]
fn no_record_is_torn_while_writers_run_flat_out() {
    let busy = Program::start("busy", &[]);
    let (mut watch, mut model) = (watch(&busy.pid), Model::default());
    let (mut reads, mut ticks) = (0, 0);
    wait_for("writers that overtake the reader", || {
        let update = watch.read().unwrap();
        model.apply(&update);
        (reads, ticks) = (reads + 1, ticks + assert_untorn(&model, &update));
        let overwritten = model.lost[&profmon_update::Loss::OverwrittenTicks];
        (reads >= 20 && ticks >= 50_000 && overwritten > 0).then_some(())
    });
}
