//! The system calls in which event loops wait, and the place from which a thread has made one.

use super::outlet::Outlet;
use crate::observer::events::{Class, LoopFrame, Site};
use crate::stacks::{Registers, WaitSite};
use std::sync::Arc;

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
    (libc::SYS_restart_syscall, "restart_syscall", Class::Resumed),
];

pub fn number_of(call: &str) -> Option<libc::c_long> {
    WAITS.iter().find(|wait| wait.1 == call).map(|wait| wait.0)
}

/// A system call in which a loop may wait.
#[derive(Clone, Copy)]
pub struct LoopWait {
    pub call: &'static str,
    pub class: Class,
}

impl LoopWait {
    pub fn of(number: i64, arguments: [u64; 6]) -> Option<Self> {
        let &(_, call, class) = WAITS.iter().find(|wait| wait.0 == number)?;
        let watches_nothing = call.contains("select") && arguments[0] == 0
            || call.ends_with("poll") && arguments[1] == 0;
        Some(Self { call, class: if watches_nothing { Class::Sleep } else { class } })
    }

    /// From the registers and the stack of a thread that is inside this wait or its wrapper.
    pub fn site(
        self,
        pid: u32,
        first_argument: u64,
        registers: &Registers,
        stack: &[u8],
        out: &mut Outlet,
    ) -> Option<Arc<Site>> {
        out.unwinder(pid).runtime_state().is_none_or(|it| !it.has_tasks()).then_some(())?;
        let WaitSite { depth, return_address, entry, exit, callers } = out
            .unwinder(pid)
            .wait_site(*registers, stack)
            .or_else(|| WaitSite::without_callers(registers))?;
        let loop_frame = out.unwinder(pid).loop_frame(&callers);
        Some(Arc::new(Site {
            call: self.call.into(),
            class: self.class,
            queue: (self.class == Class::Queue).then_some(first_argument as u32),
            depth,
            return_address,
            entry,
            exit,
            loop_frame: loop_frame.map(|(index, after_loop)| LoopFrame { index, after_loop }),
            callers: out.stack(&callers),
        }))
    }
}
