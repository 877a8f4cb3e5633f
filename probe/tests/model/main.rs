//! Checks the protocols between writer and reader in the orders of memory that loom can try, on the
//! probe's own source files. Then it weakens each of their orderings in turn, and has to fail.
#![cfg(live)]
#![allow(dead_code, unsafe_code, clippy::inline_always, reason = "the probe's files are included")]

#[path = "../../src/segment/pending.rs"]
mod pending;
#[path = "../../src/segment/ring.rs"]
mod ring;
#[path = "../../src/segment/sequence.rs"]
mod sequence;
mod sync;
#[path = "../../src/segment/word.rs"]
mod word;

use ring::{Ring, Room};
use std::sync::Arc;
use sync::{AtomicU64, ORDERED, WEAKENED};
use word::Word;

/// Runs `write` and `read` side by side, and `afterwards` once both are done.
fn check<Shared: Default + Send + Sync + 'static, Seen: 'static>(
    write: fn(&Shared),
    read: fn(&Shared) -> Seen,
    afterwards: fn(&Shared, Seen),
) -> usize {
    let model = || {
        loom::model(move || {
            let shared = Arc::new(Shared::default());
            // The writer starts first. In the other order, its own loads would hide the races from
            // loom.
            let for_reader = Arc::clone(&shared);
            let reader = loom::thread::spawn(move || read(&for_reader));
            write(&shared);
            afterwards(&shared, reader.join().unwrap());
        });
    };
    model();
    let lines = ORDERED.take();
    for line in &lines {
        WEAKENED.set(Some(line));
        let failure = std::panic::catch_unwind(model).expect_err(&format!("{line} is not needed"));
        assert!(failure.downcast_ref::<String>().unwrap().contains("torn"), "{line}");
    }
    lines.len()
}

/// A ring with a capacity of five words.
struct Block([AtomicU64; 9]);

impl Default for Block {
    fn default() -> Self {
        let block = Self(Default::default());
        block.0[0].store(5, sync::Relaxed);
        block
    }
}

impl Block {
    fn ring(&self) -> Ring<'_> {
        let [_, claimed, committed, index, words @ ..] = &self.0;
        Ring { claimed, committed, index, words }
    }

    fn read(&self, cursor: &mut u64) -> Vec<Vec<u64>> {
        self.ring().read(cursor, &mut Vec::new()).into_iter().map(<[u64]>::to_vec).collect()
    }
}

#[test]
fn a_ring_gives_whole_records_once_and_in_order_and_needs_each_of_its_orderings() {
    const RECORDS: [&[u64]; 3] = [&[10], &[20], &[30, 31]];
    let orderings = check(
        |block: &Block| {
            Room::in_block(&block.0, 0, 1).unwrap().push(RECORDS[0], &[]);
            Room::in_block(&block.0, 0, 1).unwrap().push(&[], RECORDS[1]);
            // This record wraps around the end of the ring, and overwrites the first record.
            assert!(block.ring().push(&RECORDS[2][..1], &[], &RECORDS[2][1..]));
        },
        |block| {
            let mut cursor = 0;
            (block.read(&mut cursor), cursor)
        },
        |block, (mut seen, mut cursor)| {
            seen.extend(block.read(&mut cursor));
            assert!(seen == RECORDS || seen == RECORDS[1..], "torn: {seen:?}");
        },
    );
    assert_eq!(orderings, 4);
}

#[test]
fn an_open_frame_is_seen_whole_or_not_at_all_and_needs_each_of_its_orderings() {
    let orderings = check(
        |[start, series]: &[Word; 2]| {
            sequence::open(start, series, 1, 10);
            sequence::close(start);
            sequence::open(start, series, 2, 20);
        },
        |[start, series]| sequence::read(start, series),
        |[start, series], seen| {
            assert!(matches!(seen, None | Some((1, 10) | (2, 20))), "torn: {seen:?}");
            assert_eq!(sequence::read(start, series), Some((2, 20)));
        },
    );
    assert_eq!(orderings, 2);
}

/// The values are 1, 2 and 3, and each has a bucket of its own.
#[derive(Default)]
struct Histogram {
    count: Word,
    pending: Word,
    buckets: [Word; 4],
}

impl Histogram {
    fn record(&self, value: u64) {
        if self.count.get() > 0 {
            self.buckets[self.pending.get() as usize].bump(1);
        }
        pending::leave(&self.count, &self.pending, value);
    }

    /// The count, the value that was still pending, and the buckets with that value added.
    fn read(&self) -> (u64, Option<u64>, [u64; 4]) {
        let mut buckets = [0; 4];
        let (count, missing) = pending::read(&self.count, &self.pending, || {
            buckets = self.buckets.each_ref().map(Word::get);
            buckets.iter().sum()
        });
        if let Some(value) = missing {
            buckets[value as usize] += 1;
        }
        (count, missing, buckets)
    }
}

#[test]
fn a_pending_value_is_counted_exactly_once_and_needs_each_of_its_orderings() {
    let orderings = check(
        |histogram: &Histogram| (1..=3).for_each(|value| histogram.record(value)),
        Histogram::read,
        |histogram, seen @ (count, missing, buckets)| {
            assert!(buckets[0] == 0 && buckets.iter().all(|&it| it <= 1), "torn: {seen:?}");
            assert!(buckets.iter().sum::<u64>() >= count, "torn: {seen:?}");
            assert!(missing.is_none_or(|value| value == count), "torn: {seen:?}");
            assert_eq!(histogram.read(), (3, Some(3), [0, 1, 1, 1]));
        },
    );
    assert_eq!(orderings, 2);
}
