//! Memory regions: use against a baseline, as points in a ring of their thread.

use crate::live::state::heap::Region;
use crate::live::state::local::Local;
use crate::live::thread_rings;
use crate::segment::records::RegionPoint;
use crate::segment::{Nanos, clock};
use std::cell::Cell;

const POINTS_KEPT: u64 = 8192;
const POINT_EVERY_NS: Nanos = Nanos(10_000_000);
const POINT_EVERY_BYTES: u64 = 16 << 10;

pub fn fresh(local: &Local, token: u64, name: u64) -> Region {
    let start_ns = clock::boot_ns();
    let (heap_baseline, stack_baseline) = (live_heap(local), stack_address());
    Region {
        token,
        name,
        start_ns,
        heap_baseline,
        stack_baseline,
        last_point_ns: start_ns,
        ..Region::default()
    }
}

/// At each allocation and free, once the thread's balance is in the shared total.
pub fn observe(local: &Local) {
    for place in local.regions.regions.iter().filter(|place| place.get().token != 0) {
        read(local, place, false);
    }
}

pub fn read(local: &Local, place: &Cell<Region>, last: bool) {
    let (mut region, now) = (place.get(), clock::boot_ns());
    let heap = live_heap(local).saturating_sub(region.heap_baseline).max(0) as u64;
    let used = heap + region.stack_baseline.saturating_sub(stack_address()) as u64;
    region.highest_use = region.highest_use.max(used);
    if last
        || now - region.last_point_ns >= POINT_EVERY_NS
        || used.abs_diff(region.last_point_use) > POINT_EVERY_BYTES
    {
        let point = RegionPoint {
            name: region.name,
            start_ns: region.start_ns,
            at_ns: now,
            bytes: region.highest_use,
        };
        let thread = local.thread();
        local.exclusively(|| {
            thread_rings::append(
                local,
                &thread.regions,
                &thread.region_points_written,
                &point.pack(),
                POINTS_KEPT,
            );
        });
        region = Region { last_point_ns: now, last_point_use: used, highest_use: 0, ..region };
    }
    place.set(region);
}

fn live_heap(local: &Local) -> i64 {
    local.session().header().heap.live.get() as i64
}

#[inline(never)]
fn stack_address() -> usize {
    let here = 0_u8;
    std::ptr::from_ref(std::hint::black_box(&here)).addr()
}
