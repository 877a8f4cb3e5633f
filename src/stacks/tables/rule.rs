//! The step from one frame to its caller.
//!
//! The `framehop` crate is not used here. Where a rule is missing it guesses from the frame
//! pointer, and it cannot work with registers whose values are not known.

use super::registers::{CODE_ADDRESS_MASK, FRAME_POINTER, Registers, STACK_POINTER};
use gimli::{
    CfaRule, Encoding, EndianSlice, EvaluationResult, Expression, Location, NativeEndian, Register,
    RegisterRule, UnwindExpression, Value,
};
use std::sync::Arc;

/// An expression from a damaged file could loop.
const LONGEST_EXPRESSION: u32 = 64;

/// A copy of the top of a thread's stack.
#[derive(Clone, Copy)]
pub struct StackCopy<'a> {
    pub start: u64,
    pub bytes: &'a [u8],
}

impl StackCopy<'_> {
    pub fn word(&self, address: u64) -> Option<u64> {
        let rest = self.bytes.get(address.checked_sub(self.start)? as usize..)?;
        Some(u64::from_ne_bytes(*rest.first_chunk()?))
    }
}

/// How to find the caller's registers at one address.
pub struct Rule {
    /// As the module's file counts addresses. It is known only from an unwind table.
    pub function_start: Option<u64>,
    /// The kernel made this frame for a signal, so the next address is not a return address.
    pub is_signal_frame: bool,
    pub(super) frame_address: CfaRule<usize>,
    pub(super) saved: Vec<(Register, RegisterRule<usize>)>,
    pub(super) return_address: Register,
    /// The section in which the rule's expressions lie.
    pub(super) expressions: Option<(Arc<[u8]>, Encoding)>,
}

impl Rule {
    fn rule_for(&self, register: Register) -> Option<&RegisterRule<usize>> {
        self.saved.iter().find(|(saved, _)| *saved == register).map(|(_, rule)| rule)
    }

    /// Whether this is the frame in which the thread began.
    pub fn is_outermost(&self) -> bool {
        self.rule_for(self.return_address) == Some(&RegisterRule::Undefined)
    }

    /// For a function with an ordinary frame pointer, the bytes of registers that it saves below it.
    pub fn saved_below_frame_pointer(&self) -> Option<u64> {
        let ordinary = CfaRule::RegisterAndOffset { register: FRAME_POINTER, offset: 16 };
        let offsets = self.saved.iter().filter_map(|(_, rule)| match rule {
            RegisterRule::Offset(offset) => Some(offset.unsigned_abs()),
            _ => None,
        });
        offsets.max()?.checked_sub(16).filter(|_| self.frame_address == ordinary)
    }

    /// None if that takes a register or a word of the stack that is not known.
    pub fn caller(&self, own: &Registers, stack: StackCopy<'_>) -> Option<Registers> {
        let evaluate = |expression: &UnwindExpression<usize>, first| {
            self.evaluate(expression, first, own, stack)
        };
        let frame_address = match &self.frame_address {
            CfaRule::RegisterAndOffset { register, offset } => {
                own.get(*register)?.checked_add_signed(*offset)?
            }
            CfaRule::Expression(expression) => evaluate(expression, None)?,
        };
        let restore = |register, how: &RegisterRule<usize>| match how {
            RegisterRule::SameValue => own.get(register),
            RegisterRule::Offset(offset) => match frame_address.checked_add_signed(*offset)? {
                // An epilogue has already popped this register, and compilers leave its rule in place.
                popped if popped < stack.start => own.get(register),
                address => stack.word(address),
            },
            RegisterRule::ValOffset(offset) => frame_address.checked_add_signed(*offset),
            RegisterRule::Register(other) => own.get(*other),
            RegisterRule::Expression(expression) => {
                stack.word(evaluate(expression, Some(frame_address))?)
            }
            RegisterRule::ValExpression(expression) => evaluate(expression, Some(frame_address)),
            _ => None,
        };
        let mut caller = *own;
        caller.set(STACK_POINTER, Some(frame_address));
        self.saved
            .iter()
            .for_each(|(register, how)| caller.set(*register, restore(*register, how)));
        let how = self.rule_for(self.return_address).unwrap_or(&RegisterRule::SameValue);
        caller.program_counter = restore(self.return_address, how)? & CODE_ADDRESS_MASK;
        Some(caller)
    }

    fn evaluate(
        &self,
        expression: &UnwindExpression<usize>,
        first: Option<u64>,
        registers: &Registers,
        stack: StackCopy<'_>,
    ) -> Option<u64> {
        let (section, encoding) = self.expressions.as_ref()?;
        let bytes = section.get(expression.offset..)?.get(..expression.length)?;
        let mut evaluation =
            Expression(EndianSlice::new(bytes, NativeEndian)).evaluation(*encoding);
        evaluation.set_max_iterations(LONGEST_EXPRESSION);
        first.inspect(|value| evaluation.set_initial_value(*value));
        let mut state = evaluation.evaluate();
        loop {
            state = match state.ok()? {
                EvaluationResult::Complete => break,
                EvaluationResult::RequiresMemory { address, size: 8, .. } => {
                    evaluation.resume_with_memory(Value::Generic(stack.word(address)?))
                }
                // The rule of a PLT entry depends on the program counter.
                EvaluationResult::RequiresRegister { register: gimli::X86_64::RA, .. }
                    if cfg!(target_arch = "x86_64") =>
                {
                    evaluation.resume_with_register(Value::Generic(registers.program_counter))
                }
                EvaluationResult::RequiresRegister { register, .. } => {
                    evaluation.resume_with_register(Value::Generic(registers.get(register)?))
                }
                _ => return None,
            };
        }
        match evaluation.as_result().first()?.location {
            Location::Address { address } => Some(address),
            _ => None,
        }
    }
}
