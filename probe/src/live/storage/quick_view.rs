//! Finds blocks by their offsets, for the fast paths.
//!
//! The offsets come from the segment, which other processes can write. As with a `View`, no offset
//! leads outside the segment. But a wrong offset is rounded where a `View` would refuse it, which
//! takes far fewer branches.

use super::arena::Arena;
use crate::segment::Octave;
use crate::segment::ring::Room;
use std::sync::atomic::AtomicU64;

const WORD: u64 = 8;

pub struct QuickView {
    words: &'static [AtomicU64],
    /// The highest offset at which an octave fits.
    last_octave: u64,
}

impl QuickView {
    pub fn new(arena: &Arena) -> Self {
        let last_octave = size_of_val(arena.words).saturating_sub(size_of::<Octave>()) as u64;
        Self { words: arena.words, last_octave }
    }

    /// None for 0, and for an offset that leads outside the segment.
    #[inline(always)]
    pub fn octave(&self, offset: u64) -> Option<&'static Octave> {
        let before = offset.wrapping_sub(WORD) & !(WORD - 1);
        // SAFETY: `before` and `last_octave` are multiples of a word, so the word after `before` is
        // aligned and at most `last_octave`. Any words are a valid octave.
        (before < self.last_octave)
            .then(|| unsafe { &*self.words.as_ptr().byte_add((before + WORD) as usize).cast() })
    }

    /// The place for a record of `length` words in the ring at `offset`.
    #[inline(always)]
    pub fn room(&self, offset: u64, length: usize) -> Option<Room<'static>> {
        Room::in_block(self.words, offset as u32 as usize / 8, length)
    }
}
