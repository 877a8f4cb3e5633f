//! The record of an interval that is kept whole: a `Head`, its `Span`s, and the text of its fields.
//!
//! The first span is the interval itself. The text is names and values in turn, each ended by a zero.

use super::{BootTime, CycleTime, Cycles};

/// A request keeps its longest spans.
pub const MOST_SPANS: usize = 48;
pub const FIELD_BYTES: usize = 256;
pub const VALUE_BYTES: usize = 64;

#[derive(Clone, Copy, Debug)]
pub struct Head {
    /// From 1, among the records of its block.
    pub number: u64,
    pub start_ns: BootTime,
    pub spans: u16,
    pub spans_left_out: u32,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Span {
    pub name: u32,
    /// Unique within the request. A span whose parent is not there lies directly inside the request.
    pub id: u32,
    pub parent: u32,
    pub start: CycleTime,
    pub cycles: Cycles,
    pub polls: Polls,
}

/// The stretches in which a span ran. They are all zero if those are not known.
#[derive(Clone, Copy, Debug, Default)]
pub struct Polls {
    pub count: u32,
    pub running: Cycles,
    pub longest: Stretch,
    /// The longest time between two of them. Its thread is the one that ran the span next.
    pub longest_wait: Stretch,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Stretch {
    pub start: CycleTime,
    pub cycles: Cycles,
    /// The index of a `Thread`.
    pub thread: u32,
}

fn pair(low: u32, high: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

fn halves(word: u64) -> (u32, u32) {
    (word as u32, (word >> 32) as u32)
}

impl Head {
    pub fn pack(self) -> [u64; 3] {
        // A span's length is stated, so that a later probe can add words to it.
        let shape = (Span::WORDS as u32) << 16 | u32::from(self.spans);
        [self.number, self.start_ns.0, pair(shape, self.spans_left_out)]
    }

    /// The head, the spans and the text.
    pub fn unpack(record: &[u64]) -> Option<(Self, impl Iterator<Item = Span>, Vec<u8>)> {
        let (&[number, start_ns, shape], rest) = record.split_first_chunk()?;
        let (shape, spans_left_out) = halves(shape);
        let (spans, words) = (shape as u16, (shape as usize >> 16).max(Span::WORDS));
        let (span_words, text) = rest.split_at_checked(usize::from(spans) * words)?;
        let text = text.iter().take(FIELD_BYTES / 8).flat_map(|word| word.to_le_bytes()).collect();
        let head = Self { number, start_ns: BootTime(start_ns), spans, spans_left_out };
        Some((head, span_words.chunks(words).filter_map(Span::unpack), text))
    }
}

impl Span {
    pub const WORDS: usize = 10;

    pub fn plain(start: CycleTime, cycles: Cycles) -> Self {
        Self { start, cycles, ..Self::default() }
    }

    pub fn pack(&self) -> [u64; Self::WORDS] {
        let Polls { count, running, longest, longest_wait: wait } = self.polls;
        [
            pair(self.name, count),
            pair(self.id, self.parent),
            pair(longest.thread, wait.thread),
            self.start.0,
            self.cycles.0,
            running.0,
            longest.start.0,
            longest.cycles.0,
            wait.start.0,
            wait.cycles.0,
        ]
    }

    fn unpack(words: &[u64]) -> Option<Self> {
        let &[name, ids, threads, start, cycles, running, poll_start, poll, wait_start, wait] =
            words.first_chunk()?;
        let ((name, count), (id, parent), threads) = (halves(name), halves(ids), halves(threads));
        let stretch = |start, cycles, thread| Stretch {
            start: CycleTime(start),
            cycles: Cycles(cycles),
            thread,
        };
        let polls = Polls {
            count,
            running: Cycles(running),
            longest: stretch(poll_start, poll, threads.0),
            longest_wait: stretch(wait_start, wait, threads.1),
        };
        Some(Self { name, id, parent, start: CycleTime(start), cycles: Cycles(cycles), polls })
    }
}

pub fn pack_text(text: &[u8]) -> [u64; FIELD_BYTES / 8] {
    let mut words = super::word::pack(text);
    std::array::from_fn(|_| words.next().unwrap_or(0))
}
