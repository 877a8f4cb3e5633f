//! How glibc's `malloc` lays out its memory.
//!
//! A heap is a row of chunks. The second word of a chunk has its size and three flags, and the
//! program's data begins after that. Whether a chunk is in use is a flag of the next one. The main
//! heap is the `[heap]` mapping, each heap of a thread's arena is aligned to 64 MiB, and a large
//! block has a mapping of its own. All of this is recognised by its shape, so it needs no symbols.

use profmon_proc::{PAGE, ResidentMemory};
use std::ops::Range;

/// From the start of a chunk to its data.
pub const HEADER: u64 = 16;
/// A chunk's data goes on into the first word of the next chunk.
pub const OVERLAP: u64 = 8;
const SMALLEST: u64 = 32;
const PREVIOUS_IN_USE: u64 = 1;
const IS_MAPPED: u64 = 2;
const IN_THREAD_ARENA: u64 = 4;
const THREAD_HEAP_BYTES: u64 = 64 << 20;
/// After a header that makes no sense, the walk goes on where this many follow each other.
const CONVINCING_CHUNKS: usize = 6;
const LARGEST_FAST_CHUNK: u64 = 160;
const CACHE_BINS: u64 = 64;
/// The size of the chunk that holds a thread's cache, and of each count in it: up to 2.29, and later.
const THREAD_CACHES: [(u64, u64); 2] = [(0x250, 1), (0x290, 2)];

pub struct Chunk {
    pub end: u64,
    pub is_in_use: bool,
}

pub struct Heap {
    pub range: Range<u64>,
    pub is_main: bool,
}

fn size_in(header: u64) -> Option<u64> {
    let size = header & !7;
    (size >= SMALLEST && size.is_multiple_of(16) && size >> 40 == 0 && header & IS_MAPPED == 0)
        .then_some(size)
}

fn size_at(memory: &mut ResidentMemory, chunk: u64) -> Option<u64> {
    size_in(memory.field(chunk, 8).filter(|_| chunk.is_multiple_of(16))?)
}

/// A chunk that is not the last of its heap, if its header and the next one agree.
#[inline]
fn inner_chunk(memory: &mut ResidentMemory, start: u64, size: u64) -> Option<Chunk> {
    let end = start + size;
    let &[previous_size, next] = memory.words(end).first_chunk()?;
    let is_in_use = next & PREVIOUS_IN_USE != 0;
    // A heap that has been left for another one ends with headers that have no data.
    let is_header = size_in(next).is_some() || next & !16 == PREVIOUS_IN_USE;
    (is_header && (is_in_use || previous_size == size)).then_some(Chunk { end, is_in_use })
}

impl Heap {
    /// The heap of a thread's arena that begins here. It starts with its arena's address, the
    /// arena's heap before it, its size, and how much of it has ever been accessible.
    pub fn of_thread_at(memory: &mut ResidentMemory, start: u64) -> Option<Self> {
        start.is_multiple_of(THREAD_HEAP_BYTES).then_some(())?;
        let &[arena, previous, size, accessible] = memory.words(start).first_chunk()?;
        let is_heap = (32..=64).contains(&(arena % THREAD_HEAP_BYTES))
            && previous.is_multiple_of(THREAD_HEAP_BYTES)
            && size.is_multiple_of(PAGE)
            && (PAGE..=accessible).contains(&size)
            && accessible <= THREAD_HEAP_BYTES;
        is_heap.then(|| Self { range: start..start + size, is_main: false })
    }

    #[inline]
    pub fn chunk_at(&self, memory: &mut ResidentMemory, start: u64) -> Option<Chunk> {
        let header = memory.word(start + 8)?;
        let (size, is_of_thread) = (size_in(header)?, header & IN_THREAD_ARENA != 0);
        if start + size >= self.range.end {
            // The rest of the heap is one free chunk. The heap may have grown since its end was read.
            let is_top = (start + size).is_multiple_of(PAGE) && header & 7 == PREVIOUS_IN_USE;
            return is_top.then_some(Chunk { end: self.range.end, is_in_use: false });
        }
        inner_chunk(memory, start, size).filter(|it| !it.is_in_use || is_of_thread != self.is_main)
    }

    /// Whether a walk that has lost its way can go on from here.
    pub fn resumes_at(&self, memory: &mut ResidentMemory, mut start: u64) -> bool {
        (0..CONVINCING_CHUNKS).all(|_| {
            start == self.range.end
                || self.chunk_at(memory, start).map(|it| start = it.end).is_some()
        })
    }
}

/// The end of the block with a mapping of its own that begins at this page.
pub fn mapped_chunk_end(memory: &mut ResidentMemory, start: u64) -> Option<u64> {
    let &[before, header] = memory.words(start).first_chunk()?;
    let size = header ^ IS_MAPPED;
    (before == 0 && size.is_multiple_of(PAGE) && (PAGE..1 << 44).contains(&size))
        .then(|| start + size)
}

