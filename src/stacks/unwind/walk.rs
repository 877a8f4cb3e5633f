//! Turns registers and a copy of a stack into frames. It stops where it would have to guess.

use super::frame_pointer;
use crate::stacks::modules::AddressSpace;
use crate::stacks::tables::{
    CODE_ADDRESS_MASK, FRAME_POINTER, Registers, Rule, STACK_POINTER, StackCopy,
};
use crate::units::BootTime;
use crate::update::Module;
use std::sync::Arc;

pub const MOST_FRAMES: usize = 128;

/// Frames only. The bytes of a stack can hold secrets, and are never kept.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Unwound {
    /// Innermost first, each with its address as the module's file counts them.
    pub frames: Vec<(Arc<Module>, u64)>,
    /// Whether outer frames are missing.
    pub is_cut: bool,
}

/// Fills a buffer from the target's memory, and returns whether that worked.
pub type ReadMemory<'a> = &'a dyn Fn(u64, &mut [u8]) -> bool;

/// `bytes` begin at the stack pointer, and were copied at the time `at`.
pub fn unwind(
    space: &mut AddressSpace,
    mut registers: Registers,
    bytes: &[u8],
    at: BootTime,
    read_memory: ReadMemory<'_>,
) -> Unwound {
    let copy = StackCopy { start: registers.get(STACK_POINTER).unwrap_or(0), bytes };
    let mut stack = Unwound { frames: Vec::new(), is_cut: true };
    let mut is_return_address = false;
    while stack.frames.len() < MOST_FRAMES {
        // A return address may already belong to the next line, or to the next function.
        let address = registers.program_counter.wrapping_sub(is_return_address.into());
        let (frame, rule) = space
            .resolve(address, at)
            .map(|(image, offset)| {
                ((image.module.clone(), offset), (image.table.rule_at(offset), offset))
            })
            .unzip();
        let Some((Some(rule), offset)) = rule else {
            let Some(named) = space.jit_frame(address) else {
                stack.frames.extend(frame.or_else(|| space.unnamed_jit_frame(address)));
                break;
            };
            stack.frames.push(named);
            let Some(caller) = caller_of_jit_code(space, &registers, copy) else { break };
            (registers, is_return_address) = (caller, true);
            continue;
        };
        stack.frames.extend(frame);
        if rule.is_outermost() {
            stack.is_cut = false;
            break;
        }
        if registers.get(FRAME_POINTER).is_none() && cfg!(target_arch = "x86_64") {
            let start = address.wrapping_sub(offset).wrapping_add(rule.function_start);
            let recovered =
                recover_frame_pointer(space, &rule, start, &registers, copy, read_memory);
            registers.set(FRAME_POINTER, recovered);
        }
        let caller = space
            .resolve(address, at)
            .and_then(|(image, _)| image.table.caller(&rule, &registers, copy));
        let place =
            |registers: &Registers| (registers.get(STACK_POINTER), registers.program_counter);
        let Some(caller) = caller.filter(|caller| place(caller) != place(&registers)) else {
            break;
        };
        (registers, is_return_address) = (caller, !rule.is_signal_frame);
    }
    stack
}

/// Code from a JIT compiler has no unwind table. Its frame pointer is followed only if it points
/// further up the same stack, at a return address in known code.
fn caller_of_jit_code(
    space: &mut AddressSpace,
    own: &Registers,
    stack: StackCopy<'_>,
) -> Option<Registers> {
    let lowest = own.get(STACK_POINTER).unwrap_or(stack.start);
    let record = own.get(FRAME_POINTER).filter(|it| *it >= lowest && it % 8 == 0)?;
    let (saved, return_address) =
        (stack.word(record)?, stack.word(record + 8)? & CODE_ADDRESS_MASK);
    let call = return_address.checked_sub(1)?;
    (saved != record && (space.is_code(call) || space.jit_frame(call).is_some())).then_some(())?;
    let mut caller = Registers::of_blocked_thread(record + 16, return_address);
    caller.set(FRAME_POINTER, Some(saved));
    // Only on x86-64 is the saved pair always at the top of its frame.
    if !cfg!(target_arch = "x86_64") {
        caller.set(STACK_POINTER, None);
    }
    Some(caller)
}

fn recover_frame_pointer(
    space: &AddressSpace,
    rule: &Rule,
    start: u64,
    registers: &Registers,
    stack: StackCopy<'_>,
    read_memory: ReadMemory<'_>,
) -> Option<u64> {
    let saved_bytes = rule.saved_below_frame_pointer()?;
    let mut function = frame_pointer::Function {
        start,
        prologue: [0; frame_pointer::PROLOGUE_BYTES],
        saved_bytes,
    };
    // What lies beyond the present instruction may belong to the next function.
    let own = registers.program_counter.saturating_sub(start) as usize;
    read_memory(start, &mut function.prologue[..own.min(frame_pointer::PROLOGUE_BYTES)])
        .then_some(())?;
    frame_pointer::recover(&function, registers.get(STACK_POINTER)?, stack, |address| {
        let mut code = [0; frame_pointer::CALL_BYTES];
        let is_code = space.is_code(address) || space.is_made_at_run_time(address);
        (is_code && read_memory(address - code.len() as u64, &mut code)).then_some(code)
    })
}
