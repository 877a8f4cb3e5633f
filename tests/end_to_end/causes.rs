//! Planted stalls are explained with the right scope and the right kind.

use crate::program::{Program, path_of};
use profmon::target::reader_for;
use profmon_model::{Cause, CauseKind, Model, Usual};
use std::process::Command;

/// Plants 100 stalls, and returns the sentences of those whose kind is known. It fails at any wrong
/// scope or kind.
fn explain_stalls(variables: &[(&str, &str)]) -> Vec<String> {
    // A busy machine would preempt most longer ticks.
    let mut stalls = Command::new(path_of("stalls"));
    let mut stalls = Program::spawn(stalls.arg("20").envs(variables.iter().copied()));
    stalls.line();
    let (mut watch, mut model) = (reader_for(&stalls.pid).unwrap(), Model::default());
    let (mut known, mut dice) = (Vec::new(), 1_u64);
    for kind in ["work", "blocked", "preempted", "faults"].repeat(25) {
        dice = dice.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        let place = (dice >> 33) % 5;
        let number: u64 = stalls.step(&format!("{kind} {place}")).parse().unwrap();
        model.apply(&watch.read().unwrap());
        let lane = model.lanes.values().next().unwrap();
        let tick = lane.recent.iter().find(|tick| tick.number == number).unwrap();
        let cause = Cause::of(tick, &Usual::of(lane, model.clock), &model);
        let case = format!("{kind} in scope-{place}: {} ({:?})", cause.sentence, tick.usage);
        assert_eq!(model.path(cause.path.last().copied()), format!("scope-{place}"), "{case}");
        if cause.kind == CauseKind::Unknown {
            println!("{case}");
        } else {
            assert_eq!(serde_json::to_value(cause.kind).unwrap(), kind, "{case}");
            known.push(cause.sentence);
        }
    }
    println!("{} of 100 right, and the others unknown", known.len());
    known
}

#[test]
fn planted_stalls_get_their_scope_and_mostly_their_kind_and_never_a_wrong_one() {
    assert!(explain_stalls(&[("PROFMON_CAUSES", "on")]).len() >= 95);

    // By default, the causes of such short ticks are estimates. The runs take turns, because they
    // would disturb each other.
    assert!(explain_stalls(&[]).iter().filter(|it| it.contains("probably")).count() >= 70);
}

#[test]
fn long_ticks_are_each_measured_unasked() {
    let (stalls, mut model) = (Program::start("stalls", &["4000"]), Model::default());
    model.apply(&reader_for(&stalls.pid).unwrap().read().unwrap());
    let ticks = &model.lanes.values().next().unwrap().recent;
    assert_eq!(ticks.len(), 64);
    assert!(
        ticks.iter().all(|tick| tick.measured_usage().is_some_and(|it| it.cpu_ns.0 > 19_000_000))
    );
}
