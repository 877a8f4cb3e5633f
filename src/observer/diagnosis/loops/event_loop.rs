//! Times the passes of one thread's loop, with the best evidence that there is.

use super::polling::Polling;
use super::stopwatch::{Measured, Position, Stopwatch};
use crate::events::{Blocked, Class, LoopFrame, ROUND, Site, TrapEvent};
use crate::history::Thread;
use profmon_units::{BootTime, MILLISECOND, Nanos, SECOND};
use profmon_update::{Inference, Stack};
use std::sync::Arc;

/// A `poll` or a sleep is a loop once it has come round this often.
const PASSES_TO_CONFIRM: usize = 8;
/// Sleeps also have to go on for this long. After a brief retry loop, the rest of the program would
/// look like one pass that hangs.
const SLEEPS_TO_CONFIRM: Nanos = SECOND;
/// A whole stall can hide in a time without traps that is this long.
const LONGEST_SAFE_BLINDNESS: Nanos = MILLISECOND.times(100);

#[derive(Default)]
pub struct EventLoop {
    /// None for the calls of the function of `--tick`.
    pub site: Option<Arc<Site>>,
    pub frame: Option<LoopFrame>,
    pub found_at: BootTime,
    /// None until the providers have had the chance to set traps.
    pub inference: Option<Inference>,
    stopwatch: Stopwatch,
    polling: Polling,
    pub measured: Measured,
    /// The start of a pass that is taking long.
    pub open: Option<BootTime>,
    /// Until it is set, this may be no loop at all.
    pub is_confirmed: bool,
    /// Threads that take turns at one queue of events wait in a futex when it is not their turn.
    pub takes_turns: bool,
    /// The latest reading that has been judged, and the latest in which the thread was in its wait.
    read_at: BootTime,
    waited_at: BootTime,
    pub disarmed_at: BootTime,
    /// For how long its traps have been off, and whether they were ever off for too long at once.
    pub blind: Nanos,
    pub may_have_missed_a_stall: bool,
    /// Another wait in the open pass, and how often it has been seen.
    pub rival: Option<(Arc<Site>, u32)>,
}

impl EventLoop {
    pub fn new(site: Option<Arc<Site>>, found_at: BootTime) -> Self {
        let is_confirmed = site.as_ref().is_some_and(|site| site.class == Class::Queue);
        let takes_turns = site.as_deref().is_some_and(is_of_unknown_runtime);
        let frame = site.as_ref().and_then(|site| site.loop_frame.clone());
        Self { site, frame, found_at, is_confirmed, takes_turns, ..Self::default() }
    }

    pub fn add(&mut self, at: BootTime, event: &TrapEvent) {
        let (watch, out, is_function) =
            (&mut self.stopwatch, &mut self.measured, self.site.is_none());
        match event {
            TrapEvent::Armed(inference) => {
                let blind = watch.resume(at, out);
                self.inference = Some(*inference);
                self.blind += blind;
                self.may_have_missed_a_stall |= blind > LONGEST_SAFE_BLINDNESS;
                // Other code may jump to a return address, so the end of a call proves nothing by itself.
                if is_function {
                    watch.position = Position::Outside;
                }
            }
            TrapEvent::Disarmed => (watch.position, self.disarmed_at) = (Position::Blind(at), at),
            // The trap after a wait is also hit when a handler's own wait ends.
            TrapEvent::PassBegan
                if !is_function && matches!(watch.position, Position::Inside(_)) => {}
            TrapEvent::PassBegan => watch.position = Position::Inside(at),
            TrapEvent::PassEnded => {
                watch.end(at, self.waited_at, out);
                self.rival = None;
            }
            TrapEvent::Skipped(passes) => out.skipped += u64::from(*passes),
            TrapEvent::Scouting | TrapEvent::Scouted(_) | TrapEvent::QueueClosed => {}
        }
        // The trap whose hits the kernel counts is the one that fires twice before the traps go off.
        if matches!(
            (event, is_function),
            (TrapEvent::PassBegan, true) | (TrapEvent::PassEnded, false)
        ) {
            watch.count_turn(at, out);
        }
    }

