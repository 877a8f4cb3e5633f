//! The blocks of a segment. Released structs never change: a block grows by an `Extension`.

use super::block::{Extension, Link, blocks, listed};
use super::buckets;
use super::units::{BootTime, CycleTime, Cycles, Nanos};
use super::word::{Text, Word};

pub const MAGIC: u64 = u64::from_le_bytes(*b"PROFMON\0");
pub const VERSION: u64 = 2;

/// Name numbers are below this. 0 is none.
pub const MAX_NAMES: usize = 8192;
/// Open scopes that a reader sees for each thread, with one unused frame at the bottom.
pub const SCOPE_FRAMES: usize = 64;
/// Class `k` holds the sizes from 2^k up to 2^(k+1) - 1.
pub const SIZE_CLASSES: usize = 64;
/// A thread adds its heap balance to the shared total once it has moved this far.
pub const HEAP_DRIFT: u64 = 16 << 10;
/// The width of a slot in each tier of heap history. The last tier reaches back a week.
pub const HISTORY_SLOT_NS: [u64; 5] =
    [10_000_000, 100_000_000, 1_000_000_000, 15_000_000_000, 600_000_000_000];
pub const HISTORY_SLOTS: usize = 1024;
/// In place of the history's offset: the heap has changed only during the first slot.
pub const HISTORY_DEFERRED: u64 = 1;
/// A site keeps this many of its innermost frames.
pub const SITE_FRAMES: usize = 64;
pub const SITE_FLOORS: usize = 4;

/// The header's lists. Each leads from its newest block to its oldest, by their `Link`s.
#[derive(Clone, Copy, Debug)]
pub enum List {
    Names,
    Threads,
    Scopes,
    Intervals,
    Lanes,
    Counters,
    Gauges,
    Modules,
    Sites,
    Samples,
    /// Each is a `Site` that calls `mmap`. Its figures are exact.
    Mappings,
}

/// Indexes into `Header::dropped`.
#[derive(Clone, Copy, Debug)]
pub enum Dropped {
    /// Uses of a name that found the table of names full.
    Names,
    /// Scopes, ticks, intervals, marks or values that found no room in the segment.
    Events,
    /// Durations that are in the totals but found no room in their histogram.
    HistogramBuckets,
    /// Ticks whose tree found no room, among the latest ticks or among the kept ones.
    Trees,
    /// Scopes left out of a full tree.
    TreeScopes,
    /// Scopes nested too deeply.
    DeepScopes,
    /// Ends without a start, or out of order.
    Misnested,
    /// Events from a signal handler that interrupted the probe, or from a thread after its end.
    Reentrant,
    /// Durations taken as zero because the clock stepped back.
    ClockSteps,
    /// Regions beyond a thread's limit.
    Regions,
    /// Heap samples that found no room.
    HeapSamples,
    /// Slow intervals, or their labels and children, that found no room.
    Requests,
}

/// Why a heap is not counted, or why its counts cannot be trusted.
#[derive(Clone, Copy, Debug)]
pub enum HeapFlaw {
    /// The program's calls of `malloc` do not reach the probe.
    MallocReplaced = 1,
    Sanitizer = 2,
    /// The system refused to bind the allocator's further functions to the probe.
    UnhookedFunctions = 4,
    UnseenAllocations = 8,
    UnseenFrees = 16,
}

/// The ticks that a lane keeps. The ranges are indexes into `Lane::kept`.
pub mod kept {
    use std::ops::Range;
    /// The slowest of the run.
    pub const SLOWEST: Range<usize> = 0..8;
    /// The slowest of each of the latest hours.
    pub const HOURLY: Range<usize> = 8..32;
    /// The latest that were over budget or started late.
    pub const LATE: Range<usize> = 32..64;
    /// The latest that were not late, but took far longer than usual.
    pub const UNUSUAL: Range<usize> = 64..96;
    /// For an interval, the indexes into `KeptIntervals::kept`. `SLOWEST` and `HOURLY` hold there too.
    pub const UNUSUAL_INTERVALS: Range<usize> = 32..48;
    pub const LONGEST_POLLS: Range<usize> = 48..56;

