//! Findings about the heap.

use super::finding::{Fact, Finding, Severity, Subject};
use crate::{Growth, Model};
use profmon_update::{Loss, Track};

/// Stacks, buffers and the allocator's own tables explain this much in an ordinary program.
const USUALLY_OUTSIDE_BYTES: u64 = 64 << 20;

const NOTABLE_GROWTH_BYTES: u64 = 64 << 20;
/// Less growth counts if it is steady, and a large part of the whole.
const NOTABLE_STEADY_GROWTH_BYTES: u64 = 16 << 20;
const NOTABLE_PEAK_BYTES: u64 = 128 << 20;

pub fn findings(model: &Model) -> Vec<Finding> {
    let facts = outside_heap(model).into_iter().chain(resident_growth(model));
    let stacks = no_stacks(model).map(|fact| Finding::new(Severity::Note, Subject::Heap, fact));
    let facts = facts.map(|fact| Finding::new(Severity::Warning, Subject::Heap, fact));
    heap_growth(model).into_iter().chain(facts).chain(peak(model)).chain(stacks).collect()
}

fn heap_growth(model: &Model) -> Option<Finding> {
    let bytes_per_second = model.heap_growth()?;
    let sites = model.call_sites().into_iter();
    let fastest =
        sites.max_by(|a, b| a.growth_bytes_per_second.total_cmp(&b.growth_bytes_per_second));
    let culprit = fastest.filter(|site| site.growth_bytes_per_second > bytes_per_second / 2.0);
    let subject = culprit.map_or(Subject::Heap, |site| Subject::Site(site.id));
    Some(Finding::new(Severity::Warning, subject, Fact::HeapGrowth { bytes_per_second }))
}

/// A peak is worth a word if the heap is now far below it, or if the kernel killed the process for it.
fn peak(model: &Model) -> Option<Finding> {
    let (heap, at_ns) = (model.heap.as_ref()?, model.heap_peak_ns()?);
    let is_fatal = model.process.killed.is_some_and(|killed| killed.by_oom_killer);
    (is_fatal || heap.peak_bytes > NOTABLE_PEAK_BYTES.max(heap.live_bytes.saturating_mul(2)))
        .then_some(())?;
    let mut sites: Vec<_> =
        model.call_sites().iter().map(|site| (site.id, site.at_peak_bytes)).collect();
    sites.retain(|(_, bytes)| *bytes >= heap.peak_bytes / 10);
    sites.sort_by_key(|(_, bytes)| std::cmp::Reverse(*bytes));
    sites.truncate(3);
    let fact = Fact::HeapPeak { bytes: heap.peak_bytes, sites };
    Some(Finding::new(Severity::Note, Subject::Heap, fact).at(at_ns))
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

/// A counted heap that grows has a finding of its own, so beside one only a census can add something.
/// Memory that has been given back is no concern.
fn resident_growth(model: &Model) -> Option<Fact> {
    let resident = model.system.anonymous_bytes?;
    let all = Growth::all(model, &model.profiles.whole);
    let bytes = Growth::total_bytes(&all).max(model.censuses.growth_bytes().unwrap_or(0));
    if model.heap.is_some() {
        (model.censuses.first.is_some() && model.heap_growth().is_none()).then_some(())?;
        model.explain_growth(bytes)?;
    }
    let is_steady = || model.tracks.steady_growth(Track::Resident, !model.is_running()).is_some();
    let is_large = bytes >= NOTABLE_GROWTH_BYTES.max(resident / 10)
        || bytes >= NOTABLE_STEADY_GROWTH_BYTES.max(resident / 3) && is_steady();
    let is_notable = is_large && resident >= bytes / 2;
    is_notable.then(|| Fact::MemoryGrew { bytes, mostly_in: Growth::main_call(&all) })
}
