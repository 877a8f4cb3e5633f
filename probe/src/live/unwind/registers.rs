//! The three registers that a walk of the stack follows.

use super::unwind_rule::{Base, Rule};
use std::arch::asm;

/// A step larger than this comes from a wrong table, and is not followed.
const LARGEST_FRAME: usize = 8 << 20;
/// The bits above may hold a signature on aarch64.
const ADDRESS_MASK: usize = (1 << 48) - 1;

#[derive(Clone, Copy)]
pub struct Registers {
    pub instruction: usize,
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

    pub fn caller(self, rule: Rule) -> Option<Self> {
        let stack = match rule.base() {
            Base::StackPointer => self.stack.checked_add(rule.frame_size())?,
            Base::FramePointer => self.frame.checked_add(rule.frame_size())?,
            Base::Saved => {
                let place = self.frame.checked_sub(rule.frame_size())?;
                self.word_at(place, self.stack.saturating_add(LARGEST_FRAME))?
            }
        };
        stack.checked_sub(self.stack).filter(|&size| size <= LARGEST_FRAME)?;
        let saved = |below: usize| self.word_at(stack.checked_sub(below)?, stack);
        let frame = match rule.frame_pointer() {
            _ if rule.base() == Base::Saved => self.word_at(self.frame, stack)?,
            0 => self.frame,
            below => saved(below)?,
        };
        // One byte back is inside the call, even if that is the function's last instruction.
        let instruction = (saved(rule.return_address())? & ADDRESS_MASK).checked_sub(1)?;
        Some(Self { instruction, stack, frame })
    }

    /// A word that the unwind tables place in this frame, which ends at `end` or before.
    fn word_at(self, address: usize, end: usize) -> Option<usize> {
        // SAFETY: the word is aligned, and by the tables it lies in this live frame.
        (address.is_multiple_of(8) && (self.stack..end).contains(&address))
            .then(|| unsafe { std::ptr::with_exposed_provenance::<usize>(address).read_volatile() })
    }
}
