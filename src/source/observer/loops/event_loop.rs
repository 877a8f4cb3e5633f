//! Times the passes of one thread's loop, with the best evidence that the system allows.

use super::board::{Measured, ROUND};
use super::polling::{Polling, Whereabouts};
use super::site::Site;
use super::stopwatch::{Position, Stopwatch};
use super::traps::{BREAKPOINTS, News, TRACEPOINTS, Traps};
use crate::proc::Memory;
use crate::source::observer::perf::Trap;
use crate::source::observer::task::{Syscall, TaskFiles, TaskId};
use crate::units::BootTime;
use crate::update::Inference;

enum Timer {
    Traps(Traps, Stopwatch),
    Polling(Polling),
}

pub struct EventLoop {
    task: TaskId,
    pub site: Site,
    pub files: TaskFiles,
    timer: Timer,
    pub inference: Inference,
    /// The start of a pass that is taking long.
    pub open: Option<BootTime>,
    /// The wait that this pass is in.
    pub blocked_in: Option<Syscall>,
    /// Threads that take turns at one queue of events wait in a futex when it is not their turn.
    pub takes_turns: bool,
    /// It turns far too often for every pass to be timed, so only a few of them are.
    pub is_fast: bool,
}

impl EventLoop {
    pub fn new(task: TaskId, site: Site) -> Option<Self> {
        let open = |[entry, exit]: [Trap; 2], allowance| {
            let mut traps = Traps::open(task.tid, entry, allowance).ok()?;
            traps.add(exit).ok()?;
            Some(Timer::Traps(traps, Stopwatch::default()))
        };
        let tracepoints = || open(Trap::around_system_call(site.call)?, TRACEPOINTS);
        let breakpoints = || {
            let traps = [site.entry, site.exit].map(|address| Trap::Breakpoint { address });
            cfg!(target_arch = "x86_64").then(|| open(traps, BREAKPOINTS))?
        };
        let (timer, inference) = tracepoints()
            .map(|timer| (timer, Inference::Tracepoints))
            .or_else(|| Some((breakpoints()?, Inference::Breakpoints)))
            .unwrap_or_else(|| (Timer::Polling(Polling::default()), Inference::Polling));
        let (files, takes_turns) = (TaskFiles::open(task)?, site.is_of_unknown_runtime());
        Some(Self {
            task,
            site,
            files,
            timer,
            inference,
            open: None,
            blocked_in: None,
            is_fast: false,
            takes_turns,
        })
    }

    pub fn poll(&mut self, out: &mut Measured) {
        let Self { task, site, files, .. } = self;
        let look = || {
            let call = files.syscall();
            let is_parked =
                |call: &Syscall| self.takes_turns && call.number == Some(libc::SYS_futex);
            match &call {
                None => (Whereabouts::Running, None),
                Some(it) if is_parked(it) || site.is_blocked_here(it, Memory { pid: task.tid }) => {
                    (Whereabouts::InItsWait, None)
                }
                Some(_) => (Whereabouts::BlockedElsewhere, call),
            }
        };
        (self.open, self.blocked_in) = match &mut self.timer {
            Timer::Polling(polling) => {
                let (place, call) = look();
                polling.look(*task, place, files.schedstat().unwrap_or_default(), out);
                (polling.open, call)
            }
            Timer::Traps(traps, watch) => {
                traps.poll(1, |news| match news {
                    News::Resumed(since, armed) => watch.resume(since, armed, out),
                    News::Hit(hit)
                        if !site.is_hit(&hit, matches!(watch.position, Position::Inside(_))) => {}
                    News::Hit(hit) if hit.is_leader => {
                        watch.end(hit.at, out);
                        watch.count_turn(hit.at, out);
                    }
                    News::Hit(hit) => watch.begin(hit.at),
                });
                self.is_fast = traps.slow_down_if_outrun(out.turns);
                let (sure_since, start) = match watch.position {
                    Position::Inside(start) => (start, start),
                    Position::Unknown { armed, start } => (armed, start),
                    Position::Outside => (BootTime::MAX, BootTime::MAX),
                };
                let is_long = traps.is_armed() && BootTime::now() - sure_since > ROUND / 4;
                match is_long.then(look) {
                    // The pass may have ended just now, and is then still to be counted.
                    Some((Whereabouts::InItsWait, _)) => {
                        if self.takes_turns {
                            watch.position = Position::Outside;
                        }
                        (None, None)
                    }
                    Some((_, call)) => (Some(start), call),
                    None => (None, None),
                }
            }
        };
    }
}
