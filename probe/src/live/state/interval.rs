//! An interval's block with the probe's working figures, and what is gathered of an open request.

use crate::segment::request::{FIELD_BYTES, Polls, Span, Stretch};
use crate::segment::{
    CycleTime, Cycles, Extension, IntervalBlock, KeptIntervals, Link, Listed, Word, blocks, kept,
};
use std::mem::offset_of;

blocks! {
    IntervalState {
        shared: IntervalBlock,
        kept: KeptIntervals,
        /// An estimate of the median duration.
        usual: Word<Cycles>,
        unusual_margin: Word<Cycles>,
        /// An interval up to this long is not among the slowest, nor the slowest of its hour.
        notable: Word<Cycles>,
        notable_poll: Word<Cycles>,
        hour_ends: Word<CycleTime>,
        hour: Word,
        hour_max: Word<Cycles>,
        unusual_count: Word,
        /// The size of the interval in each slot of the two rankings.
        slowest: [Word<Cycles>; kept::SLOWEST.end],
        longest_polls: [Word<Cycles>; kept::LONGEST_POLLS.end - kept::LONGEST_POLLS.start],
    }
}

impl Listed for IntervalState {
    const SIZE: usize = KeptIntervals::END;

    fn link(&self) -> &Link {
        self.shared.link()
    }
}

const _: () = assert!(offset_of!(IntervalState, kept) == KeptIntervals::OFFSET);

/// Adds up the stretches in which a span runs. All zeros are a valid one.
#[derive(Clone, Copy, Default)]
pub struct PollTimer {
    pub polls: Polls,
    /// When it last began or stopped running.
    changed: CycleTime,
    /// How many threads are inside the span.
    entered: u32,
}

impl PollTimer {
    pub fn new(created: CycleTime) -> Self {
        Self { changed: created, ..Self::default() }
    }

    pub fn enter(&mut self, now: CycleTime, thread: u32) {
        self.entered = self.entered.saturating_add(1);
        if self.entered == 1 {
            self.polls.count = self.polls.count.saturating_add(1);
            self.end_stretch(now, thread, |polls| &mut polls.longest_wait);
        }
    }

    pub fn exit(&mut self, now: CycleTime, thread: u32) {
        if self.entered == 1 {
            self.polls.running = self.polls.running.wrapping_add(now - self.changed);
            self.end_stretch(now, thread, |polls| &mut polls.longest);
        }
        self.entered = self.entered.saturating_sub(1);
    }

    fn end_stretch(
        &mut self,
        now: CycleTime,
        thread: u32,
        longest: fn(&mut Polls) -> &mut Stretch,
    ) {
        let start = std::mem::replace(&mut self.changed, now);
        let longest = longest(&mut self.polls);
        if now - start > longest.cycles {
            *longest = Stretch { start, cycles: now - start, thread };
        }
    }
}

/// The text of a request's fields, as its record has it. All zeros are an empty one.
#[derive(Clone, Copy)]
pub struct Fields {
    bytes: [u8; FIELD_BYTES],
    length: usize,
}

impl Fields {
    pub const EMPTY: Self = Self { bytes: [0; FIELD_BYTES], length: 0 };

    pub fn bytes(&self) -> &[u8] {
        self.bytes.get(..self.length).unwrap_or_default()
    }

    /// A field that does not fit is left out.
    pub fn add(&mut self, name: &str, value: &[u8]) {
        let end = self.length + name.len() + value.len() + 2;
        let Some(room) = self.bytes.get_mut(self.length..end) else { return };
        let text = [name.as_bytes(), value].into_iter().flat_map(|part| {
            part.iter().map(|&byte| if byte == 0 { b' ' } else { byte }).chain([0])
        });
        room.iter_mut().zip(text).for_each(|(place, byte)| *place = byte);
        self.length = end;
    }
}

/// Puts `span` in the place of the shortest of `spans`, if it is longer than that.
pub fn replace_shortest(spans: &mut [Span], span: Span) {
    if let Some(shortest) =
        spans.iter_mut().min_by_key(|it| it.cycles).filter(|it| it.cycles < span.cycles)
    {
        *shortest = span;
    }
}
