//! A target in the formats of other tools. `README.md` describes each.

mod bom;
mod chrome;
mod csv;
mod events;
mod folded;
mod hdr;
mod nested;
pub mod openmetrics;
mod pmon;
mod pprof;
mod sites;
mod sqlplot;
mod times;
mod waterfall;

pub use folded::Weight;

use crate::recording::Incident;
use crate::target::Excerpt;
use anyhow::{Context, Result};
use std::io::Write;

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Format {
    /// Ticks, scopes, thread states, stalls, marks and counter tracks of all processes as Trace Event JSON, for Perfetto or speedscope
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
    /// A recording of the range alone, to send to someone
    Pmon,
}

impl Format {
    /// Whether the format takes every process of the target, and not only one.
    pub fn holds_several(self, is_folder: bool) -> bool {
        matches!(self, Self::Chrome | Self::Pmon) || is_folder && matches!(self, Self::Csv)
    }

    pub fn write(
        self,
        mut excerpts: Vec<Excerpt>,
        incidents: &[Incident],
        weight: Weight,
        out: &mut dyn Write,
    ) -> Result<()> {
        let mut one = || excerpts.pop().context("there is no process to export");
        let model = |Excerpt { target, range }| target.model(&range);
        match self {
            Self::Hdr => one().and_then(|it| hdr::write(it.target, &it.range, out)),
            Self::Sqlplot => one().and_then(|it| sqlplot::write(it.target, &it.range, out)),
            Self::Openmetrics => openmetrics::write(&model(one()?)?, out),
            Self::Folded => folded::write(&model(one()?)?, weight, out),
            Self::Pprof => pprof::write(&model(one()?)?, weight, out),
            Self::Bom => bom::write(&model(one()?)?, out),
            Self::Chrome => chrome::write(excerpts, out),
            Self::Csv => csv::write(excerpts, out),
            Self::Pmon => pmon::write(excerpts, incidents, out),
        }
    }
}
