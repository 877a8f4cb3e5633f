//! Who had the CPU that a thread was waiting for.
//!
//! With privilege, the CPU's own context switches tell exactly. Otherwise `/proc` is searched for
//! threads that are ready on that CPU, and their running time is then polled.

use super::perf::{Event, Kind, Record, Ring, Subject, Switch};
use super::task::{Stat, State, TaskFiles, TaskId, numbered_entries};
use super::timeline::{Span, overlap, scheduler_tick};
use crate::label::Label;
use crate::units::{BootTime, MILLISECOND, Nanos, SECOND};
use crate::update::{Activity, Competitor};
use foldhash::HashMap;
use std::collections::VecDeque;
use std::ops::Range;

const RING_BYTES: usize = 256 << 10;
const MOST_CPUS: usize = 8;
const MOST_POLLED: usize = 16;
const MOST_RUNS: usize = 1 << 14;
const MOST_LISTED: usize = 16;
/// Recording a CPU costs every thread on it a little, so it ends this long after the last need.
const RECORD_FOR: Nanos = SECOND.times(2);
/// On a crowded machine, the observer's own rounds are far apart.
const POLL_FOR: Nanos = MILLISECOND.times(300);
/// Shorter runs are the noise of a busy machine, and would push the long ones out of the history.
const SHORTEST_RUN: Nanos = Nanos(50_000);

/// A thread had a CPU for `cpu_ns` during `time`.
struct Run {
    time: Range<BootTime>,
    cpu: u32,
    task: TaskId,
    cpu_ns: Nanos,
}

struct RecordedCpu {
    ring: Ring,
    needed_at: BootTime,
    last_switch: BootTime,
}

struct Polled {
    files: TaskFiles,
    cpu: u32,
    needed_at: BootTime,
    last: (BootTime, Nanos),
}

#[derive(Default)]
pub struct Competitors {
    recorded: HashMap<u32, RecordedCpu>,
    polled: HashMap<TaskId, Polled>,
    runs: VecDeque<Run>,
    /// A competitor may end before it is asked about.
    names: HashMap<TaskId, Label>,
    /// Each process's CPU time at the last search. One that has not used any need not be read.
    cpu_times: HashMap<u32, Nanos>,
    next_search: BootTime,
}

impl Competitors {
    /// To be called in each round in which `waiting` lacks this CPU. `since` is when that may have begun.
    pub fn contend(&mut self, waiting: TaskId, cpu: u32, since: BootTime, may_record: bool) {
        let now = BootTime::now();
        if may_record && self.recorded.len() < MOST_CPUS && !self.recorded.contains_key(&cpu) {
            let event = Event::open(Kind::Switches, Subject::Cpu(cpu), 0, true);
            if let Ok(ring) = event.and_then(|event| Ring::new(event, RING_BYTES)) {
                ring.event.set_enabled(true);
                self.recorded.insert(
                    cpu,
                    RecordedCpu { ring, needed_at: now, last_switch: BootTime::now() },
                );
            }
        }
        if let Some(recorded) = self.recorded.get_mut(&cpu) {
            recorded.needed_at = now;
            return;
        }
        self.polled.values_mut().filter(|it| it.cpu == cpu).for_each(|it| it.needed_at = now);
        let is_explained = self.runs.iter().rev().take(MOST_POLLED).any(|run| {
            run.cpu == cpu && run.time.end >= since && now - run.time.end < 2 * scheduler_tick()
        });
        if now >= self.next_search && (!is_explained || now - self.next_search > 50 * MILLISECOND) {
            self.search(waiting, cpu, now);
            let done = BootTime::now();
            self.next_search = done + scheduler_tick().max((done - now) * 2);
        }
    }

    fn search(&mut self, waiting: TaskId, cpu: u32, now: BootTime) {
        let before = std::mem::take(&mut self.cpu_times);
        self.cpu_times =
            numbered_entries("/proc").filter_map(|pid| Some((pid, cpu_time(pid)?))).collect();
        let active = self
            .cpu_times
            .iter()
            .filter(|(pid, time)| before.get(pid) != Some(time) || **pid == waiting.pid);
        let this_thread = rustix::thread::gettid().as_raw_nonzero().get() as u32;
        for task in active.flat_map(|(pid, _)| crate::proc::task::all_of(*pid)) {
            let is_rival = task != waiting
                && task.tid != this_thread
                && crate::proc::task::read(task, "stat")
                    .and_then(|text| Stat::parse(&text))
                    .is_some_and(|it| it.state == State::Ready && it.cpu == cpu);
            if is_rival
                && self.polled.len() < MOST_POLLED
                && !self.polled.contains_key(&task)
                && let Some(files) = TaskFiles::open(task)
                && let Some(totals) = files.schedstat()
            {
                self.names.extend(crate::proc::task::name(task).map(|name| (task, name)));
                self.polled.insert(
                    task,
                    Polled { files, cpu, needed_at: now, last: (BootTime::now(), totals.run) },
                );
            }
        }
    }

