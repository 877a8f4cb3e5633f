//! Finds the ticks and scopes of the probe that were open when a sample was taken.

use profmon_units::{Nanos, SECOND, Time};
use profmon_update::{Clock, NameId, Tick, Update};

/// A sample waits this long for its tick to end. After that, it gets the scopes that are still open.
const LONGEST_WAIT: Nanos = SECOND;

/// Outermost first. None if a later update will know better, because the tick has not ended yet.
pub fn open_at(own_tid: u32, at: Time, update: &Update, is_last: bool) -> Option<Vec<NameId>> {
    let thread = update.threads.iter().find(|(_, thread)| thread.tid == Some(own_tid));
    let has_probe = update.process.as_ref().is_some_and(|process| process.has_probe);
    let Some((id, thread)) = thread.filter(|_| has_probe) else {
        return Some(Vec::new());
    };
    let clock = update.clock.unwrap_or_default();
    let lanes = update.ticks.iter().filter(|(lane, _)| lane.thread == *id);
    let around = lanes.filter_map(|(lane, ticks)| {
        let next = ticks.0.partition_point(|tick| tick.start_ns <= at);
        let tick = ticks.0[..next].last().filter(|tick| at < tick.end_ns(clock))?;
        Some((lane.name, tick))
    });
    let open = thread.open.iter().take_while(|scope| scope.start_ns <= at);
    let mut names: Vec<NameId> = open.clone().map(|scope| scope.name).collect();
    // The tree of the outermost tick holds the ticks inside it.
    if let Some((name, tick)) = around.min_by_key(|(_, tick)| tick.start_ns) {
        names.push(name);
        names.extend(in_tree(tick, at, clock));
        return Some(names);
    }
    let is_early = at >= update.at_ns || { open }.any(|scope| scope.is_tick);
    (!is_early || is_last || update.at_ns - at > LONGEST_WAIT).then_some(names)
}

fn in_tree(tick: &Tick, at: Time, clock: Clock) -> impl Iterator<Item = NameId> {
    let offset = at - tick.start_ns;
    let scopes = tick.tree.scopes(clock).into_iter();
    scopes
        .filter(move |it| (it.start_ns..it.start_ns + it.duration_ns).contains(&offset))
        .map(|it| it.name)
}
