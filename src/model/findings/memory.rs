//! Findings about the heap.

use super::finding::{Fact, Finding, Severity, Subject};
use crate::model::Model;
use crate::update::Loss;

/// Stacks, buffers and the allocator's own tables explain this much in an ordinary program.
const USUALLY_OUTSIDE_BYTES: u64 = 64 << 20;

pub fn findings(model: &Model) -> Vec<Finding> {
    let growth = model.heap_growth().map(|bytes_per_second| Fact::HeapGrowth { bytes_per_second });
    let facts = growth.into_iter().chain(outside_heap(model));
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
