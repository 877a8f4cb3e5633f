//! Finds the loops of a function from the jumps in its bytecode that lead back.
//!
//! The interpreter keeps caches between the instructions, and one of those may look like a jump. That only
//! makes a loop seem larger, so the work inside a loop is never taken for work after it.

use super::layout::{Code, Format};
use std::ops::{Range, RangeInclusive};

/// Each look-up of a line goes through the function's table. A longer function counts as one loop.
const MOST_INSTRUCTIONS: usize = 8192;

/// The lines of each outermost loop. An instruction is an opcode and its argument.
pub fn loops_in(
    instructions: &[[u8; 2]],
    code: Code,
    line_of: impl Fn(usize) -> Option<u32>,
) -> Vec<RangeInclusive<u64>> {
    if instructions.len() > MOST_INSTRUCTIONS {
        return std::iter::once(0..=u64::from(u32::MAX)).collect();
    }
    let mut loops: Vec<Range<usize>> = Vec::new();
    for (index, &[opcode, low]) in instructions.iter().enumerate() {
        let extends = |it: &&[u8; 2]| code.extensions.contains(&it[0]);
        let high = instructions[..index].last().filter(extends).map_or(0, |it| it[1]);
        let argument = usize::from(u16::from_be_bytes([high, low]));
        let mut start = match code.format {
            Format::Steps => argument / 2,
            Format::Ranges => argument,
            Format::Locations { .. } => (index + 1).saturating_sub(argument),
        };
        if code.jumps.contains(&opcode) && start <= index {
            // The handler of an exception lies after its loop, and jumps back into it.
            while let Some(inner) = loops.pop_if(|it| it.end > start) {
                start = start.min(inner.start);
            }
            loops.push(start..index + 1);
        }
    }
    let lines_of = |indexes: Range<usize>| {
        let lines: Vec<u64> = indexes.filter_map(&line_of).map(u64::from).collect();
        Some(*lines.iter().min()?..=*lines.iter().max()?)
    };
    loops.into_iter().filter_map(lines_of).collect()
}
