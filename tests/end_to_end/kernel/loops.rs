//! The kernel times any number of loops, and needs no monitor while a stall lasts.

use super::record;
use crate::command::number;
use crate::compiler::Workshop;
use crate::isolation::isolated_as_root;
use crate::program::Program;
use profmon::target::{Target, TimeRange};
use profmon_update::{Activity, Portion};
use serde_json::Value;
use std::process::Command;

const LOOPS: usize = 200;

fn slowest_of<'a>(report: &'a Value, thread: &str) -> &'a Value {
    let lane = report["ticks"].as_array().unwrap().iter().find(|lane| lane["thread"] == thread);
    lane.map_or(&Value::Null, |lane| &lane["slowest"][0])
}

#[test]
fn among_200_loops_a_stall_is_exact_and_has_its_stack_although_the_monitor_was_stopped() {
    isolated_as_root(|| {
        let workshop = Workshop::new();
        let mut command = Command::new(workshop.compile("many_loops.c", &[""; 0]));
        let mut program = Program::spawn(command.arg(LOOPS.to_string()));
        program.line();
        let Some(mut recorder) = record(&program.pid) else { return };
        recorder.until("all lanes", |report| report["ticks"].as_array().unwrap().len() == LOOPS);
        let planted = [("nap", 199), ("crunch", 150)].map(|(function, index)| {
            let took = recorder.while_stopped(|| program.step(&format!("{function} {index}")));
            let thread = format!("loop{index}");
            let is_stall =
                |it: &Value| slowest_of(it, &thread)["duration_ns"].as_u64() > Some(100_000_000);
            recorder.until("the stall", is_stall);
            (function, thread, took.parse::<u64>().unwrap())
        });
        let report = recorder.finish();
        for (function, thread, took_ns) in planted {
            let tick = slowest_of(&report, &thread);
            // The program's own clock starts a little after the pass does.
            let most_ns = took_ns + 2_000_000 + number(&tick["time_split"]["runnable_ns"]);
            assert!(
                (took_ns..most_ns).contains(&number(&tick["duration_ns"])),
                "{took_ns}: {tick:#}"
            );
            assert!(
                tick["cause"]["stack"].as_array().unwrap().contains(&function.into()),
                "{tick:#}"
            );
            assert_eq!(tick["time_split"]["exact"], true);
        }
    });
}

#[test]
fn a_burst_of_brief_waits_has_its_stack_although_the_monitor_was_stopped() {
    isolated_as_root(|| {
        let workshop = Workshop::new();
        let mut program =
            Program::spawn(Command::new(workshop.compile("many_loops.c", &[""; 0])).arg("1"));
        program.line();
        let Some(mut recorder) = record(&program.pid) else { return };
        recorder.wait_for("the lane", |_| Some(()));
        recorder.while_stopped(|| program.step("fidget 0"));
        let is_stall =
            |it: &Value| slowest_of(it, "loop0")["duration_ns"].as_u64() > Some(100_000_000);
        recorder.until("the stall", is_stall);
        recorder.finish();
        let target = Target::open(&recorder.path, None).unwrap();
        let model = target.walk(&TimeRange::default(), |_, _| Ok(())).unwrap();
        let ticks = model.lanes.values().flat_map(|lane| &lane.slowest);
        let stall = ticks.max_by_key(|tick| tick.cycles).unwrap().observed.as_ref().unwrap();
        let is_burst = |it: &Portion| {
            let mut steps = it.stack.into_iter().flat_map(|id| model.stack(id));
            it.activity == Activity::Blocked
                && steps.any(|it| it.short_function().raw() == "fidget")
        };
        assert!(stall.portions.iter().any(is_burst), "{stall:#?}");
    });
}
