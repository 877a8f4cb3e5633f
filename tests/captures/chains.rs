//! What the program `chains` can plant, and whether an answer is right. The live test and the benchmark share it.

use crate::planted::{Score, functions};
use profmon::report::CauseReport;
use profmon_model::{Cause, Model, Usual};
use profmon_update::{SeriesId, Tick};
use serde_json::Value;

/// What is planted, its `detail`, and the threads behind it. The last of them is in `hold_up`.
#[rustfmt::skip]
pub const CHAINS: [(&str, &str, &[&str]); 13] = [
    ("mutex",         "lock",      &["helper"]),
    ("rwlock",        "lock",      &["helper"]),
    ("parking_lot",   "lock",      &["helper"]),
    ("channel",       "condition", &["helper"]),
    ("condition",     "condition", &["helper"]),
    ("semaphore",     "condition", &["helper"]),
    ("pipe",          "pipe",      &["other"]),
    ("unix",          "network",   &["other"]),
    ("lock_and_pipe", "lock",      &["helper", "other"]),
    ("dispatcher",    "condition", &["helper", "worker"]),
    ("convoy",        "lock",      &["worker"]),
    ("timeout",       "condition", &[]),
    ("tcp",           "network",   &["other"]),
];
const IN_CONVOY: u64 = 7;

/// The other process is observed only from its first appearance on. This order brings that about.
pub const INTRODUCTION: &str = "pipe 1";

fn judge(cause: &Value, planted: &str, place: &str) -> Score {
    let &(_, detail, threads) = CHAINS.iter().find(|it| it.0 == planted).expect("a known kind");
    let next = |party: &Value| Some(party["wait"]["holder"].clone()).filter(Value::is_object);
    let hops: Vec<Value> = std::iter::successors(next(cause), next).collect();
    let names: Vec<&str> = hops.iter().filter_map(|hop| hop["thread"].as_str()).collect();
    let named_place = functions(cause).into_iter().find_map(|name| name.split("place_").nth(1));
    let in_convoy = hops.first().map(|hop| hop["convoy"]["threads"].as_u64());
    if cause["kind"] != "blocked" && cause["kind"] != "unknown"
        || cause["detail"] != detail && !cause["detail"].is_null()
        || named_place.is_some_and(|named| named != place)
        || !threads.starts_with(&names)
        || in_convoy.is_some_and(|count| count != (planted == "convoy").then_some(IN_CONVOY))
    {
        return Score::Wrong;
    }
    let is_in_hold_up = |hop: &Value| functions(hop).iter().any(|it| it.ends_with("hold_up"));
    if names == threads && named_place.is_some() && hops.last().is_none_or(is_in_hold_up) {
        Score::Right
    } else {
        Score::Unknown
    }
}

/// As `planted::score`.
pub fn score(order: &str, lane: SeriesId, tick: &Tick, model: &Model) -> (Score, String) {
    let (kind, place) = order.split_once(' ').expect("an order has two words");
    let cause = Cause::of(tick, &Usual::of(&model.lanes[&lane], model.clock), model);
    let sentence = cause.sentence.clone();
    match judge(&serde_json::json!(CauseReport::of(cause, model)), kind, place) {
        Score::Unknown if tick.observed.is_none() => (Score::Missed, sentence),
        score => (score, sentence),
    }
}
