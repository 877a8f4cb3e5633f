//! Samples the stacks of one thread, or of all threads of a process.

use super::pages::Pages;
use super::ring::{Record, Ring, Use, affordable_bytes, builder, set_enabled, set_period};
use crate::events::{Event, Sample, SampleKind, Sampling, ThreadEvent, spread};
use crate::providers::outlet::{FRAMES_EVERY, Outlet};
use crate::providers::quota::{DESCRIPTORS, Quota, Share};
use foldhash::HashMap;
use perf_event::events::Software;
use perf_event::{Builder, Counter};
use profmon_proc::task;
use profmon_units::{BootTime, MILLISECOND, Nanos};
use profmon_update::TaskId;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::hash::{BuildHasher, RandomState};

const STACK_BYTES: u32 = 16 << 10;
static THREAD_SAMPLERS: Quota = Quota::new(|| 32);
/// The first few samplers get large ring buffers, which let the observer sleep. Their number lies between
/// these two, and depends on how much memory may be locked.
const LARGE_RINGS: (usize, usize) = (4, 12);
const FAULTS_PER_SAMPLE: u64 = 256;
/// The period is drawn anew this often, so that no loop stays in step with it.
const PERIOD_LIFETIME: Nanos = MILLISECOND.times(50);
/// Samples of page faults that follow each other this closely are a flood, which is expected to last for a while.
const FLOOD_GAP: Nanos = MILLISECOND.times(25);
const FLOOD_LASTS: Nanos = MILLISECOND.times(200);
/// A thread without a sample for this long is idle, and a runtime's frames are not worth frequent rounds.
const IDLE_AFTER: Nanos = MILLISECOND.times(2000);
/// Sampling a whole process takes two events for each of its threads on each CPU, up to this many.
const MOST_PROCESS_EVENTS: usize = 1 << 14;

#[derive(Default)]
pub struct Sampler {
    /// None if it samples a whole process.
    thread: Option<TaskId>,
    rings: Vec<Ring>,
    /// By the ids that their samples carry.
    events: HashMap<u64, (SampleKind, Counter)>,
    sees_kernel: bool,
    wish: Sampling,
    /// The clock's latest period, when it was set, and the running time that one sample then stands for.
    period: (Nanos, BootTime, Nanos),
    last_sample: BootTime,
    last_fault: BootTime,
    flooded_at: BootTime,
    pub last_used: BootTime,
    shares: Vec<Share>,
}

fn event(kind: SampleKind, tid: u32, sees_kernel: bool) -> Builder<'static> {
    let (source, period) = match kind {
        SampleKind::Clock | SampleKind::ProcessClock => (Software::CPU_CLOCK, MILLISECOND.0),
        SampleKind::PageFault => (Software::PAGE_FAULTS, FAULTS_PER_SAMPLE),
        SampleKind::MajorFault => (Software::PAGE_FAULTS_MAJ, Sample::MAJOR_FAULTS_PER_SAMPLE),
        _ => (Software::CONTEXT_SWITCHES, 1),
    };
    let mut builder = builder(source, tid, Some(STACK_BYTES));
    builder.sample_period(period).exclude_kernel(!sees_kernel);
    builder
}

/// It includes CPUs that are offline, and those that only the target may use.
fn cpu_count() -> usize {
    let possible = std::fs::read_to_string("/sys/devices/system/cpu/present").unwrap_or_default();
    let last = possible.trim().rsplit([',', '-']).next().and_then(|it| it.parse::<usize>().ok());
    last.map_or_else(
        || std::thread::available_parallelism().map_or(1, usize::from),
        |last| last + 1,
    )
}

/// The threads of a pool run in step, so one period for all would hit the same few places in each.
fn varied(period: Nanos, kind: SampleKind, event_id: u64) -> Nanos {
    let step = spread(event_id) >> 56;
    if kind == SampleKind::ProcessClock { period * (384 + step) / 512 } else { period }
}

fn ring_bytes(part: usize) -> usize {
    1 << (affordable_bytes().min(16 << 20) / part).clamp(128 << 10, 1 << 20).ilog2()
}

