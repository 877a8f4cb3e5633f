//! Several processes on one time axis. That axis counts nanoseconds since 1970.

use super::window::Window;
use profmon_model::Model;
use profmon_units::{Nanos, Time, WallTime};
use std::cmp::Reverse;
use std::ops::Range;

/// A crash loop or a build has thousands. Those nearest to the cursor are shown.
const MOST_PROCESSES: usize = 32;

pub struct Sheet<'a> {
    pub window: Window,
    pub members: Vec<Member<'a>>,
    /// How many more processes ran in the window.
    pub left_out: usize,
}

#[derive(Clone, Copy)]
pub struct Member<'a> {
    /// Among the feed's candidates.
    pub index: usize,
    /// It knows the whole run.
    pub model: &'a Model,
    /// It knows the single ticks of the window, if any model does.
    pub near: &'a Model,
}

pub fn on_axis(time: WallTime) -> Time {
    Time::ZERO + (time - WallTime::EPOCH)
}

/// The time from a process's start to its latest update.
pub fn lifetime(model: &Model) -> Range<Time> {
    on_axis(model.clock.wall_time(Time::ZERO))..on_axis(model.clock.wall_time(model.now_ns))
}

/// From the first start to the last end.
pub fn span(lifetimes: impl Iterator<Item = Range<Time>>) -> Range<Time> {
    lifetimes.reduce(|all, one| all.start.min(one.start)..all.end.max(one.end)).unwrap_or_default()
}

/// The indexes of the processes to show, in their own order, and the number of those left out.
pub fn choose(
    lifetimes: impl Iterator<Item = Range<Time>>,
    window: &Window,
) -> (Vec<usize>, usize) {
    let (visible, focus_ns) = (window.range(), window.cursor_ns.unwrap_or(window.end_ns));
    let living =
        lifetimes.enumerate().filter(|(_, it)| it.start < visible.end && it.end >= visible.start);
    let distance = |it: &Range<Time>| (it.start - focus_ns).max(focus_ns - it.end);
    let mut living: Vec<_> =
        living.map(|(index, it)| (distance(&it), Reverse(it.end - it.start), index)).collect();
    living.sort_unstable();
    let mut chosen: Vec<usize> = living.iter().take(MOST_PROCESSES).map(|it| it.2).collect();
    chosen.sort_unstable();
    (chosen, living.len().saturating_sub(MOST_PROCESSES))
}

impl Member<'_> {
    /// What a time of this process needs added to lie on the axis.
    pub fn shift_ns(&self) -> Nanos {
        lifetime(self.model).start.age()
    }

    /// A part of the axis in the process's own time. None if it lies outside the process's life.
    pub fn own(&self, time: &Range<Time>) -> Option<Range<Time>> {
        let own = time.start - self.shift_ns()..time.end - self.shift_ns();
        (own.end > Time::ZERO && own.start <= self.model.now_ns).then_some(own)
    }
}
