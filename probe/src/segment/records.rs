//! How records and history slots are packed into words.

use super::HISTORY_SLOTS;
use super::word::unpack;

/// The start of a tick's record. Its `Node`s follow, in the order they ended, and then its `Mark`s.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tick {
    /// From 1.
    pub number: u64,
    pub start_ns: u64,
    pub start_cycles: u64,
    pub cycles: u64,
    /// Cycles since the start of the tick before; 0 for the first.
    pub gap: u64,
    pub wall_offset_ns: u64,
    pub allocations: Allocations,
    pub usage: Option<Usage>,
    pub nodes: u16,
    pub depth: u8,
    pub over_budget: bool,
    pub started_late: bool,
    pub scopes_left_out: u32,
}

/// What the system counted for the thread during a tick.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub cpu_ns: u64,
    pub minor_faults: u32,
    pub major_faults: u8,
    pub waits: u8,
    pub preemptions: u16,
    /// The figures are estimates, and of what the tick used beyond a usual one.
    pub is_estimated_excess: bool,
}

impl Tick {
    pub const WORDS: usize = 10;

    #[inline(always)]
    pub fn pack(&self) -> [u64; Self::WORDS] {
        let usage = self.usage.unwrap_or_default();
        let shape = u64::from(self.scopes_left_out) << 32
            | u64::from(self.nodes) << 16
            | u64::from(self.depth) << 8
            | u64::from(usage.is_estimated_excess) << 3
            | u64::from(self.usage.is_some()) << 2
            | u64::from(self.started_late) << 1
            | u64::from(self.over_budget);
        let events = u64::from(usage.minor_faults) << 32
            | u64::from(usage.preemptions) << 16
            | u64::from(usage.major_faults) << 8
            | u64::from(usage.waits);
        [
            shape,
            self.number,
            self.start_ns,
            self.start_cycles,
            self.cycles,
            self.gap,
            self.wall_offset_ns,
            self.allocations.0,
            usage.cpu_ns,
            events,
        ]
    }

    /// The tick, the words of its nodes and the words of its marks.
    pub fn unpack(record: &[u64]) -> Option<(Self, &[u64], &[u64])> {
        let (&head, rest) = record.split_first_chunk::<{ Self::WORDS }>()?;
        let [shape, number, start_ns, start_cycles, cycles, gap, wall, allocated, cpu_ns, events] =
            head;
        let tick = Self {
            number,
            start_ns,
            start_cycles,
            cycles,
            gap,
            wall_offset_ns: wall,
            allocations: Allocations(allocated),
            usage: (shape & 4 != 0).then_some(Usage {
                cpu_ns,
                minor_faults: (events >> 32) as u32,
                major_faults: (events >> 8) as u8,
                waits: events as u8,
                preemptions: (events >> 16) as u16,
                is_estimated_excess: shape & 8 != 0,
            }),
            nodes: (shape >> 16) as u16,
            depth: (shape >> 8) as u8,
            over_budget: shape & 1 != 0,
            started_late: shape & 2 != 0,
            scopes_left_out: (shape >> 32) as u32,
        };
        let (nodes, marks) = rest.split_at_checked(usize::from(tick.nodes) * Node::WORDS)?;
        Some((tick, nodes, marks))
    }
}

/// A count (24 bits) and bytes (40 bits), each held at its maximum.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Allocations(u64);

impl Allocations {
    #[inline]
    pub fn new(count: u64, bytes: u64) -> Self {
        Self(count.min((1 << 24) - 1) << 40 | bytes.min((1 << 40) - 1))
    }

    pub fn count(self) -> u64 {
        self.0 >> 40
    }

    pub fn bytes(self) -> u64 {
        self.0 & ((1 << 40) - 1)
    }
}

/// A scope in a tick's tree.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct Node(pub [u64; Node::WORDS]);

impl Node {
    pub const WORDS: usize = 3;

    #[inline]
    pub fn new(name: u64, depth: u64, start: u64, cycles: u64, allocations: Allocations) -> Self {
        Self([start << 13 | name, cycles << 8 | depth, allocations.0])
    }

    pub fn name(self) -> u32 {
        self.0[0] as u32 & ((1 << 13) - 1)
    }

    /// On the thread's stack, where the tick has its own depth.
    pub fn depth(self) -> u8 {
        self.0[1] as u8
    }

    /// Cycles since `start`, modulo 2^51 (a week at 3.7 GHz).
    pub fn cycles_after(self, start: u64) -> u64 {
        self.0[0].wrapping_sub(start << 13) >> 13
    }

    pub fn cycles(self) -> u64 {
        self.0[1] >> 8
    }

    pub fn allocations(self) -> Allocations {
        Allocations(self.0[2])
    }
}

/// A time, then text padded with zeros.
pub struct Mark;

impl Mark {
    pub const WORDS: usize = 16;

    pub fn pack(at_ns: u64, text: &[u8]) -> [u64; Self::WORDS] {
        let mut words = std::iter::once(at_ns).chain(super::word::pack(text));
        std::array::from_fn(|_| words.next().unwrap_or(0))
    }

    pub fn unpack(record: &[u64]) -> Option<(u64, Vec<u8>)> {
        let (&at_ns, text) = record.split_first()?;
        Some((at_ns, unpack(text.iter().take(Self::WORDS - 1).copied())))
    }
}

#[derive(Clone, Copy, Debug)]
pub struct RegionPoint {
    pub name: u64,
    /// The region's start or last reset.
    pub start_ns: u64,
    pub at_ns: u64,
    pub bytes: u64,
}

impl RegionPoint {
    pub fn pack(self) -> [u64; 4] {
        [self.name, self.start_ns, self.at_ns, self.bytes]
    }

    pub fn unpack(record: &[u64]) -> Option<Self> {
        let &[name, start_ns, at_ns, bytes] = record else { return None };
        Some(Self { name, start_ns, at_ns, bytes })
    }
}

const HISTORY_VALUE_BITS: u32 = 38;

/// A slot's lap (from 1) above its bytes in units of 16, up to 4 TiB. A later lap is the greater
/// word, so one atomic maximum both starts a slot afresh and raises it.
pub fn history_word(slot: u64, bytes: u64) -> u64 {
    let lap = slot / HISTORY_SLOTS as u64 + 1;
    lap << HISTORY_VALUE_BITS | bytes.div_ceil(16).min((1 << HISTORY_VALUE_BITS) - 1)
}

/// The bytes in `word`, if it was written for `slot`.
pub fn history_bytes(word: u64, slot: u64) -> Option<u64> {
    let bytes = word ^ history_word(slot, 0);
    (bytes >> HISTORY_VALUE_BITS == 0).then_some(bytes << 4)
}
