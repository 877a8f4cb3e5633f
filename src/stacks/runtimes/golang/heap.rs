//! Reads the heap profile that Go's runtime keeps for `pprof`.
//!
//! The runtime samples about one allocation for each 512 KiB. It has a list of buckets, one for each
//! call stack and size, which count the samples that were allocated and freed. A free is only seen by a
//! collection, so the counts of the last three cycles are kept apart from the settled ones.

use super::table::Table;
use crate::modules::Mapped;
use crate::runtimes::heap::{Frames, ProfiledSite};
use elf::abi::PF_W;
use foldhash::{HashMap, HashSet};
use profmon_proc::{PAGE, ResidentMemory};
use profmon_update::Module;
use std::sync::Arc;

const USUAL_RATE: u64 = 512 << 10;
const OF_MEMORY: u64 = 1;
const DEEPEST_STACK: u64 = 1100;
const MOST_BUCKETS: usize = 1 << 17;
/// The runtime's own variables are within this much of the start of those that begin as zero.
const MOST_SEARCHED_BYTES: u64 = 1 << 30;
/// The linker switches the profile off unless the program has one of these.
const READERS: [&str; 2] = ["runtime.memProfileInternal", "runtime.MemProfile"];
const IS_OFF: &str = "There is no census, because this Go program keeps no heap profile. It would if it \
                      imported net/http/pprof.";

struct Bucket {
    address: u64,
    next: u64,
    object_bytes: u64,
    depth: u64,
    /// Allocations and frees: the settled ones, and then those of each cycle.
    counts: [[u64; 2]; 4],
}

impl Bucket {
    /// Six words are followed by the stack, and then by four words for each set of counts.
    fn at(memory: &mut ResidentMemory, address: u64) -> Option<Self> {
        let mut word = |index: u64| memory.field(address, 8 * index);
        word(2).filter(|kind| *kind == OF_MEMORY)?;
        let depth = word(5).filter(|it| *it <= DEEPEST_STACK)?;
        let (next, object_bytes, mut counts) = (word(1)?, word(4)?, [[0; 2]; 4]);
        for (set, first) in counts.iter_mut().zip((6 + depth..).step_by(4)) {
            *set = [word(first)?, word(first + 1)?].map(|count| count.min(1 << 40));
        }
        (1..1 << 40).contains(&object_bytes).then_some(Self {
            address,
            next,
            object_bytes,
            depth,
            counts,
        })
    }

    /// Of the samples that no collection has judged yet, the same share is taken to live as of the others.
    fn live_samples(&self, is_judged: [bool; 4]) -> f64 {
        let sum = |judged: bool, which: usize| -> f64 {
            let sets = self.counts.iter().zip(is_judged).filter(|it| it.1 == judged);
            sets.map(|(set, _)| set[which] as f64).sum()
        };
        let (allocated, recent) = (sum(true, 0), sum(false, 0));
        let live = (allocated - sum(true, 1)).max(0.0);
        live + recent * if allocated > 0.0 { live / allocated } else { 1.0 }
    }
}

pub fn profile(
    mapped: &mut Mapped,
    table: &Table,
    memory: &mut ResidentMemory,
) -> Result<Vec<ProfiledSite>, String> {
    let bias = mapped.bias;
    let symbol = mapped.elf.own_symbols().find(|it| it.0 == "runtime.MemProfileRate");
    let rate = symbol.and_then(|(_, range)| memory.word(range.start.wrapping_add(bias)));
    let is_read = || READERS.iter().any(|name| table.function_named(name).is_some());
    let rate =
        rate.or_else(|| is_read().then_some(USUAL_RATE)).filter(|it| *it > 0).ok_or(IS_OFF)?;
    let buckets = find_buckets(mapped, table, memory);
    let is_judged =
        std::array::from_fn(|set| set == 0 || buckets.iter().any(|it| it.counts[set][1] > 0));
    let mut frames = HashMap::default();
    let site = |bucket: &Bucket| {
        // A larger object is more likely to be sampled.
        let chance = 1.0 - (-(bucket.object_bytes as f64) / rate as f64).exp();
        let count = (bucket.live_samples(is_judged) / chance).round() as u64;
        (count > 0).then_some(())?;
        // Inlined calls have addresses of their own in these stacks.
        let calls = (0..bucket.depth).map_while(|index| {
            let address = memory.field(bucket.address, 8 * (6 + index))?.checked_sub(1)?;
            frames.entry(address).or_insert_with(|| frame(table, address)).clone()
        });
        let mut stack: Frames = calls.collect();
        let own = stack.iter().position(|(function, _)| !is_allocator(function));
        stack.drain(..own.unwrap_or(0));
        Some(ProfiledSite { stack, object_bytes: bucket.object_bytes, count })
    };
    Ok(buckets.iter().filter_map(site).collect())
}

fn frame(table: &Table, address: u64) -> Option<(Arc<Module>, u64)> {
    let call = table.calls_at(&table.function_at(address)?, address)?.into_iter().next()?;
    let function = Module::of_function(call.function.as_str().into(), call.file.as_str().into());
    Some((Arc::new(function), call.line.into()))
}

fn is_allocator(function: &Module) -> bool {
    let name = function.function.as_ref().map_or("", |it| it.raw());
    name.starts_with("runtime.") || name.starts_with("internal/runtime/")
}

/// A stripped program has no symbol for the head of the list, so that is found by where it leads.
fn find_buckets(mapped: &Mapped, table: &Table, memory: &mut ResidentMemory) -> Vec<Bucket> {
    let (mut longest, mut seen) = (Vec::new(), HashSet::default());
    for load in mapped.elf.loads().filter(|it| it.p_flags & PF_W != 0) {
        let start = load.p_vaddr.wrapping_add(mapped.bias).wrapping_add(load.p_filesz) & !7;
        let end = start
            .saturating_add(load.p_memsz.saturating_sub(load.p_filesz).min(MOST_SEARCHED_BYTES));
        let mut at = start;
        while at < end {
            let mut pointers = memory.words(at).to_vec();
            at = (at | (PAGE - 1)).saturating_add(1);
            pointers.retain(|it| it.is_multiple_of(8) && memory.mapping_at(*it).is_some());
            for mut next in pointers {
                let mut list = Vec::new();
                while seen.len() < MOST_BUCKETS
                    && let Some(bucket) = Bucket::at(memory, next)
                    && (bucket.depth == 0
                        || memory.field(next, 48).and_then(|it| table.function_at(it)).is_some())
                    && seen.insert(next)
                {
                    next = bucket.next;
                    list.push(bucket);
                }
                if list.len() > longest.len() {
                    longest = list;
                }
            }
        }
    }
    longest
}
