//! Turns the moments at which passes begin and end into passes, although some moments are missed.

use super::board::{Measured, Pass, ROUND, ROUND_OF_FAST_LOOPS};
use crate::units::{BootTime, MILLISECOND, Nanos};

/// A pass whose start was missed is kept only from this length on. A shorter one is mostly error.
const SHORTEST_PARTIAL: Nanos = MILLISECOND.times(2);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Position {
    #[default]
    Outside,
    /// In a pass that began at this time.
    Inside(BootTime),
    /// Nothing has been hit since the traps were armed at `armed`. If the thread is in a pass, that
    /// began at about `start`.
    Unknown { armed: BootTime, start: BootTime },
}

#[derive(Default)]
pub struct Stopwatch {
    pub position: Position,
    last_start: Option<BootTime>,
    last_turn: Option<BootTime>,
}

impl Stopwatch {
    /// Nothing was recorded from `since` until `armed`.
    pub fn resume(&mut self, since: BootTime, armed: BootTime, out: &mut Measured) {
        let blind = armed - since;
        // A monitor that was not scheduled must not make a stall of the time that it missed.
        let start = armed - blind.min(ROUND_OF_FAST_LOOPS) / 2;
        *self = Self { position: Position::Unknown { armed, start }, ..Self::default() };
        out.untimed += blind.min(20 * ROUND);
    }

    pub fn begin(&mut self, at: BootTime) {
        self.position = Position::Inside(at);
    }

    pub fn end(&mut self, at: BootTime, out: &mut Measured) {
        let start = match std::mem::take(&mut self.position) {
            Position::Inside(start) => start,
            Position::Unknown { armed, start } if at - armed >= SHORTEST_PARTIAL => start,
            Position::Unknown { .. } | Position::Outside => return,
        };
        let gap = self.last_start.replace(start).map_or(Nanos::ZERO, |before| start - before);
        out.add(Pass { start, duration: at - start, gap });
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
        watch.resume(at(0), at(4), &mut out);
        watch.end(at(202), &mut out);
        watch.resume(at(202), at(1202), &mut out);
        watch.end(at(1203), &mut out);
        watch.resume(at(1203), at(1205), &mut out);
        watch.begin(at(5000));
        watch.end(at(5001), &mut out);
        let durations: Vec<_> = out.passes.iter().map(|pass| pass.duration).collect();
        assert_eq!(durations, [200 * MILLISECOND, MILLISECOND]);
    }
}
