//! Pairs of an allocation and a free, through the contestant's global allocator.

use crate::Work;
use std::hint::black_box;
use std::sync::mpsc::sync_channel;

pub const WORKS: &[Work<'static>] =
    &[("heap-mixed", &mixed), ("heap-cached", &cached), ("heap-across", &across)];

const LIVE_BLOCKS: usize = 1024;
const BATCH: usize = 256;

/// Each of the nine powers of two from 8 B to 4 KiB is equally likely.
fn blocks() -> impl Iterator<Item = Vec<u8>> {
    let mut state = 1_u64;
    std::iter::repeat_with(move || {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        let (octave, within) = (((state >> 48) * 9) >> 16, (state >> 32) & 2047);
        Vec::with_capacity(((2048 + within) >> octave) as usize)
    })
}

/// Each block lives until 1,024 more have been made.
fn mixed(times: u64) -> u64 {
    let mut live = vec![Vec::new(); LIVE_BLOCKS];
    for (index, block) in blocks().take(times as usize).enumerate() {
        live[index % LIVE_BLOCKS] = black_box(block);
    }
    times
}

/// The allocator's best case, and so the probe's worst: the same small block again and again.
fn cached(times: u64) -> u64 {
    for _ in 0..times {
        drop(black_box(Vec::<u8>::with_capacity(64)));
    }
    times
}

/// Another thread frees the blocks.
fn across(times: u64) -> u64 {
    let (sender, receiver) = sync_channel::<Vec<Vec<u8>>>(4);
    let (mut blocks, batches) = (blocks(), times.div_ceil(BATCH as u64));
    std::thread::scope(move |scope| {
        scope.spawn(move || receiver.into_iter().for_each(drop));
        for _ in 0..batches {
            sender.send(blocks.by_ref().take(BATCH).collect()).expect("the other thread runs");
        }
    });
    batches * BATCH as u64
}
