//! A ring of records with one writer, which never waits, and any number of readers.
//!
//! Each record ends with its length, so a reader that the writer has overtaken finds the records
//! by walking back from the newest. The writer announces the words that it is about to overwrite in
//! `claimed`. A reader copies first and looks at `claimed` afterwards, and throws away what may
//! have been overwritten. It never tries again, so a writer that died halfway cannot hold it up.

use super::sync::{Acquire, AtomicU64, Relaxed, Release, fence, fill};

#[derive(Clone, Copy)]
pub struct Ring<'a> {
    /// How many words were ever written, including the record that is being written now.
    pub claimed: &'a AtomicU64,
    /// How many words were ever written, in whole records.
    pub committed: &'a AtomicU64,
    /// `committed` modulo the capacity, which spares the writer a division.
    pub index: &'a AtomicU64,
    pub words: &'a [AtomicU64],
}

/// Where the next record goes, in one piece.
pub struct Room<'a> {
    ring: Ring<'a>,
    index: usize,
    words: &'a [AtomicU64],
}

impl<'a> Room<'a> {
    /// The place for a record of `length` words in the ring whose `RingBlock` is at `words[first]`.
    /// None if the record would go around the ring's end.
    #[inline(always)]
    pub fn in_block(words: &'a [AtomicU64], first: usize, length: usize) -> Option<Self> {
        let ([capacity, claimed, committed, index], words) =
            words.get(first..)?.split_first_chunk()?;
        // Relaxed: only the writer changes these. An index of 32 bits cannot overflow the sums.
        let next = index.load(Relaxed) as u32 as usize;
        let words = words.get(..words.len().min(capacity.load(Relaxed) as usize))?;
        let words = words.get(next..next + length + 1)?;
        Some(Self { ring: Ring { claimed, committed, index, words: &[] }, index: next, words })
    }
    /// A quicker `Ring::push`, for a record of the length that was asked for.
    #[inline(always)]
    pub fn push(self, head: &[u64], body: &[u64]) {
        let length = head.len() + body.len();
        let Some(words) = self.words.get(..=length) else { return };
        let end = self.ring.claim(length);
        fill(&words[..head.len()], head);
        fill(&words[length..], &[length as u64]);
        fill(&words[head.len()..length], body);
        self.ring.commit(self.index + self.words.len(), end);
    }
}

impl Ring<'_> {
    /// Appends the record `head`, `body`, `tail`. False if it is larger than the ring.
    pub fn push(self, head: &[u64], body: &[u64], tail: &[u64]) -> bool {
        let length = head.len() + body.len() + tail.len();
        if length >= self.words.len() {
            return false;
        }
        // Relaxed: only the writer changes the index.
        let (mut index, end) = (self.index.load(Relaxed) as usize, self.claim(length));
        for part in [head, body, tail, &[length as u64]] {
            let to_end = self.words.get(index..).unwrap_or_default();
            let (first, wrapped) = part.split_at(part.len().min(to_end.len()));
            fill(to_end, first);
            fill(self.words, wrapped);
            index = if wrapped.is_empty() { index + first.len() } else { wrapped.len() };
        }
        self.commit(index, end);
        true
    }

    /// Announces a record of `length` words, and returns where it ends.
    #[inline]
    fn claim(self, length: usize) -> u64 {
        // Relaxed: only the writer changes `committed`.
        let end = self.committed.load(Relaxed).wrapping_add(length as u64 + 1);
        self.claimed.store(end, Relaxed);
        // A reader that sees any word of the record then sees the claim, through its own fence.
        fence(Release);
        end
    }

    #[inline]
    fn commit(self, next_index: usize, end: u64) {
        self.index.store(next_index as u64, Relaxed);
        // Release: a reader that sees this end sees the record.
        self.committed.store(end, Release);
    }

    /// Copies the whole records that were written since `cursor` into `copy`, and returns them oldest
    /// first. It moves the cursor, which starts at 0, past them.
    pub fn read<'c>(self, cursor: &mut u64, copy: &'c mut Vec<u64>) -> Vec<&'c [u64]> {
        let capacity = self.words.len() as u64;
        let end = self.committed.load(Relaxed);
        // Pairs with the store of `committed`.
        fence(Acquire);
        let start = (*cursor).max(end.saturating_sub(capacity));
        if start >= end {
            return Vec::new();
        }
        *cursor = end;
        let (wrapped, first) = self.words.split_at((start % capacity) as usize);
        copy.clear();
        let fresh = first.iter().chain(wrapped).take((end - start) as usize);
        copy.extend(fresh.map(|word| word.load(Relaxed)));
        // Pairs with the writer's fence: if a word above was overwritten, the claim shows it.
        fence(Acquire);
        let overwritten = self.claimed.load(Relaxed).saturating_sub(capacity).saturating_sub(start);

        let mut intact = copy.get(overwritten as usize..).unwrap_or_default();
        let mut records = Vec::new();
        while let Some((&length, before)) = intact.split_last()
            && let Some(record_start) = before.len().checked_sub(length as usize)
        {
            records.push(&before[record_start..]);
            intact = &before[..record_start];
        }
        records.reverse();
        records
    }
}
