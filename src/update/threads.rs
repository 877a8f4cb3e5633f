//! Threads and limits as the operating system sees them, with or without a probe.

use super::timed::Merge;
use crate::label::Label;
use profmon_units::Nanos;

/// The counts are since the thread's start.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct OsThread {
    pub tid: u32,
    pub name: Label,
    pub cpu_ns: Nanos,
    /// The share of the last second in which it ran.
    pub load: Option<f32>,
    /// For how long it was ready to run, but had no CPU.
    pub runnable_ns: Option<Nanos>,
    /// The same as a share of the last second.
    pub runnable_share: Option<f32>,
    /// Context switches in which it gave up the CPU, and those in which the CPU was taken from it.
    pub waits: Option<u64>,
    pub preemptions: Option<u64>,
    pub minor_faults: Option<u64>,
    pub major_faults: Option<u64>,
    /// Through `read`, `write` and their relatives, whether or not a disk was involved.
    pub read_bytes: Option<u64>,
    pub written_bytes: Option<u64>,
}

impl OsThread {
    /// With its counts from an `earlier` reading on.
    pub fn since(&self, earlier: &Self) -> Self {
        let more =
            |count: fn(&Self) -> Option<u64>| Some(count(self)?.saturating_sub(count(earlier)?));
        Self {
            cpu_ns: self.cpu_ns - earlier.cpu_ns,
            runnable_ns: self.runnable_ns.zip(earlier.runnable_ns).map(|(now, then)| now - then),
            waits: more(|it| it.waits),
            preemptions: more(|it| it.preemptions),
            minor_faults: more(|it| it.minor_faults),
            major_faults: more(|it| it.major_faults),
            read_bytes: more(|it| it.read_bytes),
            written_bytes: more(|it| it.written_bytes),
            ..self.clone()
        }
    }
}

/// The highest shares of a second in which a thread ran, and in which it waited for a CPU.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ThreadLoad {
    pub running: f32,
    pub runnable: f32,
}

impl Merge for ThreadLoad {
    fn merge(&mut self, later: &Self) {
        self.running = self.running.max(later.running);
        self.runnable = self.runnable.max(later.runnable);
    }
}

/// A resource that the process can run out of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Resource {
    Descriptors,
    /// In bytes, without the page cache that the kernel can take back.
    CgroupMemory,
    /// In thousandths of a core, over the last seconds.
    CgroupCpu,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Limit {
    pub used: u64,
    pub most: u64,
}

impl Limit {
    pub fn share(self) -> f64 {
        self.used as f64 / self.most.max(1) as f64
    }
}
