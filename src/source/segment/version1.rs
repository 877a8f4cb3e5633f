//! What is different in a segment of version 1. That version is frozen, and so is this file.
//!
//! Its blocks state no size, so they have no extensions. All else has the layout of today.

use profmon_probe::segment::{
    self, CycleTime, Feature, Header, List, SCOPE_FRAMES, Series, Thread, View, Word, sequence,
};
use std::mem::offset_of;

pub const VERSION: u64 = 1;

pub fn is(header: &Header) -> bool {
    header.version.get() == VERSION
}

/// The word for the features only said whether the probe was preloaded.
pub fn features(header: &Header) -> u64 {
    if header.features.get() == 0 {
        return Feature::TakesInstrumentation.bit();
    }
    Feature::CountsEveryMalloc.bit()
        | Feature::StartsWithProgram.bit()
        | Feature::SeesEveryExit.bit()
}

/// The header held the address itself. A process can have probes of both versions.
pub fn run(header: &Header) -> u64 {
    segment::run_id(header.run.get())
}

/// A frame had eight words, and a frame that was saved at a panic had two. The first was the start,
/// and the second the address of a `Series` in the target. The result is as in a `segment::ScopeFrame`.
pub fn open_frames(view: View<'_>, thread: &Thread, at_panic: bool) -> Vec<(CycleTime, u64)> {
    let frames = view.offset_of(thread) + offset_of!(Thread, frames) as u64;
    let (first, bytes) =
        if at_panic { (frames + SCOPE_FRAMES as u64 * 64, 16) } else { (frames, 64) };
    let read = |depth: u64| {
        let [start, series] = view.block::<[Word; 2]>(first + depth * bytes)?;
        let (start, address) = sequence::read(start, series)?;
        let series = view.block::<Series>(address.wrapping_sub(view.header().retired.get()))?;
        let tick =
            if series.list.get() == List::Lanes as u64 { segment::ScopeFrame::TICK } else { 0 };
        Some((CycleTime(start), series.name.get() | tick))
    };
    (1..SCOPE_FRAMES as u64).map_while(read).collect()
}
