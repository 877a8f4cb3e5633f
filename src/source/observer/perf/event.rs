//! Opens and controls perf events. None of them stops, signals or changes the target.
#![allow(unsafe_code)]

use super::record::{SAMPLE_FIELDS, STACK_BYTES, SWITCH_FIELDS};
use crate::stacks::PERF_REGISTER_MASK;
use perf_event_open_sys::{bindings as abi, ioctls, perf_event_open};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A small record at every context switch, without a stack.
    Switches,
    /// A stack sample after each period of nanoseconds on the CPU.
    CpuClock,
    /// A stack sample after each period of page faults.
    PageFaults,
    /// The page faults that read the disk.
    MajorFaults,
    /// A stack sample at every context switch. It needs the kernel's side.
    SwitchStacks,
}

#[derive(Clone, Copy, Debug)]
pub enum Subject {
    Thread(u32),
    Cpu(u32),
}

pub struct Event(pub(super) OwnedFd);

impl Event {
    /// The event starts disabled. `with_kernel` includes the kernel's side, which takes privilege.
    pub fn open(kind: Kind, subject: Subject, period: u64, with_kernel: bool) -> io::Result<Self> {
        let mut attributes =
            abi::perf_event_attr { size: abi::PERF_ATTR_SIZE_VER5, ..Default::default() };
        attributes.type_ = abi::PERF_TYPE_SOFTWARE;
        attributes.config = u64::from(match kind {
            Kind::Switches => abi::PERF_COUNT_SW_DUMMY,
            Kind::CpuClock => abi::PERF_COUNT_SW_CPU_CLOCK,
            Kind::PageFaults => abi::PERF_COUNT_SW_PAGE_FAULTS,
            Kind::MajorFaults => abi::PERF_COUNT_SW_PAGE_FAULTS_MAJ,
            Kind::SwitchStacks => abi::PERF_COUNT_SW_CONTEXT_SWITCHES,
        });
        attributes.set_disabled(1);
        attributes.set_exclude_hv(1);
        attributes.set_exclude_kernel((!with_kernel).into());
        attributes.set_use_clockid(1);
        attributes.clockid = libc::CLOCK_BOOTTIME;
        if kind == Kind::Switches {
            attributes.set_context_switch(1);
            attributes.set_sample_id_all(1);
            attributes.sample_type = SWITCH_FIELDS.bits();
        } else {
            attributes.__bindgen_anon_1.sample_period = period;
            attributes.sample_type = SAMPLE_FIELDS.bits();
            attributes.sample_regs_user = PERF_REGISTER_MASK;
            attributes.sample_stack_user = STACK_BYTES;
        }
        // Nobody waits on the descriptor, and each wakeup would cost the target an interrupt.
        attributes.set_watermark(1);
        attributes.__bindgen_anon_2.wakeup_watermark = u32::MAX;
        let (tid, cpu) = match subject {
            // Zero would mean the calling thread, and a negative id every thread.
            Subject::Thread(tid) => (tid.clamp(1, i32::MAX as u32) as i32, -1),
            Subject::Cpu(cpu) => (-1, cpu as i32),
        };
        let flags = abi::PERF_FLAG_FD_CLOEXEC.into();
        // SAFETY: the attributes are valid for the call, and no smaller than the size they state.
        let descriptor =
            checked(unsafe { perf_event_open(&raw mut attributes, tid, cpu, -1, flags) })?;
        // SAFETY: the descriptor is new, and nothing else owns it.
        Ok(Self(unsafe { OwnedFd::from_raw_fd(descriptor) }))
    }

    /// An event whose thread has ended ignores this.
    pub fn set_enabled(&self, is_enabled: bool) {
        let request = if is_enabled { ioctls::ENABLE } else { ioctls::DISABLE };
        // SAFETY: the descriptor is a perf event, and these requests take no pointer.
        unsafe { request(self.0.as_raw_fd(), 0) };
    }

    pub fn set_period(&self, period: u64) {
        // SAFETY: the descriptor is a perf event, and the request reads one `u64`.
        unsafe { libc::ioctl(self.0.as_raw_fd(), abi::PERIOD.into(), &raw const period) };
    }

    /// Sends this event's records to the ring buffer of `other`, which observes the same thread.
    pub fn share_ring_of(&self, other: &Self) -> io::Result<()> {
        // SAFETY: both descriptors are perf events, and the request takes no pointer.
        checked(unsafe { ioctls::SET_OUTPUT(self.0.as_raw_fd(), other.0.as_raw_fd()) }).map(drop)
    }

    /// The number that this event's samples carry.
    pub fn id(&self) -> io::Result<u64> {
        let mut id = 0;
        // SAFETY: the descriptor is a perf event, and the request writes one `u64`.
        checked(unsafe { ioctls::ID(self.0.as_raw_fd(), &raw mut id) }).map(|_| id)
    }
}

impl AsFd for Event {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

fn checked(result: i32) -> io::Result<i32> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}
