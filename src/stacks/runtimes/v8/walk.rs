//! Steps from a frame of V8's code to its caller.

use super::code::{Compiled, compiled_at, stream_before};
use super::functions::{Function, Functions};
use super::heap::{Heap, integer, object};
use super::layout::Layout;
use super::positions::{Position, Positions};
use super::spaces::Spaces;
use crate::runtimes::peek::Peek;
use crate::runtimes::recent::Recent;
use crate::tables::StackCopy;
use crate::unwind::{Beyond, Cursor, Frame, Walker};
use profmon_proc::Memory;
use std::sync::Arc;

/// How far below the frame pointer a frame has these.
const CONTEXT_OR_MARKER: u64 = 8;
const FUNCTION: u64 = 16;
const BYTECODES: u64 = 32;
const BYTECODE_OFFSET: u64 = 40;

/// What is known about an instruction that was made at run time.
struct Site {
    stream: Option<u64>,
    compiled: Option<Compiled>,
}

pub struct Reader {
    pub heap: Heap,
    pub spaces: Spaces,
    functions: Functions,
    sites: Recent<Site>,
    /// By the address of an array of bytecodes.
    positions: Recent<Positions>,
}

impl Walker for Reader {
    fn step_without_table(
        &mut self,
        at: &Cursor,
        stack: StackCopy<'_>,
        frames: &mut Vec<Frame>,
        is_generated: &dyn Fn(u64) -> bool,
    ) -> Option<Beyond> {
        Some(self.caller(at, stack, frames, is_generated).into())
    }
}

impl Reader {
    pub fn new(layout: Layout, memory: Memory) -> Self {
        let (spaces, functions, sites, positions) = Default::default();
        Self { heap: Heap { memory, layout }, spaces, functions, sites, positions }
    }

    fn caller(
        &mut self,
        at: &Cursor,
        stack: StackCopy<'_>,
        frames: &mut Vec<Frame>,
        is_generated: &dyn Fn(u64) -> bool,
    ) -> Option<Cursor> {
        let pointer = at.stack_pointer()?;
        let record = at.frame_pointer().filter(|it| *it >= pointer && it.is_multiple_of(8))?;
        let slot = |below: u64| stack.word(record.checked_sub(below).filter(|it| *it >= pointer)?);
        let without_frame =
            || Some(Cursor::calling(stack.word(pointer)?, pointer + 8, Some(record)));
        let site = is_generated(at.address()).then(|| self.site(at.address())).flatten();
        let has_function = slot(CONTEXT_OR_MARKER).is_some_and(|word| word % 8 == 1);
        let function = slot(FUNCTION).filter(|_| has_function).and_then(|it| self.function(it));
        if let Some(compiled) = site.as_ref().and_then(|it| it.compiled.as_ref()) {
            frames.extend_from_slice(&compiled.frames);
            // Before it has built its frame, and after that is gone, the frame pointer is its caller's.
            let is_anothers = function
                .map_or(slot(CONTEXT_OR_MARKER).is_some() && !has_function, |it| {
                    it.address != compiled.function.address
                });
            return if is_anothers && !at.is_calling {
                without_frame()
            } else {
                Cursor::above_record(record, stack)
            };
        }
        // Most built-in code has no frame, and its caller's instruction says what was inlined there.
        let caller = without_frame().filter(|it| !at.is_calling && is_generated(it.address()));
        if let Some(caller) =
            caller.filter(|it| self.site(it.address()).is_some_and(|it| it.compiled.is_some()))
        {
            return Some(caller);
        }
        match (slot(CONTEXT_OR_MARKER), slot(FUNCTION)) {
            (Some(_), _) if !has_function => {}
            (Some(_), Some(_)) => {
                // Baseline code has the interpreter's frame, but does not keep the offset there.
                let is_interpreted = site.is_none_or(|it| it.stream.is_none());
                let place = slot(BYTECODES).zip(slot(BYTECODE_OFFSET)).filter(|_| is_interpreted);
                let position = place.and_then(|(array, offset)| self.position(array, offset));
                frames.push(function?.frame(position.unwrap_or_default()));
            }
            // The frame is only just being built.
            _ => (!at.is_calling).then_some(())?,
        }
        Cursor::above_record(record, stack)
    }

    /// A function that the collector has just moved has left its fields behind.
    fn function(&mut self, word: u64) -> Option<Arc<Function>> {
        let shared = self.heap.field(object(word)?, self.heap.layout.shared_of_function)?;
        let function = self.functions.at(shared, &self.heap)?;
        self.spaces.latest_object = Some(shared);
        Some(function)
    }

    fn position(&mut self, array: u64, offset: u64) -> Option<Position> {
        let (heap, array) = (&self.heap, object(array)?);
        let table = || heap.field(array, heap.layout.positions_of_bytecodes);
        let read = || {
            Positions::read(heap.checked(array, heap.layout.types.bytecodes).and(table())?, heap)
        };
        // The offset counts from the tagged address of the array.
        let index = (integer(offset)? + 1) as i64 - heap.layout.bytecodes as i64;
        Some(self.positions.get(array, |_| table(), read)?.at(index))
    }

    fn site(&mut self, address: u64) -> Option<Arc<Site>> {
        let heap = &self.heap;
        let mark = |site: &Site| {
            let header =
                site.stream.map_or(Some([0; 3]), |it| heap.memory.get::<[u64; 3]>(it, 0))?;
            Some(header.into_iter().fold(0, |sum: u64, word| sum.rotate_left(16) ^ word))
        };
        self.sites.get(address, mark, || {
            let stream = stream_before(address, heap);
            let compiled =
                stream.and_then(|it| compiled_at(address, it, &mut self.functions, heap));
            Some(Site { stream, compiled })
        })
    }
}
