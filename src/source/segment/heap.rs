//! The heap's totals, and its history from the probe's tiers of slots.

use super::blocks::Blocks;
use super::features::has_feature;
use super::heap_audit::Audit;
use profmon_probe::segment::records::history_bytes;
use profmon_probe::segment::{
    self, Feature, HEAP_DRIFT, HISTORY_DEFERRED, HISTORY_SLOT_NS, HISTORY_SLOTS, HeapHistory,
    Thread, View,
};
use profmon_units::{BootTime, Nanos, Time};
use profmon_update::{Heap, HeapCounts, HeapFlaw, Level, Mapped, Timed};

const FLAWS: [(segment::HeapFlaw, HeapFlaw); 5] = [
    (segment::HeapFlaw::MallocReplaced, HeapFlaw::MallocReplaced),
    (segment::HeapFlaw::Sanitizer, HeapFlaw::Sanitizer),
    (segment::HeapFlaw::UnhookedFunctions, HeapFlaw::UnhookedFunctions),
    (segment::HeapFlaw::UnseenAllocations, HeapFlaw::UnseenAllocations),
    (segment::HeapFlaw::UnseenFrees, HeapFlaw::UnseenFrees),
];

pub fn flaws(view: View<'_>, audit: &Audit) -> Vec<HeapFlaw> {
    let bits = view.header().heap.flaws.get();
    let noted = FLAWS.into_iter().filter(|(bit, _)| bits & *bit as u64 != 0).map(|(_, flaw)| flaw);
    noted.chain(audit.has_found_unseen_blocks.then_some(HeapFlaw::UnseenAllocations)).collect()
}

/// None if nothing was ever allocated through this probe, unless the probe sees every `malloc`.
pub fn read(
    blocks: &mut Blocks<'_>,
    threads: impl Iterator<Item = u64>,
    audit: &mut Audit,
) -> Option<Heap> {
    let began_ns = BootTime::now();
    let (view, shared) = (blocks.view(), &blocks.header().heap);
    let (mut heap, mut drift) = (Heap::default(), 0);
    let published_before = shared.live.get() as i64;
    let threads: Vec<&Thread> = threads.filter_map(|offset| view.block(offset)).collect();
    for block in &threads {
        let mut own = HeapCounts::default();
        for (class, words) in (0..).zip(&block.heap.classes) {
            let counts = HeapCounts {
                allocations: words.allocations.get(),
                allocated_bytes: words.allocated.get(),
                frees: words.frees.get(),
                freed_bytes: words.freed.get(),
            };
            if counts != HeapCounts::default() {
                let sum = heap.classes.entry(class).or_default();
                (*sum, own) = (sum.plus(counts), own.plus(counts));
            }
        }
        let id = blocks.thread(block.index.get());
        blocks.out.update.threads.entry(id).and_modify(|thread| thread.heap = own);
        drift += HEAP_DRIFT;
    }
    // The threads are not read at one instant, so a block may be seen freed but not allocated.
    let published = [published_before, shared.live.get() as i64].map(|bytes| bytes.max(0) as u64);
    let lowest = published[0].min(published[1]).saturating_sub(drift);
    let highest = published[0].max(published[1]).saturating_add(drift);
    heap.live_bytes = heap.counts().live_bytes().clamp(lowest, highest);
    heap.peak_bytes = shared.peak.get().max(heap.live_bytes);
    heap.sample_interval = shared.sample_interval.get();
    let header = blocks.header();
    let peak_ns = blocks.out.since_origin(header.started_ns.get().into())
        + header.peak_since_start_ns.get().into();
    heap.peak_ns = has_feature(header, Feature::KnowsPeak).then_some(peak_ns);
    heap.mapped = (has_feature(header, Feature::CountsMappings) && heap.sample_interval > 0)
        .then(|| Mapped { live_bytes: header.mapped.get(), peak_bytes: header.mapped_peak.get() });
    audit.correct(&mut heap, &threads, blocks, began_ns);
    (!heap.classes.is_empty() || has_feature(blocks.header(), Feature::CountsEveryMalloc))
        .then_some(heap)
}

pub fn has_counted(view: View<'_>, threads: impl Iterator<Item = u64>) -> bool {
    threads
        .filter_map(|offset| view.block::<Thread>(offset))
        .any(|it| it.heap.classes.iter().any(|class| class.allocations.get() > 0))
}

/// Times here count from the segment's start.
#[derive(Default)]
pub struct History {
    read_until_ns: Time,
    peak: Option<u64>,
}

impl History {
    /// The heap's levels from the last call up to `until_ns`, without gaps.
    pub fn read(&mut self, view: View<'_>, until_ns: Time, live_bytes: u64) -> Vec<Timed<Level>> {
        let peak = view.header().heap.peak.get();
        let offset = view.header().heap.history.acquire();
        let tiers = view.block::<HeapHistory>(offset);
        // The oldest slots of a tier are about to be used again.
        let reach_ns = |width: u64| Nanos(width) * (HISTORY_SLOTS as u64 - 16);
        let oldest_ns = until_ns - reach_ns(HISTORY_SLOT_NS[HISTORY_SLOT_NS.len() - 1]);
        let mut at_ns = self.read_until_ns.max(oldest_ns);
        let (mut spans, mut quiet_since_ns) = (Vec::<Timed<Level>>::new(), at_ns);
        let mut add = |start_ns: Time, end_ns: Time, low: u64, high: u64| {
            let value = Level { low: low.min(high) as f64, high: high as f64 };
            spans.extend((start_ns < end_ns).then_some(Timed { start_ns, end_ns, value }));
        };
        if offset == HISTORY_DEFERRED {
            quiet_since_ns = at_ns.max(until_ns.min(Time(HISTORY_SLOT_NS[0])));
            add(at_ns, quiet_since_ns, 0, peak);
        }
        while at_ns < until_ns
            && let Some((tier, width)) = tiers.and_then(|history| {
                let mut tiers = history.tiers.iter().zip(HISTORY_SLOT_NS);
                tiers.find(|(_, width)| until_ns - at_ns <= reach_ns(*width))
            })
        {
            let number = at_ns.0 / width;
            let end_ns = Time((number + 1).saturating_mul(width)).min(until_ns);
            let slot = &tier[number as usize % HISTORY_SLOTS];
            if let Some(high) = history_bytes(slot.peak.get(), number) {
                let before = history_bytes(slot.before.get(), number).unwrap_or(high);
                add(quiet_since_ns, at_ns, before, before);
                add(at_ns, end_ns, before, high);
                quiet_since_ns = end_ns;
            }
            at_ns = end_ns;
        }
        add(quiet_since_ns, until_ns, live_bytes, live_bytes);
        // A thread that was held up may raise a slot after it was read.
        let is_new_peak = self.peak.replace(peak).is_some_and(|before| peak > before);
        if is_new_peak && spans.iter().all(|span| span.value.high < peak as f64) {
            spans.last_mut().into_iter().for_each(|span| span.value.high = peak as f64);
        }
        self.read_until_ns = self.read_until_ns.max(until_ns);
        spans
    }
}
