//! The place at which a loop waits. It is known by its queue of events, or else by its caller and
//! its depth in the stack, so that a handler that makes the same system call is not taken for the loop.

use super::traps::Hit;
use crate::proc::Memory;
use crate::source::observer::task::Syscall;
use crate::stacks::{FIRST_ARGUMENT, Registers, Unwinder, Unwound as Stack, WaitSite};

const STACK_BYTES: usize = 16 << 10;

/// In rising order of how surely a wait belongs to a loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    Sleep,
    Poll,
    /// A wait on a queue of events, which a program sets up in order to wait on it again and again.
    Queue,
}

const WAITS: &[(libc::c_long, &str, Class)] = &[
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_epoll_wait, "epoll_wait", Class::Queue),
    (libc::SYS_epoll_pwait, "epoll_pwait", Class::Queue),
    (libc::SYS_epoll_pwait2, "epoll_pwait2", Class::Queue),
    (libc::SYS_io_uring_enter, "io_uring_enter", Class::Poll),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_poll, "poll", Class::Poll),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_select, "select", Class::Poll),
    (libc::SYS_ppoll, "ppoll", Class::Poll),
    (libc::SYS_pselect6, "pselect6", Class::Poll),
    (libc::SYS_nanosleep, "nanosleep", Class::Sleep),
    (libc::SYS_clock_nanosleep, "clock_nanosleep", Class::Sleep),
];

/// The name and the class of a system call in which a loop may wait.
pub fn wait_of(call: &Syscall) -> Option<(&'static str, Class)> {
    let &(_, name, class) = WAITS.iter().find(|wait| Some(wait.0) == call.number)?;
    let watches_nothing = name.contains("select") && call.arguments[0] == 0
        || name.ends_with("poll") && call.arguments[1] == 0;
    Some((name, if watches_nothing { Class::Sleep } else { class }))
}

#[derive(Clone, Debug)]
pub struct Site {
    pub call: &'static str,
    pub class: Class,
    /// The descriptor of a queue of events. An interpreter reaches the same wait at another depth
    /// once it has optimised the call.
    pub queue: Option<u32>,
    /// The address on the stack that holds the return address into the loop. Where the loop makes
    /// the system call itself, the stack pointer.
    pub depth: u64,
    return_address: Option<u64>,
    /// The instructions at which the wait begins and ends.
    pub entry: u64,
    pub exit: u64,
    pub callers: Stack,
}

impl Site {
    /// The thread has to be blocked in `call`. The caller checks that it has stayed there.
    pub fn of_blocked(call: &Syscall, memory: Memory, space: &mut Unwinder) -> Option<Self> {
        let (name, class) = wait_of(call)?;
        let mut bytes = vec![0; STACK_BYTES];
        let copied = memory.read(call.stack_pointer, &mut bytes).ok()?;
        let registers = Registers::of_blocked_thread(call.stack_pointer, call.program_counter);
        let site = Self::of(name, class, &registers, &bytes[..copied], space)?;
        Some(Self { queue: (class == Class::Queue).then_some(call.arguments[0] as u32), ..site })
    }

    /// From the registers and the stack of a thread that is inside the wait or its wrapper.
    pub fn of(
        call: &'static str,
        class: Class,
        registers: &Registers,
        bytes: &[u8],
        space: &mut Unwinder,
    ) -> Option<Self> {
        let WaitSite { depth, return_address, entry, exit, callers } =
            space.wait_site(*registers, bytes)?;
        let queue =
            registers.get(FIRST_ARGUMENT).filter(|_| class == Class::Queue).map(|it| it as u32);
        Some(Self { call, class, queue, depth, return_address, entry, exit, callers })
    }

    pub fn is_same(&self, other: &Self) -> bool {
        self.queue.is_some() && self.queue == other.queue
            || (self.depth, self.exit) == (other.depth, other.exit)
    }

    /// Whether a thread with this stack pointer and these words on its stack is in this wait.
    fn holds(&self, stack_pointer: u64, word_at: impl FnOnce(u64) -> Option<u64>) -> bool {
        match self.return_address {
            None => stack_pointer == self.depth,
            expected => {
                self.depth.wrapping_sub(stack_pointer) <= WaitSite::WRAPPER_BYTES
                    && word_at(self.depth) == expected
            }
        }
    }

    /// During a pass, only a handler's own wait can end.
    pub fn is_hit(&self, hit: &Hit<'_>, is_in_pass: bool) -> bool {
        if let Some(queue) = self.queue {
            return if hit.is_leader { hit.first_argument as u32 == queue } else { !is_in_pass };
        }
        // The breakpoint after the wrapper is hit once the return address has been popped.
        let has_returned = self.return_address.is_some()
            && !hit.is_leader
            && hit.stack_pointer.wrapping_sub(8) == self.depth;
        has_returned || self.holds(hit.stack_pointer, |address| hit.word_at(address))
    }

    pub fn is_blocked_here(&self, call: &Syscall, memory: Memory) -> bool {
        if let Some(queue) = self.queue {
            let is_queue = wait_of(call).is_some_and(|(_, class)| class == Class::Queue);
            return is_queue && call.arguments[0] as u32 == queue;
        }
        let word_at = |address| {
            let mut word = [0; 8];
            memory.fill(address, &mut word).then(|| u64::from_ne_bytes(word))
        };
        call.number.is_some() && self.holds(call.stack_pointer, word_at)
    }

    /// Whether this is more likely the loop than `other`. Handlers are deeper in the stack than their loop.
    pub fn outranks(&self, other: &Self) -> bool {
        (self.class, self.depth) > (other.class, other.depth)
    }

    /// Go's runtime, which has no unwind tables, parks its threads in other waits too.
    pub fn is_of_unknown_runtime(&self) -> bool {
        self.return_address.is_none() && self.callers.frames.len() <= 1
    }
}
