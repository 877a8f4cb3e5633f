//! Finds out whether blocks were freed that the probe never saw allocated, and what is live then.
//!
//! Such a free lowers the count of live bytes, and so hides a leak of the same size. Two things give
//! it away: a size class with more frees than allocations, and samples that are still live although
//! the counts leave no room for them. Samples are matched by address, so no other free affects them.

use super::blocks::{Blocks, Listed};
use profmon_probe::segment::{List, Sample, Samples, Thread};
use profmon_units::{BootTime, SECOND};
use profmon_update::Heap;

/// An allocator's own bookkeeping and the probe's start can leave this much unmatched.
const TOLERATED_BYTES: u64 = 64 << 10;

#[derive(Default)]
pub struct Audit {
    samples: Listed<()>,
    samples_due_ns: BootTime,
    /// How far the samples were above the counts at the latest look, if that was beyond chance.
    hidden_bytes: u64,
    pub has_found_unseen_blocks: bool,
}

impl Audit {
    /// Corrects the live bytes of `heap`, whose counts were read from `threads` after `began_ns`.
    pub fn correct(
        &mut self,
        heap: &mut Heap,
        threads: &[&Thread],
        blocks: &Blocks<'_>,
        began_ns: BootTime,
    ) {
        if unmatched_bytes(heap, threads) > TOLERATED_BYTES {
            self.has_found_unseen_blocks = true;
        }
        if self.has_found_unseen_blocks {
            let classes = heap.classes.values().map(|class| class.live_bytes());
            heap.live_bytes = classes.fold(0, u64::saturating_add);
        }
        if began_ns >= self.samples_due_ns || !blocks.out.is_running() {
            self.samples_due_ns = began_ns + SECOND;
            // These samples were live all the time that the counts were read.
            let before_ns = if blocks.out.is_running() { began_ns } else { BootTime(u64::MAX) };
            let samples = blocks.list::<Samples, _>(List::Samples, &mut self.samples);
            let samples = samples.flat_map(|(block, ())| &block.samples);
            let sampled = samples.filter_map(|it| bytes_if_older(it, before_ns));
            let excess = sampled.fold(0, u64::saturating_add).saturating_sub(heap.live_bytes);
            let is_certain = excess > largest_sampling_error(heap);
            self.hidden_bytes = if is_certain { excess } else { 0 };
            self.has_found_unseen_blocks |= is_certain;
        }
        heap.live_bytes = heap.live_bytes.saturating_add(self.hidden_bytes);
        heap.peak_bytes = heap.peak_bytes.max(heap.live_bytes);
    }
}

/// The bytes that were freed beyond those allocated, summed over the size classes.
fn unmatched_bytes(heap: &Heap, threads: &[&Thread]) -> u64 {
    let suspects = heap.classes.iter().filter(|(_, it)| it.freed_bytes > it.allocated_bytes);
    // One thread may have been read before it allocated a block, and another after it freed that
    // block. Reading the allocations again, after all frees, rules that out.
    let unmatched = suspects.map(|(&class, counts)| {
        let allocated =
            threads.iter().map(|it| it.heap.classes[usize::from(class)].allocated.get());
        counts.freed_bytes.saturating_sub(allocated.fold(0, u64::saturating_add))
    });
    unmatched.fold(0, u64::saturating_add)
}

fn bytes_if_older(sample: &Sample, than_ns: BootTime) -> Option<u64> {
    let (site, born_ns) = (sample.site.acquire(), sample.born_ns.acquire());
    let bytes = sample.bytes.acquire();
    // The place may have gone to a new sample meanwhile.
    (site != 0 && born_ns.0 < than_ns.0 && sample.born_ns.get() == born_ns).then_some(bytes)
}

/// The number of samples follows a Poisson law. It passes its mean by six standard deviations and
/// ten samples less than once in a billion looks.
fn largest_sampling_error(heap: &Heap) -> u64 {
    let interval = heap.sample_interval as f64;
    let error = 6.0 * (heap.live_bytes as f64 * interval).sqrt() + 10.0 * interval;
    (error as u64).saturating_add(TOLERATED_BYTES)
}
