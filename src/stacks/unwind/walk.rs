//! Turns registers and a copy of a stack into frames. It stops where it would have to guess.

use super::frame_pointer::{self, CALL_BYTES, PROLOGUE_BYTES};
use super::walker::{Beyond, Cursor, Frame, Walker};
use crate::modules::AddressSpace;
use crate::tables::{CODE_ADDRESS_MASK, FRAME_POINTER, Registers, Rule, STACK_POINTER, StackCopy};
use profmon_units::BootTime;
use profmon_update::label::Label;

pub const MOST_FRAMES: usize = 128;

/// Frames only. The bytes of a stack can hold secrets, and are never kept.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Unwound {
    /// Innermost first, each with its address as the module's file counts them.
    pub frames: Vec<Frame>,
    /// Whether outer frames are missing.
    pub is_cut: bool,
}

impl Unwound {
    #[must_use]
    pub fn called_by(mut self, callers: Self) -> Self {
        self.frames.extend(callers.frames);
        self.is_cut = callers.is_cut || self.frames.len() > MOST_FRAMES;
        self.frames.truncate(MOST_FRAMES);
        self
    }
}

pub fn is_c_library(path: &Label) -> bool {
    let name = path.raw().rsplit('/').next().unwrap_or_default();
    ["libc.so", "libc-", "ld-musl", "libpthread"].iter().any(|start| name.starts_with(start))
}

/// `bytes` begin at the stack pointer, and were copied at the time `at`.
pub fn unwind(
    space: &mut AddressSpace,
    registers: &Registers,
    bytes: &[u8],
    at: BootTime,
) -> Unwound {
    unwind_with(space, None, *registers, bytes, at).0
}

