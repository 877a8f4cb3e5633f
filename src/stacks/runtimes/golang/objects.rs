//! Finds where an object of Go's heap ends, from the runtime's record of the span that holds it.

use crate::runtimes::peek::Peek;
use profmon_proc::Memory;

const ARENA_BYTES: u64 = 64 << 20;
const PAGE_BYTES: u64 = 8 << 10;
/// The table of arenas begins with the upper half of the address space.
const FIRST_ARENA: u64 = (1 << 47) / ARENA_BYTES;
/// The index of the word of a `runtime.mspan` that has its first address.
const START: usize = 3;

#[derive(Clone, Copy)]
pub struct Objects {
    memory: Memory,
    arenas: u64,
    /// The offset of the table of spans in a `runtime.heapArena`.
    spans: u64,
    /// The index of the word of a span that has the size of its objects. Its end follows.
    size: usize,
}

impl Objects {
    /// One of `variables` has to point to the table of arenas, and `known` has to be an object.
    pub fn find(variables: &[u64], known: u64, version: u32, memory: Memory) -> Option<Self> {
        // Go 1.22 took the bitmap of pointers out of the arena, and a word out of the span.
        let (spans, size) = if version < 22 { ((1 << 20) + (16 << 10), 14) } else { (0, 13) };
        let tables = variables.iter().filter_map(|it| memory.pointer(*it, 0));
        let mut all = tables.map(|arenas| Self { memory, arenas, spans, size });
        all.find(|it| it.bytes_from(known).is_some())
    }

    /// The words from `address` to the end of its object, up to `most` of them.
    pub fn words(&self, address: u64, most: u64) -> Option<Vec<u64>> {
        address.is_multiple_of(8).then_some(())?;
        self.memory.array(address, (self.bytes_from(address)? / 8).min(most))
    }

    fn bytes_from(&self, address: u64) -> Option<u64> {
        let index = FIRST_ARENA + Some(address / ARENA_BYTES).filter(|it| *it < FIRST_ARENA)?;
        let arena = self.memory.pointer(self.arenas, 8 * index)?;
        let span =
            self.memory.pointer(arena, self.spans + 8 * (address % ARENA_BYTES / PAGE_BYTES))?;
        let words: [u64; 16] = self.memory.get(span, 0)?;
        let (start, size, end) = (words[START], words[self.size], words[self.size + 1]);
        (start..end).contains(&address).then_some(())?;
        Some(size - (address - start).checked_rem(size)?)
    }
}
