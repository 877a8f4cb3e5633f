//! Records context switches: those of one thread, or with privilege those of a whole CPU.

use super::ring::{Record, Ring, Use, affordable_bytes, builder, set_enabled};
use crate::events::{Event, Run, Switch, ThreadEvent};
use crate::providers::outlet::Outlet;
use crate::providers::quota::{DESCRIPTORS, Quota, Share};
use foldhash::HashMap;
use perf_event::events::Software;
use profmon_units::BootTime;
use profmon_update::TaskId;
use profmon_update::label::Label;

const THREAD_RING_BYTES: usize = 32 << 10;
const CPU_RING_BYTES: usize = 256 << 10;

/// These take at most half of the memory that the user may lock, so that some is left for samples.
static RINGS: Quota =
    Quota::new(|| affordable_bytes() / 2 / (THREAD_RING_BYTES + rustix::param::page_size()));

pub struct ThreadSwitches {
    ring: Ring,
    is_enabled: bool,
    _shares: [Share; 2],
}

impl ThreadSwitches {
    pub fn open(task: TaskId, is_urgent: bool) -> Option<Self> {
        let shares = [DESCRIPTORS.take(1, is_urgent)?, RINGS.take(1, is_urgent)?];
        let ring =
            Ring::open(&builder(Software::DUMMY, task.tid, None), THREAD_RING_BYTES, Use::Detail)
                .ok()?;
        Some(Self { ring, is_enabled: false, _shares: shares })
    }

    pub fn set_enabled(&mut self, task: TaskId, is_enabled: bool, out: &mut Outlet) {
        if std::mem::replace(&mut self.is_enabled, is_enabled) != is_enabled {
            let before = BootTime::now();
            set_enabled(&mut self.ring.owner, is_enabled);
            if is_enabled {
                out.tell(task, BootTime::now(), ThreadEvent::Switched(Switch::RecordingBegins));
            } else {
                self.collect(task, out);
                out.tell(task, before, ThreadEvent::Switched(Switch::RecordingEnds));
            }
        }
    }

    pub fn collect(&mut self, task: TaskId, out: &mut Outlet) {
        self.ring.drain(|record| match record {
            Record::Switch(_, at, switch) => out.tell(task, at, ThreadEvent::Switched(switch)),
            Record::Lost(count) => out.events.push(Event::Lost(count)),
            Record::MaybeLost => {
                out.tell(task, BootTime::ZERO, ThreadEvent::Switched(Switch::RecordingEnds))
            }
            Record::Sample(_) => {}
        });
    }
}

pub struct CpuSwitches {
    ring: Ring,
    pub needed_at: BootTime,
    last_switch: BootTime,
    names: HashMap<TaskId, Label>,
}

impl CpuSwitches {
    pub fn open(cpu: u32) -> Option<Self> {
        let mut builder = builder(Software::DUMMY, 1, None);
        builder.any_pid().one_cpu(cpu as usize).include_kernel().enabled(true);
        let (ring, now) =
            (Ring::open(&builder, CPU_RING_BYTES, Use::Detail).ok()?, BootTime::now());
        Some(Self { ring, needed_at: now, last_switch: now, names: HashMap::default() })
    }

    pub fn collect(&mut self, cpu: u32, out: &mut Outlet) {
        if self.names.len() > 256 {
            self.names.clear();
        }
        self.ring.drain(|record| {
            let Record::Switch(task, at, switch) = record else {
                return self.last_switch = BootTime::MAX;
            };
            let time = std::mem::replace(&mut self.last_switch, at)..at;
            let cpu_ns = time.end - time.start;
            if !matches!(switch, Switch::In(_)) && cpu_ns >= Run::SHORTEST && task.tid != 0 {
                let name =
                    self.names.entry(task).or_insert_with(|| out.name_of_rival(task)).clone();
                out.events.push(Event::Ran(Run { time, cpu, task, name, cpu_ns }));
            }
        });
    }
}
