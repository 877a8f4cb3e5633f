//! A ring of records with one writer, which never waits, and any number of readers.
//!
//! A record is its words followed by their number, so a reader that was overtaken finds the records
//! by walking back from the newest. The writer announces the words that it is about to overwrite in
//! `claimed`. A reader copies first and looks at `claimed` afterwards, and throws away what may
//! have been overwritten. It never tries again, so a writer that died halfway cannot hold it up.

use super::sync::{Acquire, AtomicU64, Relaxed, Release, fence};

#[derive(Clone, Copy)]
pub struct Ring<'a> {
    /// How many words were ever written, with the record being written.
    pub claimed: &'a AtomicU64,
    /// How many words were ever written, in whole records.
    pub committed: &'a AtomicU64,
    /// `committed` modulo the capacity, which spares the writer a division.
    pub index: &'a AtomicU64,
    pub words: &'a [AtomicU64],
}

impl Ring<'_> {
    /// Appends the record `head`, `body`, `tail`. False if it is larger than the ring.
    #[inline]
    pub fn push(self, head: &[u64], body: &[u64], tail: &[u64]) -> bool {
        let length = head.len() + body.len() + tail.len();
        if length >= self.words.len() {
            return false;
        }
        // Relaxed: only the writer changes `committed` and `index`.
        let end = self.committed.load(Relaxed).wrapping_add(length as u64 + 1);
        let mut index = self.index.load(Relaxed) as usize;
        self.claimed.store(end, Relaxed);
        // A reader that sees any of the words below then sees the claim, through its own fence.
        fence(Release);
        if let Some(room) = self.words.get(index..index.wrapping_add(length + 1)) {
            let (for_head, room) = room.split_at(head.len());
            let (for_body, room) = room.split_at(body.len());
            let (for_tail, for_length) = room.split_at(tail.len());
            fill(for_head, head);
            fill(for_body, body);
            fill(for_tail, tail);
            fill(for_length, &[length as u64]);
            index += length + 1;
        } else {
            index = self.fill_around_the_end(index, [head, body, tail, &[length as u64]]);
        }
        self.index.store(index as u64, Relaxed);
        // Release: a reader that sees this end sees the record.
        self.committed.store(end, Release);
        true
    }

    #[cold]
    fn fill_around_the_end(self, mut index: usize, parts: [&[u64]; 4]) -> usize {
        for &value in parts.into_iter().flatten() {
            if index >= self.words.len() {
                index = 0;
            }
            self.words[index].store(value, Relaxed);
            index += 1;
        }
        index
    }

    /// The whole records written since `cursor`, oldest first, which `copy` then holds. Moves the
    /// cursor on. It starts at 0.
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

#[inline]
fn fill(words: &[AtomicU64], values: &[u64]) {
    for (word, &value) in words.iter().zip(values) {
        // Relaxed: the fence before and the store of `committed` after give the order.
        word.store(value, Relaxed);
    }
}
