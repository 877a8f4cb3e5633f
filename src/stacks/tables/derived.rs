//! Derives a rule from x86-64 code that has no unwind table, such as musl's.
//!
//! It follows every path from an instruction to a `ret`, and keeps track of the stack pointer and
//! the frame pointer. There is a rule only if all paths that it can follow give the same one.

use super::code::Code;
use foldhash::HashSet;
use gimli::{CfaRule, Register, RegisterRule, X86_64};
use iced_x86::{FlowControl, Instruction, InstructionInfoFactory, Mnemonic};
use iced_x86::{OpAccess, OpKind, Register as X86};
use std::collections::VecDeque;

const RSP: Register = X86_64::RSP;
const RBP: Register = X86_64::RBP;
const MOST_INSTRUCTIONS: usize = 2000;

/// The value that a register has at the first instruction, plus an offset.
type Place = (Register, i64);

/// How to find the frame's address, and the caller's registers.
pub type Derived = (CfaRule<usize>, Vec<(Register, RegisterRule<usize>)>);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Value {
    Of(Place),
    /// What the stack holds at this place, at the first instruction.
    Stored(Place),
    Unknown,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Path {
    address: u64,
    stack_pointer: Option<Place>,
    frame_pointer: Value,
    /// Where the path has pushed the frame pointer, and its value then.
    saved: Option<(Place, Value)>,
    last_push: Option<Place>,
    /// The stack pointer at the latest call.
    at_call: Option<Place>,
}

/// `address` is the next instruction to run. `read` fills a buffer with the code at an address.
pub fn derive(
    address: u64,
    is_after_call: bool,
    read: impl Fn(u64, &mut [u8]) -> bool,
) -> Option<Derived> {
    let stack_pointer = Some((RSP, 0));
    let first = Path {
        address,
        stack_pointer,
        frame_pointer: Value::Of((RBP, 0)),
        saved: None,
        last_push: None,
        at_call: stack_pointer.filter(|_| is_after_call),
    };
    let (mut paths, mut seen, mut found) =
        (VecDeque::from([first]), HashSet::default(), HashSet::default());
    let (mut effects, mut code) = (InstructionInfoFactory::new(), Code::new(read));
    while let Some(mut path) = paths.pop_front().filter(|_| seen.len() < MOST_INSTRUCTIONS) {
        if !seen.insert(path) {
            continue;
        }
        let instruction = code.at(path.address);
        path.address = instruction.next_ip();
        let jumped = Path { address: instruction.near_branch_target(), ..path };
        match (instruction.flow_control(), instruction.mnemonic()) {
            (FlowControl::Return, _) if instruction.code() == iced_x86::Code::Retnq => {
                found.extend(path.at_return());
            }
            (_, Mnemonic::Call) => {
                let is_aligned = path.stack_pointer.is_none_or(|place| path.is_aligned(place));
                let at_call = path.stack_pointer.or(path.at_call);
                paths.extend(is_aligned.then_some(Path { at_call, ..path }));
            }
            (FlowControl::UnconditionalBranch, _) => paths.push_back(jumped),
            (FlowControl::ConditionalBranch, _) => paths.extend([jumped, path]),
            (_, Mnemonic::Hlt) => {}
            (FlowControl::Next, _) | (_, Mnemonic::Syscall) => {
                path.run(&instruction, &mut effects);
                paths.push_back(path);
            }
            _ => {}
        }
    }
    let ((register, offset), frame_pointer) = *found.iter().next().filter(|_| found.len() == 1)?;
    let frame_pointer = match frame_pointer {
        Value::Of((RBP, 0)) => RegisterRule::SameValue,
        Value::Stored((base, at)) if base == register => RegisterRule::Offset(at - offset),
        _ => RegisterRule::Undefined,
    };
    let not_followed = [X86_64::RBX, X86_64::R12, X86_64::R13, X86_64::R14, X86_64::R15]
        .map(|it| (it, RegisterRule::Undefined));
    let saved = [(X86_64::RA, RegisterRule::Offset(-8)), (RBP, frame_pointer)];
    Some((CfaRule::RegisterAndOffset { register, offset }, [&saved[..], &not_followed].concat()))
}

impl Path {
    /// The frame's address and the caller's frame pointer.
    fn at_return(&self) -> Option<(Place, Value)> {
        let (base, slot) = self.stack_pointer.filter(|it| Some(*it) != self.last_push)?;
        (slot >= 0 && self.is_aligned((base, slot + 8)))
            .then_some(((base, slot + 8), self.frame_pointer))
    }

    /// The stack is aligned to 16 bytes at every call. A path that has run past a call that never
    /// returns, and on into the next function, is 8 bytes off.
    fn is_aligned(&self, (base, offset): Place) -> bool {
        self.at_call.is_none_or(|(register, at)| register != base || (offset - at) % 16 == 0)
    }

    fn run(&mut self, instruction: &Instruction, effects: &mut InstructionInfoFactory) {
        let before = *self;
        let place = |register, offset: i64| {
            let (base, at) = match (register, before.frame_pointer) {
                (X86::RSP, _) => before.stack_pointer?,
                (X86::RBP, Value::Of(place)) => place,
                _ => return None,
            };
            Some((base, at + i64::from(offset as i32)))
        };
        let load = |place: Option<Place>| match (place, before.saved) {
            (Some(place), Some((saved_at, value))) if place == saved_at => value,
            _ => place.map_or(Value::Unknown, Value::Stored),
        };
        let address = place(instruction.memory_base(), instruction.memory_displacement64() as i64)
            .filter(|_| instruction.memory_index() == X86::None);
        let constant = instruction.try_immediate(1).ok().map(|it| it as i64);
        let (target, increment) =
            (instruction.op0_register(), instruction.stack_pointer_increment());
        let value = match instruction.mnemonic() {
            Mnemonic::Pop => load(before.stack_pointer),
            Mnemonic::Leave => load(place(X86::RBP, 0)),
            Mnemonic::Mov if instruction.op1_kind() == OpKind::Memory => load(address),
            mnemonic => match mnemonic {
                Mnemonic::Mov => place(instruction.op1_register(), 0),
                Mnemonic::Lea => address,
                Mnemonic::Add => constant.and_then(|it| place(target, it)),
                Mnemonic::Sub => constant.and_then(|it| place(target, it.wrapping_neg())),
                _ => None,
            }
            .map_or(Value::Unknown, Value::Of),
        };
        let is_leave = instruction.mnemonic() == Mnemonic::Leave;
        let written = effects.info(instruction).used_registers().iter();
        for used in written.filter(|it| !matches!(it.access(), OpAccess::Read | OpAccess::CondRead))
        {
            match (used.register().full_register(), value) {
                (X86::RBP, _) if target == X86::RBP || is_leave => self.frame_pointer = value,
                (X86::RBP, _) => self.frame_pointer = Value::Unknown,
                (X86::RSP, Value::Of(place)) if target == X86::RSP => {
                    self.stack_pointer = Some(place)
                }
                (X86::RSP, _) if is_leave => self.stack_pointer = place(X86::RBP, 8),
                (X86::RSP, _) if target != X86::RSP && increment != 0 => {
                    self.stack_pointer = place(X86::RSP, increment.into());
                }
                (X86::RSP, _) => self.stack_pointer = None,
                _ => {}
            }
        }
        if increment < 0 {
            self.last_push = self.stack_pointer;
            if target == X86::RBP {
                self.saved = self.stack_pointer.map(|place| (place, before.frame_pointer));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tables::code::CHUNK;

    /// The frame's address, and the rule for the frame pointer.
    fn rule(code: &[u8], at: u64, is_after_call: bool) -> Option<(Place, RegisterRule<usize>)> {
        let code = [code, &[0xcc; CHUNK]].concat();
        let read = |address: u64, buffer: &mut [u8]| {
            let bytes = code.get(address as usize..).and_then(|it| it.get(..buffer.len()));
            bytes.map(|bytes| buffer.copy_from_slice(bytes)).is_some()
        };
        let (CfaRule::RegisterAndOffset { register, offset }, saved) =
            derive(at, is_after_call, read)?
        else {
            panic!("a derived rule has no expression")
        };
        Some(((register, offset), saved[1].1.clone()))
    }

    #[test]
    fn each_instruction_of_a_function_has_its_own_rule() {
        // push rbp; mov rbp, rsp; sub rsp, 32; call; leave; ret
        let code = [0x55, 0x48, 0x89, 0xe5, 0x48, 0x83, 0xec, 32, 0xe8, 0, 0, 0, 0, 0xc9, 0xc3];
        assert_eq!(rule(&code, 0, false), Some(((RSP, 8), RegisterRule::SameValue)));
        assert_eq!(rule(&code, 1, false), Some(((RSP, 16), RegisterRule::Offset(-16))));
        assert_eq!(rule(&code, 13, true), Some(((RBP, 16), RegisterRule::Offset(-16))));
        assert_eq!(rule(&code, 14, false), Some(((RSP, 8), RegisterRule::SameValue)));
    }

    #[test]
    fn there_is_no_rule_where_the_code_does_not_prove_one() {
        // A call that never returns, and then the next function: push rbx; pop rbx; ret
        assert_eq!(rule(&[0xe8, 0, 0, 0, 0, 0x53, 0x5b, 0xc3], 5, true), None);
        // Two paths that disagree: je +1; pop rbx; ret
        assert_eq!(rule(&[0x74, 1, 0x5b, 0xc3], 0, false), None);
        // A switch to another stack: mov rsp, rdi; ret
        assert_eq!(rule(&[0x48, 0x89, 0xfc, 0xc3], 0, false), None);
        // A return address that was held in a register: push rdx; ret
        assert_eq!(rule(&[0x52, 0xc3], 0, false), None);
    }
}