    pub const WORST_STARTS: usize = 8;
    pub const OUTLIERS: usize = 32;
}

/// A place in a module's code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SiteFrame {
    /// The offset of a `Module`.
    pub module: u64,
    /// Inside the call instruction, as the module's file counts addresses.
    pub address: u64,
}

impl SiteFrame {
    /// The other 26 bits hold any block's offset, which is a multiple of 64 below 4 GiB.
    const ADDRESS_BITS: u32 = 38;
    const ADDRESS_MASK: u64 = (1 << Self::ADDRESS_BITS) - 1;

    pub fn pack(self) -> u64 {
        (self.module / 64) << Self::ADDRESS_BITS | self.address & Self::ADDRESS_MASK
    }

    pub fn unpack(word: u64) -> Self {
        Self { module: (word >> Self::ADDRESS_BITS) * 64, address: word & Self::ADDRESS_MASK }
    }
}

blocks! {
    Header {
        /// Published last, once the rest is set and the file is locked.
        magic: Word,
        version: Word,
        size: Word,
        /// Always 0. Version 1 kept the address of the mapping here.
        retired: Word,
        pid: Word,
        /// The same in all segments of one run of a program, and almost unique to it. See `run_id`.
        run: Word,
        started_ns: Word<BootTime>,
        /// A bit for each `Feature`.
        features: Word,
        /// The cycles that an empty scope measures: the probe's own share of each scope.
        scope_overhead: Word<Cycles>,
        program: Text<32>,
        exit: Exit,
        clock: Clock,
        /// No block lies beyond this offset, and all pages below it exist.
        used: Word,
        lists: [Word; 16],
        dropped: [Word; 16],
        heap: SharedHeap,
/// With `Feature::KnowsPeak`: when the heap peaked, up to a history slot early.
peak_since_start_ns: Word<Nanos>,
/// With `Feature::CountsMappings`: the bytes that are mapped, and the most that ever were.
mapped: Word,
mapped_peak: Word,
}

    /// Written by the exit handler.
    Exit {
        /// 0 until then, and afterwards the exit status plus 1, or one of the constants of `Exit`.
        status: Word,
        at_ns: Word<BootTime>,
        cpu_ns: Word<Nanos>,
        resident_peak: Word,
    }

    Clock {
        kind: Word,
        /// The bits of an `f64`.
        ns_per_cycle: Word,
        /// The latest moment that was read on both clocks.
        anchor_cycles: Word<CycleTime>,
        anchor_ns: Word<BootTime>,
        wall_offset_ns: Word,
    }

    SharedHeap {
        /// The sum of the balances that threads have published, as an `i64`.
        live: Word,
        peak: Word,
        /// A `HeapHistory`, or `HISTORY_DEFERRED`.
        history: Word,
        /// Mean bytes between two samples of call sites; 0 if none are taken.
        sample_interval: Word,
        /// The bits of `HeapFlaw`.
        flaws: Word,
    }

    /// Slot `n` since the segment's start is at `n % HISTORY_SLOTS`. See `records::history_word`.
    HeapHistory {
        tiers: [[HistorySlot; HISTORY_SLOTS]; HISTORY_SLOT_NS.len()],
    }

    HistorySlot {
        peak: Word,
        /// The heap before this slot's first change, which holds for the empty slots before it.
        before: Word,
    }

    /// An executable or a library that some site's stack passes through.
    Module {
        link: Link,
        /// A hash of the build id and the name, for the probe.
        identity: Word,
        build_id_bytes: Word,
        build_id: Text<4>,
        path: Text<128>,
    }

    /// A call stack that allocates. Behind its stated size come `depth` words of `SiteFrame`,
    /// innermost first. The site of depth 0 stands for the stacks that could not be read or kept.
    /// Blocks and bytes are estimates from the samples.
    Site {
        link: Link,
        depth: Word,
        samples: Word,
        allocations: Word,
        allocated: Word,
        frees: Word,
        freed: Word,
        /// The highest age at which one of its samples was freed.
        longest_life_ns: Word<Nanos>,
        /// The most bytes that were live at once.
        peak: Word,
        /// The epoch of its latest change, and the fewest bytes that were live in it and in each of
        /// those before. See `epoch`.
        epoch: Word,
        floors: [Word; SITE_FLOORS],
        /// The probe's hash table of sites.
        hash: Word,
        same_bucket: Word,
    }

    /// What a site held when the process peaked. The site copies its figures only before it next
/// changes, so while `peak_seen` is not the header's peak, they are still its present ones.
AtPeak {
peak_seen: Word,
bytes: Word,
/// The variance of the estimate of the live bytes, divided by the sample interval.
uncertain: Word,
uncertain_then: Word,
}

Samples {
        link: Link,
        samples: [Sample; 127],
    }

    /// A sampled block that is still live, and the blocks and bytes that it stands for.
    Sample {
        /// A `Site`, published last; 0 while the sample is unused.
        site: Word,
        born_ns: Word<BootTime>,
        bytes: Word,
        /// While the sample is unused, the next unused one.
        blocks: Word,
    }

    NameBlock {
        link: Link,
        id: Word,
        line: Word,
        text: Text<25>,
        /// The end of the path of the first call site.
        file: Text<12>,
    }

    /// Used by one thread at a time. Block 0 is shared, for what belongs to no thread.
    Thread {
        link: Link,
        index: Word,
        /// 0 while the block is free.
        tid: Word,
        /// How many threads have used the block.
        tenants: Word,
        /// 1 if they did not all have the same name.
        mixed: Word,
        name: Text<2>,
        /// A ring of `records::Mark`.
        marks: Word,
        marks_written: Word,
        /// A ring of `records::RegionPoint`.
        regions: Word,
        region_points_written: Word,
        /// How many frames of `panic_frames` were open at a panic that has not been caught.
        panic_depth: Word,
        panic_cycles: Word<CycleTime>,
        heap: HeapCounts,
        /// The open scopes and ticks, outermost first from index 1.
        frames: [ScopeFrame; SCOPE_FRAMES],
        panic_frames: [ScopeFrame; SCOPE_FRAMES],
    }

    /// A thread's latest scopes outside any tick.
LoneScopes {
/// A ring of `records::LoneScope`.
ring: Word,
written: Word,
/// Shorter scopes are only counted. It is the maximum if there was no room for the ring.
shortest: Word<Cycles>,
}

HeapCounts {
        /// Version 1 kept sums of the classes here.
        retired: [Word; 3],
        classes: [SizeClass; SIZE_CLASSES],
    }

    SizeClass {
        allocations: Word,
        allocated: Word,
        frees: Word,
        freed: Word,
    }

    /// An open scope or tick. See `sequence`.
    ScopeFrame {
        /// 0 while the frame is closed.
        start: Word<CycleTime>,
        /// The number of its name, plus `ScopeFrame::TICK` for a tick.
        scope: Word,
    }

    /// One name's durations on one thread. A scope is just this.
    Series {
        link: Link,
        name: Word,
        /// Without the time that a recursive call shares with its caller.
        total: Word<Cycles>,
        /// Also without the time in the scopes inside it.
        own: Word<Cycles>,
        histogram: Histogram,
        thread: Word,
        /// The `List` that it is in.
        list: Word,
        allocations: Word,
        allocated: Word,
    }

    Histogram {
        /// Published after the rest.
        count: Word,
        /// 0 while there are no values.
        min: Word<Cycles>,
        max: Word<Cycles>,
        /// The latest value, which is not in its bucket yet. See `pending`.
        pending: Word<Cycles>,
        /// Each is an `Octave`, or 0 while it is empty.
        octaves: [Word; buckets::OCTAVES],
    }

    Octave {
        counts: [Word; buckets::PER_OCTAVE],
    }

    IntervalBlock {
        series: Series,
        elements: Word,
        /// Cycles per 1000 elements.
        per_element: Histogram,
        /// By the power of two below the cycles per 1000 elements; 0 counts as 1.
        magnitudes: [Magnitude; 64],
    }

    /// The intervals that are kept whole.
KeptIntervals {
/// The number of the latest `request::Head`. It is published after that record.
written: Word,
/// Rings whose latest record is worth keeping. See `kept`.
kept: [Word; kept::LONGEST_POLLS.end],
}

Magnitude {
        count: Word,
        cycles: Word<Cycles>,
        elements: Word,
    }

    /// One name's ticks on one thread.
    Lane {
        series: Series,
        budget_ns: Word<Nanos>,
        period_ns: Word<Nanos>,
        /// Ticks over budget, or started late.
        late: Word,
        late_starts: Word,
        missed_periods: Word,
        /// The most that one tick allocated.
        max_allocations: Word,
        max_allocated: Word,
        /// A ring of `records::Tick`.
        recent: Word,
        /// Rings whose latest `records::Tick` is worth keeping. See `kept`.
        kept: [Word; kept::UNUSUAL.end],

    }

    /// How late a lane's ticks started. It stays empty in a lane without a period.
    LateStarts {
        total: Word<Cycles>,
        histogram: Histogram,
        /// Rings as in `Lane::kept`, for the ticks that started latest.
        kept: [Word; kept::WORST_STARTS],
    }

    /// The late and unusual ticks that lost the most time. Smaller ones never replace them.
    Outliers {
        /// Rings as in `Lane::kept`.
        kept: [Word; kept::OUTLIERS],
    }

    CounterBlock {
        link: Link,
        name: Word,
        unit: Word,
        /// It stops at `u64::MAX`.
        total: Word,
    }

    GaugeBlock {
        link: Link,
        name: Word,
        unit: Word,
        /// 0 if `integer` holds the value. `gauge` describes the other forms.
        is_float: Word,
        integer: Word,
        float: Word,
    }

    /// The value of a gauge that was last set to a float.
    GaugeFloat {
        bits: Word,
    }

    /// Followed by `capacity` words. See `ring`.
    RingBlock {
        capacity: Word,
        claimed: Word,
        committed: Word,
        index: Word,
    }
}

