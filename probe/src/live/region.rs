//! Memory regions: use against a baseline, as points in a ring of their thread.

use super::local::{self, Local};
use super::{heap, mark, names, session, thread};
use crate::Name;
use crate::segment::records::RegionPoint;
use crate::segment::{Dropped, Word, clock};
use std::cell::Cell;

const MAX_OPEN: usize = 8;
const POINTS_KEPT: u64 = 8192;
const POINT_EVERY_NS: u64 = 10_000_000;
const POINT_EVERY_BYTES: u64 = 16 << 10;

static TOKENS: Word = Word::new();
/// A token has its process's pid from this bit up, which tells one from before a fork.
const TOKEN_PID_SHIFT: u32 = 40;

#[repr(C)]
pub struct Regions {
    open: Cell<usize>,
    regions: [Cell<Region>; MAX_OPEN],
}

#[derive(Clone, Copy, Default)]
struct Region {
    /// 0 while the place is free.
    token: u64,
    name: u64,
    start_ns: u64,
    heap_baseline: i64,
    stack_baseline: usize,
    last_point_ns: u64,
    last_point_use: u64,
    highest_use: u64,
}

impl Regions {
    pub fn clear(&self) {
        self.open.set(0);
        self.regions.iter().for_each(|region| region.set(Region::default()));
    }

    pub fn any_open(&self) -> bool {
        self.open.get() > 0
    }

    fn find(&self, token: u64) -> Option<&Cell<Region>> {
        self.regions.iter().find(|region| region.get().token == token)
    }
}

#[inline]
pub fn start_region(name: Name) -> u64 {
    if session::recording() { start(name) } else { 0 }
}

fn start(name: Name) -> u64 {
    let Some(local) = thread::local_for_event() else { return 0 };
    let Some(place) = local.regions.find(0) else {
        local.count_dropped(Dropped::Regions, 1);
        return 0;
    };
    local.regions.open.set(local.regions.open.get() + 1);
    heap::publish_balance(local);
    let token = u64::from(local.session().name.pid) << TOKEN_PID_SHIFT | TOKENS.add(1);
    place.set(fresh(local, token, names::id(local.session(), name).into()));
    token
}

fn fresh(local: &Local, token: u64, name: u64) -> Region {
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

pub fn reset_region(token: u64) {
    if let Some((local, place)) = last_point(token) {
        place.set(fresh(local, token, place.get().name));
    }
}

pub fn finish_region(token: u64) {
    if let Some((local, place)) = last_point(token) {
        place.set(Region::default());
        local.regions.open.set(local.regions.open.get() - 1);
        heap::publish_balance(local);
    }
}

fn last_point(token: u64) -> Option<(&'static Local, &'static Cell<Region>)> {
    let local = local::existing().filter(|_| token != 0)?;
    let Some(place) = local.regions.find(token) else {
        if token >> TOKEN_PID_SHIFT == u64::from(local.session().name.pid) {
            local.count_dropped(Dropped::Misnested, 1);
        }
        return None;
    };
    read(local, place, true);
    Some((local, place))
}

/// At each allocation and free, once the thread's balance is in the shared total.
pub fn observe(local: &Local) {
    for place in local.regions.regions.iter().filter(|place| place.get().token != 0) {
        read(local, place, false);
    }
}

fn read(local: &Local, place: &Cell<Region>, last: bool) {
    let (mut region, now) = (place.get(), clock::boot_ns());
    let heap = live_heap(local).saturating_sub(region.heap_baseline).max(0) as u64;
    let used = heap + region.stack_baseline.saturating_sub(stack_address()) as u64;
    region.highest_use = region.highest_use.max(used);
    if last
        || now.saturating_sub(region.last_point_ns) >= POINT_EVERY_NS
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
            mark::append(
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
