//! The system calls in which event loops wait, and the place from which a thread has made one.

use super::outlet::Outlet;
use crate::events::{Class, LoopFrame, Site};
use profmon_stacks::{Registers, WaitSite};
use profmon_update::Stack;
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

    /// From the registers and the stack of a thread that is inside this wait or its wrapper. `unwound`
    /// has the frames of a script too, if they were read during the wait.
    pub fn site(
        self,
        pid: u32,
        first_argument: u64,
        registers: &Registers,
        (stack, unwound): (&[u8], Option<&Stack>),
        out: &mut Outlet,
    ) -> Option<Arc<Site>> {
        out.unwinder(pid).runtime_state().is_none_or(|it| !it.has_tasks()).then_some(())?;
        let WaitSite { depth, return_address, entry, exit, callers } = out
            .unwinder(pid)
            .wait_site(*registers, stack)
            .or_else(|| WaitSite::without_callers(registers))?;
        let native = out.unwinder(pid).loop_frame(&callers);
        let callers = out.stack(&callers);
        let native = native.map(|(index, after_loop)| LoopFrame {
            calls: callers.addresses[index..].to_vec(),
            after_loop,
        });
        Some(Arc::new(Site {
            call: self.call.into(),
            class: self.class,
            queue: (self.class == Class::Queue).then_some(first_argument as u32),
            depth,
            return_address,
            entry,
            exit,
            loop_frame: native.or_else(|| loop_of_script(pid, unwound?, out)),
            callers,
        }))
    }
}

fn loop_of_script(pid: u32, stack: &Stack, out: &mut Outlet) -> Option<LoopFrame> {
    (!stack.is_cut).then_some(())?;
    stack.addresses.iter().enumerate().rev().find_map(|(index, call)| {
        let function = out.module(call.module).clone();
        let last_line = out.unwinder(pid).runtime_state()?.end_of_loop(&function, call.offset)?;
        let after_loop = std::iter::once(last_line + 1..u64::MAX).collect();
        Some(LoopFrame { calls: stack.addresses[index..].to_vec(), after_loop })
    })
}
