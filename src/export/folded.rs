//! One line for each call site: its functions from the outermost in, and a number of bytes.

use crate::model::{Model, NO_STACK, Site};
use anyhow::{Result, ensure};
use std::collections::BTreeMap;
use std::io::Write;

/// What a flame graph's widths stand for.
#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
pub enum Weight {
    /// Bytes that are held at the end
    #[default]
    Live,
    /// The most bytes that each site ever held
    Peak,
    /// All bytes that were allocated
    Allocated,
    /// Bytes a minute by which each site grows
    Growth,
}

impl Weight {
    fn of(self, site: &Site) -> u64 {
        match self {
            Self::Live => site.live_bytes,
            Self::Peak => site.peak_bytes,
            Self::Allocated => site.allocated_bytes,
            Self::Growth => (site.growth_bytes_per_second * 60.0) as u64,
        }
    }
}

pub fn write(model: &Model, weight: Weight, out: &mut dyn Write) -> Result<()> {
    let mut lines: BTreeMap<String, u64> = BTreeMap::new();
    for site in super::sites::sampled_sites(model)?.iter().filter(|site| weight.of(site) > 0) {
        let stack = model.site_stack(site.id);
        // The format has no escapes, and Rust's array types hold its separator.
        let names = stack.iter().rev().map(|step| step.function().to_string().replace(';', ","));
        let line =
            if stack.is_empty() { NO_STACK.into() } else { names.collect::<Vec<_>>().join(";") };
        let sum = lines.entry(line).or_default();
        *sum = sum.saturating_add(weight.of(site));
    }
    ensure!(!lines.is_empty(), "no call site has any such bytes; try `--weight peak`");
    Ok(lines.iter().try_for_each(|(stack, bytes)| writeln!(out, "{stack} {bytes}"))?)
}
