//! The types of a finding.

use crate::cause::{Cause, LongPoll, RequestCause};
use crate::stalls::{NOTICEABLE_NS, Stalls};
use profmon_units::{Nanos, Time};
use profmon_update::label::Label;
use profmon_update::{
    Dependant, HeapFlaw, Limit, Loss, NameId, Party, Permission, Request, Resource, SeriesId, Span,
    Standstill, Stop, StoppedBy, ThreadId, Timed,
};

#[derive(Clone, Debug)]
pub struct Finding {
    pub severity: Severity,
    pub subject: Subject,
    /// When it happened or began. None if it concerns the whole run, or if the time is not known.
    pub time: Option<Time>,
    pub fact: Fact,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// The process or one of its threads does no work any more.
    Trouble,
    Warning,
    Note,
}

/// What a finding is about, and so where its evidence is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    Process,
    Thread(ThreadId),
    /// A thread by the system's id, with or without a probe.
    Task(u32),
    /// A call site of the heap.
    Site(profmon_update::SiteId),
    /// A lane, a scope or an interval.
    Series(SeriesId),
    /// A lane, and the number of one of its ticks.
    Tick(SeriesId, u64),
    /// An interval, and the start of one of its kept requests.
    Request(NameId, Time),
    Heap,
    /// profmon's own data, which is incomplete or less exact than usual.
    Data,
}

#[derive(Clone, Debug)]
pub enum Fact {
    /// The process has crashed, or has failed with no scope open.
    Failed,
    /// Each thread waits for the next, and the last for the first.
    Deadlock(Vec<Party>),
    /// A thread that no lane times is stuck, or was.
    Standstill {
        standstill: Box<Standstill>,
        lasted_ns: Nanos,
    },
    /// A thread that nothing times waits for another for much of its time.
    Dependant(Dependant),
    /// The process is kept from running. `last_tick_ns` is when its latest tick ended.
    Stopped {
        stop: Stop,
        last_tick_ns: Option<Time>,
    },
    /// Stops that are over. The finding's time is the start of the longest.
    WasStopped {
        count: u64,
        longest: Timed<StoppedBy>,
    },
    /// Long pauses for garbage collection. The finding's time is the start of the longest.
    Paused {
        count: u64,
        longest: Timed<profmon_update::Pause>,
    },
    /// Ever more of a runtime's tasks wait at one stack.
    FibersGrow {
        noun: Label,
        group: profmon_update::FiberGroup,
    },
    /// The scopes that the thread had open at its panic, outermost first.
    Panicked(Vec<NameId>),
    /// The scopes that the thread had open when the process failed.
    LastSeenIn(Vec<NameId>),
    /// A tick has run for too long, and has not ended.
    Hung {
        running_ns: Nanos,
        open: Vec<NameId>,
        cause: Option<Cause>,
        /// Its loop may have ended unseen.
        may_be_over: bool,
    },
    /// A lane with a period has stopped ticking.
    Silent {
        silent_ns: Nanos,
        period_ns: Nanos,
        cause: Option<Cause>,
    },
    LateTicks {
        count: u64,
        /// How far the worst tick was over its budget, or how late it started.
        worst_ns: Nanos,
        /// The most harmful cause. It fits `explained` of the `examined` ticks that were kept.
        cause: Cause,
        explained: u64,
        examined: u64,
        /// Where `cause` is of ticks that no observer saw: what one found for others, and for how many.
        observed: Option<(String, usize)>,
    },
    /// Durations far above the usual, where no budget says what is too long.
    Stalled {
        stalls: Stalls,
        cause: Option<Cause>,
        /// The longest stalls that have other causes, each with its reason.
        others: Vec<(Nanos, String)>,
    },
    /// A pass of an inferred loop that is long by itself, although it is not far above the usual.
    LongPass {
        duration_ns: Nanos,
        cause: Cause,
    },
    SlowRequest {
        request: Request,
        stalls: Stalls,
        cause: RequestCause,
    },
    SlowServed(Box<SlowServed>),
    /// The longest of `count` kept polls of one span, and the kept requests that it held up.
    LongPoll {
        worst: LongPoll,
        count: u64,
        cause: Option<Cause>,
        delayed: Vec<Request>,
    },
    /// If one call site has most of the growth, that is the finding's subject.
    HeapGrowth {
        bytes_per_second: f64,
    },
    /// The heap's peak was far above its usual level. Each of the largest sites comes with its bytes then.
    HeapPeak {
        bytes: u64,
        sites: Vec<(profmon_update::SiteId, u64)>,
    },
    /// No sample of the heap has a call stack.
    NoUnwindTables,
    OutsideHeap {
        bytes: u64,
    },
    /// A process whose heap is not counted has grown. `mostly_in` is a call, with its bytes.
    MemoryGrew {
        bytes: u64,
        mostly_in: Option<(String, u64)>,
    },
    HeapFlaw(HeapFlaw),
    NearLimit {
        resource: Resource,
        limit: Limit,
    },
    /// Times at which nobody was reading. The finding's time is the start of the longest.
    Gaps {
        count: u64,
        total_ns: Nanos,
        longest_ns: Nanos,
    },
    Lost {
        kind: Loss,
        count: u64,
    },
    /// A counter has reached `u64::MAX`, and counts no further.
    CounterAtTop(NameId),
    /// What a source could not read, in its own words.
    SourceNote(Label),
    /// What the system does not let the observer see.
    MissingEvidence(Vec<Permission>),
    /// The process has called `exec`, so the figures end before the process did.
    Replaced,
    /// The model was made from summaries, each of up to this long.
    Summarised(Nanos),
    NoProbe,
    MonotonicClock,
}

