//! The fast paths leave in the segment what the slow ones would.
#![cfg(live)]

use profmon_probe::segment::records::{Node, Tick};
use profmon_probe::segment::{
    self, Cycles, Dropped, Lane, List, Listed, Octave, Series, View, buckets,
};
use profmon_probe::{scope, start, tick};
use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;

#[allow(dead_code)]
mod child;

fn copy_of_own_segment() -> Vec<AtomicU64> {
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    let path = maps.split_whitespace().find(|word| word.starts_with("/dev/shm/profmon.")).unwrap();
    let bytes = std::fs::read(path).unwrap();
    bytes.as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word).into()).collect()
}

/// Returns the blocks of a list, with the oldest first.
fn listed<T: Listed>(view: View<'_>, list: List) -> Vec<&T> {
    let newest = view.block(view.header().lists[list as usize].get());
    let previous = |block: &&T| view.block(block.link().previous());
    let mut blocks: Vec<_> = std::iter::successors(newest, previous).collect();
    blocks.reverse();
    blocks
}

fn assert_holds(view: View<'_>, series: &Series, durations: &[Cycles]) {
    let mut expected = BTreeMap::new();
    for &cycles in durations {
        *expected.entry(buckets::index(cycles.0)).or_insert(0) += 1;
    }
    let (histogram, mut found) = (&series.histogram, Vec::new());
    assert_eq!(view.bucket_counts(histogram, &mut found), durations.len() as u64);
    assert_eq!(found, Vec::from_iter(expected));
    assert_eq!(Some(&histogram.min.get()), durations.iter().min());
    assert_eq!(Some(&histogram.max.get()), durations.iter().max());
    assert_eq!(series.total.get().0, durations.iter().map(|cycles| cycles.0).sum());
}

#[test]
fn histograms_hold_exactly_the_durations_in_the_ticks_records() {
    child::stderr_with("0", || {
        start().unwrap();
        let (mut ticks, mut scopes, mut cursor, mut killed) = (Vec::new(), Vec::new(), 0, 0);
        // Enough to go around the ring twice.
        for batch in [1, 1, 2000, 2000, 2000, 2000] {
            for _ in 0..batch {
                tick!("frame");
                scope!("plan");
            }
            let words = copy_of_own_segment();
            let view = View::new(&words).unwrap();
            let (lane, plan) =
                (listed::<Lane>(view, List::Lanes)[0], listed::<Series>(view, List::Scopes)[0]);
            for record in view.ring(lane.recent.get()).unwrap().read(&mut cursor, &mut Vec::new()) {
                let (tick, nodes, _) = Tick::unpack(record).unwrap();
                ticks.push(tick.cycles);
                scopes.push(Node(nodes.try_into().unwrap()).cycles());
                assert_eq!(tick.number, ticks.len() as u64);
            }
            assert_holds(view, &lane.series, &ticks);
            assert_holds(view, plan, &scopes);
            assert_eq!(lane.series.own.get() + plan.own.get(), lane.series.total.get());

            // As if the process were killed one step into counting its next value.
            let (octave, bucket) = buckets::place(plan.histogram.pending.get().0);
            if let Some(octave) = view.block::<Octave>(plan.histogram.octaves[octave].get()) {
                octave.counts[bucket].bump(1);
                assert_holds(view, plan, &scopes);
                killed += 1;
            }
        }
        assert!(killed > 0);
    });
}

#[test]
fn recursion_beyond_the_segments_frames_counts_its_time_once_even_if_a_scope_leaks() {
    fn descend(levels: usize) {
        scope!("descend");
        if levels > 1 {
            descend(levels - 1);
        } else {
            std::mem::forget(profmon_probe::__private::Scope::begin("descend".into()));
        }
    }
    child::stderr_with("0", || {
        start().unwrap();
        let depths = segment::SCOPE_FRAMES - 4..segment::SCOPE_FRAMES + 4;
        depths.clone().for_each(descend);
        let words = copy_of_own_segment();
        let view = View::new(&words).unwrap();
        let series = listed::<Series>(view, List::Scopes)[0];
        assert_eq!(view.header().dropped[Dropped::Misnested as usize].get(), depths.len() as u64);
        assert_eq!(series.histogram.count.get(), depths.map(|depth| depth as u64 + 1).sum());
        assert_eq!(series.own.get(), series.total.get());
    });
}
