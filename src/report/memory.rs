//! The process's memory, its heap and its regions in a report.

use super::SiteReport;
use super::functions::GrowthReport;
use super::held::{CensusReport, HeldReport, explanation_in_words};
use profmon_model::{Explanation, Growth, Model};
use profmon_units::{Bytes, Time, WallTime, or_dash};
use profmon_update::Track;
use profmon_update::label::Label;
use serde::Serialize;

#[derive(Debug, Serialize)]
pub struct MemoryReport {
    pub virtual_bytes: Option<u64>,
    pub virtual_peak_bytes: Option<u64>,
    pub resident_bytes: Option<u64>,
    pub resident_peak_bytes: Option<u64>,
    pub anonymous_bytes: Option<u64>,
    pub file_bytes: Option<u64>,
    pub shared_bytes: Option<u64>,
    pub outside_heap_bytes: Option<u64>,
    /// Where memory was first touched while the process grew. It is not the live heap.
    pub growth: Vec<GrowthReport>,
    pub mapped: Option<MappedReport>,
    pub census: Option<CensusReport>,
    /// The owners in that census, the largest first.
    pub held: Vec<HeldReport>,
}

/// The anonymous memory that the program has mapped by itself.
#[derive(Debug, Serialize)]
pub struct MappedReport {
    pub live_bytes: u64,
    pub peak_bytes: u64,
    /// Their figures are exact.
    pub sites: Vec<SiteReport>,
}

/// A running peak is right from the start on. For a later range it comes from the history.
fn peak(running: Option<u64>, track: Option<Track>, model: &Model) -> Option<u64> {
    match &model.part {
        Some(part) if part.from_ns > Time::ZERO || !part.has_totals => {
            Some(model.tracks.level(track?, &(part.from_ns..Time::MAX))?.high as u64)
        }
        _ => running,
    }
}

impl MemoryReport {
    pub fn of(model: &Model) -> Self {
        let system = Some(model.system).filter(|_| model.has_totals()).unwrap_or_default();
        let resident = Some(Track::Resident).filter(|_| model.has_totals());
        Self {
            virtual_bytes: system.virtual_bytes,
            virtual_peak_bytes: peak(system.virtual_peak_bytes, None, model),
            resident_bytes: system.resident_bytes,
            resident_peak_bytes: peak(system.resident_peak_bytes, resident, model),
            anonymous_bytes: system.anonymous_bytes,
            file_bytes: system.file_bytes,
            shared_bytes: system.shared_bytes,
            growth: GrowthReport::all(model),
            census: CensusReport::of(model),
            held: HeldReport::all(model),
            mapped: model
                .heap
                .as_ref()
                .and_then(|heap| heap.mapped)
                .filter(|_| model.has_totals())
                .map(|it| MappedReport {
                    live_bytes: it.live_bytes,
                    peak_bytes: it.peak_bytes,
                    sites: SiteReport::of_mappings(model),
                }),
            outside_heap_bytes: model.outside_heap_bytes().filter(|_| model.has_totals()),
        }
    }
}

/// `mostly_in` is the call that has touched most of the new pages first, with its bytes.
pub(super) fn memory_grew(bytes: u64, mostly_in: Option<&(String, u64)>, model: &Model) -> String {
    let grew = format!("Memory grew by {}", Bytes(bytes));
    match (model.explain_growth(bytes), mostly_in) {
        // One census cannot tell who grows, so first touch says more.
        (None | Some(Explanation::Owner(_, None)), Some((call, part))) => {
            let percent = *part as f64 * 100.0 / bytes as f64;
            let owner = owner_of_growth(bytes, model);
            format!("{grew}, {percent:.0}% of it in {call} (first touch, not live heap).{owner}")
        }
        (Some(explanation), _) => {
            let all = Growth::all(model, &model.profiles.whole);
            let agrees = matches!(&explanation, Explanation::Owner(held, Some(0.5..)) if held.owner.stack.is_none());
            let line = Growth::main_line(&all).filter(|_| agrees);
            let line = line.map(|line| format!(" It is allocated in {line}.")).unwrap_or_default();
            format!("{grew}. {}{line}", explanation_in_words(&explanation, model))
        }
        (None, None) if model.censuses.latest.is_none() && model.is_running() => {
            format!("{grew}. What holds it is not known yet; `profmon report --held` would tell.")
        }
        (None, None) => {
            format!("{grew}. Which code holds it is not known; `profmon run` would tell.")
        }
    }
}

/// A sentence with a space before it, or nothing.
pub(super) fn owner_of_growth(bytes: u64, model: &Model) -> String {
    let explanation = model.explain_growth(bytes);
    explanation.map(|it| format!(" {}", explanation_in_words(&it, model))).unwrap_or_default()
}

#[derive(Debug, Serialize)]
pub struct HeapReport {
    pub live_bytes: Option<u64>,
    pub peak_bytes: Option<u64>,
    pub peak_time: Option<WallTime>,
    /// What all sites held at the peak, and how far that estimate may be off.
    pub at_peak_bytes: Option<u64>,
    pub at_peak_error_bytes: Option<u64>,
    pub allocations: Option<u64>,
    pub frees: Option<u64>,
    pub allocated_bytes: Option<u64>,
    /// The mean bytes between two of the samples that `sites` are estimated from.
    pub sample_interval_bytes: Option<u64>,
    /// By live bytes.
    pub sites: Vec<SiteReport>,
    pub sites_left_out: usize,
}

impl HeapReport {
    pub(super) fn peak_title(&self) -> String {
        let [peak, sum, error] = [self.peak_bytes, self.at_peak_bytes, self.at_peak_error_bytes]
            .map(|it| or_dash(it.map(Bytes)));
        format!(
            "At the heap's peak of {peak}, at {} (the estimates add up to {sum} ± {error})",
            or_dash(self.peak_time)
        )
    }
    pub fn of(model: &Model) -> Option<Self> {
        let heap = model.heap.as_ref()?;
        let before = model.part.as_ref().map(|part| part.heap).unwrap_or_default();
        let counts = model.has_totals().then(|| heap.counts().since(before));
        let all = if model.has_totals() { model.call_sites() } else { Vec::new() };
        let (sites, sites_left_out) = SiteReport::leading(&all, model);
        let peak_ns = model.heap_peak_ns();
        let is_sampled = peak_ns.is_some() && heap.sample_interval > 0;
        Some(Self {
            live_bytes: counts.map(|_| heap.live_bytes),
            peak_bytes: peak(Some(heap.peak_bytes), Some(Track::Heap), model),
            peak_time: peak_ns.map(|at_ns| model.clock.wall_time(at_ns)),
            at_peak_bytes: is_sampled
                .then(|| all.iter().fold(0, |sum, it| it.at_peak_bytes.saturating_add(sum))),
            at_peak_error_bytes: is_sampled.then(|| model.peak_error_bytes(&all)),
            allocations: counts.map(|counts| counts.allocations),
            frees: counts.map(|counts| counts.frees),
            allocated_bytes: counts.map(|counts| counts.allocated_bytes),
            sample_interval_bytes: Some(heap.sample_interval).filter(|&bytes| bytes > 0),
            sites,
            sites_left_out,
        })
    }
}

#[derive(Debug, Serialize)]
pub struct RegionReport {
    pub name: Label,
    pub peak_bytes: u64,
}

impl RegionReport {
    pub(super) fn all(model: &Model) -> Vec<Self> {
        let regions = model.tracks.regions();
        regions.map(|(name, peak_bytes)| Self { name: model.name(name), peak_bytes }).collect()
    }
}