impl ScopeFrame {
    pub const TICK: u64 = 1 << 32;
}

listed!(Module, Site, Samples, NameBlock, Thread, Series, CounterBlock, GaugeBlock);
listed!(IntervalBlock.series, Lane.series);

impl Extension for AtPeak {
    type Of = Site;
    const OFFSET: usize = size_of::<Site>();
}

impl Extension for KeptIntervals {
    type Of = IntervalBlock;
    const OFFSET: usize = size_of::<IntervalBlock>();
}

impl Extension for GaugeFloat {
    type Of = GaugeBlock;
    const OFFSET: usize = size_of::<GaugeBlock>();
}

impl Extension for LoneScopes {
    type Of = Thread;
    const OFFSET: usize = size_of::<Thread>();
}

impl Extension for LateStarts {
    type Of = Lane;
    const OFFSET: usize = size_of::<Lane>();
}

impl Extension for Outliers {
    type Of = Lane;
    const OFFSET: usize = LateStarts::END;
}

/// A reader that does not know these takes the low byte of the status, and so reads each as 0.
impl Exit {
    /// The process exited and the C library did not say how, or the probe's library was unloaded.
    pub const UNKNOWN_STATUS: u64 = 0x101;
    /// The program has called `exec`. The word is 0 again if that fails.
    pub const REPLACED: u64 = 0x201;
    /// The probe's library was unloaded and has let go of the segment, while the process runs on.
    pub const UNLOADED: u64 = 0x301;
}
