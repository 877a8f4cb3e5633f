//! Finds the optimised code that holds an address, and the functions that were compiled into it.

use super::functions::{Function, Functions};
use super::heap::{Heap, object};
use super::positions::{Position, Positions};
use crate::runtimes::peek::Peek;
use crate::unwind::Frame;
use std::sync::Arc;

/// Code lies on pages of this size, and is searched backwards in pieces.
const PAGE: u64 = 256 << 10;
const PIECE: u64 = 4096;
/// Both the instructions and the object around them begin at a multiple of this.
const ALIGNMENT: u64 = 16;
const HEADER_WORDS: u64 = 8;
const MOST_INLINED: usize = 64;

/// What an instruction of optimised code belongs to.
pub struct Compiled {
    /// The function that has the frame.
    pub function: Arc<Function>,
    /// Innermost first.
    pub frames: Vec<Frame>,
}

/// The `InstructionStream` that begins last before this address.
pub fn stream_before(address: u64, heap: &Heap) -> Option<u64> {
    let is_stream = |word: u64| {
        let map = object(word).filter(|_| word & 7 == 1 && word >> 47 == 0);
        map.and_then(|it| heap.type_in_map(it)) == Some(heap.layout.types.stream)
    };
    let pieces = (address / PAGE * PAGE / PIECE..=address / PIECE).rev().map(|index| index * PIECE);
    let mut pieces = pieces
        .map_while(|start| Some((start, heap.memory.array::<[u64; 2]>(start, PIECE / ALIGNMENT)?)));
    pieces.find_map(|(start, lines)| {
        let places = lines
            .iter()
            .enumerate()
            .map(|(index, words)| (start + index as u64 * ALIGNMENT, words[0]));
        places.rev().find(|(place, word)| *place < address && is_stream(*word)).map(|it| it.0)
    })
}

/// None for code that no optimising compiler has made.
pub fn compiled_at(
    address: u64,
    stream: u64,
    functions: &mut Functions,
    heap: &Heap,
) -> Option<Compiled> {
    let layout = &heap.layout;
    let mut header = (1..HEADER_WORDS).filter_map(|index| heap.field(stream, 8 * index));
    let code = header.find_map(|it| heap.checked(it, layout.types.code))?;
    // The one plain pointer of a `Code` leads to its first instruction.
    let mut words = heap.memory.array::<u64>(code, HEADER_WORDS)?.into_iter();
    let start =
        words.find(|it| it.is_multiple_of(ALIGNMENT) && (stream + 1..stream + 256).contains(it))?;
    let data = heap.field(code, layout.deoptimisation_of_code)?;
    // Newer versions have a wrapper around the function.
    let own = heap.element(data, layout.own_function)?;
    let function = functions.at(own, heap).or_else(|| functions.at(heap.field(own, 8)?, heap))?;
    let positions = Positions::read(heap.field(code, layout.positions_of_code)?, heap)?;
    let (mut position, mut frames) = (positions.at(address.checked_sub(start)? as i64), Vec::new());
    while let Some(call) = position.inlined_call().filter(|_| frames.len() < MOST_INLINED) {
        // An inlined call is a position in the caller, and the index of the callee among the literals.
        let calls = heap.elements::<u8>(heap.element(data, layout.inlined_calls)?)?;
        let [in_caller, callee]: [u64; 2] =
            bytemuck::pod_read_unaligned(calls.chunks_exact(16).nth(call)?);
        let callee = match u64::try_from(callee as i32) {
            Ok(index) => {
                functions.at(heap.element(heap.element(data, layout.literals)?, index)?, heap)?
            }
            Err(_) => function.clone(),
        };
        frames.push(callee.frame(position));
        position = Position(in_caller);
    }
    frames.push(function.frame(position));
    Some(Compiled { function, frames })
}
