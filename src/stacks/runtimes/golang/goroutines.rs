//! Reads the runtime's record of each goroutine, and the stack of one that is not running.

use super::walk::{Code, Place};
use crate::runtimes::peek::Peek;
use crate::tables::StackCopy;
use crate::unwind::Cursor;
use profmon_proc::Memory;
use std::ops::Range;

/// The first words of a `runtime.g`.
const WORDS: usize = 24;
const THREAD: usize = 6;
const STACK_POINTER: usize = 7;
const PROGRAM_COUNTER: usize = 8;
const OWN_ADDRESS: u64 = 9;
/// The collector sets this bit of the status while it scans the stack.
const SCANNED: u32 = 0x1000;
const WAITS_FOR_NETWORK: u8 = 2;
const STACK_BYTES: u64 = 64 << 10;
/// One system call reads up to this many places.
const AT_ONCE: usize = 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Status {
    Runnable,
    Running,
    InSystemCall,
    Parked,
}

#[derive(Clone, PartialEq, Eq)]
pub struct Goroutine {
    pub address: u64,
    pub id: u64,
    pub status: Status,
    pub waits_for_network: bool,
    pub stack: Range<u64>,
    /// Where it last stopped running its own code.
    pub stack_pointer: u64,
    program_counter: u64,
    thread: u64,
}

impl Goroutine {
    /// All that lies below this address on its stack is stale.
    pub fn lowest_in_use(&self) -> u64 {
        if self.status == Status::Running { self.stack.start } else { self.stack_pointer & !7 }
    }
}

/// A copy of the stack of a goroutine, and its frames.
pub struct Trace {
    pub places: Vec<Place>,
    pub is_whole: bool,
    bytes: Vec<u8>,
}

impl Trace {
    pub fn addresses(&self) -> impl Iterator<Item = u64> {
        self.places.iter().map(|place| place.address)
    }

    pub fn stack(&self) -> StackCopy<'_> {
        StackCopy {
            start: self.places.first().map_or(0, |it| it.stack_pointer),
            bytes: &self.bytes,
        }
    }
}

pub struct Goroutines {
    memory: Memory,
    /// The address of the runtime's list.
    list: u64,
    /// The index of the word with the status. The id and the reason for a wait follow it.
    status: usize,
    /// The offset of a thread's id in a `runtime.m`.
    tid: u64,
}

impl Goroutines {
    pub fn new(list: u64, version: u32, memory: Memory) -> Self {
        // Go 1.23 added a word before the status, and Go 1.25 took one out of the saved registers.
        let (status, tid) = match version {
            ..23 => (18, 72),
            23 | 24 => (19, 72),
            _ => (18, 64),
        };
        Self { memory, list, status, tid }
    }

    /// Whether a slice of goroutines is at this address. Each has its own address among its registers.
    pub fn is_list(address: u64, memory: Memory) -> bool {
        let first = memory.get(address, 0).and_then(|[start, length, capacity]: [u64; 3]| {
            memory.pointer(start, 0).filter(|_| (1..=capacity).contains(&length))
        });
        first.is_some_and(|it| memory.word(it, 8 * OWN_ADDRESS) == first)
    }

    /// The runtime reuses its records and never frees them, so these addresses stay good.
    pub fn addresses(&self) -> Vec<u64> {
        let all = self
            .memory
            .get(self.list, 0)
            .and_then(|[start, length]: [u64; 2]| self.memory.array(start, length));
        all.unwrap_or_default()
    }

    /// Those that have ended are left out.
    pub fn read_all(&self, addresses: &[u64]) -> Vec<Goroutine> {
        let read = |addresses: &[u64]| {
            let parts: Vec<_> = addresses.iter().map(|it| (*it, 8 * WORDS)).collect();
            let mut records = vec![[0; WORDS]; parts.len()];
            let bytes =
                self.memory.read_parts(&parts, bytemuck::cast_slice_mut(&mut records)).unwrap_or(0);
            let records = addresses.iter().zip(&records[..bytes / (8 * WORDS)]);
            records.filter_map(|(address, words)| self.decode(*address, words)).collect::<Vec<_>>()
        };
        addresses.chunks(AT_ONCE).flat_map(read).collect()
    }

    pub fn read(&self, address: u64) -> Option<Goroutine> {
        self.decode(address, &self.memory.get(address, 0)?)
    }

    /// The thread that it is on, by the id that the process knows.
    pub fn thread_of(&self, goroutine: &Goroutine) -> Option<u32> {
        matches!(goroutine.status, Status::Running | Status::InSystemCall).then_some(())?;
        self.memory.get(goroutine.thread, self.tid)
    }

    /// None for one that is running, or that has run while its stack was copied.
    pub fn trace(&self, goroutine: &Goroutine, code: &mut Code) -> Option<Trace> {
        let start = Some(goroutine.stack_pointer).filter(|it| goroutine.stack.contains(it))?;
        (goroutine.status != Status::Running).then_some(())?;
        let bytes = self.memory.up_to(start, (goroutine.stack.end - start).min(STACK_BYTES));
        (self.read(goroutine.address)? == *goroutine).then_some(())?;
        // One that has never run is at the entry of its function, and not behind a call.
        let is_calling = !code.is_entry(goroutine.program_counter);
        let first =
            Cursor { is_calling, ..Cursor::calling(goroutine.program_counter, start, None) };
        let (places, is_whole) = code.walk_checked(first, StackCopy { start, bytes: &bytes })?;
        Some(Trace { places, is_whole, bytes })
    }

    fn decode(&self, address: u64, words: &[u64; WORDS]) -> Option<Goroutine> {
        let status = match words[self.status] as u32 & !SCANNED {
            1 | 9 => Status::Runnable,
            2 | 8 => Status::Running,
            3 => Status::InSystemCall,
            4 | 10 => Status::Parked,
            _ => return None,
        };
        Some(Goroutine {
            address,
            id: words[self.status + 1],
            status,
            waits_for_network: status == Status::Parked
                && words[self.status + 4] as u8 == WAITS_FOR_NETWORK,
            stack: words[0]..words[1],
            stack_pointer: words[STACK_POINTER],
            program_counter: words[PROGRAM_COUNTER],
            thread: words[THREAD],
        })
    }
}
