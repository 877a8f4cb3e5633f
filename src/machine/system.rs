//! The figures of the whole machine, and those of its cgroups.

use super::snapshot::{Load, Throttling};
use foldhash::HashMap;
use procfs::{CpuPressure, Current, CurrentSI, IoPressure, KernelStats, MemoryPressure};
use profmon_proc::cgroup::{cgroup_folders, numbers};
use profmon_units::Nanos;
use std::path::{Path, PathBuf};

const CPU_HISTORY: usize = 12;

#[derive(Clone, Copy, Default)]
struct Totals {
    busy_ticks: u64,
    all_ticks: u64,
    swapped_pages: u64,
    transferred: u64,
}

/// How many periods a cgroup has had and how many were throttled, and what follows from that.
type Quota = ([u64; 2], Option<Throttling>);

#[derive(Default)]
pub struct System {
    before: Option<Totals>,
    pub load: Load,
    /// Whether any disk was read or written since the scan before.
    pub has_transferred: bool,
    /// The cgroups that were asked about in the scan before, and in this one.
    cgroups: [HashMap<PathBuf, Quota>; 2],
}

impl Totals {
    fn read() -> Option<Self> {
        let (cpu, memory) =
            (KernelStats::current().ok()?.total, procfs::vmstat().unwrap_or_default());
        let sum =
            |keys: [&str; 2]| keys.iter().filter_map(|it| memory.get(*it)).sum::<i64>() as u64;
        let rest: u64 = [cpu.irq, cpu.softirq, cpu.steal].into_iter().flatten().sum();
        let busy_ticks = cpu.user + cpu.nice + cpu.system + rest;
        Some(Self {
            busy_ticks,
            all_ticks: busy_ticks + cpu.idle + cpu.iowait.unwrap_or(0),
            swapped_pages: sum(["pswpin", "pswpout"]),
            transferred: sum(["pgpgin", "pgpgout"]),
        })
    }
}

impl System {
    pub fn scan(&mut self, elapsed: Nanos) {
        let pressure = [
            CpuPressure::current().map(|it| it.some),
            IoPressure::current().map(|it| it.some),
            MemoryPressure::current().map(|it| it.some),
        ];
        self.load.pressure = pressure.map(|it| Some(f64::from(it.ok()?.avg10) / 100.0));
        self.cgroups = [std::mem::take(&mut self.cgroups[1]), HashMap::default()];
        let now = Totals::read();
        let both = std::mem::replace(&mut self.before, now).zip(now);
        self.has_transferred =
            both.is_none_or(|(before, now)| now.transferred != before.transferred);
        let Some((before, now)) = both else { return };
        let ticks = now.all_ticks.saturating_sub(before.all_ticks).max(1);
        self.load.cpu.drain(..usize::from(self.load.cpu.len() == CPU_HISTORY));
        self.load.cpu.push(now.busy_ticks.saturating_sub(before.busy_ticks) as f64 / ticks as f64);
        let swapped = now.swapped_pages.saturating_sub(before.swapped_pages) * procfs::page_size();
        self.load.swapped = swapped as f64 / elapsed.as_secs_f64();
    }

    /// By the worst of the quotas that apply to the process. It is known from the second scan that asks.
    pub fn throttling(&mut self, pid: u32) -> Option<Throttling> {
        let [before, now] = &mut self.cgroups;
        let of = |folder: PathBuf| {
            let known = now.entry(folder).or_insert_with_key(|folder| {
                let counts = ["nr_periods ", "nr_throttled "]
                    .map(|key| numbers(folder, "cpu.stat", key).first().copied().unwrap_or(0));
                (counts, before.get(folder).and_then(|it| throttling(folder, it.0, counts)))
            });
            known.1
        };
        let all = cgroup_folders(pid, "cpu")?.into_iter().filter_map(of);
        all.max_by(|first, second| first.share.total_cmp(&second.share))
    }
}

fn throttling(folder: &Path, before: [u64; 2], now: [u64; 2]) -> Option<Throttling> {
    let [periods, throttled] = [0, 1].map(|it| now[it].saturating_sub(before[it]));
    (throttled > 0).then_some(())?;
    let files = ["cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"];
    let [quota, period] = *files.map(|file| numbers(folder, file, "")).concat().first_chunk()?;
    Some(Throttling {
        quota: quota as f64 / period as f64,
        share: throttled as f64 / periods.max(throttled) as f64,
    })
}
