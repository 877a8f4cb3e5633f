//! Finds the connection that a goroutine was started for.
//!
//! The arguments of a goroutine's function lie at the top of its stack. From there a few pointers lead
//! to a `net.netFD`, which is known by having the same descriptor as the poller's record for it.

use crate::proc::Memory;
use crate::stacks::runtimes::peek::Peek;
use std::collections::VecDeque;
use std::ops::Range;

/// The runtime leaves the top of a new stack unused.
const UNUSED_BYTES: u64 = 32;
const ARGUMENT_WORDS: u64 = 24;
/// Under TLS the way is: the server's connection, `tls.Conn`, `net.TCPConn`, `net.netFD`.
const LONGEST_WAY: u32 = 4;
const MOST_OBJECTS: usize = 96;
/// Stacks lie in the heap, and its addresses have the bits from this one on in common.
const HEAP_BITS: u32 = 38;

pub fn descriptor_of(stack: &Range<u64>, memory: Memory) -> Option<u32> {
    let is_object = |word: &u64| {
        (word ^ stack.end) >> HEAP_BITS == 0 && word.is_multiple_of(8) && !stack.contains(word)
    };
    let arguments = memory
        .array::<u64>(stack.end.checked_sub(UNUSED_BYTES + 8 * ARGUMENT_WORDS)?, ARGUMENT_WORDS)?;
    // A frame further in may have words that an earlier goroutine has left, so the outermost comes first.
    let mut budget = MOST_OBJECTS;
    arguments.into_iter().rev().filter(is_object).find_map(|root| {
        let mut open = VecDeque::from([(root, 1)]);
        while let Some((object, depth)) = open.pop_front() {
            budget = budget.checked_sub(1)?;
            let Some(words @ [_, _, descriptor, _, polled]) = memory.get::<[u64; 5]>(object, 0)
            else {
                continue;
            };
            if (1..1 << 24).contains(&descriptor) && memory.word(polled, 8) == Some(descriptor) {
                return Some(descriptor as u32);
            }
            open.extend(
                words
                    .into_iter()
                    .filter(|it| is_object(it) && depth < LONGEST_WAY)
                    .map(|it| (it, depth + 1)),
            );
        }
        None
    })
}
