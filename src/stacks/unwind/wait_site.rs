//! Finds the place in a program from which a thread has called the C library in order to wait.

use super::walk::{Unwound, is_c_library, unwind};
use crate::modules::AddressSpace;
use crate::tables::{Registers, STACK_POINTER};
use profmon_units::BootTime;

/// The length of x86's `syscall` instruction.
const SYSCALL_BYTES: u64 = 2;

#[derive(Clone, Debug)]
pub struct WaitSite {
    /// The address on the stack that holds the return address into the program. Where the program
    /// makes the system call itself, it is the stack pointer.
    pub depth: u64,
    pub return_address: Option<u64>,
    /// The instructions at which the wait begins and ends.
    pub entry: u64,
    pub exit: u64,
    /// The native frames outside the C library's wrappers.
    pub callers: Unwound,
}

impl WaitSite {
    /// The return address into the program lies at most this far above the stack pointer.
    pub const WRAPPER_BYTES: u64 = 248;

    /// Where the stack cannot be read, the system call's own instruction has to do.
    pub fn without_callers(registers: &Registers) -> Option<Self> {
        let (depth, exit) = (registers.get(STACK_POINTER)?, registers.program_counter);
        let callers = Unwound { frames: Vec::new(), is_cut: true };
        Some(Self {
            depth,
            return_address: None,
            entry: exit.checked_sub(SYSCALL_BYTES)?,
            exit,
            callers,
        })
    }

    /// From the registers and the stack of a thread that is inside the wait or its wrapper.
    pub(crate) fn of(
        registers: &Registers,
        bytes: &[u8],
        space: &mut AddressSpace,
    ) -> Option<Self> {
        let (depth, counter) = (registers.get(STACK_POINTER)?, registers.program_counter);
        let mut callers = unwind(space, registers, bytes, BootTime::MAX);
        let shared = callers.frames.iter().take_while(|(module, _)| is_c_library(&module.path));
        let linked_in = linked_in_wait(&callers, counter, space);
        let wrappers = linked_in.map_or(shared.count(), |(index, _)| index + 1);
        let wrappers: Vec<_> = callers.frames.drain(..wrappers).collect();
        let (entry, exit) = (counter.checked_sub(SYSCALL_BYTES)?, counter);
        let site = Self { depth, return_address: None, entry, exit, callers };
        let Some((_, outermost)) = wrappers.last() else { return Some(site) };
        // Newer C libraries make all their system calls at one instruction, so the marks go
        // around the wrapper.
        let (image, offset) = space.resolve(counter, BootTime::MAX)?;
        let in_table = image.table.rule_at(*outermost).and_then(|rule| rule.function_start);
        let function_start = in_table.or(linked_in.map(|(_, start)| start)).or_else(|| {
            let mut library = space.open(counter)?.elf;
            library
                .exports()
                .map(|(_, code)| code)
                .find(|code| code.contains(outermost))
                .map(|it| it.start)
        })?;
        let entry = counter.wrapping_sub(offset).wrapping_add(function_start);
        let (module, caller) = site.callers.frames.first()?;
        let words = (0..=Self::WRAPPER_BYTES as usize).step_by(8);
        let mut words =
            words.filter_map(|at| Some((at, u64::from_ne_bytes(*bytes.get(at..)?.first_chunk()?))));
        let (slot, exit) = words.find(|&(at, word)| {
            // The wrapper's variables may hold a stale copy, which unwinding does not need.
            let is_return_address = space.is_code(word)
                && space
                    .resolve(word - 1, BootTime::MAX)
                    .is_some_and(|(image, offset)| (&image.module, offset) == (module, *caller));
            is_return_address
                && unwind(space, registers, &bytes[..at + 8], BootTime::MAX).frames.len()
                    > wrappers.len()
        })?;
        Some(Self { depth: depth + slot as u64, return_address: Some(exit), entry, exit, ..site })
    }
}

/// In a program that is linked statically, only names tell the C library's frames from the others.
/// Returns the index of the outermost frame that is in a function like `poll`, and that function's start.
fn linked_in_wait(stack: &Unwound, counter: u64, space: &mut AddressSpace) -> Option<(usize, u64)> {
    let (image, _) = space.resolve(counter, BootTime::MAX)?;
    let own = stack.frames.iter().take_while(|(module, _)| *module == image.module);
    let waits = own.enumerate().filter_map(|(index, (_, offset))| {
        Some((index, image.waits.iter().find(|it| it.contains(offset))?.start))
    });
    waits.last()
}
