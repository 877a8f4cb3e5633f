//! The unit that every block is made of.

use super::sync::{Acquire, AtomicU64, Relaxed, Release, fence};

/// A shared word. Most stand alone as statistics and publish no other memory, so they are read and
/// written relaxed; one that publishes other words uses `publish` and `acquire`.
#[derive(Debug, Default)]
#[repr(transparent)]
pub struct Word(AtomicU64);

impl Word {
    pub const fn new() -> Self {
        Self(AtomicU64::new(0))
    }

    #[inline]
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    #[inline]
    pub fn set(&self, value: u64) {
        self.0.store(value, Relaxed);
    }

    /// Whoever `acquire`s this value also sees all that was written before it.
    #[inline]
    pub fn publish(&self, value: u64) {
        self.0.store(value, Release);
    }

    #[inline]
    pub fn acquire(&self) -> u64 {
        // A relaxed load and a fence, since only relaxed loads are sure to work on read-only memory.
        let value = self.get();
        fence(Acquire);
        value
    }

    /// Adds without a bus lock. Only for a word that one thread writes.
    #[inline]
    pub fn bump(&self, amount: u64) {
        self.set(self.get().wrapping_add(amount));
    }

    /// As `bump`, and a signal handler that adds to the same word loses nothing.
    #[inline]
    pub fn bump_reentrant(&self, amount: u64) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: the word is valid and aligned. One instruction cannot be split by a signal, and
        // other threads see it as a relaxed load and store.
        unsafe {
            std::arch::asm!("add qword ptr [{}], {}", in(reg) self.0.as_ptr(), in(reg) amount, options(nostack));
        }
        #[cfg(not(target_arch = "x86_64"))]
        self.add(amount);
    }

    /// Adds to a word that several threads write, and returns the value before.
    #[inline]
    pub fn add(&self, amount: u64) -> u64 {
        self.0.fetch_add(amount, Relaxed)
    }

    /// Raises a word that several threads write, and returns the value before.
    #[inline]
    pub fn raise(&self, value: u64) -> u64 {
        let before = self.get();
        if before < value { self.0.fetch_max(value, Relaxed) } else { before }
    }

    #[inline]
    pub fn take(&self) -> u64 {
        self.0.swap(0, Relaxed)
    }

    /// Compare and swap. It acquires and publishes, since it is how blocks change hands.
    #[inline]
    pub fn replace(&self, old: u64, new: u64) -> bool {
        self.0.compare_exchange(old, new, std::sync::atomic::Ordering::AcqRel, Acquire).is_ok()
    }
}

/// Up to `8 * WORDS` bytes of text, padded with zeros.
#[derive(Debug)]
#[repr(transparent)]
pub struct Text<const WORDS: usize>([Word; WORDS]);

impl<const WORDS: usize> Text<WORDS> {
    pub const fn empty() -> Self {
        Self([const { Word::new() }; WORDS])
    }

    /// Stores as much of `text` as fits.
    pub fn set(&self, text: &[u8]) {
        for (word, value) in self.0.iter().zip(pack(text)) {
            word.set(value);
        }
    }

    /// Whether `set(text)` would change nothing.
    pub fn is(&self, text: &[u8]) -> bool {
        self.0.iter().zip(pack(text)).all(|(word, value)| word.get() == value)
    }

    pub fn copy_from(&self, other: &Self) {
        for (word, source) in self.0.iter().zip(&other.0) {
            word.set(source.get());
        }
    }

    pub fn bytes(&self) -> Vec<u8> {
        unpack(self.0.iter().map(Word::get))
    }
}

/// The words of `text`, then zeros without end.
pub(crate) fn pack(text: &[u8]) -> impl Iterator<Item = u64> {
    let word = |chunk: &[u8]| chunk.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
    text.chunks(8).map(word).chain(std::iter::repeat(0))
}

pub(super) fn unpack(words: impl Iterator<Item = u64>) -> Vec<u8> {
    let mut bytes: Vec<u8> = words.flat_map(u64::to_le_bytes).collect();
    bytes.truncate(bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1));
    bytes
}
