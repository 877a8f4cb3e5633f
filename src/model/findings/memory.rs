//! Findings about the heap.

use super::finding::{Fact, Finding, Severity, Subject};
use crate::model::Model;

/// Stacks, buffers and the allocator's own tables explain this much in an ordinary program.
const USUALLY_OUTSIDE_BYTES: u64 = 64 << 20;

pub fn findings(model: &Model) -> Vec<Finding> {
    let growth = model.heap_growth().map(|bytes_per_second| Fact::HeapGrowth { bytes_per_second });
    let facts = growth.into_iter().chain(outside_heap(model));
    facts.map(|fact| Finding::new(Severity::Warning, Subject::Heap, fact)).collect()
}

fn outside_heap(model: &Model) -> Option<Fact> {
    let bytes = model.outside_heap_bytes()?;
    // An allocator keeps memory that was freed, so it may hold as much as the heap's peak.
    let explained = USUALLY_OUTSIDE_BYTES.max(model.heap.as_ref()?.peak_bytes);
    (bytes > explained).then_some(Fact::OutsideHeap { bytes })
}
