//! Recovers `rbp` for a blocked thread on x86-64, where `/proc` does not show it.
//!
//! The frame pointer points at the saved frame pointer, which is followed by a return address. The
//! function's prologue tells how far above the stack pointer that pair lies. Old return addresses
//! litter the local variables, so only the space above them is searched, and only a return address
//! that follows a fitting call instruction is accepted.

use crate::tables::StackCopy;

pub const PROLOGUE_BYTES: usize = 96;
/// The longest call instruction.
pub const CALL_BYTES: usize = 7;
const PAGE: u64 = 4096;

/// What is known about the function that needs its frame pointer.
pub struct Function {
    pub start: u64,
    pub prologue: [u8; PROLOGUE_BYTES],
    /// The bytes of registers that it saves below the frame pointer.
    pub saved_bytes: u64,
}

/// `code_before` gives the bytes that precede an address, if that is in code.
pub fn recover(
    function: &Function,
    stack_pointer: u64,
    stack: StackCopy<'_>,
    code_before: impl Fn(u64) -> Option<[u8; CALL_BYTES]>,
) -> Option<u64> {
    // The ABI aligns both pointers to 16 bytes at a call.
    let least_bytes = (function.saved_bytes.checked_add(local_bytes(&function.prologue)))?
        .checked_next_multiple_of(16)?;
    let expected = stack_pointer.checked_add(least_bytes)?;
    let slots =
        (expected..u64::MAX - 16).step_by(16).map_while(|slot| Some((slot, stack.word(slot + 8)?)));
    for (slot, return_address) in slots {
        // A frame with `alloca` or arguments on the stack is larger than its prologue says.
        let is_accepted =
            match code_before(return_address).and_then(|code| call(code, return_address)) {
                Some(Call::Direct(target)) => slot == expected || target == function.start,
                // This may be the true caller, and a direct call further up would skip frames.
                Some(Call::Indirect) if slot != expected => return None,
                Some(Call::Indirect) => true,
                None => false,
            };
        if is_accepted {
            return Some(slot);
        }
    }
    None
}

/// What the prologue subtracts from the stack pointer. Stack probes do that a page at a time.
fn local_bytes(prologue: &[u8]) -> u64 {
    let amounts = (0..prologue.len()).filter_map(|at| match prologue[at..] {
        // `sub rsp, n` with one byte and with four, and `add rsp, -128`.
        [0x48, 0x83, 0xec, small @ ..0x80, ..] => Some(u64::from(small)),
        [0x48, 0x81, 0xec, a, b, c, d, ..] => Some(u32::from_le_bytes([a, b, c, d]).into()),
        [0x48, 0x83, 0xc4, 0x80, ..] => Some(128),
        _ => None,
    });
    let mut total = 0;
    for amount in amounts {
        total += amount;
        if amount != PAGE {
            break;
        }
    }
    total
}

pub enum Call {
    Direct(u64),
    Indirect,
}

/// The call instruction that ends with these bytes, if there is one.
pub fn call(code: [u8; CALL_BYTES], return_address: u64) -> Option<Call> {
    if let [_, _, 0xe8, distance @ ..] = code {
        return Some(Call::Direct(
            return_address.wrapping_add_signed(i32::from_le_bytes(distance).into()),
        ));
    }
    // The opcode is 0xff, with 2 in the middle field of the next byte.
    let is_indirect = code.windows(2).any(|pair| pair[0] == 0xff && pair[1] & 0x38 == 0x10);
    is_indirect.then_some(Call::Indirect)
}

pub fn ends_with_call(code: [u8; CALL_BYTES]) -> bool {
    call(code, 0).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: u64 = 0x1000;

    /// The function has 32 bytes of locals. Code at 0x2000 calls it, code at 0x3000 calls something
    /// else, and code at 0x4000 calls through a register.
    fn recovered(words: &[u64]) -> Option<u64> {
        let mut prologue = [0x90; PROLOGUE_BYTES];
        prologue[..8].copy_from_slice(&[0x55, 0x48, 0x89, 0xe5, 0x48, 0x83, 0xec, 0x20]);
        let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_ne_bytes()).collect();
        let code_before = |address| match address {
            0x2000 | 0x3000 => Some([0x90, 0x90, 0xe8, 0x00, 0xf0, 0xff, 0xff]),
            0x4000 => Some([0x90, 0x90, 0x90, 0x90, 0x90, 0xff, 0xd0]),
            _ => None,
        };
        let function = Function { start: START, prologue, saved_bytes: 0 };
        recover(&function, 0x100, StackCopy { start: 0x100, bytes: &bytes }, code_before)
    }

    #[test]
    fn old_return_addresses_among_the_locals_are_passed_over() {
        assert_eq!(recovered(&[0, 0x2000, 0, 0x4000, 0, 0x4000]), Some(0x120));
    }

    #[test]
    fn above_the_expected_place_only_a_call_of_this_function_counts() {
        assert_eq!(recovered(&[0, 0, 0, 0, 0, 7, 0, 0x3000, 0, 0x2000]), Some(0x140));
        assert_eq!(recovered(&[0, 0, 0, 0, 0, 7, 0, 0x4000, 0, 0x2000]), None);
        assert_eq!(recovered(&[0, 0, 0, 0, 0, 7, 0, 0x3000]), None);
    }
}
