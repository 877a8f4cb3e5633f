//! Finds the loops of a function from the jumps in its bytecode that lead back.
//!
//! An operand or a cache may look like such a jump. That only makes a loop seem larger, so the work inside
//! a loop is never taken for work after it.

use std::ops::{Range, RangeInclusive};

/// Each look-up of a line goes through the function's table. A longer function counts as one loop.
const MOST_INSTRUCTIONS: usize = 8192;

/// The lines of each outermost loop. `target_of` gives the instruction that a jump leads to.
pub fn loops_in(
    instructions: usize,
    target_of: impl Fn(usize) -> Option<usize>,
    line_of: impl Fn(usize) -> Option<u32>,
) -> Vec<RangeInclusive<u64>> {
    if instructions > MOST_INSTRUCTIONS {
        return std::iter::once(0..=u64::from(u32::MAX)).collect();
    }
    let mut loops: Vec<Range<usize>> = Vec::new();
    for index in 0..instructions {
        let Some(mut start) = target_of(index).filter(|it| *it <= index) else { continue };
        // The handler of an exception may lie after its loop, and jump back into it.
        while let Some(inner) = loops.pop_if(|it| it.end > start) {
            start = start.min(inner.start);
        }
        loops.push(start..index + 1);
    }
    let lines_of = |indexes: Range<usize>| {
        let lines: Vec<u64> = indexes.filter_map(&line_of).map(u64::from).collect();
        Some(*lines.iter().min()?..=*lines.iter().max()?)
    };
    loops.into_iter().filter_map(lines_of).collect()
}

/// The last line of the outermost loop around this line.
pub fn end_of_loop<'a>(
    loops: impl IntoIterator<Item = &'a RangeInclusive<u64>>,
    line: u64,
) -> Option<u64> {
    loops.into_iter().filter(|lines| lines.contains(&line)).map(|lines| *lines.end()).max()
}