    /// Once a round.
    pub fn poll(&mut self) {
        let (now, runs, names) = (BootTime::now(), &mut self.runs, &mut self.names);
        let mut add = |run: Run| {
            if run.cpu_ns >= SHORTEST_RUN && run.task.tid != 0 {
                names.entry(run.task).or_insert_with(|| {
                    crate::proc::task::name(run.task).unwrap_or_else(|| "(ended)".into())
                });
                if runs.len() == MOST_RUNS {
                    runs.pop_front();
                }
                runs.push_back(run);
            }
        };
        self.recorded.retain(|&cpu, recorded| {
            recorded.ring.drain(Switch::LARGEST_BYTES, |record| match record {
                Record::Switch(Switch { at, pid, tid, is_in, .. }) => {
                    let time = std::mem::replace(&mut recorded.last_switch, at)..at;
                    if !is_in {
                        add(Run {
                            cpu_ns: time.end - time.start,
                            time,
                            cpu,
                            task: TaskId { pid, tid },
                        });
                    }
                }
                _ => recorded.last_switch = BootTime::MAX,
            });
            now - recorded.needed_at < RECORD_FOR
        });
        self.polled.retain(|&task, polled| {
            let Some((totals, stat)) = polled.files.schedstat().zip(polled.files.stat()) else {
                return false;
            };
            let (since, before) = std::mem::replace(&mut polled.last, (now, totals.run));
            let cpu_ns = totals.run - before;
            if stat.cpu == polled.cpu {
                add(Run { time: since.min(now - cpu_ns)..now, cpu: stat.cpu, task, cpu_ns });
            }
            now - polled.needed_at < POLL_FOR && stat.cpu == polled.cpu
        });
    }

    /// Who ran during the spans in which `waiting` was runnable, the busiest first.
    pub fn during(&self, waiting: TaskId, spans: &[Span]) -> Vec<Competitor> {
        let waits: Vec<&Span> =
            spans.iter().filter(|span| span.activity == Activity::Runnable).collect();
        let Some(start) = waits.first().map(|span| span.time.start) else { return Vec::new() };
        let mut totals: HashMap<(u32, &Label), Nanos> = HashMap::default();
        for run in self.runs.iter().filter(|run| run.time.end > start && run.task != waiting) {
            let touched =
                waits[waits.partition_point(|span| span.time.end <= run.time.start)..].iter();
            let touched = touched
                .take_while(|span| span.time.start < run.time.end)
                .filter(|span| span.cpu == Some(run.cpu));
            let shared: Nanos = touched.map(|span| overlap(&span.time, &run.time)).sum();
            if let Some(name) = self.names.get(&run.task).filter(|_| shared > Nanos::ZERO) {
                *totals.entry((run.task.pid, name)).or_default() += shared.min(run.cpu_ns);
            }
        }
        let competitor = |((pid, name), cpu_ns): ((u32, &Label), Nanos)| Competitor {
            name: name.clone(),
            pid,
            cpu_ns,
        };
        let mut competitors: Vec<Competitor> = totals.into_iter().map(competitor).collect();
        competitors.sort_by_key(|it| (std::cmp::Reverse(it.cpu_ns), it.pid));
        competitors.truncate(MOST_LISTED);
        competitors
    }

    pub fn forget_before(&mut self, time: BootTime) {
        self.runs.retain(|run| run.time.end >= time);
        let named: foldhash::HashSet<TaskId> =
            self.runs.iter().map(|run| run.task).chain(self.polled.keys().copied()).collect();
        self.names.retain(|task, _| named.contains(task));
    }
}

/// Any user may read any process's CPU clock, which is far cheaper than a file in `/proc`.
#[allow(unsafe_code)]
fn cpu_time(pid: u32) -> Option<Nanos> {
    let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
    // SAFETY: both calls write only to the variables that they are given.
    let is_read = unsafe {
        libc::clock_getcpuclockid(pid as i32, &raw mut clock) == 0
            && libc::clock_gettime(clock, &raw mut time) == 0
    };
    is_read.then(|| SECOND * time.tv_sec as u64 + Nanos(time.tv_nsec as u64))
}
