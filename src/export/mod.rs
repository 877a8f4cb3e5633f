//! A target in the formats of other tools. `docs/exports.md` describes each.

mod bom;
mod chrome;
mod csv;
mod events;
mod hdr;
pub mod openmetrics;
mod sqlplot;

use crate::target::{Between, Target};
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
}

impl Format {
    pub fn write(self, target: Target, between: &Between, out: &mut dyn Write) -> Result<()> {
        match self {
            Self::Chrome => chrome::write(target, between, out),
            Self::Csv => csv::write(target, between, out),
            Self::Hdr => hdr::write(target, between, out),
            Self::Openmetrics => openmetrics::write(&target.model(between)?, out),
            Self::Sqlplot => sqlplot::write(target, between, out),
            Self::Bom => bom::write(&target.model(between)?, out),
        }
    }
}
