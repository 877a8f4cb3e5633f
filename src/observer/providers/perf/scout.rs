//! Finds the wait of a loop that is too busy ever to be seen asleep.

use super::ring::{Record, Ring, Use, allow};
use super::traps::Trap;
use crate::events::{Class, ThreadEvent, TrapEvent};
use crate::providers::outlet::Outlet;
use crate::providers::wait_sites::LoopWait;
use profmon_stacks::FIRST_ARGUMENT;
use profmon_units::BootTime;
use profmon_update::TaskId;

const STACK_BYTES: u32 = 8 << 10;
/// The C library's functions in which loops wait. A thread has four breakpoints.
const WRAPPERS: [LoopWait; 4] = [
    LoopWait { call: "epoll_wait", class: Class::Queue },
    LoopWait { call: "epoll_pwait", class: Class::Queue },
    LoopWait { call: "poll", class: Class::Poll },
    LoopWait { call: "ppoll", class: Class::Poll },
];

/// Each of `WRAPPERS` that the target has, with its address.
pub fn find_wrappers(out: &mut Outlet) -> Vec<(LoopWait, u64)> {
    let functions = cfg!(target_arch = "x86_64")
        .then(|| out.unwinder(out.pid).c_library_functions())
        .unwrap_or_default();
    let found =
        |wait: LoopWait| Some((wait, functions.iter().find(|(name, ..)| name == wait.call)?.1));
    WRAPPERS.into_iter().filter_map(found).collect()
}

/// Breakpoints on the wrappers, each good for one hit.
pub struct Scout(Vec<(LoopWait, Ring)>);

impl Scout {
    pub fn send(task: TaskId, wrappers: &[(LoopWait, u64)], out: &mut Outlet) -> Self {
        let rings = wrappers.iter().filter_map(|&(wait, address)| {
            let ring = Ring::open(
                &Trap::Breakpoint(address).builder(task.tid, STACK_BYTES),
                2 * STACK_BYTES as usize,
                Use::Timing,
            )
            .ok()?;
            allow(&ring.owner, 1);
            Some((wait, ring))
        });
        let scout = Self(rings.collect());
        if scout.0.len() == WRAPPERS.len() {
            out.tell(task, BootTime::now(), ThreadEvent::Trap(TrapEvent::Scouting));
        }
        scout
    }

    pub fn collect(&mut self, task: TaskId, out: &mut Outlet) {
        for (wait, ring) in &mut self.0 {
            ring.drain(|record| {
                let Record::Sample(hit) = record else { return };
                let first_argument = hit.registers.get(FIRST_ARGUMENT).unwrap_or_default();
                if let Some(site) =
                    wait.site(task.pid, first_argument, &hit.registers, (hit.stack, None), out)
                {
                    out.tell(task, BootTime::now(), ThreadEvent::Trap(TrapEvent::Scouted(site)));
                }
            });
        }
    }
}