    /// Takes in the thread's latest reading, and works out whether a pass is open.
    pub fn advance(&mut self, thread: &Thread, now: BootTime) {
        if let Some(&(at, reading)) =
            thread.readings.back().filter(|(at, it)| *at > self.read_at && it.stat.is_some())
        {
            let wait = thread.present_wait().map(|wait| &wait.blocked);
            let is_parked = self.takes_turns && wait.is_some_and(|wait| wait.futex.is_some());
            let is_waiting = is_parked || wait.is_some_and(|wait| self.is_own(wait));
            self.read_at = at;
            if is_waiting {
                (self.waited_at, self.rival) = (at, None);
            }
            if is_parked && !matches!(self.stopwatch.position, Position::Blind(_)) {
                self.stopwatch.position = Position::Outside;
            }
            if self.is_polled() {
                self.polling.add(at, reading, is_waiting, &mut self.measured);
            }
        }
        self.open = match self.stopwatch.position {
            _ if self.is_polled() => self.polling.open,
            Position::Inside(start) if self.waited_at < start => {
                Some(start).filter(|_| now - start > ROUND / 4)
            }
            Position::Inside(_) => Some(self.waited_at).filter(|_| self.read_at > self.waited_at),
            Position::Unknown { sure_since, start } => Some(start)
                .filter(|_| self.read_at > sure_since + ROUND / 4 && self.waited_at < sure_since),
            Position::Outside | Position::Blind(_) => None,
        };
        self.is_confirmed = self.is_confirmed || self.has_proved_itself();
    }

    pub fn is_polled(&self) -> bool {
        self.inference == Some(Inference::Polling) && self.site.is_some()
    }

    /// Whether only a reading can tell where the thread is.
    pub fn needs_reading(&self, now: BootTime) -> bool {
        match self.stopwatch.position {
            _ if self.is_polled() => now - self.read_at >= ROUND * 4 / 5,
            Position::Inside(start) => now - start > ROUND / 4 && self.open.is_none(),
            Position::Unknown { sure_since, .. } => {
                now - sure_since > ROUND / 4 && self.waited_at < sure_since && self.open.is_none()
            }
            Position::Outside | Position::Blind(_) => false,
        }
    }

    pub fn is_own(&self, wait: &Blocked) -> bool {
        self.site.as_ref().zip(wait.site.as_ref()).is_some_and(|(own, site)| {
            own.is_same(site) || site.class == Class::Resumed && site.depth == own.depth
        })
    }

    /// Whether it is sure that a thread with this stack can never come back to the loop.
    pub fn is_left_by(&self, stack: &Stack) -> bool {
        let Some(frame) = self.frame.as_ref().filter(|_| !stack.is_cut) else { return false };
        let mut inward = frame.calls.iter().enumerate().rev().zip(stack.addresses.iter().rev());
        // A fiber has a stack of its own, and a sample may lack a script's frames or their lines.
        inward.find(|((_, call), now)| call != now).is_some_and(|((index, call), now)| {
            let is_same_code = index + 1 < frame.calls.len() && now.module == call.module;
            let is_after = frame.after_loop.iter().any(|part| part.contains(&now.offset));
            is_same_code && now.offset != 0 && (index > 0 || is_after)
        })
    }

    /// A sleep makes a loop only if it comes round at a steady period.
    fn has_proved_itself(&mut self) -> bool {
        let passes = &mut self.measured.passes;
        let Some(site) = &self.site else { return !passes.is_empty() || self.open.is_some() };
        if passes.len() <= PASSES_TO_CONFIRM || site.class == Class::Poll {
            return passes.len() > PASSES_TO_CONFIRM;
        }
        let mut gaps: Vec<Nanos> = passes.windows(2).map(|it| it[1].start - it[0].start).collect();
        gaps.sort_unstable();
        let is_steady = gaps[gaps.len() * 3 / 4] <= gaps[gaps.len() / 4] * 5 / 4
            && !is_of_unknown_runtime(site);
        if !is_steady {
            passes.drain(..passes.len() - PASSES_TO_CONFIRM);
        }
        is_steady && passes[passes.len() - 1].start - passes[0].start >= SLEEPS_TO_CONFIRM
    }
}

/// A runtime without unwind tables may be one that parks its threads in other waits too.
fn is_of_unknown_runtime(site: &Site) -> bool {
    site.return_address.is_none() && site.callers.addresses.len() == 1
}
