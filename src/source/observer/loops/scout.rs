//! Finds the wait of a loop that is too busy ever to be seen asleep.

use super::site::{Class, Site};
use crate::source::observer::perf::{Record, Ring, Sample, Trap};
use crate::source::observer::task::TaskId;
use crate::stacks::Unwinder;

const STACK_BYTES: u32 = 8 << 10;
/// A thread has four breakpoints.
const WRAPPERS: [(&str, Class); 4] = [
    ("epoll_wait", Class::Queue),
    ("epoll_pwait", Class::Queue),
    ("poll", Class::Poll),
    ("ppoll", Class::Poll),
];

/// The C library's functions in which loops wait, each with its address.
pub struct Wrappers(Vec<(&'static str, Class, u64)>);

impl Wrappers {
    pub fn find(space: &mut Unwinder) -> Self {
        if !cfg!(target_arch = "x86_64") {
            return Self(Vec::new());
        }
        let functions = space.c_library_functions();
        let found = WRAPPERS.into_iter().filter_map(|(call, class)| {
            Some((call, class, functions.iter().find(|(name, ..)| name == call)?.1))
        });
        Self(found.collect())
    }
}

/// Breakpoints on the wrappers, each good for one hit.
pub struct Scout(Vec<(&'static str, Class, Ring)>);

impl Scout {
    pub fn send(task: TaskId, wrappers: &Wrappers) -> Self {
        let rings = wrappers.0.iter().filter_map(|&(call, class, address)| {
            let event = Trap::Breakpoint { address }.open(task.tid, STACK_BYTES, None).ok()?;
            let ring = Ring::new(event, 2 * STACK_BYTES as usize).ok()?;
            ring.event.allow(1);
            Some((call, class, ring))
        });
        Self(rings.collect())
    }

    pub fn recall(self, space: &mut Unwinder) -> Option<Site> {
        let mut sites = Vec::new();
        for (call, class, mut ring) in self.0 {
            ring.drain(0, |record| {
                if let Record::Sample(sample) = record {
                    let Sample { registers, stack, .. } = *sample;
                    sites.extend(Site::of(call, class, &registers, &stack, space));
                }
            });
        }
        sites.into_iter().reduce(|best, next| if next.outranks(&best) { next } else { best })
    }
}
