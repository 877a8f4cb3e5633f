//! Decides from the lanes' pulses which threads need attention right now.

use super::loops::InferredPulses;
use super::thread::{Attention, Interest};
use crate::source::segment::{Pulse, Pulses};
use crate::units::{BootTime, MILLISECOND, Nanos, SECOND};
use foldhash::HashMap;

/// Ticks shorter than this are over before they can be looked at.
pub const LONG_TICK: Nanos = MILLISECOND;
/// A thread that has not ticked for this long is no longer followed.
const IDLE_AFTER: Nanos = SECOND.times(10);

struct Lane {
    ticks: u64,
    total: Nanos,
    /// It moves a step towards each new mean, and so settles at the median.
    usual: Nanos,
    /// About when its latest tick ended.
    ticked_at: BootTime,
}

/// What one thread needs, by the id that its process knows.
pub struct Need {
    pub own_tid: u32,
    pub interest: Interest,
    /// When the tick began that is open, or when the lane last ticked if it is behind its period.
    pub since: Option<BootTime>,
}

#[derive(Default)]
pub struct Lanes {
    segments: Vec<(Pulses, HashMap<u64, Lane>)>,
    inferred: (InferredPulses, HashMap<u64, Lane>),
    last_round: Option<BootTime>,
}

impl Lanes {
    pub fn new(inferred: InferredPulses) -> Self {
        Self { inferred: (inferred, HashMap::default()), ..Self::default() }
    }
    pub fn add(&mut self, pulses: Pulses) {
        self.segments.push((pulses, HashMap::default()));
    }

    /// Whether all lanes are inferred, and too fast to be timed in every round.
    pub fn are_all_sampled(&self) -> bool {
        self.segments.is_empty() && self.inferred.0.are_all_fast()
    }

    /// A thread with several lanes comes several times.
    pub fn needs(&mut self, now: BootTime) -> Vec<Need> {
        let last_round = self.last_round.replace(now).unwrap_or(now);
        let mut needs = Vec::new();
        let mut follow = |lanes: &mut HashMap<u64, Lane>, pulse: Pulse| {
            let lane = lanes.entry(pulse.lane).or_insert_with(|| Lane {
                ticks: pulse.ticks,
                total: pulse.total,
                usual: pulse.total.checked_div(pulse.ticks).unwrap_or_default(),
                ticked_at: now,
            });
            lane.follow(&pulse, last_round.midpoint(now));
            needs.extend(lane.need(&pulse, now));
        };
        for (pulses, lanes) in &mut self.segments {
            pulses.each(|pulse| follow(lanes, pulse));
        }
        let (pulses, lanes) = (self.inferred.0.now(), &mut self.inferred.1);
        lanes.retain(|lane, _| pulses.iter().any(|pulse| pulse.lane == *lane));
        for pulse in pulses {
            follow(lanes, pulse);
        }
        needs
    }
}

impl Lane {
    fn follow(&mut self, pulse: &Pulse, ticked_at: BootTime) {
        let Some(mean) =
            (pulse.total - self.total).checked_div(pulse.ticks.saturating_sub(self.ticks))
        else {
            return;
        };
        let step = self.usual / 8;
        let usual = if self.ticks == 0 {
            mean
        } else {
            mean.clamp(self.usual - step, self.usual + step + Nanos(1))
        };
        *self = Self { ticks: pulse.ticks, total: pulse.total, usual, ticked_at };
    }

    fn need(&self, pulse: &Pulse, now: BootTime) -> Option<Need> {
        let silent_for = now - self.ticked_at;
        let limit = (self.usual * 3 / 2 + LONG_TICK)
            .min(pulse.budget.unwrap_or(Nanos::MAX).max(self.usual * 9 / 8));
        let (attention, age, since) = match (pulse.open_for, pulse.period) {
            (Some(open), _) if open > limit.max(LONG_TICK / 2) => {
                (Attention::Close, open - limit, Some(now - open))
            }
            (Some(open), _) if open > LONG_TICK => (Attention::Waits, open, Some(now - open)),
            // When the last tick ended is known only to half a round.
            (None, Some(period)) if silent_for > period + 3 * MILLISECOND => {
                (Attention::Close, silent_for - period, Some(self.ticked_at))
            }
            (None, _) if silent_for > IDLE_AFTER => return None,
            _ => (Attention::Background, Nanos::ZERO, None),
        };
        let has_long_ticks = self.usual >= LONG_TICK;
        let interest = Interest {
            attention,
            age,
            has_long_ticks,
            has_period: pulse.period.is_some(),
            is_profiled: false,
        };
        Some(Need { own_tid: pulse.own_tid, interest, since })
    }
}
