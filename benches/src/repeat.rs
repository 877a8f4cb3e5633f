//! Makes a long run out of a short recording.

use anyhow::{Context, Result};
use profmon::target::player_for;
use profmon_units::{Nanos, SECOND, Time};
use profmon_update::{SeriesId, Update};
use std::collections::BTreeMap;
use std::path::Path;

/// Gives `take` the recording's updates again and again, with later times and tick numbers.
pub fn repeat(short: &Path, hours: u64, mut take: impl FnMut(&Update) -> Result<()>) -> Result<()> {
    let mut player = player_for(short, None)?;
    let first = player.rewind()?;
    take(&first)?;
    let rest = std::iter::from_fn(|| player.next_until(Time::MAX).transpose());
    let mut round: Vec<Update> = rest.collect::<Result<_>>()?;
    // The last update is left out, because it holds the process's exit.
    round.pop();
    let round_ns = round.last().context("the recording is too short")?.at_ns - first.at_ns;
    let mut round_ticks: BTreeMap<SeriesId, u64> = BTreeMap::new();
    for (lane, ticks) in round.iter().flat_map(|update| &update.ticks) {
        *round_ticks.entry(*lane).or_default() += ticks.0.len() as u64;
    }
    for _ in 0..(hours * 3600 * SECOND.0).div_ceil(round_ns.0) {
        for update in &mut round {
            take(update)?;
            postpone(update, round_ns, &round_ticks);
        }
    }
    Ok(())
}

fn postpone(update: &mut Update, ns: Nanos, ticks: &BTreeMap<SeriesId, u64>) {
    update.at_ns += ns;
    for (lane, own) in &mut update.ticks {
        for tick in &mut own.0 {
            tick.start_ns += ns;
            tick.number += ticks[lane];
        }
    }
    for entry in &mut update.heap_history {
        entry.start_ns += ns;
        entry.end_ns += ns;
    }
    for point in &mut update.region_points {
        point.start_ns += ns;
        point.at_ns += ns;
    }
    update.marks.iter_mut().for_each(|mark| mark.at_ns += ns);
    update.counters.values_mut().for_each(|counter| counter.total += ticks.values().sum::<u64>());
}
