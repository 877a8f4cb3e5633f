//! Opens perf events and reads their ring buffers. None of them stops, signals or changes the target.

use crate::events::Switch;
use crate::providers::quota::{Quota, Share};
use perf_event::data::parse::Parser;
use perf_event::data::{Record as Parsed, SampleId};
use perf_event::{Builder, Clock, Counter, SampleFlag};
use perf_event_open_sys::{bindings as abi, ioctls};
use profmon_stacks::{PERF_REGISTER_MASK, Registers};
use profmon_units::BootTime;
use profmon_update::TaskId;
use rustix::process::{Resource, getrlimit};
use rustix::thread::{CapabilitySet, capabilities};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;

/// A record has at most this many bytes besides its copy of the stack.
const RECORD_BYTES: usize = 1600;

/// In bytes.
static LOCKED_MEMORY: Quota = Quota::new(affordable_bytes);

/// What a ring buffer is for.
#[derive(Clone, Copy, PartialEq)]
pub enum Use {
    /// Without it a stall can go unseen, so the last of the locked memory is kept for this.
    Timing,
    Detail,
}

pub enum Record<'a> {
    Switch(TaskId, BootTime, Switch),
    Sample(Box<Sample<'a>>),
    /// This many records did not fit.
    Lost(u64),
    /// The ring buffer was full. The kernel counts a loss only with the next record that fits.
    MaybeLost,
}

pub struct Sample<'a> {
    pub event_id: u64,
    pub task: TaskId,
    pub at: BootTime,
    pub is_in_kernel: bool,
    /// The address of a page fault.
    pub address: u64,
    /// As they are in user space, also for a sample in the kernel.
    pub registers: Registers,
    /// From the stack pointer upwards.
    pub stack: &'a [u8],
    /// The return addresses that the frame pointers lead to. Most code keeps none, and these are then junk.
    pub linked: &'a [u64],
}

/// An event that starts disabled and leaves out the kernel's side. Without `stack_bytes` it takes no samples.
pub fn builder(
    event: impl perf_event::events::Event,
    tid: u32,
    stack_bytes: Option<u32>,
) -> Builder<'static> {
    let mut builder = Builder::new(event);
    // Zero would mean the calling thread, and a negative id every thread.
    builder.observe_pid(tid.clamp(1, i32::MAX as u32) as i32).clockid(Clock::BOOTTIME);
    // Nobody waits on the descriptor, and each wakeup would cost the target an interrupt.
    builder.wakeup_watermark(u32::MAX as usize).sample(SampleFlag::TID | SampleFlag::TIME);
    match stack_bytes {
        None => builder.sample(SampleFlag::CPU).sample_id_all(true).context_switch(true),
        Some(bytes) => builder
            .sample(
                SampleFlag::IDENTIFIER
                    | SampleFlag::ADDR
                    | SampleFlag::CALLCHAIN
                    | SampleFlag::REGS_USER
                    | SampleFlag::STACK_USER,
            )
            .exclude_callchain_kernel(true)
            .sample_regs_user(PERF_REGISTER_MASK)
            .sample_stack_user(bytes),
    };
    builder
}

pub struct Ring {
    pub owner: perf_event::Sampler,
    bytes: usize,
    largest_record: usize,
    _share: Share,
}

impl Ring {
    /// The kernel counts a ring buffer as locked memory, so it is made smaller until it is allowed.
    pub fn open(builder: &Builder<'_>, bytes: usize, needed_for: Use) -> io::Result<Self> {
        let largest_record = builder.attrs().sample_stack_user as usize + RECORD_BYTES;
        let (event, page) = (builder.build()?, rustix::param::page_size());
        let share = LOCKED_MEMORY.take(bytes + page, needed_for == Use::Timing);
        let mapped = share.ok_or_else(|| io::ErrorKind::OutOfMemory.into()).and_then(|share| {
            Ok(Self { owner: event.sampled(bytes)?, bytes, largest_record, _share: share })
        });
        match mapped {
            Err(_) if bytes / 2 > largest_record.max(page) => {
                Self::open(builder, bytes / 2, needed_for)
            }
            ring => ring,
        }
    }

    /// How many of the largest records it holds.
    pub fn capacity(&self) -> u64 {
        (self.bytes / self.largest_record) as u64
    }

    /// Makes this the ring buffer of another event, which has the same thread or else the same CPU.
    #[allow(unsafe_code)]
    pub fn take_in(&self, event: Counter) -> io::Result<Counter> {
        // SAFETY: both descriptors are perf events, and the request takes no pointer.
        let result = unsafe { ioctls::SET_OUTPUT(event.as_raw_fd(), self.owner.as_raw_fd()) };
        if result < 0 { Err(io::Error::last_os_error()) } else { Ok(event) }
    }