/// A request that was timed from its socket is slow, or has no reply yet.
#[derive(Clone, Debug)]
pub struct SlowServed {
    pub request: Request,
    /// None unless enough others of its name are far quicker.
    pub stalls: Option<Stalls>,
    pub cause: Option<Cause>,
    /// The kept requests that were queued behind it, the slowest first.
    pub delayed: Vec<Span>,
}

impl Severity {
    /// For a delay that no budget judges.
    pub(super) fn of_delay(duration_ns: Nanos) -> Self {
        if duration_ns < NOTICEABLE_NS { Self::Note } else { Self::Warning }
    }
}

impl Finding {
    pub(super) fn new(severity: Severity, subject: Subject, fact: Fact) -> Self {
        Self { severity, subject, time: None, fact }
    }

    pub(super) fn at(self, time: impl Into<Option<Time>>) -> Self {
        Self { time: time.into(), ..self }
    }
}

impl Fact {
    /// The longest time that the target lost at once. One long stall hurts more than many short ones.
    pub fn harm_ns(&self) -> Nanos {
        match self {
            Self::WasStopped { longest, .. } => longest.duration_ns(),
            Self::Paused { longest, .. } => longest.duration_ns(),
            Self::Deadlock(_)
            | Self::Failed
            | Self::Stopped { .. }
            | Self::Panicked(_)
            | Self::LastSeenIn(_) => Nanos::MAX,
            Self::Hung { running_ns: ns, .. }
            | Self::Standstill { lasted_ns: ns, .. }
            | Self::Silent { silent_ns: ns, .. }
            | Self::LongPass { duration_ns: ns, .. }
            | Self::LateTicks { worst_ns: ns, .. } => *ns,
            Self::SlowServed(it) => it.request.root.duration_ns,
            Self::LongPoll { worst, .. } => worst.poll.duration_ns,
            Self::Stalled { stalls, .. } | Self::SlowRequest { stalls, .. } => {
                stalls.worst_ns - stalls.usual_ns
            }
            _ => Nanos::ZERO,
        }
    }
}
