//! A thread's breakpoints or tracepoints, armed for only as many hits as the thread can afford.

use super::board::ROUND;
use crate::source::observer::perf::{Event, Record, Ring, Sample, Trap, time_suspended};
use crate::stacks::{FIRST_ARGUMENT, STACK_POINTER};
use crate::units::{BootTime, Nanos, SECOND};
use std::collections::VecDeque;
use std::io;

/// What a kind of trap may cost. Each pass hits two.
#[derive(Clone, Copy)]
pub struct Allowance {
    passes_a_second: f64,
    /// For a loop whose passes cannot all be timed anyway.
    sampled_a_second: f64,
    /// How many passes may follow each other at any rate.
    burst: u32,
    pub stack_bytes: u32,
    ring_bytes: usize,
}

/// A hit costs up to 10 µs in a virtual machine.
pub const BREAKPOINTS: Allowance = Allowance {
    passes_a_second: 300.0,
    sampled_a_second: 300.0,
    burst: 32,
    stack_bytes: 8,
    ring_bytes: 32 << 10,
};
/// A hit costs about 1 µs.
pub const TRACEPOINTS: Allowance = Allowance {
    passes_a_second: 2500.0,
    sampled_a_second: 600.0,
    burst: 128,
    stack_bytes: 256,
    ring_bytes: 128 << 10,
};

pub struct Hit<'a> {
    pub at: BootTime,
    /// Whether it is of the first trap, whose hits the kernel counts.
    pub is_leader: bool,
    pub stack_pointer: u64,
    pub first_argument: u64,
    pub stack: &'a [u8],
}

impl Hit<'_> {
    pub fn word_at(&self, address: u64) -> Option<u64> {
        let rest = self.stack.get(address.checked_sub(self.stack_pointer)? as usize..)?;
        Some(u64::from_ne_bytes(*rest.first_chunk()?))
    }
}

pub enum News<'a> {
    Hit(Hit<'a>),
    /// Nothing was recorded from the first time until the second.
    Resumed(BootTime, BootTime),
}

pub struct Traps {
    tid: u32,
    allowance: Allowance,
    ring: Ring,
    /// The leader first.
    traps: Vec<Trap>,
    /// One for each trap. They are opened anew whenever the leader has used up its hits.
    events: Vec<Event>,
    leader_id: u64,
    /// Closing the last event of a tracepoint takes milliseconds, so an idle one stays open.
    pinned: Vec<Event>,
    /// How many passes the thread can afford now.
    credit: f64,
    credited_at: BootTime,
    /// Whether the hits had run out at the latest poll, and whether the loop was then found far too fast.
    ran_out: bool,
    is_outrun: bool,
    /// When hits of the leader were allowed, and how many of them are left.
    grants: VecDeque<(BootTime, u32)>,
    /// Set from when the kernel disabled the traps, until that has been passed on.
    off_since: Option<BootTime>,
}

impl Traps {
    pub fn open(tid: u32, leader: Trap, allowance: Allowance) -> io::Result<Self> {
        let ring = Ring::new(Trap::Never.open(tid, 0, None)?, allowance.ring_bytes)?;
        let now = BootTime::now();
        let mut traps = Self {
            tid,
            allowance,
            ring,
            traps: Vec::new(),
            events: Vec::new(),
            leader_id: 0,
            pinned: Vec::new(),
            credit: allowance.burst.into(),
            credited_at: now,
            ran_out: false,
            is_outrun: false,
            grants: VecDeque::new(),
            off_since: Some(BootTime::MAX),
        };
        traps.add(leader)?;
        Ok(traps)
    }

    pub fn add(&mut self, trap: Trap) -> io::Result<()> {
        if matches!(trap, Trap::Tracepoint { .. }) {
            self.pinned.push(trap.open(self.tid, 0, None)?);
        }
        self.open_event(trap)?;
        self.traps.push(trap);
        Ok(())
    }

    fn open_event(&mut self, trap: Trap) -> io::Result<()> {
        let event = trap.open(self.tid, self.allowance.stack_bytes, self.events.first())?;
        event.share_ring_of(&self.ring.event)?;
        if self.events.is_empty() {
            self.leader_id = event.id()?;
        }
        self.events.push(event);
        Ok(())
    }

    /// Fails if the thread has ended, or if a debugger has taken its breakpoints.
    fn open_events(&mut self) -> io::Result<()> {
        self.traps.clone().into_iter().try_for_each(|trap| self.open_event(trap))
    }

