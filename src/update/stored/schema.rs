//! What a recording of version 2 stores for each type of `update`.
//!
//! To store a new field, add a line with the next free tag and the field's kind of column. A tag
//! that a release has written is never changed or used again. In older files the field reads as
//! zero, `None` or empty, so that value has to mean "not known".
//!
//! | working type | column |
//! |---|---|
//! | an integer, a float, `bool`, `Nanos`, `Cycles` | `Numbers` |
//! | a `Time`, or another number that mostly rises | `Rising` |
//! | `Label` | `Strings` |
//! | `Option<T>`; `Vec<T>` or `Arc<[T]>` | `Optional<…>`; `List<…>` |
//! | `BTreeMap<K, V>`; `(A, B)` | `Map<…, …>`; `Pair<…, …>` |
//! | a struct or an enum | its own entry below |

use super::column::{self, Column, List, Map, Numbers, Optional, Packed, Pair, Rising, Strings};
use super::declare::{enums, structs};
use crate as update;
use anyhow::Result;
use std::sync::Arc;

structs! {
    Update = update::Update {
        1 at_ns: Rising,
        2 heap_history: History<Level>,
        3 process: Optional<Process>,
        4 clock: Optional<Clock>,
        5 system: Optional<System>,
        6 os_threads: Optional<List<OsThread>>,
        7 threads: Map<Numbers, Thread>,
        8 counters: Map<Numbers, Counter>,
        9 gauges: Map<Numbers, Gauge>,
        10 heap: Optional<Heap>,
        11 totals: Map<SeriesId, Totals>,
        12 buckets: Map<SeriesId, Strings>,
        13 deadlines: Map<SeriesId, Deadlines>,
        14 ticks: Map<SeriesId, List<Tick>>,
        15 sites: Map<Rising, SiteCounts>,
        16 names: Map<Rising, Name>,
        17 stacks: Stacks,
        18 lost: Map<Loss, Numbers>,
        19 magnitudes: Map<Pair<Numbers, Numbers>, Magnitude>,
        20 marks: List<Mark>,
        21 region_points: List<RegionPoint>,
        22 past: Optional<Past>,
        23 doing: Map<Rising, Party>,
        24 limits: Optional<Map<Resource, Limit>>,
        25 is_summary: Numbers,
        26 lone_scopes: List<LoneScope>,
        27 observed_scopes: List<Pair<Numbers, Observation>>,
        28 requests: List<Request>,
        29 mapping_sites: Map<Rising, SiteCounts>,
        30 observed: Optional<Observed>,
        40 profile: Profile,
        50 censuses: List<Census>,
        51 census_percent: Optional<Numbers>,
        60 pauses: History<Pause>,
        70 cost: Optional<Cost>,
    }

    Cost = update::Cost {
        1 monitor_permille: Numbers,
        2 in_target_permille: Optional<Numbers>,
        3 shed: List<Strings>,
    }

    Past = update::Past {
        1 tracks: Map<Track, History<Level>>,
        2 timelines: Map<SeriesId, History<Stretch>>,
        3 slices: Map<SeriesId, History<Slice>>,
        4 gaps: List<Pair<Rising, Rising>>,
        5 stops: History<StoppedBy>,
        6 jitters: Map<SeriesId, History<Strings>>,
        20 thread_loads: Map<Rising, History<ThreadLoad>>,
        40 profiles: History<Profile>,
        41 holdings: History<Holdings>,
    }

    Timed<C> = update::Timed<T> {
        1 start_ns: Rising,
        2 end_ns: Rising,
        3 value: C,
    }

    Level = update::Level {
        1 low: Numbers,
        2 high: Numbers,
    }

    Name = update::Name {
        1 text: Strings,
        2 place: Optional<Strings>,
        3 path: Optional<Strings>,
        4 traffic: Optional<Traffic>,
    }

    Counter = update::Counter {
        1 unit: Unit,
        2 total: Numbers,
    }

    Gauge = update::Gauge {
        1 unit: Unit,
        2 value: GaugeValue,
    }

    Mark = update::Mark {
        1 at_ns: Rising,
        2 thread: Numbers,
        3 text: Strings,
    }
}

