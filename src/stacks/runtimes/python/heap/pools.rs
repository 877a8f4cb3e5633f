//! The pools in which CPython keeps small objects. A pool is aligned to its size, and says in its
//! header how large its slots are, how many it has handed out, and which were given back.

use crate::runtimes::heap::Pool;
use profmon_proc::ResidentMemory;
use std::ops::Range;

const HEADER_BYTES: u64 = 48;
const SIZE_CLASSES: u64 = 32;

struct Header {
    start: u64,
    pool_bytes: u64,
    slot_bytes: u64,
    live_slots: u64,
    used_slots: u64,
    first_free: u64,
}

fn header(memory: &mut ResidentMemory, start: u64, pool_bytes: u64) -> Option<Header> {
    let &[live, first_free, _, _, class, offsets] = memory.words(start).first_chunk()?;
    let slot_bytes = (Some(class >> 32).filter(|it| *it < SIZE_CLASSES)? + 1) * 16;
    let (unused, last) = (offsets & 0xffff_ffff, offsets >> 32);
    let used_bytes = unused.checked_sub(HEADER_BYTES).filter(|it| it % slot_bytes == 0)?;
    (last == pool_bytes - slot_bytes && unused <= pool_bytes).then_some(Header {
        start,
        pool_bytes,
        slot_bytes,
        live_slots: live & 0xffff_ffff,
        used_slots: used_bytes / slot_bytes,
        first_free,
    })
}

impl Header {
    fn slot_of(&self, address: u64) -> Option<u64> {
        let slot = address.checked_sub(self.start + HEADER_BYTES)? / self.slot_bytes;
        (slot < self.used_slots).then_some(slot)
    }
}

pub fn pool_at(memory: &mut ResidentMemory, start: u64, sizes: &[u64]) -> Option<Pool> {
    let mut aligned = sizes.iter().filter(|size| start.is_multiple_of(**size));
    let header = aligned.find_map(|size| header(memory, start, *size))?;
    let mut is_live = vec![header.live_slots > 0; header.used_slots as usize];
    let mut free = header.first_free;
    // A slot that comes up a second time ends the list, so a damaged one cannot loop.
    while let Some(slot) = header.slot_of(free)
        && std::mem::take(&mut is_live[slot as usize])
    {
        free = memory.word(free).unwrap_or(0);
    }
    Some(Pool {
        end: start + header.pool_bytes,
        first_slot: start + HEADER_BYTES,
        slot_bytes: header.slot_bytes,
        is_live,
    })
}

pub fn slot_at(memory: &mut ResidentMemory, address: u64, sizes: &[u64]) -> Option<Range<u64>> {
    let header = sizes.iter().find_map(|size| header(memory, address - address % size, *size))?;
    let start = header.start + HEADER_BYTES + header.slot_of(address)? * header.slot_bytes;
    (header.live_slots > 0).then_some(start..start + header.slot_bytes)
}
