//! A stretch of time in which a thread did one thing.

use crate::events::Reading;
use profmon_units::{BootTime, MILLISECOND, Nanos};
use profmon_update::Activity;
use std::ops::Range;

/// Where a reading lies further than this outside the time in question, nothing is guessed from it.
pub const LONGEST_GUESS: Nanos = MILLISECOND.times(6);

pub type Readings<'a> = [&'a (BootTime, Reading)];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Span {
    pub time: Range<BootTime>,
    pub activity: Activity,
    pub is_exact: bool,
    /// The CPU that a runnable thread waited for.
    pub cpu: Option<u32>,
}

impl Span {
    pub fn duration(&self) -> Nanos {
        self.time.end - self.time.start
    }
}

pub fn overlap(first: &Range<BootTime>, second: &Range<BootTime>) -> Nanos {
    first.end.min(second.end) - first.start.max(second.start)
}
