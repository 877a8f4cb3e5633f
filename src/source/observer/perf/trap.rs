//! Events that record each time one thread reaches a point: an instruction, or a system call.
//!
//! A breakpoint uses the CPU's debug registers, so nothing is written into the target.
#![allow(unsafe_code)]

use super::event::Event;
use super::record::SAMPLE_FIELDS;
use crate::stacks::PERF_REGISTER_MASK;
use crate::units::{Nanos, read_clock};
use perf_event_open_sys::{bindings as abi, ioctls, perf_event_open};
use rustix::fs::{Mode, OFlags};
use rustix::mount::{FsMountFlags, FsOpenFlags, MountAttrFlags, fsconfig_create, fsmount, fsopen};
use rustix::time::ClockId;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::sync::LazyLock;

/// Where tracefs is not mounted, root makes a mount that is attached nowhere and ends with the monitor.
static TRACEFS: LazyLock<Option<OwnedFd>> = LazyLock::new(|| {
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    let mounted = rustix::fs::open("/sys/kernel/tracing/events/..", flags, Mode::empty());
    mounted.ok().or_else(|| {
        let tracefs = fsopen("tracefs", FsOpenFlags::FSOPEN_CLOEXEC).ok()?;
        fsconfig_create(&tracefs).ok()?;
        fsmount(&tracefs, FsMountFlags::FSMOUNT_CLOEXEC, MountAttrFlags::MOUNT_ATTR_RDONLY).ok()
    })
});

#[derive(Clone, Copy, Debug)]
pub enum Trap {
    Breakpoint {
        address: u64,
    },
    Tracepoint {
        id: u64,
    },
    /// It only owns a ring buffer that other traps write to.
    Never,
}

impl Trap {
    /// The tracepoints at the entry and the exit of a system call. None without privilege.
    pub fn around_system_call(call: &str) -> Option<[Self; 2]> {
        let tracepoint = |side| {
            let path = format!("events/syscalls/sys_{side}_{call}/id");
            let file = rustix::fs::openat(TRACEFS.as_ref()?, path, OFlags::CLOEXEC, Mode::empty());
            let id = io::read_to_string(File::from(file.ok()?)).ok()?.trim().parse().ok()?;
            Some(Self::Tracepoint { id })
        };
        Some([tracepoint("enter")?, tracepoint("exit")?])
    }

    /// The times of its records leave out `time_suspended`. An event without a `leader` starts
    /// disabled. One with a leader records while its leader does.
    pub fn open(self, tid: u32, stack_bytes: u32, leader: Option<&Event>) -> io::Result<Event> {
        let mut attributes =
            abi::perf_event_attr { size: abi::PERF_ATTR_SIZE_VER5, ..Default::default() };
        match self {
            Self::Breakpoint { address } => {
                attributes.type_ = abi::PERF_TYPE_BREAKPOINT;
                attributes.bp_type = abi::HW_BREAKPOINT_X;
                attributes.__bindgen_anon_3.bp_addr = address;
                attributes.__bindgen_anon_4.bp_len = size_of::<libc::c_long>() as u64;
                attributes.set_exclude_kernel(1);
                attributes.set_exclude_hv(1);
            }
            Self::Never => {
                attributes.type_ = abi::PERF_TYPE_SOFTWARE;
                attributes.config = abi::PERF_COUNT_SW_DUMMY.into();
                attributes.set_exclude_kernel(1);
                attributes.set_exclude_hv(1);
            }
            Self::Tracepoint { id } => {
                (attributes.type_, attributes.config) = (abi::PERF_TYPE_TRACEPOINT, id)
            }
        }
        attributes.set_disabled(leader.is_none().into());
        attributes.set_use_clockid(1);
        // The kernel refuses `CLOCK_BOOTTIME` for events that can fire in any context.
        attributes.clockid = libc::CLOCK_MONOTONIC;
        attributes.__bindgen_anon_1.sample_period = 1;
        attributes.sample_type = SAMPLE_FIELDS.bits();
        attributes.sample_regs_user = PERF_REGISTER_MASK;
        attributes.sample_stack_user = stack_bytes;
        // Nobody waits on the descriptor, and each wakeup would cost the target an interrupt.
        attributes.set_watermark(1);
        attributes.__bindgen_anon_2.wakeup_watermark = u32::MAX;
        // Zero would mean the calling thread, and a negative id every thread.
        let tid = tid.clamp(1, i32::MAX as u32) as i32;
        let group = leader.map_or(-1, |leader| leader.as_fd().as_raw_fd());
        let flags = abi::PERF_FLAG_FD_CLOEXEC.into();
        // SAFETY: the attributes are valid for the call, and no smaller than the size they state.
        let descriptor = unsafe { perf_event_open(&raw mut attributes, tid, -1, group, flags) };
        if descriptor < 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the descriptor is new, and nothing else owns it.
        Ok(Event(unsafe { OwnedFd::from_raw_fd(descriptor) }))
    }
}

/// How far `CLOCK_BOOTTIME` is ahead of the clock of traps.
pub fn time_suspended() -> Nanos {
    // In this order, a delay between the two readings cannot put a record into the future.
    let boot = read_clock(ClockId::Boottime);
    boot - read_clock(ClockId::Monotonic)
}

impl Event {
    /// Enables the event for this many more hits, after which the kernel disables it. That bounds
    /// the cost to the target even while the monitor is not running. Recent kernels never let an
    /// event that has used up its hits record again.
    pub fn allow(&self, hits: u32) {
        // SAFETY: the descriptor is a perf event, and the request takes no pointer.
        unsafe { ioctls::REFRESH(self.as_fd().as_raw_fd(), hits.max(1) as _) };
    }
}