impl Sampler {
    pub fn of_thread(task: TaskId, sees_kernel: bool, is_urgent: bool) -> Option<Self> {
        let shares = vec![THREAD_SAMPLERS.take(1, is_urgent)?, DESCRIPTORS.take(5, is_urgent)?];
        let large_rings = (affordable_bytes() / (2 << 20)).clamp(LARGE_RINGS.0, LARGE_RINGS.1);
        let bytes = ring_bytes(if THREAD_SAMPLERS.taken() <= large_rings { 8 } else { 64 });
        let ring =
            Ring::open(&builder(Software::DUMMY, task.tid, Some(STACK_BYTES)), bytes, Use::Detail)
                .ok()?;
        let mut sampler =
            Self { thread: Some(task), rings: vec![ring], sees_kernel, shares, ..Self::default() };
        sampler.add(SampleKind::Clock, &event(SampleKind::Clock, task.tid, sees_kernel), 0)?;
        let others = [SampleKind::PageFault, SampleKind::MajorFault].into_iter();
        for kind in others.chain(sees_kernel.then_some(SampleKind::Switch)) {
            sampler.add(kind, &event(kind, task.tid, sees_kernel), 0);
        }
        Some(sampler)
    }

    /// Threads that start later inherit the events of their creators. The kernel allows that only for
    /// events that are bound to one CPU. Also returns how many threads found no room.
    pub fn of_process(pid: u32, spared: &[TaskId], sees_kernel: bool) -> (Self, usize) {
        let limit = getrlimit(Resource::Nofile);
        let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
        let own = rustix::thread::gettid().as_raw_nonzero().get() as u32;
        let (mut sampler, mut cpus) = (Self { sees_kernel, ..Self::default() }, Vec::new());
        let count = cpu_count();
        for cpu in 0..count {
            let ring = Ring::open(
                builder(Software::DUMMY, own, Some(STACK_BYTES)).one_cpu(cpu),
                ring_bytes(4 * count),
                Use::Detail,
            );
            cpus.extend(ring.is_ok().then_some(cpu));
            sampler.rings.extend(ring);
        }
        let mut threads: Vec<TaskId> =
            task::all_of(pid).filter(|task| !spared.contains(task)).collect();
        let running_time =
            |task: &TaskId| task::read(*task, "schedstat")?.split(' ').next()?.parse::<u64>().ok();
        threads.sort_by_cached_key(running_time);
        while sampler.events.len() < MOST_PROCESS_EVENTS
            && let Some(share) = DESCRIPTORS.take(2 * cpus.len(), false)
            && let Some(task) = threads.pop()
        {
            sampler.shares.push(share);
            for kind in [SampleKind::ProcessClock, SampleKind::PageFault] {
                for (ring, cpu) in cpus.iter().enumerate() {
                    let mut event = event(kind, task.tid, sees_kernel);
                    // Before Linux 5.13, child processes inherit the event too.
                    let added = sampler.add(
                        kind,
                        event.one_cpu(*cpu).inherit(true).inherit_thread(true),
                        ring,
                    );
                    added.or_else(|| sampler.add(kind, event.inherit_thread(false), ring));
                }
            }
        }
        (sampler, threads.len())
    }

    fn add(&mut self, kind: SampleKind, event: &Builder<'_>, ring: usize) -> Option<()> {
        let event = self.rings[ring].take_in(event.build().ok()?).ok()?;
        self.events.insert(event.id(), (kind, event));
        Some(())
    }

    pub fn obey(&mut self, wish: Sampling, now: BootTime, out: &mut Outlet) {
        let before = std::mem::replace(&mut self.wish, wish);
        self.last_used = if wish.needs_events() { now } else { self.last_used };
        // Setting the period restarts it, so it has to last for many samples.
        let (known, set_at, _) = self.period;
        let is_stale = self.thread.is_some() && now - set_at >= PERIOD_LIFETIME.max(known * 32);
        let is_near = |mean: Nanos| {
            known.abs_diff(mean) <= mean / 4 && before.period.is_none_or(|it| it == mean)
        };
        let new_period = wish.period.filter(|mean| is_stale || !is_near(*mean));
        let new_period = new_period
            .map(|mean| mean * 3 / 4 + Nanos(RandomState::new().hash_one(now) % (mean.0 / 2)));
        let period = new_period.unwrap_or(known);
        let weight =
            if wish.period.is_some() { period * (wish.pause_per_burst + 1) } else { self.period.2 };
        self.period = (period, new_period.map_or(set_at, |_| now), weight);
        if wish == before && new_period.is_none() {
            return;
        }
        for (id, (kind, event)) in &mut self.events {
            let wants = |wish: Sampling| match kind {
                SampleKind::Clock | SampleKind::ProcessClock => wish.period.is_some(),
                SampleKind::PageFault | SampleKind::MajorFault => wish.page_faults,
                _ => wish.switch_stacks,
            };
            if new_period.is_some() && matches!(kind, SampleKind::Clock | SampleKind::ProcessClock)
            {
                set_period(event, varied(period, *kind, *id).0);
            }
            if wants(wish) != wants(before) {
                set_enabled(event, wants(wish));
            }
        }
        if let Some(task) = self
            .thread
            .filter(|_| new_period.is_some() || wish.period.is_some() != before.period.is_some())
        {
            out.tell(task, BootTime::now(), ThreadEvent::Period(wish.period.map(|_| period)));
        }
    }

