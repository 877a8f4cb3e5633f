//! Turns the hits of traps into the beginnings and ends of passes.

use super::ring::Sample;
use super::traps::{News, Trap, Traps};
use crate::events::{Event, ROUND, Site, ThreadEvent, TrapEvent};
use anyhow::{Context, Result};
use parking_lot::Mutex;
use profmon_stacks::{FIRST_ARGUMENT, STACK_POINTER, WaitSite};
use profmon_units::{BootTime, Nanos};
use profmon_update::TaskId;
use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

/// A thread has four breakpoints, and one is at the function's start.
const MOST_CALLERS: usize = 3;

enum Subject {
    Loop(Arc<Site>),
    /// A call ends when the thread is back at its return address. `depth` is the stack pointer at the
    /// start of the open call.
    Function {
        return_addresses: Vec<u64>,
        depth: Option<u64>,
    },
}

pub struct Timer {
    traps: Traps,
    subject: Subject,
}

impl Timer {
    pub fn of_loop(task: TaskId, site: &Arc<Site>) -> Option<Self> {
        let open = |traps: [Trap; 2]| Traps::open(task.tid, &traps).ok();
        let breakpoints = || {
            cfg!(target_arch = "x86_64")
                .then(|| open([site.entry, site.exit].map(Trap::Breakpoint)))?
        };
        let traps =
            Trap::around_system_call(site.call.raw()).and_then(open).or_else(breakpoints)?;
        Some(Self { traps, subject: Subject::Loop(site.clone()) })
    }

    pub fn of_function(task: TaskId, address: u64) -> Result<Self> {
        let traps = Traps::open(task.tid, &[Trap::Breakpoint(address)]).context(
            "--tick needs a hardware breakpoint, which the system refused; try sudo, or \
             `sudo sysctl kernel.perf_event_paranoid=2`",
        )?;
        Ok(Self { traps, subject: Subject::Function { return_addresses: Vec::new(), depth: None } })
    }

    fn poll(&mut self, task: TaskId, events: &mut Vec<Event>) {
        // The traps of a function go off at the start of a call, so a whole call takes two starts.
        let (fewest, mut new_callers) =
            (if let Subject::Loop(_) = self.subject { 1 } else { 2 }, Vec::new());
        self.traps.poll(fewest, |at, news| {
            let event = match (news, &mut self.subject) {
                (News::Armed(inference), subject) => {
                    if let Subject::Function { depth, .. } = subject {
                        *depth = None;
                    }
                    Some(TrapEvent::Armed(inference))
                }
                (News::Disarmed, _) => Some(TrapEvent::Disarmed),
                (News::Hit(hit, is_entry), Subject::Loop(site)) => is_at(site, hit, is_entry)
                    .then_some(if is_entry { TrapEvent::PassEnded } else { TrapEvent::PassBegan }),
                (News::Hit(hit, true), Subject::Function { return_addresses, depth }) => {
                    let pointer = stack_pointer(hit);
                    // A recursive call is a part of the outer one.
                    let caller = word_at(hit, pointer)
                        .filter(|_| depth.is_none_or(|outer| pointer >= outer));
                    caller.and_then(|caller| {
                        *depth = return_addresses.contains(&caller).then_some(pointer);
                        new_callers.extend(depth.is_none().then_some(caller));
                        depth.map(|_| TrapEvent::PassBegan)
                    })
                }
                (News::Hit(hit, false), Subject::Function { depth, .. }) => {
                    depth.take_if(|depth| stack_pointer(hit) > *depth).map(|_| TrapEvent::PassEnded)
                }
            };
            events.extend(event.map(|event| Event::Thread(task, at, ThreadEvent::Trap(event))));
        });
        let Subject::Function { return_addresses, .. } = &mut self.subject else { return };
        for address in new_callers {
            if return_addresses.contains(&address) {
            } else if return_addresses.len() < MOST_CALLERS
                && self.traps.add(Trap::Breakpoint(address)).is_ok()
            {
                return_addresses.push(address);
            } else {
                let sentence = format!(
                    "--tick times the calls from at most {MOST_CALLERS} places on each thread, and the function is called from more."
                );
                return events.push(Event::Failure(sentence.as_str().into()));
            }
        }
    }
}

fn stack_pointer(hit: &Sample<'_>) -> u64 {
    hit.registers.get(STACK_POINTER).unwrap_or_default()
}

fn word_at(hit: &Sample<'_>, address: u64) -> Option<u64> {
    let rest = hit.stack.get(address.checked_sub(stack_pointer(hit))? as usize..)?;
    Some(u64::from_ne_bytes(*rest.first_chunk()?))
}

/// Whether the hit belongs to the loop's own wait. The end of a wait does not say on which queue it was.
fn is_at(site: &Site, hit: &Sample<'_>, is_entry: bool) -> bool {
    let pointer = stack_pointer(hit);
    match (site.queue, site.return_address) {
        (Some(queue), _) => {
            !is_entry || hit.registers.get(FIRST_ARGUMENT).map(|it| it as u32) == Some(queue)
        }
        (None, None) => pointer == site.depth,
        // The breakpoint after the wrapper is hit once the return address has been popped.
        (None, Some(_)) if !is_entry && pointer.wrapping_sub(8) == site.depth => true,
        (None, expected) => {
            site.depth.wrapping_sub(pointer) <= WaitSite::WRAPPER_BYTES
                && word_at(hit, site.depth) == expected
        }
    }
}

/// All timers of one observer, and the events that have not been collected yet.
#[derive(Default)]
pub struct Timers {
    pub by_thread: BTreeMap<TaskId, Timer>,
    pub events: Vec<Event>,
    polled_at: BootTime,
    /// The latest time at which some traps were found off.
    pub disarmed_at: Option<BootTime>,
    /// The observer's pause between two rounds.
    pub pause: Nanos,
}

impl Timers {
    pub fn poll(&mut self) {
        let known = self.events.len();
        self.by_thread.iter_mut().for_each(|(task, timer)| timer.poll(*task, &mut self.events));
        self.polled_at = BootTime::now();
        if self.events[known..]
            .iter()
            .any(|it| matches!(it, Event::Thread(_, _, ThreadEvent::Trap(TrapEvent::Disarmed))))
        {
            self.disarmed_at = Some(self.polled_at);
        }
    }
}

/// Arms the traps again whenever the observer is late, as it is while it reads a large file. A trap
/// that is armed late shortens a stall. It returns once the timers are gone.
pub fn stand_in(timers: &Weak<Mutex<Timers>>) {
    /// An observer that hangs for good must not have events pile up.
    const MOST_EVENTS: usize = 1 << 16;
    profmon_proc::ask_for_short_slices();
    while let Some(shared) = timers.upgrade() {
        let (mut timers, now) = (shared.lock(), BootTime::now());
        let limit = timers.pause.max(ROUND) + ROUND / 2;
        if now - timers.polled_at >= limit && timers.events.len() < MOST_EVENTS {
            timers.poll();
        }
        let is_needed = timers.disarmed_at.is_some_and(|at| now - at < 200 * ROUND);
        let pause =
            if is_needed { (timers.polled_at + limit - now).max(ROUND) } else { 100 * ROUND };
        drop(timers);
        drop(shared);
        std::thread::sleep(pause.into());
    }
}
