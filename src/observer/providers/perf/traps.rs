//! Events that record each time one thread reaches an instruction or a system call, armed for only as
//! many hits as the thread can afford.
//!
//! A breakpoint uses the CPU's debug registers, so nothing is written into the target.

use super::ring::{Record, Ring, Sample, Use, allow, builder};
use crate::events::ROUND;
use crate::providers::quota::{DESCRIPTORS, Share};
use perf_event::events::{Breakpoint, Software, Tracepoint};
use perf_event::{Builder, Clock, Counter};
use profmon_units::{BootTime, Nanos, SECOND, read_clock};
use profmon_update::Inference;
use rustix::fs::{Mode, OFlags};
use rustix::mount::{FsMountFlags, FsOpenFlags, MountAttrFlags, fsconfig_create, fsmount, fsopen};
use rustix::time::ClockId;
use std::collections::VecDeque;
use std::io;
use std::os::fd::OwnedFd;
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
    Breakpoint(u64),
    Tracepoint(u64),
}

impl Trap {
    /// The tracepoints at the entry and the exit of a system call. None without privilege.
    pub fn around_system_call(call: &str) -> Option<[Self; 2]> {
        let tracepoint = |side| {
            let path = format!("events/syscalls/sys_{side}_{call}/id");
            let file = rustix::fs::openat(TRACEFS.as_ref()?, path, OFlags::CLOEXEC, Mode::empty());
            io::read_to_string(std::fs::File::from(file.ok()?))
                .ok()?
                .trim()
                .parse()
                .ok()
                .map(Self::Tracepoint)
        };
        Some([tracepoint("enter")?, tracepoint("exit")?])
    }

    pub fn builder(self, tid: u32, stack_bytes: u32) -> Builder<'static> {
        let mut builder = match self {
            Self::Breakpoint(address) => {
                builder(Breakpoint::execute(address), tid, Some(stack_bytes))
            }
            Self::Tracepoint(id) => builder(Tracepoint::with_id(id), tid, Some(stack_bytes)),
        };
        // The kernel refuses `CLOCK_BOOTTIME` for events that can fire in any context.
        builder
            .clockid(Clock::MONOTONIC)
            .sample_period(1)
            .exclude_kernel(matches!(self, Self::Breakpoint(_)));
        builder
    }
}

/// What a kind of trap may cost. Each pass hits two.
#[derive(Clone, Copy)]
struct Allowance {
    inference: Inference,
    passes_a_second: f64,
    /// For a loop whose passes cannot all be timed anyway.
    sampled_a_second: f64,
    /// How many passes may follow each other at any rate.
    burst: u32,
    stack_bytes: u32,
    ring_bytes: usize,
}

/// A hit costs up to 10 µs in a virtual machine.
const BREAKPOINTS: Allowance = Allowance {
    inference: Inference::Breakpoints,
    passes_a_second: 300.0,
    sampled_a_second: 300.0,
    burst: 32,
    stack_bytes: 8,
    ring_bytes: 32 << 10,
};
/// A hit costs about 1 µs.
const TRACEPOINTS: Allowance = Allowance {
    inference: Inference::Tracepoints,
    passes_a_second: 2500.0,
    sampled_a_second: 600.0,
    burst: 128,
    stack_bytes: 256,
    ring_bytes: 128 << 10,
};

/// Even the dearest traps are armed again in every round.
const _: () = assert!(BREAKPOINTS.passes_a_second * ROUND.0 as f64 >= SECOND.0 as f64);

pub enum News<'a> {
    Armed(Inference),
    Disarmed,
    /// The flag says whether it is a hit of the first trap, whose hits the kernel counts.
    Hit(&'a Sample<'a>, bool),
}

pub struct Traps {
    tid: u32,
    allowance: Allowance,
    ring: Ring,
    /// The leader first.
    traps: Vec<Trap>,
    /// One for each trap. They are opened anew whenever the leader has used up its hits.
    events: Vec<Counter>,
    /// Closing the last event of a tracepoint takes milliseconds, so an idle one stays open.
    pinned: Vec<Counter>,
    /// How many passes the thread can afford now.
    credit: f64,
    credited_at: BootTime,
    /// When hits of the leader were allowed, and how many of them are left. It is empty while the traps are off.
    grants: VecDeque<(BootTime, u32)>,
    /// When the traps were last armed after having been off, and for how many hits.
    armed: (BootTime, u32),
    /// Whether the latest hits ran out far sooner than the allowance would renew them.
    is_outrun: bool,
    _share: Share,
}

impl Traps {
    pub fn open(tid: u32, traps: &[Trap]) -> io::Result<Self> {
        let share =
            DESCRIPTORS.take(5, true).ok_or_else(|| io::Error::from_raw_os_error(libc::EMFILE))?;
        let allowance =
            if let [Trap::Breakpoint(_), ..] = traps { BREAKPOINTS } else { TRACEPOINTS };
        let mut owner = builder(Software::DUMMY, tid, Some(allowance.stack_bytes));
        let mut new = Self {
            tid,
            allowance,
            ring: Ring::open(owner.clockid(Clock::MONOTONIC), allowance.ring_bytes, Use::Timing)?,
            traps: Vec::new(),
            events: Vec::new(),
            pinned: Vec::new(),
            credit: allowance.burst.into(),
            credited_at: BootTime::now(),
            grants: VecDeque::new(),
            armed: Default::default(),
            is_outrun: false,
            _share: share,
        };
        traps.iter().try_for_each(|trap| new.add(*trap))?;
        Ok(new)
    }

