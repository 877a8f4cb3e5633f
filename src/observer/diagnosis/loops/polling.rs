//! Estimates a loop's passes from readings alone, where there are no traps.
//!
//! A thread that is not in its wait is in one pass for as long as it shows no sign of progress.

use super::stopwatch::{Measured, Pass};
use crate::events::{Progress, ROUND, Reading, Schedstat, State};
use profmon_units::{BootTime, Nanos};

/// At most this many passes are made up for one round.
const MOST_PASSES: u64 = 2000;

#[derive(Default)]
pub struct Polling {
    /// The time of the latest reading, and the scheduler's totals if the thread was in its wait then.
    last: Option<(BootTime, Option<Schedstat>)>,
    progress: Option<Progress>,
    /// The sleeps and the transfers so far.
    seen: (u64, u64),
    /// Since when the thread has been away from its wait without progress.
    silent_since: Option<BootTime>,
    /// The start of the pass, once that silence is known to be one.
    pub open: Option<BootTime>,
}

impl Polling {
    pub fn add(&mut self, now: BootTime, reading: Reading, is_waiting: bool, out: &mut Measured) {
        let Some(progress) = reading.progress else { return };
        let last = self.last.replace((now, is_waiting.then_some(reading.totals)));
        let (last_at, totals_before) = last.unwrap_or((now, None));
        let Some(before) = self.progress.replace(progress) else { return };
        let sleeps = progress.sleeps.saturating_sub(before.sleeps);
        self.seen.0 += sleeps;
        self.seen.1 += progress.transfers.saturating_sub(before.transfers);
        let margin = (now - last_at).min(ROUND) / 2;
        if is_waiting || before != progress {
            if let Some(start) = self.open.take() {
                out.add(Pass { start, duration: last_at + margin - start, gap: Nanos::ZERO });
            }
            self.silent_since = None;
        }
        if !is_waiting {
            // A saturated loop looks like one long pass, unless its passes are known to read or write.
            let shows_progress = self.seen.1 >= self.seen.0.max(8);
            if reading.state() != Some(State::Ready) || shows_progress {
                self.open = self.silent_since;
            }
            self.silent_since.get_or_insert(now - margin);
        } else if let Some(totals_before) = totals_before.filter(|_| sleeps > 0) {
            let (duration, step) =
                ((reading.totals.run - totals_before.run) / sleeps, (now - last_at) / sleeps);
            for index in 0..sleeps.min(MOST_PASSES) {
                out.add(Pass { start: last_at + step * index, duration, gap: Nanos::ZERO });
            }
        }
    }
}
