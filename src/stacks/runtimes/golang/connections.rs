//! Finds the connection that a goroutine was started for.
//!
//! From the goroutine's outermost functions a few pointers lead to a `net.netFD`, which is known by having
//! the same descriptor as the poller's record for it. Only what the collector would follow is followed,
//! because a stale word on the stack, or the neighbour of a small object, leads to somebody else's connection.

use super::goroutines::Goroutine;
use super::objects::Objects;
use super::walk::Code;
use crate::runtimes::peek::Peek;
use crate::tables::StackCopy;
use profmon_proc::Memory;
use std::collections::VecDeque;

/// How far below the end of a stack the return address of the goroutine's function is.
const FIRST_RETURN_ADDRESS: u64 = 40;
/// The glue that starts a goroutine, a pool's worker and the function that it calls.
const OUTER_FRAMES: usize = 4;
/// Those frames may hold buffers.
const OUTER_BYTES: u64 = 64 << 10;
/// Somewhere among these words, the record of a goroutine has the address of its function.
const WORDS_OF_GOROUTINE: u64 = 48;
/// A wrapper has the connection that it wraps among its first fields.
const FIRST_WORDS: u64 = 5;
/// Under TLS the way is: the server's connection, `tls.Conn`, `net.TCPConn`, `net.netFD`. Each wrapper adds one.
const LONGEST_WAY: u32 = 8;
const MOST_OBJECTS: usize = 96;

#[derive(Clone, Copy)]
pub struct Connection {
    pub descriptor: u32,
    /// How many pointers lead there.
    pub distance: u32,
}

pub fn connection_of(
    goroutine: &Goroutine,
    code: &mut Code,
    objects: Objects,
    memory: Memory,
) -> Option<Connection> {
    let end = goroutine.stack.end;
    let start = goroutine.lowest_in_use().max(end.checked_sub(OUTER_BYTES)?);
    let bytes = memory.up_to(start, end.checked_sub(start)?);
    let functions = memory.array(goroutine.address, WORDS_OF_GOROUTINE)?;
    let frames = code.outer_pointers(
        end - FIRST_RETURN_ADDRESS,
        functions,
        StackCopy { start, bytes: &bytes },
    );
    // The frames have given all that is live on the stack.
    let is_outside = |word: &u64| *word >> 16 != 0 && !goroutine.stack.contains(word);
    let mut budget = MOST_OBJECTS;
    frames.take(OUTER_FRAMES).find_map(|roots| {
        let mut open: VecDeque<_> =
            roots.into_iter().filter(is_outside).map(|it| (it, 1)).collect();
        while let Some((object, distance)) = open.pop_front() {
            let Some(words) = objects.words(object, FIRST_WORDS) else { continue };
            budget = budget.checked_sub(1)?;
            if let [_, _, descriptor @ 1..0x100_0000, _, polled] = words[..]
                && memory.word(polled, 8) == Some(descriptor)
            {
                return Some(Connection { descriptor: descriptor as u32, distance });
            }
            let next = words.into_iter().filter(|it| is_outside(it) && distance < LONGEST_WAY);
            open.extend(next.map(|it| (it, distance + 1)));
        }
        None
    })
}
