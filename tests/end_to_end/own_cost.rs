//! The probe tells what it costs, and spares quick ticks the system calls.

use crate::command::{named, number};
use crate::program::{Program, path_of};
use profmon::target::reader_for;
use profmon_model::Model;
use std::process::Command;

fn finished_spinner(variables: &[(&str, &str)]) -> Program {
    let mut spinner =
        Program::spawn(Command::new(path_of("spinner")).envs(variables.iter().copied()));
    spinner.line();
    spinner.step("go");
    spinner
}

#[test]
fn quick_ticks_get_the_systems_figures_only_on_request() {
    for (variables, wanted) in [(&[][..], false), (&[("PROFMON_CAUSES", "on")], true)] {
        let (spinner, mut model) = (finished_spinner(variables), Model::default());
        model.apply(&reader_for(&spinner.pid).unwrap().read().unwrap());
        let ticks = &model.lanes.values().next().unwrap().recent;
        assert!(ticks.len() > 100);
        assert!(ticks.iter().rev().take(100).all(|tick| tick.measured_usage().is_some() == wanted));
    }
}

#[test]
fn a_report_gives_the_probes_share_of_a_scope() {
    // On some machines the cycle counter is too coarse to measure the probe's cost.
    let report = finished_spinner(&[("PROFMON_CLOCK", "monotonic")]).report();
    let real_work = number(&named(&report["scopes"], "real")["min_ns"]);
    assert!(
        (1..real_work / 100).contains(&number(&report["process"]["scope_overhead_ns"])),
        "{report}"
    );
}
