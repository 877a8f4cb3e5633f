//! Cuts blocks from the segment, without a lock.

use super::segment_file;
use crate::live::system::pages::{self, PAGE};
use crate::segment::{Block, Dropped, Header, List, Listed, RingBlock, View, Word};
use std::sync::atomic::AtomicU64;

/// Blocks of different threads never share a cache line.
const ALIGNMENT: u64 = 64;
/// The largest ring of a lane holds 1,000 ticks of 10 scopes.
const LANE_RING_WORDS: u64 = 42 << 10;
/// The smallest ring of a lane still holds one full tree.
const SMALLEST_LANE_RING_WORDS: u64 = 2 << 10;

pub struct Arena {
    pub view: View<'static>,
    pub(super) words: &'static [AtomicU64],
    /// The pages below this offset exist.
    reserved: Word,
    /// The segment's size, or less once `/dev/shm` was found full.
    limit: Word,
    ring_bytes: Word,
    run_time_bytes: Word,
}

impl Arena {
    /// None if there is no room for the header.
    pub fn new(words: &'static [AtomicU64]) -> Option<Self> {
        let view = View::new(words)?;
        let [reserved, limit, ring_bytes, run_time_bytes] = <[Word; 4]>::default();
        let arena = Self { view, words, reserved, limit, ring_bytes, run_time_bytes };
        arena.limit.set(view.size());
        let used = (size_of::<Header>() as u64).next_multiple_of(ALIGNMENT);
        arena.reserve_up_to(used).then(|| view.header().used.set(used))?;
        Some(arena)
    }

    #[inline]
    pub fn header(&self) -> &'static Header {
        self.view.header()
    }

    #[cold]
    pub fn count_dropped(&self, kind: Dropped, amount: u64) {
        self.header().dropped[kind as usize].add(amount);
    }

    /// A zeroed block.
    pub fn block<T: Block>(&self) -> Option<&'static T> {
        self.view.block(self.cut(size_of::<T>() as u64)?)
    }

    /// The offset of a new ring. Rings take at most half of the segment, so that totals have room.
    pub fn ring(&self, words: u64) -> Option<u64> {
        let bytes = size_of::<RingBlock>() as u64 + words * 8;
        if bytes > self.room_for_rings() {
            return None;
        }
        let offset = self.cut(bytes)?;
        self.ring_bytes.add(bytes.next_multiple_of(ALIGNMENT));
        self.view.block::<RingBlock>(offset)?.capacity.set(words);
        Some(offset)
    }

    fn room_for_rings(&self) -> u64 {
        (self.limit.get() / 2).saturating_sub(self.ring_bytes.get())
    }

    /// A ring for `count` records of one length, or for fewer where those would crowd out the lanes.
    pub fn ring_of_records(&self, count: u64, record_words: u64) -> Option<u64> {
        let words = record_words + 1;
        self.ring((self.room_for_rings() / 16 / (words * 8)).clamp(1, count) * words)
    }

    /// A ring that is only made while the rings have taken under a quarter of their room.
    pub fn spare_ring(&self, words: u64) -> Option<u64> {
        (self.ring_bytes.get() + words * 8 < self.limit.get() / 8).then(|| self.ring(words))?
    }

    /// A ring for a lane's latest ticks. The first dozen lanes get long ones and later lanes ever
    /// shorter ones, so that 256 have some. They leave a quarter of the rings' room to kept ticks.
    pub fn lane_ring(&self) -> Option<u64> {
        let share = self.limit.get() / 8 * 3;
        let room = share.saturating_sub(self.ring_bytes.get());
        let bytes = if room > share / 3 * 2 { room / 32 } else { room / 96 };
        let words = (bytes / 8).clamp(SMALLEST_LANE_RING_WORDS, LANE_RING_WORDS);
        (words * 8 <= room).then(|| self.ring(words))?
    }

    /// Whether a run-time name may have one more `T`. Such blocks take at most a quarter of the
    /// segment, and none of its last quarter, so that names in the source find room.
    pub fn admits_run_time<T: Block>(&self) -> bool {
        let quarter = self.limit.get() / 4;
        self.header().used.get() < 3 * quarter
            && self.run_time_bytes.get() < quarter
            && self.run_time_bytes.add(size_of::<T>() as u64) < quarter
    }

    /// Shows the block to readers.
    pub fn list<T: Listed>(&self, list: List, block: &T) {
        let head = &self.header().lists[list as usize];
        loop {
            let previous = head.acquire();
            block.link().set(previous, T::SIZE);
            if head.replace(previous, self.view.offset_of(block)) {
                return;
            }
        }
    }

    /// Reserves every page of the segment, or none if they do not all fit, since
    /// filling `/dev/shm` would harm its other users.
    pub fn reserve_all(&self) -> bool {
        let missing = self.view.size().saturating_sub(self.reserved.get());
        missing <= segment_file::room() && self.reserve_up_to(self.view.size())
    }

    /// The offset of `bytes` zeroed bytes.
    pub fn cut(&self, bytes: u64) -> Option<u64> {
        let used = &self.header().used;
        loop {
            let start = used.get();
            let end = start.checked_add(bytes.next_multiple_of(ALIGNMENT))?;
            if !self.reserve_up_to(end) {
                return None;
            }
            if used.replace(start, end) {
                return Some(start);
            }
        }
    }

    fn reserve_up_to(&self, end: u64) -> bool {
        if end > self.limit.get() {
            return false;
        }
        while let page = self.reserved.get()
            && page < end
        {
            if !self.words.get(page as usize / 8).is_some_and(pages::reserve) {
                // Asking again would cost a system call for each event that is dropped.
                self.limit.set(page);
                return false;
            }
            self.reserved.raise(page + PAGE as u64);
        }
        true
    }
}
