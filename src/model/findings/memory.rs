//! Findings about the heap.

use super::finding::{Fact, Finding, Severity, Subject};
use crate::model::{Growth, Model};
use crate::update::Loss;

/// Stacks, buffers and the allocator's own tables explain this much in an ordinary program.
const USUALLY_OUTSIDE_BYTES: u64 = 64 << 20;

const NOTABLE_GROWTH_BYTES: u64 = 64 << 20;

pub fn findings(model: &Model) -> Vec<Finding> {
    let growth = model.heap_growth().map(|bytes_per_second| Fact::HeapGrowth { bytes_per_second });
    let facts = growth.into_iter().chain(outside_heap(model)).chain(resident_growth(model));
    let stacks = no_stacks(model).map(|fact| Finding::new(Severity::Note, Subject::Heap, fact));
    facts.map(|fact| Finding::new(Severity::Warning, Subject::Heap, fact)).chain(stacks).collect()
}

/// Samples that found no room have no stack either, and have a finding of their own.
fn no_stacks(model: &Model) -> Option<Fact> {
    let had_room = model.lost.get(&Loss::HeapSamples).is_none_or(|&count| count == 0);
    (had_room && model.sites.have_no_stacks(&model.stacks)).then_some(Fact::NoUnwindTables)
}

fn outside_heap(model: &Model) -> Option<Fact> {
    let bytes = model.outside_heap_bytes()?;
    // An allocator keeps memory that was freed, so it may hold as much as the heap's peak.
    let explained = USUALLY_OUTSIDE_BYTES.max(model.heap.as_ref()?.peak_bytes);
    (bytes > explained).then_some(Fact::OutsideHeap { bytes })
}

/// A counted heap has findings of its own. Memory that has been given back is no concern.
fn resident_growth(model: &Model) -> Option<Fact> {
    let resident = model.system.anonymous_bytes.filter(|_| model.heap.is_none())?;
    let all = Growth::all(model, &model.profiles.whole);
    let bytes = Growth::total_bytes(&all);
    let is_notable = bytes >= NOTABLE_GROWTH_BYTES.max(resident / 10) && resident >= bytes / 2;
    is_notable.then(|| Fact::MemoryGrew { bytes, mostly_in: Growth::main_call(&all) })
}
