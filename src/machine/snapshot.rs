//! The machine as of one scan. A figure is None where it is not known.

use crate::report::sentences::Remark;
use crate::source::Listing;
use profmon_units::{BootTime, Nanos};
use profmon_update::label::Label;
use std::sync::Arc;

#[derive(Default)]
pub struct Snapshot {
    /// None before the first scan.
    pub taken_at: Option<BootTime>,
    pub host: Label,
    pub load: Load,
    /// The most troubled first.
    pub rows: Vec<Row>,
    pub findings: Vec<Remark>,
}

#[derive(Clone, Default)]
pub struct Load {
    /// The share of all CPUs that was busy between each two scans, the latest last.
    pub cpu: Vec<f64>,
    /// The shares of the last 10 s in which some thread waited for a CPU, for the disk and for memory.
    pub pressure: [Option<f64>; 3],
    /// In bytes a second, from swap and to it.
    pub swapped: f64,
}

/// A process, together with its workers.
#[derive(Clone, Default)]
pub struct Row {
    pub pid: u32,
    pub identity: Arc<Identity>,
    pub workers: usize,
    pub rates: Rates,
    /// In cores, between each two scans, the latest last.
    pub cpu_history: Vec<f64>,
    pub resident_bytes: Option<u64>,
    pub growth: Option<Growth>,
    pub throttling: Option<Throttling>,
    /// Set if it has a probe. Such a process may have ended.
    pub probe: Option<Listing>,
    /// The gravest problem that its probe knows of.
    pub problem: Option<Remark>,
}

#[derive(Clone, Default)]
pub struct Identity {
    /// Its command line, without the folders of the program and of its script.
    pub command: Label,
    /// What a sentence calls it: its script, or else its program.
    pub name: Label,
    /// The script of the shell that has started it.
    pub started_by: Option<Label>,
    pub runtime: Option<&'static str>,
    /// Its container, or its unit of systemd.
    pub unit: Option<Label>,
    pub ports: Vec<u16>,
}

/// Over the last few seconds.
#[derive(Clone, Copy, Default)]
pub struct Rates {
    /// In cores.
    pub cpu: Option<f64>,
    /// The share of the time in which its worst thread was ready and had no CPU.
    pub cpu_wait: Option<f64>,
    /// The share of the time in which any of its threads waited for the disk.
    pub disk_wait: Option<f64>,
    /// In bytes a second, from disks and to them.
    pub read: Option<f64>,
    pub written: Option<f64>,
    pub major_faults: f64,
    /// For how long it has been known at these rates.
    pub span: Nanos,
}

/// Anonymous memory that has risen steadily.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Growth {
    pub bytes: u64,
    pub during: Nanos,
}

#[derive(Clone, Copy)]
pub struct Throttling {
    /// In cores.
    pub quota: f64,
    /// The share of its cgroup's periods in which the quota ran out.
    pub share: f64,
}

impl Rates {
    pub fn transferred(&self) -> Option<f64> {
        Some(self.read? + self.written?)
    }
}
