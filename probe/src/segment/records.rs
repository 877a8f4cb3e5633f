//! How records and history slots are packed into words.

use super::word::unpack;
use super::{BootTime, CycleTime, Cycles, HISTORY_SLOTS, Nanos};

/// The head of a tick's record. Its `Node`s follow, in the order they ended, and then its `Mark`s.
///
/// The head has ten words and up to 15 added ones, whose number the first word states. A reader
/// skips added words that it does not know, and takes those that are missing as 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tick {
    /// From 1.
    pub number: u64,
    pub start_ns: BootTime,
    pub start_cycles: CycleTime,
    pub cycles: Cycles,
    /// Cycles since the start of the tick before; 0 for the first.
    pub gap: Cycles,
    /// How far the gap exceeds the period. None without a period, and for the first tick.
    pub late_by: Option<Cycles>,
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
    pub cpu_ns: Nanos,
    pub minor_faults: u32,
    pub major_faults: u8,
    pub waits: u8,
    pub preemptions: u16,
    /// The figures are estimates, and of what the tick used beyond a usual one.
    pub is_estimated_excess: bool,
}

/// A packed `Tick`.
pub struct TickHead([u64; Tick::WORDS + 1], usize);

impl TickHead {
    #[inline(always)]
    pub fn words(&self) -> &[u64] {
        &self.0[..Tick::WORDS + self.1]
    }
}

impl Tick {
    /// The words that every head has.
    pub const WORDS: usize = 10;

    #[inline(always)]
    pub fn pack(&self) -> TickHead {
        let (usage, added) = (self.usage.unwrap_or_default(), usize::from(self.late_by.is_some()));
        let shape = u64::from(self.scopes_left_out) << 32
            | u64::from(self.nodes) << 16
            | u64::from(self.depth) << 8
            | (added as u64) << 4
            | u64::from(usage.is_estimated_excess) << 3
            | u64::from(self.usage.is_some()) << 2
            | u64::from(self.started_late) << 1
            | u64::from(self.over_budget);
        let events = u64::from(usage.minor_faults) << 32
            | u64::from(usage.preemptions) << 16
            | u64::from(usage.major_faults) << 8
            | u64::from(usage.waits);
        let words = [
            shape,
            self.number,
            self.start_ns.0,
            self.start_cycles.0,
            self.cycles.0,
            self.gap.0,
            self.wall_offset_ns,
            self.allocations.0,
            usage.cpu_ns.0,
            events,
            self.late_by.map_or(0, |late_by| late_by.0.wrapping_add(1)),
        ];
        TickHead(words, added)
    }

    /// The tick, the words of its nodes and the words of its marks.
    pub fn unpack(record: &[u64]) -> Option<(Self, &[u64], &[u64])> {
        let (&head, rest) = record.split_first_chunk::<{ Self::WORDS }>()?;
        let [shape, number, start_ns, start_cycles, cycles, gap, wall, allocated, cpu_ns, events] =
            head;
        let (added, rest) = rest.split_at_checked(shape as usize >> 4 & 15)?;
        let tick = Self {
            number,
            start_ns: BootTime(start_ns),
            start_cycles: CycleTime(start_cycles),
            cycles: Cycles(cycles),
            gap: Cycles(gap),
            late_by: added.first().and_then(|word| word.checked_sub(1)).map(Cycles),
            wall_offset_ns: wall,
            allocations: Allocations(allocated),
            usage: (shape & 4 != 0).then_some(Usage {
                cpu_ns: Nanos(cpu_ns),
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
    pub fn new(
        name: u64,
        depth: u64,
        start: CycleTime,
        cycles: Cycles,
        allocations: Allocations,
    ) -> Self {
        Self([start.0 << 13 | name, cycles.0 << 8 | depth, allocations.0])
    }

    pub fn name(self) -> u32 {
        self.0[0] as u32 & ((1 << 13) - 1)
    }

    /// On the thread's stack, where the tick has its own depth.
    pub fn depth(self) -> u8 {
        self.0[1] as u8
    }

    /// Cycles since `start`, modulo 2^51 (a week at 3.7 GHz).
    pub fn cycles_after(self, start: CycleTime) -> Cycles {
        Cycles(self.0[0].wrapping_sub(start.0 << 13) >> 13)
    }

    pub fn cycles(self) -> Cycles {
        Cycles(self.0[1] >> 8)
    }

    pub fn allocations(self) -> Allocations {
        Allocations(self.0[2])
    }
}

/// A time, then text padded with zeros.
pub struct Mark;

impl Mark {
    pub const WORDS: usize = 16;

    pub fn pack(at_ns: BootTime, text: &[u8]) -> [u64; Self::WORDS] {
        let mut words = std::iter::once(at_ns.0).chain(super::word::pack(text));
        std::array::from_fn(|_| words.next().unwrap_or(0))
    }

    pub fn unpack(record: &[u64]) -> Option<(BootTime, Vec<u8>)> {
        let (&at_ns, text) = record.split_first()?;
        Some((BootTime(at_ns), unpack(text.iter().take(Self::WORDS - 1).copied())))
    }
}

#[derive(Clone, Copy, Debug)]
pub struct RegionPoint {
    pub name: u64,
    /// The region's start or last reset.
    pub start_ns: BootTime,
    pub at_ns: BootTime,
    pub bytes: u64,
}

impl RegionPoint {
    pub fn pack(self) -> [u64; 4] {
        [self.name, self.start_ns.0, self.at_ns.0, self.bytes]
    }

    pub fn unpack(record: &[u64]) -> Option<Self> {
        // A newer probe may append words.
        let &[name, start_ns, at_ns, bytes] = record.first_chunk()?;
        Some(Self { name, start_ns: BootTime(start_ns), at_ns: BootTime(at_ns), bytes })
    }
}

/// A scope outside any tick.
#[derive(Clone, Copy, Debug)]
pub struct LoneScope {
    pub name: u32,
    /// 1 for the outermost scope of its thread.
    pub depth: u8,
    pub start: CycleTime,
    pub cycles: Cycles,
}

impl LoneScope {
    pub const WORDS: usize = 3;

    pub fn pack(self) -> [u64; Self::WORDS] {
        [u64::from(self.depth) << 32 | u64::from(self.name), self.start.0, self.cycles.0]
    }

    pub fn unpack(record: &[u64]) -> Option<Self> {
        let &[shape, start, cycles] = record.first_chunk()?;
        let (name, depth) = (shape as u32, (shape >> 32) as u8);
        Some(Self { name, depth, start: CycleTime(start), cycles: Cycles(cycles) })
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
