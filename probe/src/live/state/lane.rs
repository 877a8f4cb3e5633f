//! A lane's block: the part that readers see, and the probe's working figures behind it.
//!
//! The working figures are no part of the format. They lie in the segment only because a prepared
//! thread has no other memory for a new lane. None of them is an address.

use crate::segment::{
    BootTime, CycleTime, Cycles, Extension, Lane, LateStarts, Link, Listed, Outliers, Word, blocks,
    kept,
};
use std::mem::offset_of;

blocks! {
    LaneState {
        shared: Lane,
        starts: LateStarts,
        outliers: Outliers,
        /// `Cycles::MAX` without a budget.
        budget: Word<Cycles>,
        /// Zero without a period.
        period: Word<Cycles>,
        last_start: Word<CycleTime>,
        /// An estimate of the median duration.
        usual: Word<Cycles>,
        /// What a tick must add to three times the usual duration to be unusual.
        unusual_margin: Word<Cycles>,
        clock: LaneClock,
        usage: LaneUsage,
        retention: Retention,
    }

    /// Converts a tick's start to the segment's timeline without a system call.
    LaneClock {
        anchor_cycles: Word<CycleTime>,
        anchor_ns: Word<BootTime>,
        /// How long the anchor may be used. Zero until the first tick.
        anchor_lifetime: Word<Cycles>,
        /// With 32 bits of fraction.
        ns_per_cycle: Word,
        wall_offset_ns: Word,
    }

    /// Readings of the thread's CPU time, page faults and context switches.
    LaneUsage {
        /// Each tick gets a reading if the usual tick takes at least this long.
        affordable_from: Word<Cycles>,
        /// The quickest that a reading has been.
        cost: Word<Cycles>,
        /// The reading at the open tick's start. Its first word is 0 if there was none.
        at_start: [Word; 5],
        /// In a lane too fast for that: the latest reading, and the tick that it followed.
        baseline: [Word; 5],
        baseline_number: Word,
        /// 1 if the baseline was read at the end of a slow tick.
        follows_slow_tick: Word,
        /// What the figures rose by between two readings, and how many usual ticks lay between.
        usual_rise: [Word; 5],
        usual_rise_ticks: Word,
    }

    /// Decides which ticks are kept.
    Retention {
        /// A tick up to this long is neither over budget nor among the slowest.
        notable: Word<Cycles>,
        /// A tick below this is neither notable nor unusual. Zero in a lane without a ring.
        short: Word<Cycles>,
        /// A start up to this late is neither a late start nor among the worst starts.
        notable_lateness: Word<Cycles>,
        hour: Word,
        hour_max: Word<Cycles>,
        unusual_count: Word,
        /// The size of the tick in each slot of the three rankings.
        slowest: [Word<Cycles>; kept::SLOWEST.end],
        worst_starts: [Word<Cycles>; kept::WORST_STARTS],
        outliers: [Word<Cycles>; kept::OUTLIERS],
    }
}

impl Listed for LaneState {
    const SIZE: usize = Outliers::END;

    fn link(&self) -> &Link {
        self.shared.link()
    }
}

const _: () = assert!(offset_of!(LaneState, starts) == LateStarts::OFFSET);
const _: () = assert!(offset_of!(LaneState, outliers) == Outliers::OFFSET);
