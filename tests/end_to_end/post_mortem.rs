//! What is left of a process that has died.

use crate::command::{error_of, named, number, output_of, report};
use crate::exactness::assert_untorn;
use crate::isolation::{isolated, isolated_if_possible};
use crate::program::{Program, segments_of};
use profmon::report::Report;
use profmon::target::reader_for;
use profmon_model::Model;
use profmon_units::Time;
use profmon_update::{Kind, State, Track};
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use serde_json::Value;
use std::time::Duration;

/// Ends the program `victim` in one of its own ways, or by "kill".
pub fn dead_victim(way: &str) -> Program {
    let mut victim = Program::start("victim", &[way]);
    if way == "kill" {
        victim.kill();
    }
    victim.finish();
    victim
}

/// What `profmon ls` says after the pid, in each row that has it.
pub fn listed(pid: &str) -> Vec<String> {
    let rest = |row: &str| Some(row.trim_start().strip_prefix(pid)?.strip_prefix(' ')?.to_owned());
    output_of(&["ls"]).lines().filter_map(rest).collect()
}

/// Returns what is open on a thread, such as `control #21 › plan`.
pub fn open_on(report: &Value, thread: &str) -> String {
    let open = named(&report["threads"], thread)["open"].as_array().unwrap().iter().map(|scope| {
        let name = scope["name"].as_str().unwrap();
        scope["tick"].as_u64().map_or(name.to_owned(), |number| format!("{name} #{number}"))
    });
    open.collect::<Vec<_>>().join(" › ")
}

fn assert_tells_the_end(way: &str, state: &str, ended_ticks: u64, finding: &str) {
    let victim = dead_victim(way);
    assert!(matches!(&listed(&victim.pid)[..], [row] if row.contains("dead")));
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("victim.pmon").display().to_string();
    output_of(&["record", &victim.pid, "-o", &file]);
    let segment = segments_of(&victim.pid)[0].display().to_string();
    for target in [&victim.pid, "victim", &segment, &file] {
        let report = report(target);
        assert_eq!([&report["process"]["name"], &report["process"]["state"]], ["victim", state]);
        assert_eq!(open_on(&report, "main"), "control #21 › plan › load_map");
        assert_eq!(open_on(&report, "helper"), "fetch #1 › read");
        let lane = named(&report["ticks"], "control");
        assert_eq!([&lane["count"], &lane["latest"]["number"]], [ended_ticks; 2]);
        assert_eq!(named(&report["counters"], "frames")["total"], 20);
        assert_eq!(number(&report["heap"]["peak_bytes"]) >> 20, 64);
        assert!(output_of(&["report", target]).contains(finding));
    }
    let mut model = Model::default();
    model.apply(&reader_for(&victim.pid).unwrap().read().unwrap());
    assert_eq!(
        model.tracks.level(Track::Heap, &(Time::ZERO..Time::MAX)).unwrap().high as u64 >> 20,
        64
    );
}

const LAST_IN: &str = "Thread main was last in control › plan › load_map.";

#[test]
fn a_panic_leaves_the_scopes_that_it_unwound() {
    let finding = "Thread main panicked in control › plan › load_map.";
    isolated(|| assert_tells_the_end("panic", "exited", 21, finding));
}

#[test]
fn sigkill_leaves_the_open_scopes() {
    isolated(|| assert_tells_the_end("kill", "died", 20, LAST_IN));
}

#[test]
fn sigsegv_leaves_the_open_scopes() {
    isolated(|| assert_tells_the_end("fault", "died", 20, LAST_IN));
}

#[test]
fn an_abort_leaves_the_open_scopes() {
    isolated(|| assert_tells_the_end("abort", "died", 20, LAST_IN));
}

#[test]
fn an_exit_with_an_error_leaves_the_open_scopes() {
    isolated(|| assert_tells_the_end("3", "exited", 20, LAST_IN));
}

#[test]
fn an_exit_with_status_0_leaves_nothing() {
    assert!(segments_of(&dead_victim("0").pid).is_empty());
}

