//! Turns the moments at which passes begin and end into passes, although some moments are missed.

use crate::events::ROUND;
use profmon_units::{BootTime, MILLISECOND, Nanos};

/// A pass whose start was missed is kept only from this length on. A shorter one is mostly error.
const SHORTEST_PARTIAL: Nanos = MILLISECOND.times(2);
/// Passes wait for the next update. Beyond this many, short ones are left out.
const MOST_PASSES: usize = 1 << 15;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pass {
    pub start: BootTime,
    pub duration: Nanos,
    /// Since the start of the pass before. Zero if that one was not timed.
    pub gap: Nanos,
}

/// What was measured since the latest update.
#[derive(Debug, Default)]
pub struct Measured {
    pub passes: Vec<Pass>,
    /// For how long short passes went by without being timed.
    pub untimed: Nanos,
    /// How many passes of under a millisecond were counted, and not timed.
    pub skipped: u64,
    /// The total and the number of the times that a whole turn of the loop took, wait included.
    pub turns: (Nanos, u64),
    /// The number and the total duration of all passes that were ever timed.
    pub timed: (u64, Nanos),
}

impl Measured {
    pub fn add(&mut self, pass: Pass) {
        self.timed = (self.timed.0 + 1, self.timed.1 + pass.duration);
        if self.passes.len() < MOST_PASSES || pass.duration >= ROUND {
            self.passes.push(pass);
        } else {
            self.untimed += pass.gap;
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Position {
    #[default]
    Outside,
    /// In a pass that began at this time.
    Inside(BootTime),
    /// The traps have been off since this time.
    Blind(BootTime),
    /// Nothing has been hit since `sure_since`. If the thread is in a pass, that began at about `start`.
    Unknown { sure_since: BootTime, start: BootTime },
}

#[derive(Default)]
pub struct Stopwatch {
    pub position: Position,
    last_start: Option<BootTime>,
    last_turn: Option<BootTime>,
}

impl Stopwatch {
    /// The traps are armed again. Returns for how long they were off.
    pub fn resume(&mut self, at: BootTime, out: &mut Measured) -> Nanos {
        let blind =
            if let Position::Blind(since) = self.position { at - since } else { Nanos::ZERO };
        // A monitor that was not scheduled must not make a stall of the time that it missed.
        let start = at - blind.min(2 * ROUND) / 2;
        *self = Self { position: Position::Unknown { sure_since: at, start }, ..Self::default() };
        out.untimed += blind.min(20 * ROUND);
        blind
    }

    /// `waited_at` is the latest moment at which the thread was seen in its wait. After a stop, the
    /// kernel resumes a wait without a trap, and the pass then begins only when that wait is over.
    pub fn end(&mut self, at: BootTime, waited_at: BootTime, out: &mut Measured) {
        let (sure_since, start) = match std::mem::take(&mut self.position) {
            Position::Inside(start) if !(start..at).contains(&waited_at) => (BootTime::ZERO, start),
            Position::Inside(_) => (waited_at, waited_at),
            Position::Unknown { sure_since, .. } if (sure_since..at).contains(&waited_at) => return,
            Position::Unknown { sure_since, start } => (sure_since, start),
            Position::Blind(_) | Position::Outside => return,
        };
        if at - sure_since >= SHORTEST_PARTIAL {
            let gap = self.last_start.replace(start).map_or(Nanos::ZERO, |before| start - before);
            out.add(Pass { start, duration: at - start, gap });
        }
    }

    /// To be called at the same point of each turn of the loop.
    pub fn count_turn(&mut self, at: BootTime, out: &mut Measured) {
        let turn = self.last_turn.replace(at).map(|before| at - before);
        if let Some(turn) = turn.filter(|turn| *turn < ROUND) {
            out.turns = (out.turns.0 + turn, out.turns.1 + 1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(milliseconds: u64) -> BootTime {
        BootTime::ZERO + MILLISECOND * milliseconds
    }

    #[test]
    fn a_stall_that_began_unseen_is_kept_and_a_blind_second_is_no_stall() {
        let (mut watch, mut out) = (Stopwatch::default(), Measured::default());
        for (blind_since, armed, end) in [(0, 4, 202), (202, 1202, 1203)] {
            watch.position = Position::Blind(at(blind_since));
            watch.resume(at(armed), &mut out);
            watch.end(at(end), BootTime::ZERO, &mut out);
        }
        let durations: Vec<_> = out.passes.iter().map(|pass| pass.duration).collect();
        assert_eq!(durations, [200 * MILLISECOND]);
    }
}
