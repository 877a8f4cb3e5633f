//! The call sites in a report.

use super::table::table;
use profmon_model::{Model, NO_STACK, Site, Step, telling};
use profmon_units::{Bytes, Grouped, or_dash};
use profmon_update::label::Label;
use serde::Serialize;
use std::collections::BTreeSet;

/// Of each ranking. The exports `folded` and `pprof` have all.
const SITES_KEPT: usize = 250;
const SITES_SHOWN: usize = 3;
const SHOWN_AT_PEAK: usize = 5;
const STEPS_SHOWN: usize = 6;
const NO_SYMBOLS: &str =
    "For names instead of offsets, give --symbols DIR with the unstripped file.";

#[derive(Debug, Serialize)]
pub struct SiteReport {
    pub live_bytes: u64,
    pub live_blocks: u64,
    pub peak_bytes: u64,
    /// What it held when the whole heap peaked, and how far that estimate may be off.
    pub at_peak_bytes: Option<u64>,
    pub at_peak_error_bytes: Option<u64>,
    pub allocated_bytes: u64,
    pub allocations: u64,
    pub growth_bytes_per_second: f64,
    /// What the other figures are estimated from.
    pub samples: u64,
    /// Functions, innermost first.
    pub stack: Vec<Label>,
    /// The file and line of each.
    pub places: Vec<Option<Label>>,
    #[serde(skip)]
    telling: Vec<String>,
    #[serde(skip)]
    lacks_names: bool,
}

/// The indexes of those that lead by the first figure, then by the second, and so on.
fn leaders<const FIGURES: usize>(figures: &[[f64; FIGURES]], each: usize) -> Vec<usize> {
    let mut seen = BTreeSet::new();
    let ranking = |by: usize| {
        let mut order: Vec<_> = (0..figures.len()).filter(|&it| figures[it][by] > 0.0).collect();
        order.sort_by(|&left, &right| figures[right][by].total_cmp(&figures[left][by]));
        order.into_iter().take(each)
    };
    (0..FIGURES).flat_map(ranking).filter(|&index| seen.insert(index)).collect()
}

fn leading(sites: &[Site]) -> impl Iterator<Item = &Site> {
    let figures = |it: &Site| {
        [
            it.growth_bytes_per_second,
            it.live_bytes as f64,
            it.peak_bytes as f64,
            it.allocated_bytes as f64,
            it.at_peak_bytes as f64,
        ]
    };
    let mut kept = leaders(&sites.iter().map(figures).collect::<Vec<_>>(), SITES_KEPT);
    kept.sort_unstable();
    kept.into_iter().map(|index| &sites[index])
}

impl SiteReport {
    /// Those that lead by any figure, and the number of the others.
    pub(super) fn leading(sites: &[Site], model: &Model) -> (Vec<Self>, usize) {
        let report = |site: &Site| {
            let error = model.heap_peak_ns().map(|_| model.peak_error_bytes([site]));
            Self::of(*site, error, &model.site_stack(site.id))
        };
        let kept: Vec<Self> = leading(sites).map(report).collect();
        let left_out = sites.len() - kept.len();
        (kept, left_out)
    }

    pub(super) fn of_mappings(model: &Model) -> Vec<Self> {
        leading(&model.mappings.all())
            .map(|it| Self::of(*it, Some(0), &model.site_stack(it.id)))
            .collect()
    }

    fn stack_in_words(&self) -> String {
        if self.stack.is_empty() { NO_STACK.to_owned() } else { self.telling.join("\n  ") }
    }

    fn of(site: Site, at_peak_error_bytes: Option<u64>, steps: &[Step<'_>]) -> Self {
        let line = |step: &Step<'_>| match step.frame {
            Some(_) => format!("{}  {}", step.short_function(), step.short_place()),
            None => step.function().to_string(),
        };
        let telling = telling(steps);
        Self {
            live_bytes: site.live_bytes,
            live_blocks: site.live_blocks,
            peak_bytes: site.peak_bytes,
            at_peak_bytes: at_peak_error_bytes.map(|_| site.at_peak_bytes),
            at_peak_error_bytes,
            allocated_bytes: site.allocated_bytes,
            allocations: site.allocations,
            growth_bytes_per_second: site.growth_bytes_per_second,
            samples: site.samples,
            stack: steps.iter().map(Step::function).collect(),
            places: steps.iter().map(Step::place).collect(),
            telling: telling.iter().take(STEPS_SHOWN).map(line).collect(),
            lacks_names: telling.first().is_some_and(|step| step.frame.is_none()),
        }
    }
}

/// The sites that held most at the peak.
pub(super) fn peak_text(sites: &[SiteReport]) -> String {
    let figures: Vec<_> = sites.iter().map(|it| [it.at_peak_bytes.unwrap_or(0) as f64]).collect();
    let rows = leaders(&figures, SHOWN_AT_PEAK).into_iter().map(|index| {
        let site = &sites[index];
        let error = site
            .at_peak_error_bytes
            .filter(|&bytes| bytes > 0)
            .map(|it| format!("± {}", Bytes(it)));
        [or_dash(site.at_peak_bytes.map(Bytes)), error.unwrap_or_default(), site.stack_in_words()]
    });
    table([">held", ">", "stack"], rows)
}

pub(super) fn text(sites: &[SiteReport]) -> String {
    let of = |it: &SiteReport| {
        [it.growth_bytes_per_second, it.live_bytes as f64, it.allocated_bytes as f64]
    };
    let row = |index: usize| {
        let site = &sites[index];
        let growth = Some((site.growth_bytes_per_second * 60.0) as u64).filter(|&it| it > 0);
        let [live, peak, allocated] = [site.live_bytes, site.peak_bytes, site.allocated_bytes]
            .map(|it| Bytes(it).to_string());
        let stack = site.stack_in_words();
        [
            or_dash(growth.map(Bytes)),
            live,
            peak,
            allocated,
            Grouped(site.samples).to_string(),
            stack,
        ]
    };
    let shown = leaders(&sites.iter().map(of).collect::<Vec<_>>(), SITES_SHOWN);
    let headings = [">growth/min", ">live", ">own peak", ">allocated", ">samples", "stack"];
    let lacks_names = shown.iter().any(|&index| sites[index].lacks_names);
    let text = table(headings, shown.into_iter().map(row));
    if lacks_names { format!("{}\n{NO_SYMBOLS}", text.trim_end()) } else { text }
}