#[test]
fn clean_removes_the_dead_and_never_the_living() {
    isolated(|| {
        let [first, second] = ["kill", "panic"].map(dead_victim);
        let living = Program::start("victim", &["0"]);
        let left = || [&first, &second, &living].map(|it| segments_of(&it.pid).len());
        assert!(error_of(&["clean", &living.pid]).contains("no segment of a dead process"));
        output_of(&["clean", &first.pid]);
        assert_eq!(left(), [0, 1, 1]);
        output_of(&["clean"]);
        assert_eq!(left(), [0, 0, 1]);
    });
}

#[test]
fn a_crash_loop_keeps_only_its_latest_segments_and_its_name_means_the_last() {
    isolated(|| {
        let victims: Vec<Program> = (0..25).map(|_| dead_victim("kill")).collect();
        let left: Vec<usize> = victims.iter().map(|it| segments_of(&it.pid).len()).collect();
        assert_eq!(left, [&[0; 8][..], &[1; 17]].concat());
        assert_eq!(report("victim")["process"]["pid"].to_string(), victims[24].pid);
    });
}

/// Checks that the counts of the program `busy` agree, apart from the one event that was in
/// progress.
fn assert_consistent(pid: &str) {
    let (update, mut model) = (reader_for(pid).unwrap().read().unwrap(), Model::default());
    model.apply(&update);
    assert_eq!(model.process.state, State::Died);
    assert_untorn(&model, &update);
    for (id, series) in &model.series {
        let in_buckets: u64 = series.whole.buckets.counts().map(|(_, count)| count).sum();
        assert_eq!(in_buckets, series.whole.totals.count, "{id:?}");
    }
    let report = Report::of(&model);
    let mut all_ticks = 0;
    for (id, lane) in &model.lanes {
        let ticks = model.totals.get(id).map_or(0, |totals| totals.count);
        let latest = lane.recent.back().map_or(0, |tick| tick.number);
        assert!((ticks..=ticks + 1).contains(&latest), "tick {latest} of {ticks}");
        let own = model.totals.iter().filter(|(it, _)| it.thread == id.thread);
        let scopes: u64 = own.filter(|it| it.0.kind == Kind::Scope).map(|it| it.1.count).sum();
        let after = |ticks: u64| ticks / 7 * 28 + (1..=ticks % 7).map(|n| n + 1).sum::<u64>();
        assert!((after(ticks)..=after(ticks + 1)).contains(&scopes), "{scopes} in {ticks}");
        let thread = report.threads.iter().find(|it| it.name == model.thread_name(id.thread));
        match &thread.unwrap().open[..] {
            [] => assert_eq!(latest, ticks),
            [tick] => {
                assert!((ticks..=ticks + 1).contains(&tick.tick.unwrap()), "{tick:?} {ticks}");
            }
            [tick, scope] => {
                assert_eq!(tick.tick, Some(ticks + 1));
                assert_eq!(scope.name.raw(), format!("scope-{}", (ticks + 1) % 5));
            }
            open => panic!("{open:?}"),
        }
        all_ticks += ticks;
    }
    let counted = model.counters.values().next().map_or(0, |counter| counter.total);
    assert!((all_ticks..=all_ticks + 2).contains(&counted), "{counted} for {all_ticks}");
    assert!(model.heap.unwrap().live_bytes < 250_000);
    assert!(report.to_string().contains("dead (killed or crashed)"));
}

/// `PROFMON_TEST_KILLS` sets the number of kills.
#[test]
fn every_kill_at_a_random_moment_leaves_a_consistent_segment() {
    isolated_if_possible(|| {
        let kills = std::env::var("PROFMON_TEST_KILLS").map_or(30, |text| text.parse().unwrap());
        let mut random = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
        for _ in 0..kills {
            let mut busy = Program::start("busy", &[]);
            let longest_us = 32_000 >> (random.next_u32() % 8);
            std::thread::sleep(Duration::from_micros(random.next_u64() % longest_us));
            busy.kill();
            assert_consistent(&busy.pid);
        }
    });
}