    /// Visits the records since the last call.
    pub fn drain(&mut self, mut visit: impl FnMut(Record<'_>)) {
        let (config, mut drained) = (self.owner.config().clone(), 0);
        while drained < self.bytes
            && let Some(record) = self.owner.next_record()
        {
            drained += record.len() + size_of::<abi::perf_event_header>();
            let misc = u32::from(record.misc());
            if let abi::PERF_RECORD_SWITCH | abi::PERF_RECORD_SWITCH_CPU_WIDE = record.ty() {
                // The time and the thread are in a trailer, which `parse_record` leaves out.
                let bytes = record.to_contiguous();
                let trailer = &bytes[bytes.len().saturating_sub(SampleId::estimate_len(&config))..];
                let id: Option<SampleId> = Parser::new(trailer, config.clone()).parse().ok();
                id.and_then(|id| switch(&id, misc)).map(&mut visit);
                continue;
            }
            match record.parse_record() {
                Ok(Parsed::Sample(parsed)) => _ = sample(&parsed, misc).map(&mut visit),
                Ok(Parsed::Lost(lost)) => visit(Record::Lost(lost.lost)),
                _ => {}
            }
        }
        if drained + self.largest_record > self.bytes {
            visit(Record::MaybeLost);
        }
    }
}

fn switch(id: &SampleId, misc: u32) -> Option<Record<'static>> {
    let switch = match (
        misc & abi::PERF_RECORD_MISC_SWITCH_OUT,
        misc & abi::PERF_RECORD_MISC_SWITCH_OUT_PREEMPT,
    ) {
        (0, _) => Switch::In(id.cpu()?),
        (_, 0) => Switch::Blocked,
        _ => Switch::Preempted(id.cpu()?),
    };
    Some(Record::Switch(TaskId { pid: id.pid()?, tid: id.tid()? }, BootTime(id.time()?), switch))
}

fn sample<'a>(parsed: &'a perf_event::data::Sample<'_>, misc: u32) -> Option<Record<'a>> {
    let registers =
        parsed.regs_user().filter(|it| it.abi.0 == u64::from(abi::PERF_SAMPLE_REGS_ABI_64))?;
    // The record has a value for each bit of the mask, the lowest first.
    let value_of = |number: u64| {
        registers.regs.get((registers.mask & ((1 << number) - 1)).count_ones() as usize).copied()
    };
    Some(Record::Sample(Box::new(Sample {
        event_id: parsed.id()?,
        task: TaskId { pid: parsed.pid()?, tid: parsed.tid()? },
        at: BootTime(parsed.time()?),
        is_in_kernel: misc & abi::PERF_RECORD_MISC_CPUMODE_MASK == abi::PERF_RECORD_MISC_KERNEL,
        address: parsed.addr()?,
        registers: Registers::from_perf(value_of)?,
        stack: parsed.stack_user()?,
        linked: parsed.callchain().unwrap_or_default(),
    })))
}

/// How much memory the monitor may lock for ring buffers.
pub fn affordable_bytes() -> usize {
    /// The kernel gives the machine's own user namespace this inode.
    const INITIAL_NAMESPACE: u64 = 0xEFFF_FFFD;
    // The root of a rootless container has the capability too, but the kernel does not honour it.
    let is_contained =
        std::fs::metadata("/proc/self/ns/user").is_ok_and(|it| it.ino() != INITIAL_NAMESPACE);
    if !is_contained
        && capabilities(None).is_ok_and(|it| it.effective.contains(CapabilitySet::IPC_LOCK))
    {
        return usize::MAX;
    }
    let setting =
        std::fs::read_to_string("/proc/sys/kernel/perf_event_mlock_kb").unwrap_or_default();
    let per_cpu = setting.trim().parse::<usize>().unwrap_or(0) << 10;
    let cpus = std::thread::available_parallelism().map_or(1, usize::from);
    getrlimit(Resource::Memlock)
        .current
        .map_or(usize::MAX, |own| (own as usize).saturating_add(per_cpu * cpus))
}

#[allow(unsafe_code)]
pub fn set_period(event: &Counter, period: u64) {
    // SAFETY: the descriptor is a perf event, and the request reads one `u64`.
    unsafe { libc::ioctl(event.as_raw_fd(), abi::PERIOD.into(), &raw const period) };
}

/// Enables the event for this many more hits, after which the kernel disables it. That bounds the
/// cost to the target even while the monitor is not running. Recent kernels never let an event that
/// has used up its hits record again.
#[allow(unsafe_code)]
pub fn allow(event: &Counter, hits: u32) {
    // SAFETY: the descriptor is a perf event, and the request takes no pointer.
    unsafe { ioctls::REFRESH(event.as_raw_fd(), hits.max(1) as _) };
}

/// An event whose thread has ended ignores this.
pub fn set_enabled(event: &mut Counter, is_enabled: bool) {
    let _ = if is_enabled { event.enable() } else { event.disable() };
}