/// The data of the block that begins at this address, if it is in use now.
pub fn block_at(memory: &mut ResidentMemory, data: u64) -> Option<Range<u64>> {
    let start = data.checked_sub(HEADER).filter(|it| it.is_multiple_of(16))?;
    let mapped = start.is_multiple_of(PAGE).then(|| mapped_chunk_end(memory, start)).flatten();
    let end = mapped.or_else(|| {
        let size = size_at(memory, start)?;
        Some(inner_chunk(memory, start, size).filter(|it| it.is_in_use)?.end + OVERLAP)
    });
    Some(data..end?)
}

/// Whether a block that `block_at` has found agrees with its surroundings as they are now. A pointer
/// into the middle of something finds a block whenever the word before it looks like a size.
pub fn fits_its_place(memory: &mut ResidentMemory, data: u64) -> bool {
    let start = data - HEADER;
    let Some(&[previous_size, header]) = memory.words(start).first_chunk() else { return false };
    let is_in_its_heap = if header & IS_MAPPED != 0 {
        return true;
    } else if header & IN_THREAD_ARENA != 0 {
        Heap::of_thread_at(memory, start - start % THREAD_HEAP_BYTES).is_some()
    } else {
        // The main heap may have grown since the mappings were read.
        memory.mapping_at(start).is_none_or(|it| it.path.as_os_str() == "[heap]")
    };
    let mut follows_a_free_chunk = || {
        let previous = start.wrapping_sub(previous_size);
        memory.forget(previous);
        size_at(memory, previous) == Some(previous_size)
    };
    is_in_its_heap && (header & PREVIOUS_IN_USE != 0 || follows_a_free_chunk())
}

/// Whether a block is in use now, with the size that it had.
pub fn is_intact(memory: &mut ResidentMemory, data: &Range<u64>) -> bool {
    memory.forget(data.start - HEADER);
    memory.forget(data.end - OVERLAP);
    block_at(memory, data.start).as_ref() == Some(data)
}

/// Whether the header of a chunk in a heap still gives this size.
#[inline]
pub fn has_kept_its_size(memory: &mut ResidentMemory, data: &Range<u64>) -> bool {
    memory.word(data.start - 8).map(|it| it & !7) == Some(data.end - data.start + HEADER - OVERLAP)
}

/// Since 2.32, the link in a cached chunk is mixed with its own address.
fn unmixed(link: u64, data: u64) -> u64 {
    link ^ (data >> 12)
}

/// Whether a chunk that nothing points at, and that its neighbour says is in use, waits in a fast
/// bin or in a thread's cache. Such a chunk begins with a link to another one of its size.
pub fn is_cached(memory: &mut ResidentMemory, data: &Range<u64>) -> bool {
    let Some(&[link, key]) = memory.words(data.start).first_chunk() else { return false };
    let (size, next) = (data.end - data.start + HEADER - OVERLAP, unmixed(link, data.start));
    let is_fast = size <= LARGEST_FAST_CHUNK;
    let mut is_alike =
        |chunk: u64| memory.mapping_at(chunk).is_some() && size_at(memory, chunk) == Some(size);
    is_fast && (next == 0 || is_alike(next) || is_alike(link))
        || key != 0 && (next == 0 || is_alike(next.wrapping_sub(HEADER)))
}

pub fn may_be_thread_cache(chunk_bytes: u64) -> bool {
    THREAD_CACHES.iter().any(|(bytes, _)| *bytes == chunk_bytes)
}

/// The data of the chunks in a thread's cache, which has a count and a list for each size. None if
/// the block is no such cache.
pub fn cached_chunks(memory: &mut ResidentMemory, cache: u64) -> Option<Vec<u64>> {
    let size = size_at(memory, cache - HEADER)?;
    let (_, width) = THREAD_CACHES.into_iter().find(|(bytes, _)| *bytes == size)?;
    let counts = memory.bytes(cache, (CACHE_BINS * width) as usize)?;
    let (mut chunks, mut flaws) = (Vec::new(), 0);
    for (count, bin) in counts.into_iter().step_by(width as usize).zip(0..) {
        let (mut data, before) = (memory.word(cache + CACHE_BINS * width + 8 * bin)?, chunks.len());
        let is_used = (count != 0, data != 0);
        for _ in 0..count {
            let mut fits =
                |it: &u64| size_at(memory, it.wrapping_sub(HEADER)) == Some(SMALLEST + 16 * bin);
            let Some(chunk) =
                [data, unmixed(data, *chunks.last().unwrap_or(&0))].into_iter().find(&mut fits)
            else {
                break;
            };
            chunks.push(chunk);
            data = memory.word(chunk)?;
        }
        flaws += usize::from(is_used != (false, false) && chunks.len() == before);
        // The thread goes on using its cache, so a bin may be caught halfway.
        (flaws <= 2).then_some(())?;
    }
    (chunks.len() > flaws).then_some(chunks)
}
