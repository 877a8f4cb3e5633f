//! Tells a census which blocks are Python objects, and which variables keep them.
//!
//! Objects of up to 512 bytes lie in pools, and larger ones in blocks from `malloc`. An object may
//! be preceded by the collector's links, which lead to every other container and are passed over.
//! Any other word of an object that points into a block counts as a reference, so the types of
//! extension modules need no description. Modules and classes are found by their shape.

mod containers;
mod deque;
mod offsets;
mod pools;
mod roots;
mod types;

use super::binary::Binary;
use crate::runtimes::heap::{Content, Objects, PartlyUsed, Pool, Roots};
use offsets::{LIST_ITEMS, Offsets};
use profmon_proc::ResidentMemory;
use profmon_update::label::Label;
use std::ops::Range;
use types::{Shape, Types};

/// The sizes of a block that holds a module, with and without pools.
const MODULE_BYTES: Range<u64> = 72..120;
/// The collector's links before an object.
const LINKS: u64 = 16;
/// An instance with more attributes has a dictionary.
const MOST_VALUES: u64 = 30;

pub struct Heap {
    binary: Binary,
    offsets: Offsets,
    types: Types,
    modules: Vec<u64>,
    /// The address of the type of modules, once one has been seen.
    module_type: Option<u64>,
}

impl Heap {
    pub fn new(binary: Binary) -> Self {
        let offsets = Offsets::of(binary.version);
        Self { binary, offsets, types: Types::new(offsets), modules: Vec::new(), module_type: None }
    }
}

impl Objects for Heap {
    fn pool_at(&self, memory: &mut ResidentMemory, address: u64) -> Option<Pool> {
        pools::pool_at(memory, address, self.offsets.pool_sizes)
    }

    fn slot_at(&self, memory: &mut ResidentMemory, address: u64) -> Option<Range<u64>> {
        pools::slot_at(memory, address, self.offsets.pool_sizes)
    }

    fn largest_header(&self) -> u64 {
        2 * LINKS
    }

    fn notice(&mut self, memory: &mut ResidentMemory, block: &Range<u64>) {
        let (object, bytes) = (block.start + LINKS, block.end - block.start);
        if !MODULE_BYTES.contains(&bytes) {
            return self.types.notice(memory, object, bytes);
        }
        let Some(class) = memory.word(object + 8) else { return };
        if self.module_type.is_none() && self.types.is_built_in(memory, class, "module") {
            self.module_type = Some(class);
        }
        if self.module_type == Some(class) {
            self.modules.push(object);
        }
    }

    fn roots(&mut self, memory: &mut ResidentMemory) -> Roots {
        roots::find(memory, &self.binary, self.offsets, &mut self.types, &self.modules)
    }

    fn content(&mut self, memory: &mut ResidentMemory, block: &Range<u64>) -> Content {
        let Some((object, type_id)) = self.types.object_in(memory, block) else {
            return Content::Buffer;
        };
        let class = self.types.get(type_id);
        let mut field = |offset| memory.word(object + offset).unwrap_or(0);
        if field(0) == 0 {
            return Content::Released;
        }
        let mut length = || field(16).min(1 << 40) * 8;
        let end = match class.shape {
            Shape::Plain | Shape::Deque => object,
            Shape::Fixed | Shape::List => object + class.basic_bytes,
            Shape::Tuple => object + class.basic_bytes + length(),
            Shape::Open => block.end,
        };
        let buffer = (class.shape == Shape::List).then(|| {
            let (length, start) = (field(16).min(1 << 40) * 8, field(LIST_ITEMS));
            PartlyUsed { start, used: start..start.saturating_add(length) }
        });
        let is_deque = class.shape == Shape::Deque;
        let more_buffers =
            if is_deque { deque::blocks(field, class.basic_bytes) } else { Vec::new() };
        // The pointers to an instance's attributes come before the collector's links.
        let before = (object - block.start > LINKS).then(|| block.start..block.start + 16);
        let separate = self.offsets.separate_values.filter(|_| before.is_some());
        let values = separate.and_then(|(offset, tag)| {
            values_at(memory.word(block.start + offset)?.wrapping_add(tag), memory)
        });
        let (before, more_buffers) = match values {
            Some(values) => (None, more_buffers.into_iter().chain([values]).collect()),
            None => (before, more_buffers),
        };
        let own = object + if class.shape == Shape::List { LIST_ITEMS + 8 } else { 16 }
            ..end.min(block.end);
        Content::Object { type_id, fields: [before.unwrap_or(0..0), own], buffer, more_buffers }
    }

    fn has_references_in_buffers(&self, type_id: u32) -> bool {
        self.types.get(type_id).has_references_in_buffers
    }

    fn type_name(&self, type_id: u32) -> Label {
        self.types.get(type_id).name.as_str().into()
    }
}

/// The bytes before an instance's attributes say how many are set, and which. The rest of their block
/// still has the pointers of its earlier use.
fn values_at(start: u64, memory: &mut ResidentMemory) -> Option<PartlyUsed> {
    start.is_multiple_of(8).then_some(())?;
    let mut byte = |back: u64| {
        let address = start.checked_sub(back)?;
        Some(u64::from(memory.word(address)?.to_ne_bytes()[address as usize % 8]))
    };
    let count = byte(2).filter(|count| *count <= MOST_VALUES)?;
    let slots = (0..count).try_fold(0, |slots: u64, at| Some(slots.max(byte(3 + at)? + 1)))?;
    Some(PartlyUsed { start, used: start..start.checked_add(8 * slots)? })
}
