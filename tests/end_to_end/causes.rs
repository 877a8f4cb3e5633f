//! Planted stalls are explained with the right scope and the right kind.

use crate::program::Program;
use profmon::model::{Cause, Model, Usual};
use profmon::target::watch_for;

#[test]
fn at_least_95_of_100_planted_stalls_get_their_scope_and_kind() {
    let mut stalls = Program::start("stalls", &[]);
    let (mut watch, mut model) = (watch_for(&stalls.pid).unwrap(), Model::default());
    let (mut wrong, mut dice) = (Vec::new(), 1_u64);
    for kind in ["work", "blocked", "preempted", "faults"].repeat(25) {
        dice = dice.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        let place = (dice >> 33) % 5;
        let number: u64 = stalls.step(&format!("{kind} {place}")).parse().unwrap();
        model.apply(&watch.read().unwrap());
        let lane = model.lanes.values().next().unwrap();
        let tick = lane.recent.iter().find(|tick| tick.number == number).unwrap();
        let cause = Cause::of(tick, &Usual::of(lane, model.clock), &model);
        let scope = model.path(cause.path.last().copied());
        if serde_json::to_value(cause.kind).unwrap() != kind || scope != format!("scope-{place}") {
            wrong.push(format!("{kind} in scope-{place}: {} ({:?})", cause.sentence, tick.usage));
        }
    }
    println!("{} of 100 right\n{}", 100 - wrong.len(), wrong.join("\n"));
    assert!(wrong.len() <= 5);
}
