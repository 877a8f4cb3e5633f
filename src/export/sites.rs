//! The call sites that the heap profiles are made from.

use anyhow::{Context, Result, ensure};
use profmon_model::{Model, Site};

/// Fails with advice if there are none.
pub fn sampled_sites(model: &Model, needs_peak: bool) -> Result<Vec<Site>> {
    model.require_totals()?;
    model
        .heap
        .as_ref()
        .context("no heap is counted; use profmon_probe::Allocator or `profmon run`")?;
    ensure!(
        !needs_peak || model.heap_peak_ns().is_some(),
        "what the sites held at the peak is not known: the probe is older, or the peak is before --from"
    );
    let sites = model.call_sites();
    ensure!(
        !sites.is_empty(),
        "no call site was sampled; for a small heap set PROFMON_SAMPLE=4KiB"
    );
    Ok(sites)
}