// Censuses of what holds the memory.
structs! {
    Census = update::Census {
        1 at_ns: Rising,
        2 resident: Resident,
        3 is_sampled: Numbers,
        4 owners: List<Owner>,
        5 types: List<Holding>,
        6 note: Optional<Strings>,
    }

    Resident = update::Resident {
        1 live_bytes: Numbers,
        2 free_bytes: Numbers,
        3 stack_bytes: Numbers,
        4 file_bytes: Numbers,
        5 other_bytes: Numbers,
    }

    Owner = update::Owner {
        1 kind: OwnerKind,
        2 name: Strings,
        3 place: Optional<Strings>,
        4 stack: Optional<Numbers>,
        5 bytes: Numbers,
        6 holdings: List<Holding>,
    }

    Holding = update::Holding {
        1 depth: Numbers,
        2 type_name: Strings,
        3 is_untyped: Numbers,
        4 count: Numbers,
        5 bytes: Numbers,
    }
}

enums! {
    OwnerKind = update::OwnerKind else Unknown {
        0 Unknown,
        1 Variable,
        2 Shared,
        3 Thread,
        4 Site,
        5 Unreached,
        6 Other,
    }
}

type History<C> = List<Timed<C>>;

// The process and its threads.
structs! {
    Process = update::Process {
        1 pid: Numbers,
        2 name: Strings,
        3 state: State,
        4 has_probe: Numbers,
        5 notes: List<Strings>,
        6 stop: Optional<Stop>,
        7 heap_flaws: List<HeapFlaw>,
        8 killed: Optional<Killed>,
        9 crash: Optional<Crash>,
    }

    Crash = update::Crash {
        1 signal: Numbers,
        2 address: Optional<Numbers>,
        3 thread: Optional<Strings>,
        4 stack: Optional<Numbers>,
        5 is_stack_overflow: Numbers,
        6 sender: Optional<Pair<Numbers, Strings>>,
    }

    Killed = update::Killed {
        1 signal: Numbers,
        2 by_oom_killer: Numbers,
    }

    Stop = update::Stop {
        1 by: StoppedBy,
        2 since_ns: Rising,
        3 began_in_sight: Numbers,
    }

    Clock = update::Clock {
        1 kind: ClockKind,
        2 ns_per_cycle: Numbers,
        3 wall_offset_us: Rising,
        4 scope_overhead: Numbers,
    }

    System = update::System {
        1 virtual_bytes: Optional<Numbers>,
        2 virtual_peak_bytes: Optional<Numbers>,
        3 resident_bytes: Optional<Numbers>,
        4 resident_peak_bytes: Optional<Numbers>,
        5 anonymous_bytes: Optional<Numbers>,
        6 file_bytes: Optional<Numbers>,
        7 shared_bytes: Optional<Numbers>,
        8 cpu_ns: Optional<Numbers>,
        20 runtime_heap_bytes: Optional<Numbers>,
    }

    OsThread = update::OsThread {
        1 tid: Rising,
        2 name: Strings,
        3 cpu_ns: Numbers,
        4 load: Optional<Numbers>,
        5 runnable_ns: Optional<Numbers>,
        6 runnable_share: Optional<Numbers>,
        7 waits: Optional<Numbers>,
        8 preemptions: Optional<Numbers>,
        9 minor_faults: Optional<Numbers>,
        10 major_faults: Optional<Numbers>,
        11 read_bytes: Optional<Numbers>,
        12 written_bytes: Optional<Numbers>,
    }

    ThreadLoad = update::ThreadLoad {
        1 running: Numbers,
        2 runnable: Numbers,
    }

    Limit = update::Limit {
        1 used: Numbers,
        2 most: Numbers,
    }

    Thread = update::Thread {
        1 name: Strings,
        2 tid: Optional<Numbers>,
        3 heap: HeapCounts,
        4 open: List<OpenScope>,
        5 panicked_at_ns: Optional<Numbers>,
        6 shortest_lone_scope: Numbers,
        7 overwritten_lone_scopes: Numbers,
    }

    LoneScope = update::LoneScope {
        1 thread: Numbers,
        2 name: Numbers,
        3 depth: Numbers,
        4 start_ns: Rising,
        5 duration_ns: Numbers,
    }

    OpenScope = update::OpenScope {
        1 name: Numbers,
        2 is_tick: Numbers,
        3 start_ns: Rising,
        4 may_be_over: Numbers,
    }
}

