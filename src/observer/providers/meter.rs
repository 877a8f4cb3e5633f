//! Measures what observing costs, and notes what the providers have left out to keep that low.

use profmon_units::{BootTime, Nanos, SECOND, read_clock};
use profmon_update::Cost;
use rustix::time::ClockId::ProcessCPUTime;
use std::collections::BTreeSet;

const WINDOW: Nanos = SECOND.times(2);

#[derive(Default)]
pub struct Meter {
    /// The time that the kernel's programs have taken from the target's threads so far, if there are any.
    pub taken_from_target: Option<Nanos>,
    shed: BTreeSet<&'static str>,
    /// The start of the window, with the monitor's CPU time and `taken_from_target` then.
    window: Option<(BootTime, Nanos, Option<Nanos>)>,
}

impl Meter {
    pub fn shed(&mut self, detail: &'static str) {
        self.shed.insert(detail);
    }

    /// None until a window is over.
    pub fn read(&mut self, now: BootTime) -> Option<Cost> {
        if self.window.is_some_and(|(start, ..)| now - start < WINDOW) {
            return None;
        }
        let (cpu_time, taken) = (read_clock(ProcessCPUTime), self.taken_from_target);
        let (start, cpu_before, taken_before) = self.window.replace((now, cpu_time, taken))?;
        let permille = |time: Nanos| (time.share_of(now - start) * 1000.0).round() as u32;
        Some(Cost {
            monitor_permille: permille(cpu_time - cpu_before),
            in_target_permille: taken.zip(taken_before).map(|(now, before)| permille(now - before)),
            shed: std::mem::take(&mut self.shed).into_iter().map(Into::into).collect(),
        })
    }
}
