//! Finds a histogram's octave by its offset, for the fast paths.
//!
//! The offset comes from the segment, which other processes can write. This check has one branch,
//! where `View::block` has four.

use super::arena::Arena;
use crate::segment::Octave;
use std::ptr::NonNull;

const WORD: u64 = 8;

pub struct Octaves {
    segment: NonNull<u8>,
    /// The highest offset at which an octave fits.
    last: u64,
}

impl Octaves {
    pub fn new(arena: &Arena) -> Self {
        let last = size_of_val(arena.words).saturating_sub(size_of::<Octave>()) as u64;
        Self { segment: NonNull::from(arena.words).cast(), last }
    }

    /// None for 0, and for an offset that leads outside the segment.
    #[inline(always)]
    pub fn get(&self, offset: u64) -> Option<&'static Octave> {
        let before = offset.wrapping_sub(WORD) & !(WORD - 1);
        // SAFETY: `before` and `last` are multiples of a word, so the word after `before` is aligned
        // and at most `last`. The segment is never unmapped, and any words are a valid octave.
        (before < self.last)
            .then(|| unsafe { self.segment.add((before + WORD) as usize).cast().as_ref() })
    }
}