    pub fn add(&mut self, trap: Trap) -> io::Result<()> {
        if matches!(trap, Trap::Tracepoint(_)) {
            self.pinned.push(trap.builder(self.tid, 0).build()?);
        }
        self.open_events()?;
        self.traps.push(trap);
        self.open_events().inspect_err(|_| _ = self.traps.pop())
    }

    /// Fails if the thread has ended, or if a debugger has taken its breakpoints.
    fn open_events(&mut self) -> io::Result<()> {
        for trap in &self.traps[self.events.len()..] {
            let mut builder = trap.builder(self.tid, self.allowance.stack_bytes);
            // A member of a group records while its leader does.
            let event = match self.events.first_mut() {
                Some(leader) => builder.enabled(true).build_with_group(leader),
                None => builder.build(),
            };
            self.events.push(self.ring.take_in(event?)?);
        }
        Ok(())
    }

    /// Passes on the hits since the last call, and arms the traps for at least `fewest` passes if
    /// the thread can afford that.
    pub fn poll(&mut self, fewest: u32, mut visit: impl FnMut(BootTime, News<'_>)) {
        let was_armed = !self.grants.is_empty();
        let [leader_hits, other_hits] = self.drain(&mut visit);
        let (now, allowance) = (BootTime::now(), self.allowance);
        let is_sampling = self.is_outrun && self.grants.is_empty();
        let rate = if is_sampling { allowance.sampled_a_second } else { allowance.passes_a_second };
        let earned = (now - std::mem::replace(&mut self.credited_at, now)).share_of(SECOND) * rate;
        let left: u32 = self.grants.iter().map(|(_, left)| left).sum();
        // A trap that is hit far more often than the leader would otherwise be free. Once the leader is
        // off, such hits come from a grant that was too late, and a debt for them would hide whole stalls.
        let unpaid = if left > 0 {
            f64::from(other_hits.saturating_sub(leader_hits + 1)) / 2.0
        } else {
            0.0
        };
        let most_debt = -f64::from(allowance.burst);
        self.credit =
            ((self.credit + earned).min(f64::from(allowance.burst - left)) - unpaid).max(most_debt);
        if self.credit <= most_debt && left > 0 {
            self.grants.clear();
            visit(now, News::Disarmed);
        }
        if was_armed && self.grants.is_empty() {
            // The members go first, because without their leader they would record by themselves.
            while self.events.pop().is_some() {}
            self.ring.drain(|_| {});
        }
        // Arming costs the thread an interrupt, so it waits while enough hits are left. In a fast
        // loop it lets them run out, since a grant that comes too late enables only the members.
        let is_off = self.grants.is_empty();
        let is_low = left <= allowance.burst / 2 && leader_hits < left / 2;
        if (is_off || is_low) && self.credit >= f64::from(fewest) && self.open_events().is_ok() {
            let (more, before) = (self.credit as u32, BootTime::now());
            self.credit -= f64::from(more);
            allow(&self.events[0], more);
            self.grants.push_back((BootTime::now(), more));
            if is_off {
                // The time from before the call stays right if the monitor is preempted during it.
                self.armed = (before, more);
                visit(before, News::Armed(allowance.inference));
            }
        }
    }

    /// Returns the number of hits of the leader and of the other traps.
    fn drain(&mut self, visit: &mut impl FnMut(BootTime, News<'_>)) -> [u32; 2] {
        // In this order, a delay between the two readings cannot put a record into the future.
        let suspended: Nanos = read_clock(ClockId::Boottime) - read_clock(ClockId::Monotonic);
        let (leader, mut hits, mut last) =
            (self.events.first().map(Counter::id), [0, 0], self.armed.0);
        self.ring.drain(|record| {
            let Some((_, left)) = self.grants.front_mut() else { return };
            let Record::Sample(sample) = record else {
                // Records were lost, so it is not known where the thread is.
                self.grants.clear();
                return visit(last, News::Disarmed);
            };
            let (at, is_leader) = (sample.at + suspended, Some(sample.event_id) == leader);
            (hits[usize::from(!is_leader)], last) = (hits[usize::from(!is_leader)] + 1, at);
            visit(at, News::Hit(&sample, is_leader));
            *left -= u32::from(is_leader);
            // A grant that came after the last hit was too late to keep the event alive.
            if *left == 0
                && self.grants.pop_front().is_some()
                && self.grants.front().is_none_or(|it| it.0 > at)
            {
                let renewed = (at - self.armed.0).share_of(SECOND) * self.allowance.passes_a_second;
                self.is_outrun = renewed < 0.7 * f64::from(self.armed.1);
                self.grants.clear();
                visit(at, News::Disarmed);
            }
        });
        hits
    }
}
