//! The unit that every block is made of.

use super::sync::{Acquire, AtomicU64, Relaxed, Release, fence};
use std::marker::PhantomData;

/// What a word can hold: a plain number, a duration or an instant.
pub trait Value: Copy + Send + Sync {
    fn from_bits(bits: u64) -> Self;
    fn to_bits(self) -> u64;
}

impl Value for u64 {
    #[inline(always)]
    fn from_bits(bits: u64) -> Self {
        bits
    }

    #[inline(always)]
    fn to_bits(self) -> u64 {
        self
    }
}

/// A shared word. Most words are statistics that say nothing about other memory, so they are read
/// and written relaxed. A word that announces other words uses `publish` and `acquire`.
#[derive(Debug, Default)]
#[repr(transparent)]
pub struct Word<T = u64>(AtomicU64, PhantomData<T>);

impl<T: Value> Word<T> {
    pub const fn new() -> Self {
        Self(AtomicU64::new(0), PhantomData)
    }

    #[inline(always)]
    pub fn get(&self) -> T {
        T::from_bits(self.0.load(Relaxed))
    }

    #[inline(always)]
    pub fn set(&self, value: T) {
        self.0.store(value.to_bits(), Relaxed);
    }

    /// Whoever `acquire`s this value also sees all that was written before it.
    #[inline(always)]
    pub fn publish(&self, value: T) {
        self.0.store(value.to_bits(), Release);
    }

    #[inline]
    pub fn acquire(&self) -> T {
        // A relaxed load and a fence, since only relaxed loads are sure to work on read-only memory.
        let value = self.get();
        fence(Acquire);
        value
    }

    /// Adds without a bus lock, and wraps. Only one thread may write the word.
    #[inline(always)]
    pub fn bump(&self, amount: T) {
        self.0.store(self.0.load(Relaxed).wrapping_add(amount.to_bits()), Relaxed);
    }

    /// Raises a word that several threads write, and returns the value before.
    #[inline]
    pub fn raise(&self, value: T) -> T {
        let (before, value) = (self.0.load(Relaxed), value.to_bits());
        T::from_bits(if before < value { self.0.fetch_max(value, Relaxed) } else { before })
    }
}

impl Word {
    /// Adds without a bus lock, and stops at `u64::MAX`. Only one thread may write the word, but
    /// its signal handlers may too. A reader can see the wrapped sum for a moment.
    #[inline]
    pub fn bump_saturating(&self, amount: u64) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: the word is valid and aligned. A signal cannot split one instruction, and other
        // threads see the addition as a relaxed load and store.
        unsafe {
            std::arch::asm!(
                "add qword ptr [{word}], {amount}",
                "jc {overflow}",
                word = in(reg) self.0.as_ptr(),
                amount = in(reg) amount,
                overflow = label { self.set(u64::MAX) },
                options(nostack),
            );
        }
        #[cfg(not(target_arch = "x86_64"))]
        self.add_saturating(amount);
    }

    /// Adds to a word that several threads write, and stops at `u64::MAX`.
    #[inline]
    pub fn add_saturating(&self, amount: u64) {
        let _ = self.0.fetch_update(Relaxed, Relaxed, |sum| Some(sum.saturating_add(amount)));
    }

    /// Adds to a word that several threads write, and returns the value before. It wraps.
    #[inline]
    pub fn add(&self, amount: u64) -> u64 {
        self.0.fetch_add(amount, Relaxed)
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
