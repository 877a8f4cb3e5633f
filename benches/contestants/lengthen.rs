//! `lengthen SHORT LONG HOURS` makes a long recording: it feeds the updates of a short one to
//! profmon's recorder again and again, with later times and tick numbers. Blocks are compressed
//! each by itself, so the repetition makes the file no smaller.

use anyhow::{Context, Result, bail};
use profmon::model::Model;
use profmon::recording::Recorder;
use profmon::target::player_for;
use profmon::units::SECOND;
use profmon::update::Update;

fn main() -> Result<()> {
    let [_, short, long, hours] = &std::env::args().collect::<Vec<_>>()[..] else {
        bail!("expected SHORT LONG HOURS");
    };
    let mut player = player_for(short.as_ref(), None)?;
    let (mut recorder, mut model) = (Recorder::create(long.as_ref(), false)?, Model::default());
    let mut write = |update: &Update| {
        model.apply(update);
        recorder.write(0, update, &model)
    };
    let first = player.rewind()?;
    write(&first)?;
    let rest = std::iter::from_fn(|| player.next_until(u64::MAX).transpose());
    let mut round: Vec<Update> = rest.collect::<Result<_>>()?;
    // The last has the process's exit.
    round.pop();
    let round_ns = round.last().context("the recording is too short")?.at_ns - first.at_ns;
    let round_ticks: usize =
        round.iter().flat_map(|it| it.ticks.values()).map(|it| it.0.len()).sum();
    for _ in 0..(hours.parse::<u64>()? * 3600 * SECOND).div_ceil(round_ns) {
        for update in &mut round {
            write(update)?;
            update.at_ns += round_ns;
            for tick in update.ticks.values_mut().flat_map(|ticks| &mut ticks.0) {
                tick.start_ns += round_ns;
                tick.number += round_ticks as u64;
            }
            for span in &mut update.heap_history {
                span.start_ns += round_ns;
                span.end_ns += round_ns;
            }
            update.counters.values_mut().for_each(|it| it.total += round_ticks as u64);
        }
    }
    recorder.end(0, &model)
}
