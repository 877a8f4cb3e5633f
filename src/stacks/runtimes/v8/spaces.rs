//! Adds up the memory of V8's heaps, as `heapTotal` does in the process itself.
//!
//! No symbol gives these offsets, and they change with each version. But every space of a heap begins in
//! the same way: its heap, its kind, its bytes, and the most bytes that it has had. An object's page leads to
//! its space and its heap, and the heap to all its spaces.

use crate::runtimes::peek::Peek;
use profmon_proc::Memory;
use std::collections::{BTreeMap, BTreeSet};

const PAGE_BYTES: u64 = 256 << 10;
/// The pointers that are looked for lie among this many words of a page's header, and of a heap or a space.
const HEADER_WORDS: usize = 24;
const HEAP_WORDS: usize = 128;
const KINDS: u32 = 16;
/// Each worker thread has a heap of its own.
const MOST_HEAPS: usize = 64;

#[derive(Default)]
pub struct Spaces {
    /// Any object that a stack has led to since the latest count.
    pub latest_object: Option<u64>,
    /// By the address of a heap, the field of each of its spaces that points back at it.
    heaps: BTreeMap<u64, BTreeSet<u64>>,
}

impl Spaces {
    /// None until a stack has had a JavaScript frame.
    pub fn bytes(&mut self, memory: Memory) -> Option<u64> {
        let heap = self.latest_object.take().and_then(|object| heap_of(object, memory));
        if let Some(heap) = heap.filter(|_| self.heaps.len() < MOST_HEAPS) {
            self.heaps.entry(heap).or_insert_with(|| spaces_of(heap, memory));
        }
        let mut total = None;
        self.heaps.retain(|heap, spaces| {
            let each = spaces.iter().filter_map(|space| bytes_of(*space, *heap, memory));
            let bytes: u64 = each.sum();
            *total.get_or_insert(0) += bytes;
            bytes > 0
        });
        total.filter(|bytes| *bytes > 0)
    }
}

/// None unless the words at `field` are those of a space of this heap.
fn bytes_of(field: u64, heap: u64, memory: Memory) -> Option<u64> {
    let [own_heap, kind, bytes, most]: [u64; 4] = memory.get(field, 0)?;
    let is_size = |bytes: u64| bytes.is_multiple_of(4096) && bytes < 1 << 40;
    (own_heap == heap && (kind as u32) < KINDS && is_size(bytes) && is_size(most) && bytes <= most)
        .then_some(bytes)
}

/// From node 22 on, the second word of a page refers to the rest of its header.
fn heap_of(object: u64, memory: Memory) -> Option<u64> {
    let page = object - object % PAGE_BYTES;
    [Some(page), memory.word(page, 8)].into_iter().flatten().find_map(|header| {
        let words: [u64; HEADER_WORDS] = memory.get(header, 0)?;
        words.iter().find_map(|space| {
            let heap = memory.pointer(*space, 8).filter(|heap| words.contains(heap))?;
            (bytes_of(space + 8, heap, memory)? > 0).then_some(heap)
        })
    })
}

/// The two halves of the young generation are spaces too, and lie inside their parent.
fn spaces_of(heap: u64, memory: Memory) -> BTreeSet<u64> {
    let is_space = |field: &u64| bytes_of(*field, heap, memory).is_some();
    let pointers: [u64; HEAP_WORDS] = memory.get(heap, 0).unwrap_or([0; HEAP_WORDS]);
    let outer = pointers.into_iter().filter_map(|it| it.checked_add(8)).filter(is_space);
    let words = |field: u64| (0..HEAP_WORDS as u64).map(move |word| field + 8 * word);
    outer.flat_map(words).filter(is_space).collect()
}