    fn close_events(&mut self) {
        // The members go first, because without their leader they would record by themselves.
        while self.events.pop().is_some() {}
        self.ring.drain(0, |_| {});
        self.grants.clear();
    }

    pub fn is_armed(&self) -> bool {
        self.off_since.is_none()
    }

    /// Passes on the hits since the last call, and arms the traps for at least `fewest` passes if
    /// the thread can afford that.
    pub fn poll(&mut self, fewest: u32, mut visit: impl FnMut(News<'_>)) {
        let mut hits = [0, 0];
        self.drain(&mut hits, &mut visit);
        let now = BootTime::now();
        self.ran_out = !self.is_armed();
        let is_sampling = self.is_outrun && self.ran_out;
        let rate = if is_sampling {
            self.allowance.sampled_a_second
        } else {
            self.allowance.passes_a_second
        };
        let earned = (now - self.credited_at).share_of(SECOND) * rate;
        // A trap that is hit far more often than the leader would otherwise be free.
        let unpaid = f64::from(hits[1].saturating_sub(hits[0] + 1)) / 2.0;
        let left: u32 = self.grants.iter().map(|(_, left)| left).sum();
        let room = f64::from(self.allowance.burst - left);
        let most_debt = -f64::from(self.allowance.burst);
        self.credit = ((self.credit + earned).min(room) - unpaid).max(most_debt);
        self.credited_at = now;
        if self.credit <= most_debt || !self.is_armed() {
            self.close_events();
            self.off_since.get_or_insert(now);
        }
        // Arming costs the thread an interrupt, so it waits while enough hits are left. In a fast
        // loop it lets them run out, since a grant that comes too late enables only the members.
        let is_low = left <= self.allowance.burst / 2 && hits[0] < left / 2 || !self.is_armed();
        if is_low && self.credit >= f64::from(fewest) {
            if !self.is_armed() && self.open_events().is_err() {
                return;
            }
            let more = self.credit as u32;
            self.credit -= f64::from(more);
            self.events[0].allow(more);
            let armed = BootTime::now();
            self.grants.push_back((armed, more));
            if let Some(since) = self.off_since.take() {
                visit(News::Resumed(since, armed));
            }
        }
    }

    /// `turns` has the total time and the number of the turns that the latest poll saw. Returns
    /// whether the loop is far too fast for the allowance.
    pub fn slow_down_if_outrun(&mut self, turns: (Nanos, u64)) -> bool {
        let is_too_fast = turns
            .0
            .checked_div(turns.1)
            .map(|turn| turn.share_of(SECOND) * self.allowance.passes_a_second < 0.7);
        self.is_outrun = self.ran_out && is_too_fast.unwrap_or(self.is_outrun);
        self.is_outrun
    }

    /// Counts the hits of the leader and of the other traps.
    fn drain(&mut self, hits: &mut [u32; 2], visit: &mut impl FnMut(News<'_>)) {
        let suspended = time_suspended();
        let largest = self.allowance.stack_bytes as usize + 512;
        self.ring.drain(largest, |record| {
            let Record::Sample(sample) = record else {
                // Records were lost, so it is not known where the thread is.
                let now = BootTime::now();
                self.grants.clear();
                self.off_since = Some(now);
                return visit(News::Resumed(now, now));
            };
            let Sample { at, event_id, registers, stack, .. } = &*sample;
            let (at, is_leader) = (*at + suspended, *event_id == self.leader_id);
            let stack_pointer = registers.get(STACK_POINTER).unwrap_or_default();
            hits[usize::from(!is_leader)] += 1;
            let first_argument = registers.get(FIRST_ARGUMENT).unwrap_or_default();
            visit(News::Hit(Hit { at, is_leader, stack_pointer, first_argument, stack }));
            let Some((_, left)) = self.grants.front_mut().filter(|_| is_leader) else { return };
            *left -= 1;
            if *left == 0 {
                self.grants.pop_front();
                // A grant that came after the last hit was too late to keep the event alive.
                if self.grants.front().is_none_or(|&(armed, _)| armed > at) {
                    self.grants.clear();
                    self.off_since = Some(at);
                }
            }
        });
    }
}

/// Even the dearest traps are armed again in every round.
const _: () = assert!(BREAKPOINTS.passes_a_second * ROUND.0 as f64 >= SECOND.0 as f64);