// Series and ticks.
structs! {
    SeriesId = update::SeriesId {
        1 kind: Kind,
        2 name: Numbers,
        3 thread: Numbers,
    }

    Totals = update::Totals {
        1 count: Numbers,
        2 cycles: Numbers,
        3 own_cycles: Numbers,
        4 min: Numbers,
        5 max: Numbers,
        6 elements: Numbers,
        7 allocations: Numbers,
        8 allocated_bytes: Numbers,
    }

    Slice = update::Slice {
        1 totals: Totals,
        2 buckets: Strings,
    }

    Magnitude = update::Magnitude {
        1 count: Numbers,
        2 cycles: Numbers,
        3 elements: Numbers,
    }

    Deadlines = update::Deadlines {
        1 budget_ns: Optional<Numbers>,
        2 period_ns: Optional<Numbers>,
        3 late: Numbers,
        4 late_starts: Numbers,
        5 missed_periods: Numbers,
        6 max_allocations: Numbers,
        7 max_allocated_bytes: Numbers,
        8 inferred: Optional<Inference>,
        9 is_sampled: Numbers,
    }

    Tick = update::Tick {
        1 number: Rising,
        2 start_ns: Rising,
        // These are the same bytes as the steps of `start_ns`, so they compress to almost nothing.
        3 gap_ns: Numbers,
        4 wall_offset_us: Rising,
        5 over_budget: Numbers,
        6 started_late: Numbers,
        7 scopes_left_out: Numbers,
        8 allocations: Numbers,
        9 allocated_bytes: Numbers,
        10 usage: Optional<Usage>,
        11 cycles: Numbers,
        12 tree: Strings,
        13 late_by: Optional<Numbers>,
        30 observed: Optional<Observation>,
        31 observed_start: Optional<Observation>,
    }

    Usage = update::Usage {
        1 minor_faults: Numbers,
        2 major_faults: Numbers,
        3 waits: Numbers,
        4 preemptions: Numbers,
        5 is_estimated_excess: Numbers,
        6 cpu_ns: Numbers,
        7 is_pause_isolated: Numbers,
    }

    Stretch = update::Stretch {
        1 late: Numbers,
        2 longest_cycles: Numbers,
        3 worst: Tick,
    }
}

// The heap.
structs! {
    Heap = update::Heap {
        1 live_bytes: Numbers,
        2 peak_bytes: Numbers,
        3 sample_interval: Numbers,
        4 is_known_to_scopes: Numbers,
        5 classes: Map<Numbers, HeapCounts>,
        6 peak_ns: Optional<Rising>,
        7 mapped: Optional<Mapped>,
    }

    Mapped = update::Mapped {
        1 live_bytes: Numbers,
        2 peak_bytes: Numbers,
    }

    HeapCounts = update::HeapCounts {
        1 allocations: Numbers,
        2 allocated_bytes: Numbers,
        3 frees: Numbers,
        4 freed_bytes: Numbers,
    }

    SiteCounts = update::SiteCounts {
        1 stack: Numbers,
        2 samples: Numbers,
        3 heap: HeapCounts,
        4 peak_bytes: Numbers,
        5 growth: Numbers,
        6 at_peak_bytes: Numbers,
        7 at_peak_uncertain: Numbers,
    }

    RegionPoint = update::RegionPoint {
        1 name: Numbers,
        2 thread: Numbers,
        3 start_ns: Rising,
        4 at_ns: Rising,
        5 bytes: Numbers,
    }
}

type Holdings = Map<Rising, Numbers>;

impl Column<update::Holdings> for Holdings {
    fn store(values: &[&update::Holdings]) -> Self {
        Column::store(&values.iter().map(|holdings| &holdings.0).collect::<Vec<_>>())
    }

    fn load(self, rows: usize) -> Result<Vec<Option<update::Holdings>>> {
        Ok(Column::load(self, rows)?.into_iter().map(|it| it.map(update::Holdings)).collect())
    }
}

// Requests.
structs! {
    Request = update::Request {
        1 root: Span,
        2 spans: List<Span>,
        3 spans_left_out: Numbers,
        4 fields: List<Pair<Strings, Strings>>,
        5 queued_ns: Optional<Numbers>,
        6 is_open: Numbers,
        7 observed: Optional<Observation>,
    }

    Traffic = update::Traffic {
        1 direction: Direction,
        2 peer: Strings,
        3 protocol: Optional<Strings>,
        4 is_blocking: Numbers,
        5 resolution_ns: Optional<Numbers>,
    }

    Span = update::Span {
        1 name: Numbers,
        2 depth: Numbers,
        3 start_ns: Rising,
        4 duration_ns: Numbers,
        5 polls: Optional<Polls>,
    }

    Polls = update::Polls {
        1 count: Numbers,
        2 running_ns: Numbers,
        3 longest: OnThread,
        4 longest_wait: OnThread,
    }

    OnThread = update::OnThread {
        1 start_ns: Rising,
        2 duration_ns: Numbers,
        3 thread: Numbers,
    }
}

enums! {
    Direction = update::Direction else Served {
        0 Served,
        1 Sent,
    }
}

