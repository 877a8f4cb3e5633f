//! Names the other processes that end the target's waits. A waker's name usually comes with its stack,
//! but no stack is sent for a wait that had passed for an idle one.

use crate::events::ThreadEvent;
use crate::providers::outlet::Outlet;
use profmon_proc::task;
use profmon_units::{BootTime, Nanos, SECOND};
use profmon_update::TaskId;

/// The history forgets another process after a few seconds, so its name is told again.
const PERIOD: Nanos = SECOND;
const MOST_IN_PERIOD: usize = 16;

#[derive(Default)]
pub struct WakerNames {
    since: BootTime,
    told: Vec<u32>,
}

impl WakerNames {
    pub fn name(&mut self, pid: u32, at: BootTime, out: &mut Outlet) {
        if at - self.since > PERIOD {
            *self = Self { since: at, told: Vec::new() };
        }
        if self.told.len() < MOST_IN_PERIOD && !self.told.contains(&pid) {
            self.told.push(pid);
            let first = TaskId { pid, tid: pid };
            if let Some(name) = task::name(first) {
                out.tell(first, at, ThreadEvent::Called(name));
            }
        }
    }
}
