//! Checked access to the blocks of a mapped segment.

use super::ring::Ring;
use super::{
    Block, Extension, Header, Histogram, Listed, Octave, RingBlock, Site, Word, buckets, pending,
};
use std::sync::atomic::AtomicU64;

/// The words of a segment. No offset, however wrong, leads outside them.
#[derive(Clone, Copy)]
pub struct View<'a> {
    header: &'a Header,
    words: &'a [AtomicU64],
}

impl<'a> View<'a> {
    /// None if the words are too few for a header.
    pub fn new(words: &'a [AtomicU64]) -> Option<Self> {
        Some(Self { header: overlay(words)?, words })
    }

    #[inline]
    pub fn header(self) -> &'a Header {
        self.header
    }

    #[inline]
    pub fn size(self) -> u64 {
        size_of_val(self.words) as u64
    }

    /// The view of the first `size` bytes only.
    #[must_use]
    pub fn up_to(self, size: u64) -> Self {
        Self { words: self.words.get(..size as usize / 8).unwrap_or(self.words), ..self }
    }

    #[inline]
    pub fn block<T: Block>(self, offset: u64) -> Option<&'a T> {
        overlay(self.from(offset)?)
    }

    /// None if the probe that wrote `block` did not know the extension yet.
    pub fn extension<E: Extension>(self, block: &E::Of) -> Option<&'a E> {
        let offset = self.offset_of(block).checked_add(E::OFFSET as u64)?;
        self.block(offset).filter(|_| block.link().stated_size() >= E::END)
    }

    #[inline]
    pub fn ring(self, offset: u64) -> Option<Ring<'a>> {
        let [capacity, claimed, committed, index, words @ ..] = self.from(offset)? else {
            return None;
        };
        const { assert!(size_of::<RingBlock>() == 4 * 8) };
        // Relaxed: it was set before the ring's offset was published, and never changes.
        let capacity = capacity.load(std::sync::atomic::Ordering::Relaxed);
        Some(Ring { claimed, committed, index, words: words.get(..capacity as usize)? })
    }

    /// The words of a site's stack. None if its depth leads outside the segment.
    pub fn frames(self, site: &Site) -> Option<&'a [Word]> {
        let stated = site.link.stated_size().max(size_of::<Site>());
        let after = self.offset_of(site).checked_add(stated as u64)?;
        let words = self.from(after)?.get(..site.depth.get() as usize)?;
        // SAFETY: a `Word` is a transparent `AtomicU64`.
        Some(unsafe { std::slice::from_raw_parts(words.as_ptr().cast(), words.len()) })
    }

    /// Fills `counts` with a histogram's buckets that are not empty, as (`buckets::index`, count)
    /// in rising order, and returns the histogram's count.
    ///
    /// They are exact if the writer is idle or dead. While it runs, a bucket may lag by a value,
    /// even behind an earlier reading, and the buckets may be ahead of the count.
    pub fn bucket_counts(self, histogram: &Histogram, counts: &mut Vec<(usize, u64)>) -> u64 {
        let (count, missing) = pending::read(&histogram.count, &histogram.pending, || {
            self.read_buckets(histogram, counts)
        });
        if let Some(value) = missing {
            let index = buckets::index(value.0);
            match counts.binary_search_by_key(&index, |&(index, _)| index) {
                Ok(at) => counts[at].1 += 1,
                Err(at) => counts.insert(at, (index, 1)),
            }
        }
        count
    }

    /// Returns the sum of the counts.
    fn read_buckets(self, histogram: &Histogram, counts: &mut Vec<(usize, u64)>) -> u64 {
        let mut sum = 0_u64;
        counts.clear();
        for (number, offset) in histogram.octaves.iter().enumerate() {
            let Some(octave) = self.block::<Octave>(offset.get()) else { continue };
            // The loop has no branch, since the CPU cannot predict which buckets are empty.
            let (mut found, mut filled) = ([(0, 0); buckets::PER_OCTAVE], 0);
            for (index, bucket) in (number * buckets::PER_OCTAVE..).zip(&octave.counts) {
                let values = bucket.get();
                found[filled % buckets::PER_OCTAVE] = (index, values);
                filled += usize::from(values > 0);
                sum = sum.saturating_add(values);
            }
            counts.extend_from_slice(&found[..filled]);
        }
        sum
    }

    /// The offset of a block that came from this view.
    pub fn offset_of<T: Block>(self, block: &T) -> u64 {
        std::ptr::from_ref(block).addr().wrapping_sub(self.words.as_ptr().addr()) as u64
    }

    #[inline]
    fn from(self, offset: u64) -> Option<&'a [AtomicU64]> {
        if offset == 0 || !offset.is_multiple_of(8) {
            return None;
        }
        self.words.get(offset as usize / 8..)
    }
}

#[inline]
fn overlay<T: Block>(words: &[AtomicU64]) -> Option<&T> {
    const { assert!(align_of::<T>() == 8) };
    // SAFETY: the words are enough for a `T` and aligned for it, and a `Block` is atomics alone.
    (size_of_val(words) >= size_of::<T>()).then(|| unsafe { &*words.as_ptr().cast::<T>() })
}
