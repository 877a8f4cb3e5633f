//! What all blocks have in common, and how a block grows without breaking its readers.

use super::word::{Text, Value, Word};

/// A type that may be laid over any words of a segment.
///
/// # Safety
/// It consists of `Word`s alone, in `repr(C)`, so that every bit pattern is valid and all access is
/// atomic.
pub unsafe trait Block: Sync {}

// SAFETY: a word is one atomic.
unsafe impl<T: Value> Block for Word<T> {}
// SAFETY: a link is one word.
unsafe impl Block for Link {}
// SAFETY: a text is an array of words.
unsafe impl<const WORDS: usize> Block for Text<WORDS> {}
// SAFETY: an array adds nothing to its elements.
unsafe impl<T: Block, const COUNT: usize> Block for [T; COUNT] {}

/// The first word of a block that is in one of the header's lists. Its low half is the offset of
/// the block that was listed before, and its high half is this block's size in bytes.
#[repr(transparent)]
pub struct Link(Word);

impl Link {
    /// Both fit, since a segment has at most 4 GiB.
    pub fn set(&self, previous: u64, size: usize) {
        self.0.set((size as u64) << 32 | previous);
    }

    /// 0 for the oldest block of a list.
    pub fn previous(&self) -> u64 {
        self.0.acquire() & u64::from(u32::MAX)
    }

    /// The size with all extensions. Version 1 had no extensions, and states 0.
    pub fn stated_size(&self) -> usize {
        (self.0.get() >> 32) as usize
    }
}

/// A block that starts with a `Link`.
pub trait Listed: Block + Sized {
    /// The size that the probe states. Readers ignore whatever the probe keeps behind that.
    const SIZE: usize = size_of::<Self>();

    fn link(&self) -> &Link;
}

/// Fields that were appended to a listed block after its first release.
///
/// The block's own struct never changes. An older monitor passes over an extension, and a newer one
/// learns from the block's stated size that an older probe did not write it.
pub trait Extension: Block + Sized {
    type Of: Listed;
    /// Bytes from the start of the block: the `END` of the extension before, or the block's size.
    const OFFSET: usize;
    const END: usize = Self::OFFSET + size_of::<Self>();
}

macro_rules! blocks {
    ($($(#[$about:meta])* $name:ident { $($(#[$doc:meta])* $field:ident: $kind:ty,)+ })+) => {$(
        $(#[$about])*
        #[repr(C)]
        pub struct $name { $($(#[$doc])* pub $field: $kind,)+ }
        // SAFETY: it is `repr(C)`, and the bounds show that each field is a block.
        unsafe impl $crate::segment::Block for $name where $($kind: $crate::segment::Block,)+ {}
    )+};
}

macro_rules! listed {
    ($($name:ident $(.$first:ident)?),+) => {$(
        impl $crate::segment::Listed for $name {
            fn link(&self) -> &$crate::segment::Link {
                &self$(.$first)?.link
            }
        }
    )+};
}

pub(crate) use {blocks, listed};
