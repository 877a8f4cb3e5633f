//! Finds the tick that the user asks for: among those the model keeps, and in a recording.

use super::feed::Feed;
use crate::recording::Direction;
use anyhow::{Context, Result};
use profmon_model::{Lane, Model};
use profmon_units::Time;
use profmon_update::{SeriesId, Tick};
use std::ops::Range;

#[derive(Clone, Debug)]
pub enum Wanted {
    /// The worst tick in this range. If the range has no tick, the latest tick is taken.
    WorstIn(Range<Time>),
    /// The slowest tick, or the worst late start.
    Worst,
    Number(u64),
    /// The nearest tick that starts after this moment, or before it.
    Next {
        from_ns: Time,
        direction: Direction,
        late_only: bool,
    },
    /// The next late tick after this moment. If there is none, the latest late tick is taken.
    SomeLate {
        from_ns: Time,
    },
}

/// For when no lane is selected: the one with the worst late tick, or else with the longest tick.
pub fn worst_lane(model: &Model) -> Option<SeriesId> {
    let trouble = |lane: &Lane| {
        let overrun_ns = lane.late.iter().map(|tick| lane.overrun_ns(tick, model.clock)).max();
        (overrun_ns, lane.slowest.first().map(|tick| tick.cycles))
    };
    model.lanes.iter().max_by_key(|(_, lane)| trouble(lane)).map(|(id, _)| *id)
}

/// Finds a tick in the lane `id`. The error is a sentence that the footer can show.
pub fn find(id: SeriesId, wanted: Wanted, feed: &Feed) -> Result<Tick> {
    let name = feed.with_model(|model| model.lane_name(id));
    match wanted {
        Wanted::WorstIn(time) => feed
            .with_model(|model| {
                let lane = model.lanes.get(&id)?;
                let worst = lane.stretch(&time, model.clock).map(|stretch| stretch.worst);
                let earlier =
                    || lane.kept().filter(|it| it.start_ns < time.end).max_by_key(|it| it.number);
                worst.or_else(|| earlier().cloned())
            })
            .with_context(|| format!("No tick of {name} had ended by then.")),
        Wanted::Worst => in_whole_run(id, feed, |lane| lane.worst().cloned())
            .with_context(|| format!("No tick of {name} has ended.")),
        Wanted::Number(number) => {
            let start_before = |lane: &Lane| {
                lane.kept().filter(|tick| tick.number < number).map(|tick| tick.start_ns).max()
            };
            let from_ns = in_whole_run(id, feed, start_before).unwrap_or(Time::ZERO);
            nearest(id, from_ns, Direction::Forward, false, feed, |tick| tick.number >= number)?
                .filter(|tick| tick.number == number)
                .with_context(|| format!("Tick #{number} of {name} has not come, or was not kept."))
        }
        Wanted::Next { from_ns, direction, late_only } => {
            let side = if direction == Direction::Forward { "later" } else { "earlier" };
            let kind = if late_only { "late tick" } else { "tick" };
            next(id, from_ns, direction, late_only, feed)?
                .with_context(|| format!("No {side} {kind} of {name} is known."))
        }
        Wanted::SomeLate { from_ns } => match next(id, from_ns, Direction::Forward, true, feed)? {
            Some(tick) => Ok(tick),
            None => next(id, Time::MAX, Direction::Back, true, feed)?
                .with_context(|| format!("No tick of {name} has been late.")),
        },
    }
}

fn in_whole_run<T>(id: SeriesId, feed: &Feed, look: impl FnOnce(&Lane) -> Option<T>) -> Option<T> {
    match feed.as_replay() {
        Some(replay) => look(replay.last.lanes.get(&id)?),
        None => feed.with_model(|model| look(model.lanes.get(&id)?)),
    }
}

fn next(
    id: SeriesId,
    from_ns: Time,
    direction: Direction,
    late_only: bool,
    feed: &Feed,
) -> Result<Option<Tick>> {
    nearest(id, from_ns, direction, late_only, feed, |tick| {
        let is_beyond = match direction {
            Direction::Forward => tick.start_ns > from_ns,
            Direction::Back => tick.start_ns < from_ns,
        };
        is_beyond && (tick.is_late() || !late_only)
    })
}

fn nearest(
    id: SeriesId,
    from_ns: Time,
    direction: Direction,
    late_only: bool,
    feed: &Feed,
    is_wanted: impl Fn(&Tick) -> bool,
) -> Result<Option<Tick>> {
    // The model always keeps a lane's last tick, so the search can stop reading there.
    let last = in_whole_run(id, feed, |lane| lane.recent.back().map(|tick| tick.start_ns));
    let may_exist = direction == Direction::Back || last.is_none_or(|last| last > from_ns);
    let recorded = feed
        .as_replay()
        .filter(|_| may_exist)
        .map(|it| it.player.find_tick(id, from_ns, direction, late_only, &is_wanted));
    let recorded = recorded.transpose()?.flatten();
    Ok(in_whole_run(id, feed, |lane| {
        let candidates = lane.kept().filter(|tick| is_wanted(tick)).chain(&recorded);
        match direction {
            Direction::Forward => candidates.min_by_key(|tick| tick.number).cloned(),
            Direction::Back => candidates.max_by_key(|tick| tick.number).cloned(),
        }
    }))
}
