//! Decides from the pulses of lanes which threads need attention right now.

use crate::events::Pulse;
use profmon_units::{BootTime, MILLISECOND, Nanos, SECOND};
use profmon_update::TaskId;
use std::collections::BTreeMap;

/// Ticks shorter than this are over before they can be looked at.
pub const LONG_TICK: Nanos = MILLISECOND;
/// A thread that has not ticked for this long is no longer followed.
const IDLE_AFTER: Nanos = SECOND.times(10);

/// How closely a thread is to be watched in this round.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    /// Its context switches and the scheduler's totals.
    #[default]
    Background,
    /// Also what it waits for.
    Waits,
    /// Everything, at a high rate.
    Close,
}

/// Why a thread is followed.
#[derive(Clone, Copy, Debug, Default)]
pub struct Interest {
    pub level: Level,
    /// How long this thread, or the thread that waits for it, has been overdue.
    pub overdue_for: Nanos,
    /// When its open tick began, or when it last ticked if it is behind its period.
    pub since: Option<BootTime>,
    /// Whether its ticks are so long that they are worth sampling before they are overdue.
    pub has_long_ticks: bool,
    /// Whether it matters how soon it gets a CPU after each wakeup.
    pub has_period: bool,
    /// Whether it runs enough to be sampled for the profile.
    pub is_profiled: bool,
}

impl Interest {
    pub fn close(overdue_for: Nanos) -> Self {
        Self { level: Level::Close, overdue_for, ..Self::default() }
    }

    pub fn merge(&mut self, other: Self) {
        if (other.level, self.overdue_for) > (self.level, other.overdue_for) {
            (self.level, self.overdue_for) = (other.level, other.overdue_for);
        }
        self.since = self.since.into_iter().chain(other.since).min();
        self.has_long_ticks |= other.has_long_ticks;
        self.has_period |= other.has_period;
        self.is_profiled |= other.is_profiled;
    }
}

struct Lane {
    ticks: u64,
    total: Nanos,
    /// It moves a step towards each new mean, and so settles at the median.
    usual: Nanos,
    /// About when its latest tick ended.
    ticked_at: BootTime,
    seen_at: BootTime,
}

#[derive(Default)]
pub struct Lanes(BTreeMap<(TaskId, u64), Lane>);

impl Lanes {
    pub fn interests<'a>(
        &mut self,
        pulses: impl Iterator<Item = &'a Pulse>,
        now: BootTime,
    ) -> BTreeMap<TaskId, Interest> {
        let mut interests: BTreeMap<TaskId, Interest> = BTreeMap::new();
        for pulse in pulses {
            let (ticks, total) = (pulse.ticks, pulse.total);
            let usual = total.checked_div(ticks).unwrap_or_default();
            let new = Lane { ticks, total, usual, ticked_at: now, seen_at: now };
            let lane = self.0.entry((pulse.task, pulse.lane)).or_insert(new);
            lane.follow(pulse, now);
            if let Some(interest) = lane.interest(pulse, now) {
                interests.entry(pulse.task).or_default().merge(interest);
            }
        }
        self.0.retain(|_, lane| lane.seen_at == now);
        interests
    }
}

impl Lane {
    fn follow(&mut self, pulse: &Pulse, now: BootTime) {
        let seen_before = std::mem::replace(&mut self.seen_at, now);
        let new_ticks = pulse.ticks.saturating_sub(self.ticks);
        // A lane that has kept its period has ticked until just now, however long ago the last round was.
        let kept_until =
            seen_before + pulse.period.unwrap_or_default().min(SECOND) * new_ticks.min(1 << 20);
        let ticked_at = kept_until.clamp(seen_before.midpoint(now), now.max(seen_before));
        let Some(mean) = (pulse.total - self.total).checked_div(new_ticks) else { return };
        let step = self.usual / 8;
        let usual = match self.ticks {
            0 => mean,
            _ => mean.clamp(self.usual - step, self.usual + step + Nanos(1)),
        };
        *self = Self { ticks: pulse.ticks, total: pulse.total, usual, ticked_at, seen_at: now };
    }

    fn interest(&self, pulse: &Pulse, now: BootTime) -> Option<Interest> {
        let silent_for = now - self.ticked_at;
        let limit = (self.usual * 3 / 2 + LONG_TICK)
            .min(pulse.budget.unwrap_or(Nanos::MAX).max(self.usual * 9 / 8));
        let (level, overdue_for, since) = match (pulse.open_for, pulse.period) {
            (Some(open), _) if open > limit.max(LONG_TICK / 2) => {
                (Level::Close, open - limit, Some(now - open))
            }
            (Some(open), _) if open > LONG_TICK => (Level::Waits, open, Some(now - open)),
            // When the last tick ended is known only to half a round.
            (None, Some(period)) if silent_for > period + 3 * MILLISECOND => {
                (Level::Close, silent_for - period, Some(self.ticked_at))
            }
            (None, _) if silent_for > IDLE_AFTER => return None,
            _ => (Level::Background, Nanos::ZERO, None),
        };
        let (has_long_ticks, has_period) = (self.usual >= LONG_TICK, pulse.period.is_some());
        Some(Interest { level, overdue_for, since, has_long_ticks, has_period, is_profiled: false })
    }
}
