//! Reads the pauses of the collector and the size of the heap from the counters that `jstat` shows.

use super::vm::Vm;
use crate::runtimes::peek::Peek;
use crate::runtimes::state::{Collection, boot_time_of};
use foldhash::HashMap;
use profmon_units::{BootTime, Nanos};

const MOST_COUNTERS: u64 = 4096;
const MOST_COLLECTORS: usize = 4;

struct Collector {
    kind: &'static str,
    /// The addresses of the times at which its latest pause began and ended, and of the number of its pauses.
    counters: [u64; 3],
    /// Their values when they were last read.
    seen: Option<[u64; 3]>,
}

#[derive(Default)]
pub struct Counters {
    count: u64,
    /// The address of each value, by its name.
    all: HashMap<String, u64>,
    collectors: Vec<Collector>,
    /// The counters' times are nanoseconds since this one.
    origin: BootTime,
    read_at: BootTime,
}

impl Counters {
    /// The pauses that have begun or ended since the last call, and any that goes on.
    pub fn collections(&mut self, vm: &Vm) -> Vec<Collection> {
        self.list(vm);
        let (before, mut found) =
            (std::mem::replace(&mut self.read_at, BootTime::now()), Vec::new());
        for collector in &mut self.collectors {
            let [Some(began), Some(ended), Some(count)] =
                collector.counters.map(|it| vm.memory.word(it, 0).filter(|it| it >> 62 == 0))
            else {
                continue;
            };
            let (seen, now) = (collector.seen.replace([began, ended, count]), BootTime::now());
            let goes_on = began > ended;
            if seen.is_some_and(|it| it[0] != began) {
                // The origin came from the wall clock, which may have been set since.
                self.origin = self.origin.max(before - Nanos(began)).min(now - Nanos(began));
            }
            if goes_on || seen.is_some_and(|it| it[..2] != [began, ended]) {
                let cause = self.all.get(if goes_on { "sun.gc.cause" } else { "sun.gc.lastCause" });
                let cause = cause.and_then(|it| vm.memory.text(*it)).filter(|it| it != "No GC");
                let time = self.origin + Nanos(began)..if goes_on {
                    now
                } else {
                    self.origin + Nanos(ended)
                };
                let missed_before = seen.map_or(0, |it| count.saturating_sub(it[2] + 1));
                found.push(Collection { time, kind: collector.kind, cause, missed_before });
            }
        }
        found
    }

    pub fn heap_bytes(&self, vm: &Vm) -> Option<u64> {
        let spaces =
            self.all.iter().filter(|(name, _)| name.contains(".space.") && name.ends_with("used"));
        spaces.filter_map(|(_, address)| vm.memory.word(*address, 0)).reduce(u64::saturating_add)
    }

    /// The JVM adds its counters while it starts. With `-XX:-UsePerfData` it has none.
    fn list(&mut self, vm: &Vm) -> Option<()> {
        let prologue =
            vm.pointer(0, "PerfMemory::_prologue").filter(|_| self.collectors.len() < 2)?;
        let count =
            vm.number(prologue, "PerfDataPrologue::num_entries").filter(|it| *it != self.count)?;
        let mut entry =
            prologue.checked_add(vm.number(prologue, "PerfDataPrologue::entry_offset")?)?;
        self.count = count;
        for _ in 0..count.min(MOST_COUNTERS) {
            let part = |name| entry.checked_add(vm.number(entry, name)?);
            let name = vm.memory.text(part("PerfDataEntry::name_offset")?)?;
            if name.starts_with("sun.gc.") || name.starts_with("sun.rt.create") {
                self.all.insert(name, part("PerfDataEntry::data_offset")?);
            }
            entry = part("PerfDataEntry::entry_length")?;
        }
        // This is the last of these counters to be made.
        let started_ms = vm.memory.pointer(*self.all.get("sun.rt.createVmBeginTime")?, 0);
        let Some(started_ms) = started_ms else {
            self.count = 0;
            return None;
        };
        self.origin = boot_time_of(Nanos(started_ms.checked_mul(1_000_000)?));
        self.collectors =
            (0..MOST_COLLECTORS).filter_map(|index| self.collector(index, vm)).collect();
        Some(())
    }

    fn collector(&self, index: usize, vm: &Vm) -> Option<Collector> {
        let counter = |name| self.all.get(&format!("sun.gc.collector.{index}.{name}")).copied();
        let name = vm.memory.text(counter("name")?)?;
        let kind = match index {
            // This collector also counts the time for which it runs beside the program.
            _ if name.starts_with("Shenandoah") => return None,
            _ if name.starts_with('Z') || index > 1 => {
                "a pause of the concurrent garbage collector"
            }
            0 => "a young garbage collection",
            _ => "a full garbage collection",
        };
        Some(Collector {
            kind,
            counters: [
                counter("lastEntryTime")?,
                counter("lastExitTime")?,
                counter("invocations")?,
            ],
            seen: None,
        })
    }
}