/// As `unwind`, with a runtime's help. It also gives each frame's stack pointer.
pub fn unwind_with(
    space: &mut AddressSpace,
    mut walker: Option<&mut (dyn Walker + 'static)>,
    mut registers: Registers,
    bytes: &[u8],
    at: BootTime,
) -> (Unwound, Vec<Option<u64>>) {
    let mut depths = Vec::new();
    let copy = StackCopy { start: registers.get(STACK_POINTER).unwrap_or(0), bytes };
    let mut stack = Unwound { frames: Vec::new(), is_cut: true };
    let (mut is_return_address, memory) = (false, space.memory());
    // A runtime's glue code makes steps that add no frame.
    for _ in 0..4 * MOST_FRAMES {
        if stack.frames.len() >= MOST_FRAMES {
            break;
        }
        let cursor = Cursor { registers, is_calling: is_return_address };
        let step = |walker: &mut (dyn Walker + 'static)| {
            walker.step(&cursor, copy, &mut stack.frames).or_else(|| {
                lacks_table(space, cursor.address(), at).then_some(())?;
                walker.step_without_table(&cursor, copy, &mut stack.frames, &|it| {
                    space.is_generated(it)
                })
            })
        };
        if let Some(next) = walker.as_deref_mut().and_then(step) {
            depths.resize(stack.frames.len(), cursor.stack_pointer());
            stack.is_cut = !matches!(next, Beyond::Nothing) || stack.frames.len() > MOST_FRAMES;
            stack.frames.truncate(MOST_FRAMES);
            let Beyond::Caller(caller) = next else { break };
            (registers, is_return_address) = (caller.registers, caller.is_calling);
            continue;
        }
        depths.push(cursor.stack_pointer());
        let address = cursor.address();
        let (frame, rule) = space
            .resolve(address, at)
            .map(|(image, offset)| ((image.module.clone(), offset), image.table.rule_at(offset)))
            .unzip();
        let rule = rule.flatten();
        if rule.is_none()
            && let Some(named) = space.jit_frame(address)
        {
            stack.frames.push(named);
            let caller = caller_of_jit_code(space, &registers, is_return_address, copy);
            let Some(caller) = caller else { break };
            (registers, is_return_address) = (caller, true);
            continue;
        }
        let Some((module, offset)) = frame else {
            stack.frames.extend(space.unnamed_jit_frame(address));
            break;
        };
        // The built-in code of a JIT compiler has conventions of its own, and following it is slow.
        let may_derive = !space.has_runtime || is_c_library(&module.path);
        stack.frames.push((module, offset));
        let bias = address.wrapping_sub(offset);
        let derived = || {
            may_derive.then_some(())?;
            let read = |at: u64, code: &mut [u8]| memory.fill(at.wrapping_add(bias), code);
            let next = registers.program_counter.wrapping_sub(bias);
            space.resolve(address, at)?.0.table.derive_rule(next, is_return_address, read)
        };
        let Some(rule) = rule.or_else(derived) else { break };
        if rule.is_outermost() {
            stack.is_cut = false;
            break;
        }
        if registers.get(FRAME_POINTER).is_none() && cfg!(target_arch = "x86_64") {
            let recovered = recover_frame_pointer(space, &rule, bias, &registers, copy);
            registers.set(FRAME_POINTER, recovered);
        }
        let place =
            |registers: &Registers| (registers.get(STACK_POINTER), registers.program_counter);
        // No compiler vouches for a derived rule, so it has to lead to a call instruction.
        let is_sound = |caller: &Registers| {
            place(caller) != place(&registers)
                && (rule.function_start.is_some() || follows_call(space, caller.program_counter))
        };
        let Some(caller) = rule.caller(&registers, copy).filter(is_sound) else { break };
        (registers, is_return_address) = (caller, !rule.is_signal_frame);
    }
    (stack, depths)
}

/// musl has no tables either, but rules can be derived from its code.
fn lacks_table(space: &mut AddressSpace, address: u64, at: BootTime) -> bool {
    match space.resolve(address, at) {
        Some((image, offset)) => {
            image.table.rule_at(offset).is_none() && !is_c_library(&image.module.path)
        }
        None => space.is_generated(address),
    }
}

/// Code from a JIT compiler has no unwind table. Its frame pointer is followed only if it points
/// further up the same stack, at a return address in known code.
fn caller_of_jit_code(
    space: &mut AddressSpace,
    own: &Registers,
    is_calling: bool,
    stack: StackCopy<'_>,
) -> Option<Registers> {
    let (lowest, memory) = (own.get(STACK_POINTER).unwrap_or(stack.start), space.memory());
    // At its very start and end a function has no frame, and the frame pointer is its caller's.
    // The top of the stack is then the return address, or the frame pointer that was just pushed.
    let is_frameless = |top| space.is_code(top) || Some(top) == own.get(FRAME_POINTER);
    (is_calling || !stack.word(lowest).is_some_and(is_frameless)).then_some(())?;
    let record = own.get(FRAME_POINTER).filter(|it| *it >= lowest && it % 8 == 0)?;
    let (saved, return_address) =
        (stack.word(record)?, stack.word(record + 8)? & CODE_ADDRESS_MASK);
    let call = return_address.checked_sub(1)?;
    (saved != record && (space.is_code(call) || space.jit_frame(call).is_some())).then_some(())?;
    // A function that leaves the frame pointer alone has that of a function further out, and its own
    // return address lies below that. In any other function, such a word is left from an earlier call.
    let address = own.program_counter.wrapping_sub(is_calling.into());
    if own.get(STACK_POINTER).is_some() && !space.perf_map.sets_frame_pointer(address, memory) {
        let words = (lowest..record).step_by(8).filter_map(|place| stack.word(place));
        let mut code = words.map(|word| word & CODE_ADDRESS_MASK).filter(|it| space.is_code(*it));
        (!code.any(|it| !cfg!(target_arch = "x86_64") || follows_call(space, it))).then_some(())?;
    }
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
    bias: u64,
    registers: &Registers,
    stack: StackCopy<'_>,
) -> Option<u64> {
    let saved_bytes = rule.saved_below_frame_pointer()?;
    let (start, prologue) = (rule.function_start?.wrapping_add(bias), [0; PROLOGUE_BYTES]);
    let mut function = frame_pointer::Function { start, prologue, saved_bytes };
    // What lies beyond the present instruction may belong to the next function.
    let own = registers.program_counter.saturating_sub(start) as usize;
    space.memory().fill(start, &mut function.prologue[..own.min(PROLOGUE_BYTES)]).then_some(())?;
    let stack_pointer = registers.get(STACK_POINTER)?;
    frame_pointer::recover(&function, stack_pointer, stack, |address| code_before(space, address))
}

fn code_before(space: &AddressSpace, address: u64) -> Option<[u8; CALL_BYTES]> {
    let (mut code, start) = ([0; CALL_BYTES], address.checked_sub(CALL_BYTES as u64)?);
    (space.is_code(address) && space.memory().fill(start, &mut code)).then_some(code)
}

fn follows_call(space: &AddressSpace, address: u64) -> bool {
    code_before(space, address).is_some_and(frame_pointer::ends_with_call)
}
