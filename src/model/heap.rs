//! What follows from the heap's counts together with its history and its call sites.

use super::{Model, Site};
use profmon_units::{SECOND, Time};
use profmon_update::Track;

impl Model {
    pub fn peak_heap_bytes(&self) -> Option<u64> {
        self.heap.as_ref().map(|heap| heap.peak_bytes)
    }
    /// When the heap peaked. None if what the sites held then is not known, or lies before the model's part.
    pub fn heap_peak_ns(&self) -> Option<Time> {
        let from_ns = self.part.as_ref().map_or(Time::ZERO, |part| part.from_ns);
        self.heap.as_ref()?.peak_ns.filter(|&at_ns| at_ns >= from_ns && self.has_totals())
    }

    /// How far the sum of these sites' shares of the peak may be off: three standard errors of the sampling.
    pub fn peak_error_bytes<'a>(&self, sites: impl IntoIterator<Item = &'a Site>) -> u64 {
        let interval = self.heap.as_ref().map_or(0, |heap| heap.sample_interval) as f64;
        let uncertain: f64 = sites.into_iter().map(|site| site.at_peak_uncertain as f64).sum();
        // Even a site without a sample may have held a few intervals' worth.
        (3.0 * (interval * (uncertain + interval)).sqrt()) as u64
    }

    /// In bytes per second, if it is steady.
    pub fn heap_growth(&self) -> Option<f64> {
        self.tracks.steady_growth(Track::Heap, !self.is_running())
    }

    /// Anonymous resident memory that the counted heap does not explain.
    pub fn outside_heap_bytes(&self) -> Option<u64> {
        // The resident size was last read before the end, and so before the last frees.
        let last_second = (self.now_ns - SECOND)..self.now_ns;
        let level = self.tracks.level(Track::Heap, &last_second).filter(|_| !self.is_running());
        let heap_bytes = self.heap.as_ref()?.live_bytes.max(level.map_or(0, |it| it.high as u64));
        Some(self.system.anonymous_bytes?.saturating_sub(heap_bytes))
    }

    /// The most live bytes first. In a small heap one sample can stand for more than there is, so
    /// no estimate exceeds the exact figure of the whole.
    pub fn call_sites(&self) -> Vec<Site> {
        let mut sites = self.sites.all();
        if let Some(heap) = &self.heap {
            let counts = heap.counts();
            for site in &mut sites {
                site.live_bytes = site.live_bytes.min(heap.live_bytes);
                site.peak_bytes = site.peak_bytes.min(heap.peak_bytes);
                site.at_peak_bytes = site.at_peak_bytes.min(heap.peak_bytes);
                site.allocated_bytes = site.allocated_bytes.min(counts.allocated_bytes);
                site.allocations = site.allocations.min(counts.allocations);
                site.live_blocks =
                    site.live_blocks.min(counts.allocations.saturating_sub(counts.frees));
            }
        }
        sites
    }
}

/// Whether a process with the peak heap `bytes` deserves the screen more than one with `than`. The
/// margin keeps the screen from moving between processes of about the same size.
pub fn is_far_larger(bytes: Option<u64>, than: Option<u64>) -> bool {
    bytes.unwrap_or(0) > than.unwrap_or(0).saturating_mul(2).max(64 << 10)
}