    pub fn is_flooded(&self, now: BootTime) -> bool {
        now - self.flooded_at < FLOOD_LASTS
    }

    /// For how long it can be left alone. Bursts have to be switched, and page faults come in floods.
    pub fn patience(&self, now: BootTime, out: &mut Outlet) -> Nanos {
        if self.is_flooded(now) {
            return Nanos::ZERO;
        }
        let reads_frames_apart = self.wish.period.is_some()
            && now - self.last_sample < IDLE_AFTER
            && out.unwinder(self.thread.map_or(out.pid, |it| it.pid)).reads_frames_apart();
        let until_edge = self.wish.until.map(|until| until - now);
        let limits = [until_edge, self.capacity(), reads_frames_apart.then_some(FRAMES_EVERY)];
        limits.into_iter().flatten().min().unwrap_or(Nanos::MAX)
    }

    /// As `capacity`, but None unless it samples without pauses.
    pub fn holds(&self) -> Option<Nanos> {
        self.capacity().filter(|_| self.wish.pause_per_burst == 0)
    }

    /// How much running time surely fits into its ring buffers.
    fn capacity(&self) -> Option<Nanos> {
        Some(self.wish.period? * (self.rings.iter().map(Ring::capacity).min()? / 2))
    }

    pub fn collect(&mut self, pages: &mut Pages, out: &mut Outlet) {
        let pid = self.thread.map_or(out.pid, |task| task.pid);
        if let Some(task) =
            self.thread.filter(|_| self.wish.period.is_some() || self.wish.page_faults)
        {
            out.unwinder(pid).note_running(task);
        }
        for ring in &mut self.rings {
            ring.drain(|record| match record {
                Record::Sample(sample) if sample.task.pid == pid => {
                    let Some(&(kind, _)) = self.events.get(&sample.event_id) else { return };
                    let (task, at, is_running) =
                        (sample.task, sample.at, kind != SampleKind::Switch);
                    let unwound = out.unwinder(pid).unwind_sample(
                        task,
                        at,
                        sample.registers,
                        (sample.stack, sample.linked),
                        is_running,
                    );
                    let (stack, is_in_kernel) = (out.stack(&unwound), sample.is_in_kernel);
                    self.last_sample = at;
                    if matches!(kind, SampleKind::PageFault | SampleKind::MajorFault) {
                        let gap = at - std::mem::replace(&mut self.last_fault, at);
                        if gap < FLOOD_GAP || out.unwinder(pid).reads_frames_apart() {
                            self.flooded_at = at;
                        }
                    }
                    if kind == SampleKind::PageFault && pid == out.pid {
                        pages.add(task, sample.address, &stack);
                    }
                    let (sees_kernel, stands_for) =
                        (self.sees_kernel, varied(self.period.2, kind, sample.event_id));
                    out.tell(
                        task,
                        at,
                        ThreadEvent::Sampled(Sample {
                            kind,
                            is_in_kernel,
                            sees_kernel,
                            stands_for,
                            stack,
                        }),
                    );
                }
                // The time since the last sample must not pass for time in the kernel.
                Record::MaybeLost | Record::Lost(_) => {
                    if let Record::Lost(count) = record {
                        out.events.push(Event::Lost(count));
                    }
                    self.thread.inspect(|task| {
                        out.tell(*task, self.last_sample + Nanos(1), ThreadEvent::Period(None))
                    });
                    self.period.1 = BootTime::ZERO;
                }
                _ => {}
            });
        }
    }
}
