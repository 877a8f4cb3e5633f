//! Walks the calling thread's stack by its unwind tables, so it needs no frame pointers.
//!
//! The C library's `backtrace` takes microseconds, allocates at first use, and may take the
//! loader's lock. This walker follows three registers and remembers each rule that it has read.

use super::loader::{self, Code};
use super::rule::{self, Rule};
use super::store;
use crate::live::local::Local;
use crate::segment::SiteFrame;
use std::arch::asm;

/// A step larger than this comes from a wrong table, and is not followed.
const LARGEST_FRAME: usize = 8 << 20;
/// The bits above may hold a signature on aarch64.
const ADDRESS_MASK: usize = (1 << 48) - 1;

#[derive(Clone, Copy)]
pub struct Registers {
    instruction: usize,
    stack: usize,
    frame: usize,
}

impl Registers {
    /// Those of the calling function, which must not return before the walk ends.
    #[allow(clippy::inline_always)]
    #[inline(always)]
    pub fn here() -> Self {
        let (instruction, stack, frame);
        // SAFETY: it only copies registers. Without `nostack`, it runs after the prologue.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            asm!("lea rax, [rip]", "mov rcx, rsp", "mov rdx, rbp",
                out("rax") instruction, out("rcx") stack, out("rdx") frame);
            #[cfg(target_arch = "aarch64")]
            asm!("adr x0, .", "mov x1, sp", "mov x2, x29",
                out("x0") instruction, out("x1") stack, out("x2") frame, out("x30") _);
        }
        Self { instruction, stack, frame }
    }

    fn caller(self, rule: Rule) -> Option<Self> {
        let base = if rule.counts_from_frame_pointer() { self.frame } else { self.stack };
        let stack = base.checked_add(rule.frame_size())?;
        let size = stack.checked_sub(self.stack).filter(|&size| size <= LARGEST_FRAME)?;
        let saved = |below: usize| {
            // SAFETY: the word is aligned, and by the tables it lies in this live frame.
            (stack.is_multiple_of(8) && (8..=size).contains(&below)).then(|| unsafe {
                std::ptr::with_exposed_provenance::<usize>(stack - below).read_volatile()
            })
        };
        let frame = match rule.frame_pointer() {
            0 => self.frame,
            below => saved(below)?,
        };
        // One byte back is inside the call, even if that is the function's last instruction.
        let instruction = (saved(rule.return_address())? & ADDRESS_MASK).checked_sub(1)?;
        Some(Self { instruction, stack, frame })
    }
}

/// Fills `frames` with the callers of the function that `registers` are from, and returns how many.
/// It ends early at code without tables, such as a JIT compiler's, and at a signal's frame.
pub fn stack(local: &Local, mut registers: Registers, frames: &mut [u64]) -> usize {
    let session = local.session();
    // A library that holds only the probe shows in no stack.
    let hides_own = session.header().preloaded.get() != 0;
    let mut modules: [Option<(Code, u64)>; 4] = Default::default();
    let (mut depth, mut looked_up, mut own_bias) = (0, 0, None);
    while let Some(place) = frames.get_mut(depth) {
        let address = registers.instruction;
        let holds = |known: &Option<(Code, u64)>| {
            known.as_ref().is_some_and(|(code, _)| code.addresses.contains(&address))
        };
        let index = modules.iter().position(holds).unwrap_or_else(|| {
            looked_up = (looked_up + 1) % modules.len();
            modules[looked_up] = loader::code_at(address, !local.prepared.get())
                .and_then(|code| store::module(session, &code).map(|module| (code, module)));
            looked_up
        });
        let Some((code, module)) = &modules[index] else { break };
        if own_bias.is_some_and(|own| !hides_own || own != code.bias) {
            let address = address.wrapping_sub(code.bias) as u64;
            *place = SiteFrame { module: *module, address }.pack();
            depth += 1;
        }
        own_bias.get_or_insert(code.bias);
        match rule::at(code, address).and_then(|rule| registers.caller(rule)) {
            Some(caller) => registers = caller,
            None => break,
        }
    }
    depth
}
