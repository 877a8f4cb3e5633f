//! A target in the formats of other tools. `docs/exports.md` describes each.

mod bom;
mod chrome;
mod csv;
mod events;
mod folded;
mod hdr;
mod nested;
pub mod openmetrics;
mod pprof;
mod sites;
mod sqlplot;
mod times;

pub use folded::Weight;

use crate::target::{Target, TimeRange};
use anyhow::Result;
use std::io::Write;

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Format {
    /// Ticks, scopes, marks and counter tracks as Trace Event JSON, for Perfetto or speedscope
    Chrome,
    /// The same events as one table, for a spreadsheet or a data frame
    Csv,
    /// Durations for each second, as an interval log of `HdrHistogram`
    Hdr,
    /// Totals and histograms, as Prometheus reads them
    Openmetrics,
    /// The heap over time, as RESULT lines of sqlplot-tools
    Sqlplot,
    /// Each interval's cycles per 1000 elements, by power of two
    Bom,
    /// Call sites and their bytes, or time by stack, as folded stacks for a flame graph
    Folded,
    /// Call sites as a heap profile, or time by stack, for pprof
    Pprof,
}

impl Format {
    pub fn write(
        self,
        target: Target,
        time_range: &TimeRange,
        weight: Weight,
        out: &mut dyn Write,
    ) -> Result<()> {
        match self {
            Self::Chrome => chrome::write(target, time_range, out),
            Self::Csv => csv::write(target, time_range, out),
            Self::Hdr => hdr::write(target, time_range, out),
            Self::Openmetrics => openmetrics::write(&target.model(time_range)?, out),
            Self::Sqlplot => sqlplot::write(target, time_range, out),
            Self::Folded => folded::write(&target.model(time_range)?, weight, out),
            Self::Pprof => pprof::write(&target.model(time_range)?, weight, out),
            Self::Bom => bom::write(&target.model(time_range)?, out),
        }
    }
}
