//! Finds the pointers that a frame still uses, as the collector does.

use super::table::Table;
use crate::tables::StackCopy;
use std::ops::Range;

const LONGEST_OBJECT: i32 = 256;

/// It holds during one call. Places count from the frame's return address.
#[derive(Default)]
pub struct FrameMap {
    live: Vec<i64>,
    /// Variables that are live only if a live pointer leads to them.
    objects: Vec<Range<i64>>,
}

impl FrameMap {
    /// The arguments lie above the return address, and the local variables end below the saved frame pointer.
    pub fn at(address: u64, table: &Table) -> Option<Self> {
        let function = table.function_at(address)?;
        let [arguments, locals] = table.live_pointers(&function, address);
        let lowest = -1 - locals.len() as i64;
        let words = (1..).zip(arguments).chain((lowest..).zip(locals));
        let object = |[offset, length]: [i32; 2]| {
            let start = i64::from(offset) + if offset < 0 { -8 } else { 8 };
            start..start + i64::from(length.min(LONGEST_OBJECT))
        };
        Some(Self {
            live: words.filter(|(_, is_live)| *is_live).map(|(word, _)| 8 * word).collect(),
            objects: table.stack_objects(&function).into_iter().flatten().map(object).collect(),
        })
    }

    /// `top` is the address of the frame's return address.
    pub fn pointers(&self, top: u64, stack: StackCopy<'_>) -> Vec<u64> {
        let word = |place: i64| stack.word(top.wrapping_add_signed(place));
        let mut words: Vec<u64> = self.live.iter().copied().filter_map(word).collect();
        let is_reached = |object: &&Range<i64>| {
            words.iter().any(|it| object.contains(&it.wrapping_sub(top).cast_signed()))
        };
        let reached: Vec<_> = self.objects.iter().filter(is_reached).cloned().collect();
        words.extend(reached.into_iter().flat_map(|it| it.step_by(8)).filter_map(word));
        words
    }
}
