//! Holds back the probe's ticks and scopes until the history has the events of their time.
//!
//! A tick is explained in the update that brings it, and an observer that is short of CPU lags behind.

use profmon_units::{Nanos, SECOND, Time};
use profmon_update::{Clock, LoneScope, SeriesId, Tick, Update};
use std::collections::BTreeMap;

/// An observer that lags by more than this hangs, and the ticks go on without it.
const LONGEST_LAG: Nanos = SECOND.times(60);
/// Of the ticks of all lanes together, and of the scopes.
const MOST_HELD: usize = 1 << 16;

#[derive(Default)]
pub struct Backlog {
    ticks: BTreeMap<SeriesId, Vec<Tick>>,
    lone_scopes: Vec<LoneScope>,
}

impl Backlog {
    /// Puts all that is held back in front of the update's own events.
    pub fn release(&mut self, update: &mut Update) {
        for (lane, held) in std::mem::take(&mut self.ticks) {
            update.ticks.entry(lane).or_default().0.splice(..0, held);
        }
        update.lone_scopes.splice(..0, std::mem::take(&mut self.lone_scopes));
    }

    /// Takes what has ended after `covered` out of the update.
    pub fn hold(&mut self, update: &mut Update, covered: Time, clock: Clock) {
        if update.at_ns - covered > LONGEST_LAG {
            return;
        }
        let share = MOST_HELD / update.ticks.len().max(1);
        update.ticks.retain(|lane, ticks| {
            let held = split_late(&mut ticks.0, share, |tick| tick.end_ns(clock) > covered);
            self.ticks.extend((!held.is_empty()).then_some((*lane, held)));
            !ticks.0.is_empty()
        });
        self.lone_scopes =
            split_late(&mut update.lone_scopes, MOST_HELD, |scope| scope.end_ns() > covered);
    }
}

/// Splits off the first late event and all after it, so that the order stays. It takes at most `most`.
fn split_late<Event>(
    events: &mut Vec<Event>,
    most: usize,
    is_late: impl Fn(&Event) -> bool,
) -> Vec<Event> {
    let first = events.iter().position(is_late).unwrap_or(events.len());
    events.split_off(first.max(events.len().saturating_sub(most)))
}
