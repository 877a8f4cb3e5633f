//! What a command line calls a TARGET: a pid, a name, a segment's path or a recording.

mod processes;
mod resolve;
mod selection;
mod time_range;

pub use processes::{Processes, in_words, most_stalled, standings, workers};
pub use resolve::{player_for, player_for_screen, reader_for, readers_for};
pub use selection::{Excerpt, Selection};
pub use time_range::{Moment, TimeRange, parse_duration};

use crate::recording::Player;
use crate::source::ProcessReader;
use anyhow::Result;
use profmon_model::{Detail, Model, Part};
use profmon_units::{Cycles, MILLISECOND, Nanos, SECOND, Time};
use profmon_update::{Stacks, Update};
use std::ops::Range;

/// A recorder has read a tick this long after its end, even on a busy machine.
const READ_WITHIN_NS: Nanos = SECOND.times(10);

pub enum Target {
    Process(Box<ProcessReader>),
    Recording(Player),
}

impl Target {
    pub fn player(&self) -> Option<&Player> {
        if let Self::Recording(player) = self { Some(player) } else { None }
    }

    pub fn into_player(self) -> Option<Player> {
        if let Self::Recording(player) = self { Some(player) } else { None }
    }
    pub fn model(self, time_range: &TimeRange) -> Result<Model> {
        match self {
            Self::Recording(mut player) if time_range.is_whole() => player.last_model(),
            target => target.walk(time_range, |_, _| Ok(())),
        }
    }

    /// Calls `visit` for each update in the range, with the model that it has been applied to.
    /// Each event comes once. Returns the model of the range.
    pub fn walk(
        self,
        time_range: &TimeRange,
        mut visit: impl FnMut(&Model, &Update) -> Result<()>,
    ) -> Result<Model> {
        let (mut longest_tick_ns, mut all_stacks) = (Nanos::ZERO, Stacks::default());
        let (mut first, mut player) = match self {
            Self::Process(mut reader) => (reader.read_last()?, None),
            Self::Recording(mut player) => {
                if time_range.to.is_some() {
                    let last = player.last_model()?;
                    let slowest = last.lanes.values().filter_map(|lane| lane.slowest.first());
                    longest_tick_ns =
                        last.clock.ns(slowest.map(|it| it.cycles).max().unwrap_or(Cycles::ZERO));
                    all_stacks = last.stacks;
                }
                (player.rewind()?, Some(player))
            }
        };
        let times = player.as_ref().map_or(Time::ZERO..=first.at_ns, Player::times);
        let clock = first.clock.unwrap_or_default();
        let range = match &player {
            Some(player) => time_range.in_whole_steps(&mut player.restarted(), clock)?,
            None => time_range.range(&times, clock)?,
        };
        let (from_ns, to_ns) = (*range.start(), *range.end());
        let has_totals = (from_ns == Time::ZERO || from_ns >= first.at_ns) && to_ns >= first.at_ns;
        if let Some(player) = player.as_mut().filter(|_| from_ns >= first.at_ns) {
            first = player.seek(from_ns)?.snapshot(Detail::Everything);
        }

        let mut model = Model::default();
        // A stack's names may have been recorded long after the end of the range.
        first.stacks.extend(&all_stacks);
        first.keep_events_in(&range);
        model.apply(&first);
        if from_ns > Time::ZERO || !has_totals {
            model.count_from_here(from_ns, has_totals);
            first = first.into_events(model.now_ns);
        } else if !time_range.is_whole() {
            model.part = Some(Part { has_totals, ..Part::default() });
        }
        visit(&model, &first)?;

        // A tick that began in the range is recorded when it ends.
        let last_ns = to_ns + longest_tick_ns + READ_WITHIN_NS;
        let mut previous_ns = model.now_ns;
        while let Some(mut update) =
            player.as_mut().map_or(Ok(None), |it| it.next_until(last_ns))?
        {
            let period = std::mem::replace(&mut previous_ns, update.at_ns)..update.at_ns;
            let [starts_in_gap, ends_in_gap] = [from_ns, to_ns]
                .map(|edge| update.follows_gap(period.start) && cuts(edge, &period));
            update.keep_events_in(&range);
            if update.at_ns > to_ns || !has_totals {
                let at_ns = if update.at_ns > to_ns { model.now_ns } else { update.at_ns };
                update = update.into_events(at_ns);
            }
            model.apply(&update);
            // The update after a gap has the totals of all of it, and they cannot be divided.
            if starts_in_gap {
                model.count_from_here(from_ns, has_totals && update.at_ns == period.end);
                update = update.into_events(model.now_ns);
            }
            if let Some(part) = model.part.as_mut().filter(|_| starts_in_gap || ends_in_gap) {
                part.has_gap_at_edge = true;
                model.gaps.add(period);
            }
            visit(&model, &update)?;
        }
        model.gaps.clip(&range);
        model.now_ns = to_ns.min(*times.end());
        Ok(model)
    }
}

/// Whether `edge` lies inside `period`. Every range is only as sharp as the usual time between updates.
fn cuts(edge: Time, period: &Range<Time>) -> bool {
    (period.start + 200 * MILLISECOND..period.end).contains(&edge)
}