// What the observer saw.
structs! {
    Observed = update::Observed {
        1 evidence: List<Permission>,
        2 notes: List<Strings>,
        3 overdue: Map<Numbers, Observation>,
        4 deadlocks: List<List<Party>>,
        5 standstills: List<Standstill>,
        6 surveyed_since_ns: Optional<Rising>,
        7 untimed: List<Strings>,
        8 keepers: List<Rising>,
        9 dependants: List<Dependant>,
        10 lacks_only_work: Numbers,
        20 open_requests: List<Request>,
        60 fibers: Optional<Fibers>,
    }

    Dependant = update::Dependant {
        1 tid: Numbers,
        2 name: Strings,
        3 wait: Portion,
        4 during_ns: Numbers,
    }

    Pause = update::Pause {
        1 kind: Strings,
        2 cause: Optional<Strings>,
    }

    Fibers = update::Fibers {
        1 noun: Strings,
        2 count: Numbers,
        3 groups: List<FiberGroup>,
    }

    FiberGroup = update::FiberGroup {
        1 stack: Numbers,
        2 count: Numbers,
        3 growing: Optional<Pair<Rising, Numbers>>,
    }

    Standstill = update::Standstill {
        1 party: Party,
        2 threads: Numbers,
        3 since_ns: Rising,
        4 chain: List<Party>,
        5 until_ns: Optional<Rising>,
    }

    Permission = update::Permission {
        1 kind: EvidenceKind,
        2 remedy: Optional<Strings>,
    }

    Observation = update::Observation {
        1 start_ns: Rising,
        2 phases: List<Pair<Activity, Numbers>>,
        3 is_exact: Numbers,
        4 is_baseline: Numbers,
        5 portions: List<Portion>,
        6 page_faults: Numbers,
        7 throttled_ns: Numbers,
        8 stolen_ns: Numbers,
        9 competitors: List<Competitor>,
        10 major_faults: Numbers,
        11 meanwhile: List<Portion>,
    }

    Portion = update::Portion {
        1 activity: Activity,
        2 duration_ns: Numbers,
        3 stack: Optional<Numbers>,
        4 is_in_kernel: Numbers,
        5 wait: Optional<Wait>,
        6 chain: List<Party>,
        7 suspects: List<Party>,
        8 disk_users: List<DiskUser>,
    }

    DiskUser = update::DiskUser {
        1 name: Strings,
        2 pid: Numbers,
        3 bytes: Numbers,
    }

    Wait = update::Wait {
        1 kind: WaitKind,
        2 call: Optional<Strings>,
        3 on: Optional<Strings>,
        4 variable: Optional<Numbers>,
    }

    Party = update::Party {
        1 role: Role,
        2 name: Strings,
        3 pid: Numbers,
        4 tid: Optional<Numbers>,
        5 activity: Activity,
        6 stack: Optional<Numbers>,
        7 wait: Optional<Wait>,
        8 process: Optional<Strings>,
        9 request: Optional<Strings>,
        10 start_ns: Numbers,
        11 phases: List<Pair<Activity, Numbers>>,
        12 convoy: Optional<Convoy>,
    }

    Convoy = update::Convoy {
        1 threads: Numbers,
        2 each_ns: Numbers,
    }

    Competitor = update::Competitor {
        1 name: Strings,
        2 pid: Numbers,
        3 cpu_ns: Numbers,
    }
}

enums! {
    EvidenceKind = update::EvidenceKind {
        0 Scheduler,
        1 SystemCalls,
        2 Memory,
        3 Perf,
        4 KernelPerf,
        5 Bpf,
        6 Sockets,
    }

    Activity = update::Activity else Unknown {
        0 Unknown,
        1 Running,
        2 Blocked,
        3 Runnable,
        4 Stopped,
    }

    WaitKind = update::WaitKind else Other {
        0 Other,
        1 Sleep,
        2 Mutex,
        3 ReadWriteLock,
        4 Futex,
        5 FileLock,
        6 Disk,
        7 MajorFault,
        8 Network,
        9 Pipe,
        10 Device,
        11 Poll,
        12 Child,
        13 Join,
        20 Queue,
        21 Reply,
        30 Monitor,
        31 Channel,
        32 Condition,
    }

    Role = update::Role else Suspect {
        0 Suspect,
        1 Holder,
        2 Waker,
        3 Awaited,
    }
}

impl Column<Arc<update::Observation>> for Observation {
    fn store(values: &[&Arc<update::Observation>]) -> Self {
        let plain: Vec<&update::Observation> = values.iter().map(AsRef::as_ref).collect();
        Self::store(&plain)
    }

    fn load(self, rows: usize) -> Result<Vec<Option<Arc<update::Observation>>>> {
        let plain: Vec<Option<update::Observation>> = self.load(rows)?;
        Ok(plain.into_iter().map(|value| value.map(Arc::new)).collect())
    }
}

