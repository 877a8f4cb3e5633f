//! How fast a census runs, how far it has come, and whether it has to stop.

use rustix::time::{ClockId, clock_gettime};
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering};
use std::time::Duration;

/// About a millisecond's work. A unit is one block, or 64 bytes that are read.
const UNITS_BETWEEN_CHECKS: u64 = 1 << 13;
/// A gentle census rests ten times as long as it has worked, and so takes under a tenth of a core.
const REST_PER_WORK: u32 = 10;
const SHORTEST_WORK: Duration = Duration::from_millis(5);

/// Shared with whoever waits for the census. Nothing else is published through these values, so
/// relaxed accesses suffice.
#[derive(Default)]
pub struct Control {
    percent: AtomicU8,
    is_cancelled: AtomicBool,
    is_wanted: AtomicBool,
}

impl Control {
    pub fn percent(&self) -> u8 {
        self.percent.load(Ordering::Relaxed)
    }

    pub fn cancel(&self) {
        self.is_cancelled.store(true, Ordering::Relaxed);
    }

    pub fn is_cancelled(&self) -> bool {
        self.is_cancelled.load(Ordering::Relaxed)
    }

    /// A user waits for the result, so the census no longer rests.
    pub fn hurry(&self) {
        self.is_wanted.store(true, Ordering::Relaxed);
    }

    pub fn is_wanted(&self) -> bool {
        self.is_wanted.load(Ordering::Relaxed)
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum Stopped {
    Cancelled,
    /// Going on could make the system or the monitor's cgroup run out of memory.
    LacksMemory,
}

pub struct Effort<'a> {
    control: &'a Control,
    /// Whether the monitor can still take memory without harm.
    has_room: &'a dyn Fn() -> bool,
    units: u64,
    rested_at: Duration,
}

impl<'a> Effort<'a> {
    pub fn new(control: &'a Control, has_room: &'a dyn Fn() -> bool) -> Self {
        Self { control, has_room, units: 0, rested_at: cpu_time() }
    }

    /// Every loop whose length the target decides calls this.
    #[inline]
    pub fn spend(&mut self, units: u64) -> Result<(), Stopped> {
        self.units += units;
        if self.units < UNITS_BETWEEN_CHECKS { Ok(()) } else { self.check() }
    }

    /// Progress never goes back.
    pub fn reach(&self, percent: u64) {
        self.control.percent.fetch_max(percent.min(99) as u8, Ordering::Relaxed);
    }

    #[cold]
    fn check(&mut self) -> Result<(), Stopped> {
        self.units = 0;
        let worked = cpu_time().saturating_sub(self.rested_at);
        if worked >= SHORTEST_WORK {
            self.rested_at += worked;
            if !self.control.is_wanted() {
                std::thread::sleep(worked * REST_PER_WORK);
            }
            (self.has_room)().then_some(()).ok_or(Stopped::LacksMemory)?;
        }
        if self.control.is_cancelled() { Err(Stopped::Cancelled) } else { Ok(()) }
    }
}

fn cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}
