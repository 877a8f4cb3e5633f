//! Finds out how much of its frame a compiled method has, while it builds that or takes it down.

use super::blobs::Blob;
use crate::runtimes::peek::Peek;
use crate::tables::Code;
use iced_x86::{FlowControl, Instruction, Mnemonic, OpKind, Register};
use profmon_proc::Memory;

/// The checks of the receiver's class and of the room on the stack come before the frame is built.
const LONGEST_PROLOGUE: u64 = 256;
const LONGEST_EPILOGUE: usize = 6;

#[derive(Clone, Copy)]
pub struct Extent {
    /// How far above the stack pointer the return address lies.
    pub return_address: u64,
    /// Whether the caller's frame pointer lies just below that. Otherwise it is still in its register.
    pub has_saved_frame_pointer: bool,
}

impl Extent {
    pub const NONE: Self = Self { return_address: 0, has_saved_frame_pointer: false };

    pub fn whole(blob: &Blob) -> Self {
        let return_address = blob.frame_bytes.saturating_sub(8);
        Self { return_address, has_saved_frame_pointer: return_address > 0 }
    }

    /// For code that was interrupted before the instruction at `address`.
    pub fn at(address: u64, blob: &Blob, memory: Memory) -> Self {
        let mut code = Code::new(|at, bytes: &mut [u8]| memory.copy(at, bytes) == bytes.len());
        let whole = Self::whole(blob);
        let (mut next, mut size) = (blob.code.start, 0);
        while address - blob.code.start < LONGEST_PROLOGUE && size < whole.return_address as i64 {
            if next >= address {
                return Self { return_address: size.max(0) as u64, ..Self::NONE };
            }
            let instruction = code.at(next);
            (next, size) = (next + instruction.len().max(1) as u64, size + growth(&instruction));
        }
        // A method without a check of the stack saves the frame pointer after it has made room.
        let instruction = code.at(address);
        if next == address
            && instruction.mnemonic() == Mnemonic::Mov
            && instruction.op1_register() == Register::RBP
        {
            return Self { has_saved_frame_pointer: false, ..whole };
        }
        let (mut next, mut left) = (address, 0);
        for _ in 0..LONGEST_EPILOGUE {
            let instruction = code.at(next);
            match instruction.flow_control() {
                FlowControl::Return if left == 0 || left == 8 => {
                    return Self { return_address: left as u64, has_saved_frame_pointer: left > 0 };
                }
                FlowControl::Next | FlowControl::ConditionalBranch
                    if instruction.mnemonic() != Mnemonic::Leave => {}
                _ => break,
            }
            (next, left) = (instruction.next_ip(), left - growth(&instruction));
        }
        whole
    }
}

/// By how many bytes an instruction makes the stack grow.
fn growth(instruction: &Instruction) -> i64 {
    let is_constant =
        matches!(instruction.op1_kind(), OpKind::Immediate8to64 | OpKind::Immediate32to64);
    match (instruction.mnemonic(), instruction.op0_register()) {
        (Mnemonic::Sub, Register::RSP) if is_constant => instruction.immediate(1) as i64,
        (Mnemonic::Add, Register::RSP) if is_constant => -(instruction.immediate(1) as i64),
        _ => -i64::from(instruction.stack_pointer_increment()),
    }
}
