//! `planted PROGRAM FOLDER` observes `planted.c` while that plants stalls of 25 ms, and prints how many
//! answers were right, unknown, wrong and missed, and how many stalls could not be planted.
//! `planted PROGRAM` does the same for the program `chains`.

#[path = "../../tests/captures/chains.rs"]
mod chains;
#[path = "../../tests/captures/planted.rs"]
mod planted;

use anyhow::{Context, Error, Result, bail};
use planted::{STALLS, Score};
use profmon::follow::{Follower, Pace, Sink};
use profmon::source::ProcessReader;
use profmon_model::Model;
use profmon_update::{SeriesId, Tick, Update};
use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::time::Duration;

/// Half of the stalls are among ticks of each of these lengths, in microseconds.
const USUAL_TICKS: [&str; 2] = ["50", "5000"];
const STALLS_IN_ALL: usize = 300;
const STALL_MICROS: &str = "25000";

/// A program that plants stalls, and how its answers are judged.
struct Planter<'a> {
    arguments: Vec<&'a str>,
    /// An order that comes first, and is not scored.
    introduction: Option<&'a str>,
    kinds: Vec<&'a str>,
    stalls: usize,
    score: fn(&str, SeriesId, &Tick, &Model) -> (Score, String),
}

#[derive(Default)]
struct Ticks {
    model: Model,
    by_number: BTreeMap<u64, (SeriesId, Tick)>,
}

impl Sink for Ticks {
    fn pace(&self) -> Pace {
        Pace::EveryTick
    }

    fn is_observed(&self) -> bool {
        true
    }

    fn apply(&mut self, _: usize, update: &Update) {
        self.model.apply(update);
        for (lane, new) in &update.ticks {
            self.by_number.extend(new.0.iter().map(|tick| (tick.number, (*lane, tick.clone()))));
        }
    }

    fn fail(&mut self, _: usize, error: Error) {
        eprintln!("{error:#}");
    }

    fn end_round(&mut self, _: usize) {}
}

/// None for a stall that the program could not plant.
fn scores(program: &str, setup: &Planter<'_>) -> Result<Vec<Option<Score>>> {
    let mut target = Command::new(program);
    target.args(&setup.arguments).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut target = target.spawn()?;
    let mut orders = target.stdin.take().context("no stdin")?;
    let mut answers = BufReader::new(target.stdout.take().context("no stdout")?).lines();
    answers.next();
    let reader = ProcessReader::of_process(target.id())?.context("the target has ended")?;
    let follower = Follower::start(Ticks::default(), [reader], |_| [], || {})?;
    std::thread::sleep(Duration::from_secs(1));
    if let Some(order) = setup.introduction {
        writeln!(orders, "{order}")?;
        answers.next();
        std::thread::sleep(Duration::from_secs(1));
    }
    let (mut dice, mut planted) = (fastrand::Rng::with_seed(1), Vec::new());
    for kind in setup.kinds.iter().cycle().take(setup.stalls) {
        let order = format!("{kind} {}", dice.u8(..5));
        writeln!(orders, "{order}")?;
        planted.push((order, answers.next().context("the target has ended")??.parse::<u64>().ok()));
    }
    let ticks = follower.finish();
    drop(orders);
    target.wait()?;
    let judge = |(order, number): (String, Option<u64>)| {
        let Some((lane, tick)) = ticks.by_number.get(&number?) else { return Some(Score::Missed) };
        let (score, sentence) = (setup.score)(&order, *lane, tick, &ticks.model);
        if score != Score::Right {
            eprintln!("{score:?}: {order}: {sentence}");
        }
        Some(score)
    };
    Ok(planted.into_iter().map(judge).collect())
}

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().collect();
    let planters = match &arguments[1..] {
        [_] => vec![Planter {
            arguments: vec![STALL_MICROS],
            introduction: Some(chains::INTRODUCTION),
            kinds: chains::CHAINS.iter().map(|it| it.0).collect(),
            stalls: STALLS_IN_ALL,
            score: chains::score,
        }],
        [_, folder] => Vec::from(USUAL_TICKS.map(|usual| Planter {
            arguments: vec![usual, STALL_MICROS, folder],
            introduction: None,
            kinds: STALLS.iter().map(|it| it.0).collect(),
            stalls: STALLS_IN_ALL / USUAL_TICKS.len(),
            score: planted::score,
        })),
        _ => bail!("expected PROGRAM, and for planted.c a FOLDER"),
    };
    let mut all = Vec::new();
    for planter in &planters {
        all.extend(scores(&arguments[1], planter)?);
    }
    let kinds = [Score::Right, Score::Unknown, Score::Wrong, Score::Missed].map(Some);
    for kind in kinds.into_iter().chain([None]) {
        println!("{}", all.iter().filter(|it| **it == kind).count());
    }
    Ok(())
}
