//! The call sites in a report.

use super::table::table;
use crate::label::Label;
use crate::model::{Model, NO_STACK, Site, Step, telling};
use crate::units::{Bytes, Grouped, or_dash};
use serde::Serialize;
use std::collections::BTreeSet;

/// Of each ranking. The exports `folded` and `pprof` have all.
const SITES_KEPT: usize = 250;
const SITES_SHOWN: usize = 3;
const STEPS_SHOWN: usize = 6;
const NO_SYMBOLS: &str =
    "For names instead of offsets, give --symbols DIR with the unstripped file.";

#[derive(Debug, Serialize)]
pub struct SiteReport {
    pub live_bytes: u64,
    pub live_blocks: u64,
    pub peak_bytes: u64,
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

/// The indexes of those that lead by growth, then by live bytes, by peak and by allocated bytes.
fn leaders(figures: &[[f64; 4]], each: usize) -> Vec<usize> {
    let mut seen = BTreeSet::new();
    let ranking = |by: usize| {
        let mut order: Vec<_> = (0..figures.len()).filter(|&it| figures[it][by] > 0.0).collect();
        order.sort_by(|&left, &right| figures[right][by].total_cmp(&figures[left][by]));
        order.into_iter().take(each)
    };
    (0..4).flat_map(ranking).filter(|&index| seen.insert(index)).collect()
}

fn figures(growth: f64, [live, peak, allocated]: [u64; 3]) -> [f64; 4] {
    [growth, live as f64, peak as f64, allocated as f64]
}

impl SiteReport {
    /// Those that lead by any figure, and the number of the others.
    pub(super) fn leading(model: &Model) -> (Vec<Self>, usize) {
        let sites = if model.has_totals() { model.call_sites() } else { Vec::new() };
        let of = |it: &Site| {
            figures(it.growth_bytes_per_second, [it.live_bytes, it.peak_bytes, it.allocated_bytes])
        };
        let mut kept = leaders(&sites.iter().map(of).collect::<Vec<_>>(), SITES_KEPT);
        kept.sort_unstable();
        let report = |&index: &usize| Self::of(sites[index], &model.site_stack(sites[index].id));
        (kept.iter().map(report).collect(), sites.len() - kept.len())
    }

    fn of(site: Site, steps: &[Step<'_>]) -> Self {
        let line = |step: &Step<'_>| match step.frame {
            Some(_) => format!("{}  {}", step.short_function(), step.short_place()),
            None => step.function().to_string(),
        };
        let telling = telling(steps);
        Self {
            live_bytes: site.live_bytes,
            live_blocks: site.live_blocks,
            peak_bytes: site.peak_bytes,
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

pub(super) fn text(sites: &[SiteReport]) -> String {
    let of = |it: &SiteReport| {
        figures(it.growth_bytes_per_second, [it.live_bytes, it.peak_bytes, it.allocated_bytes])
    };
    let row = |index: usize| {
        let site = &sites[index];
        let growth = Some((site.growth_bytes_per_second * 60.0) as u64).filter(|&it| it > 0);
        let [live, peak, allocated] = [site.live_bytes, site.peak_bytes, site.allocated_bytes]
            .map(|it| Bytes(it).to_string());
        let stack =
            if site.stack.is_empty() { NO_STACK.to_owned() } else { site.telling.join("\n  ") };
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
    let headings = [">growth/min", ">live", ">peak", ">allocated", ">samples", "stack"];
    let lacks_names = shown.iter().any(|&index| sites[index].lacks_names);
    let text = table(headings, shown.into_iter().map(row));
    if lacks_names { format!("{}\n{NO_SYMBOLS}", text.trim_end()) } else { text }
}