// The table of stacks.
structs! {
    Stacks = update::Stacks {
        1 modules: Map<Numbers, Module>,
        2 stacks: Map<Rising, Stack>,
        3 frames: Map<Address, List<Frame>>,
        4 awaited: Optional<List<Address>>,
    }

    Module = update::Module {
        1 path: Strings,
        2 build_id: Strings,
        3 function: Optional<Strings>,
        4 loaded_ns: Numbers,
    }

    Stack = update::Stack {
        1 addresses: List<Address>,
        2 is_cut: Numbers,
    }

    Address = update::Address {
        1 module: Numbers,
        2 offset: Numbers,
    }

    Frame = update::Frame {
        1 function: Strings,
        2 file: Optional<Strings>,
        3 line: Optional<Numbers>,
    }
}

enums! {
    State = update::State else Running {
        0 Running,
        1 Exited(status: Optional<Numbers>),
        2 Died,
        3 Replaced,
    }

Resource = update::Resource {
        0 Descriptors,
        1 CgroupMemory,
        2 CgroupCpu,
}

    Inference = update::Inference else Polling {
        0 Polling,
        1 Breakpoints,
        2 Tracepoints,

    }

    StoppedBy = update::StoppedBy else Signal {
        0 Signal,
        1 Debugger,
        2 Freezer,
    }

    HeapFlaw = update::HeapFlaw {
        0 MallocReplaced,
        1 Sanitizer,
        2 UnhookedFunctions,
        3 UnseenAllocations,
        4 UnseenFrees,
    }

    ClockKind = update::ClockKind else Monotonic {
        0 Monotonic,
        1 TimeStampCounter,
        2 GenericTimer,
    }

    Unit = update::Unit else Count {
        0 Count,
        1 Bytes,
        2 BusyNanos,
    }

    GaugeValue = update::GaugeValue {
        1 Integer(integer: Numbers),
        2 Float(float: Numbers),
    }

    Kind = update::Kind {
        0 Tick,
        1 Scope,
        2 Interval,
        3 PerElement,
        4 LateBy,
    }

    Track = update::Track {
        0 Heap,
        1 Resident,
        2 Cpu,
        3 Allocations,
        4 Counter(counter: Numbers),
        5 Gauge(gauge: Numbers),
        6 Region(region: Numbers),
        7 RuntimeHeap,
    }

    Loss = update::Loss {
        0 Names,
        1 Events,
        2 HistogramCells,
        3 Trees,
        4 TreeScopes,
        5 DeepScopes,
        6 Misnested,
        7 Reentrant,
        8 ClockSteps,
        9 Regions,
        10 HeapSamples,
        11 OverwrittenTicks,
        12 OverwrittenMarks,
        13 OverwrittenRegionPoints,
        14 DamagedBlocks,
        15 Requests,
        30 ObserverSamples,
        31 UnobservedTicks,
        32 UnfollowedWorkers,
        33 LateWorkers,
        34 Pauses,
    }
}

// Running time, waiting time and growth by stack.
structs! {
    ProfileKey = update::ProfileKey {
        1 spent: Spent,
        2 thread: Strings,
        3 stack: Optional<Rising>,
        4 scopes: List<Numbers>,
    }
}

enums! {
    Spent = update::Spent {
        0 Running,
        1 InKernel,
        2 Waiting,
        3 Growth,
    }
}

type Profile = Map<ProfileKey, Numbers>;

impl Column<update::Profile> for Profile {
    fn store(values: &[&update::Profile]) -> Self {
        Column::store(&values.iter().map(|profile| &profile.0).collect::<Vec<_>>())
    }

    fn load(self, rows: usize) -> Result<Vec<Option<update::Profile>>> {
        Ok(Column::load(self, rows)?.into_iter().map(|it| it.map(update::Profile)).collect())
    }
}

impl Column<update::Ticks> for List<Tick> {
    fn store(values: &[&update::Ticks]) -> Self {
        Self::of(values.iter().map(|ticks| &ticks.0), column::store)
    }

    fn load(self, rows: usize) -> Result<Vec<Option<update::Ticks>>> {
        self.gather(rows, |ticks: &mut update::Ticks, tick| ticks.0.push(tick))
    }
}

impl Packed for update::Tree {
    fn bytes(&self) -> &[u8] {
        self.packed()
    }

    fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Self::from_packed(bytes)
    }
}

impl Packed for update::Buckets {
    fn bytes(&self) -> &[u8] {
        self.packed()
    }

    fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Ok(Self::from_packed(bytes))
    }
}
