//! Estimates a loop's passes from `/proc` alone, where perf events are not allowed.
//!
//! A thread that is not in its wait is in one pass for as long as it shows no sign of progress.

use super::board::{Measured, Pass, ROUND};
use crate::source::observer::task::{Schedstat, TaskId};
use crate::units::{BootTime, Nanos};

/// At most this many passes are made up for one round.
const MOST_PASSES: u64 = 2000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Whereabouts {
    InItsWait,
    BlockedElsewhere,
    Running,
}

/// How often a thread has slept, and how often it has called `read` or `write`.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Progress {
    sleeps: u64,
    transfers: u64,
}

impl Progress {
    fn of(task: TaskId) -> Option<Self> {
        let field = |text: &str, name| {
            text.lines().find_map(|line| line.strip_prefix(name)?.trim().parse::<u64>().ok())
        };
        let (status, io) = (
            crate::proc::task::read(task, "status")?,
            crate::proc::task::read(task, "io").unwrap_or_default(),
        );
        Some(Self {
            sleeps: field(&status, "voluntary_ctxt_switches:")?,
            transfers: ["syscr:", "syscw:"].into_iter().filter_map(|name| field(&io, name)).sum(),
        })
    }
}

#[derive(Default)]
pub struct Polling {
    /// The latest look, and the scheduler's totals if the thread was in its wait then.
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
    pub fn look(
        &mut self,
        task: TaskId,
        place: Whereabouts,
        totals: Schedstat,
        out: &mut Measured,
    ) {
        let (now, is_waiting) = (BootTime::now(), place == Whereabouts::InItsWait);
        let last = self.last.replace((now, is_waiting.then_some(totals)));
        let (last_at, totals_before) = last.unwrap_or((now, None));
        if is_waiting && totals_before == Some(totals) {
            return;
        }
        let progress = Progress::of(task);
        let before = std::mem::replace(&mut self.progress, progress);
        let Some((before, progress)) = before.zip(progress) else { return };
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
            if place == Whereabouts::BlockedElsewhere || shows_progress {
                self.open = self.silent_since;
            }
            self.silent_since.get_or_insert(now - margin);
        } else if let Some(totals_before) = totals_before.filter(|_| sleeps > 0) {
            let (duration, step) =
                ((totals.run - totals_before.run) / sleeps, (now - last_at) / sleeps);
            for index in 0..sleeps.min(MOST_PASSES) {
                out.add(Pass { start: last_at + step * index, duration, gap: Nanos::ZERO });
            }
        }
    }
}
