//! How a runtime takes part in the walk along a stack.

use crate::tables::{FRAME_POINTER, Registers, STACK_POINTER, StackCopy};
use profmon_update::Module;
use std::sync::Arc;

/// A module and an address in it, or else a function and a line in it.
pub type Frame = (Arc<Module>, u64);

/// The frame that a walk has reached.
#[derive(Clone, Copy)]
pub struct Cursor {
    pub registers: Registers,
    /// Whether the program counter is a return address. Otherwise the code was interrupted there.
    pub is_calling: bool,
}

impl Cursor {
    /// A caller of which no other registers are known.
    pub fn calling(return_address: u64, stack_pointer: u64, frame_pointer: Option<u64>) -> Self {
        let mut registers = Registers::of_blocked_thread(stack_pointer, return_address);
        registers.set(FRAME_POINTER, frame_pointer);
        Self { registers, is_calling: true }
    }

    /// The caller of a function that has pushed the frame pointer at `record`, below its return address.
    pub fn above_record(record: u64, stack: StackCopy<'_>) -> Option<Self> {
        let (saved, return_address) = (stack.word(record)?, stack.word(record.checked_add(8)?)?);
        Some(Self::calling(return_address, record + 16, Some(saved)))
    }

    /// An address in the present instruction. A return address may belong to the next function.
    pub fn address(&self) -> u64 {
        self.registers.program_counter.wrapping_sub(self.is_calling.into())
    }

    pub fn stack_pointer(&self) -> Option<u64> {
        self.registers.get(STACK_POINTER)
    }

    pub fn frame_pointer(&self) -> Option<u64> {
        self.registers.get(FRAME_POINTER)
    }
}

/// What lies beyond a frame.
#[allow(clippy::large_enum_variant, reason = "it is never stored")]
pub enum Beyond {
    Caller(Cursor),
    /// The thread began in this frame.
    Nothing,
    Unknown,
}

impl From<Option<Cursor>> for Beyond {
    fn from(caller: Option<Cursor>) -> Self {
        caller.map_or(Self::Unknown, Self::Caller)
    }
}

/// Walks through code that has conventions of its own and no unwind table.
pub trait Walker {
    /// Adds the functions at the cursor to `frames`, innermost first. None if the code is not its own.
    fn step(&mut self, _: &Cursor, _: StackCopy<'_>, _frames: &mut Vec<Frame>) -> Option<Beyond> {
        None
    }

    /// As `step`, for a runtime that knows its code only by the lack of an unwind table. `is_generated`
    /// says whether an address is in code that was made at run time.
    fn step_without_table(
        &mut self,
        _: &Cursor,
        _: StackCopy<'_>,
        _frames: &mut Vec<Frame>,
        _is_generated: &dyn Fn(u64) -> bool,
    ) -> Option<Beyond> {
        None
    }
}
