//! One line for each call site: its functions from the outermost in, and a number of bytes.
//! For the weights of time, a line is a stack and its nanoseconds.

use super::times;
use crate::model::{Model, NO_STACK, Site, Step};
use crate::update::Spent;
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
    /// The bytes that each site held when the whole heap peaked
    AtPeak,
    /// All bytes that were allocated
    Allocated,
    /// Bytes a minute by which each site grows
    Growth,
    /// Nanoseconds of running time
    Cpu,
    /// Nanoseconds for which threads were blocked
    Wait,
}

impl Weight {
    pub fn is_time(self) -> bool {
        matches!(self, Self::Cpu | Self::Wait)
    }
    fn of(self, site: &Site) -> u64 {
        match self {
            Self::Live => site.live_bytes,
            Self::Peak => site.peak_bytes,
            Self::AtPeak => site.at_peak_bytes,
            Self::Allocated => site.allocated_bytes,
            Self::Growth => (site.growth_bytes_per_second * 60.0) as u64,
            Self::Cpu | Self::Wait => 0,
        }
    }
}

pub fn write(model: &Model, weight: Weight, out: &mut dyn Write) -> Result<()> {
    if weight.is_time() {
        return write_times(model, matches!(weight, Weight::Wait), out);
    }
    let mut lines: BTreeMap<String, u64> = BTreeMap::new();
    for site in super::sites::sampled_sites(model, matches!(weight, Weight::AtPeak))?
        .iter()
        .filter(|site| weight.of(site) > 0)
    {
        let sum = lines.entry(line(&model.site_stack(site.id))).or_default();
        *sum = sum.saturating_add(weight.of(site));
    }
    ensure!(!lines.is_empty(), "no call site has any such bytes; try `--weight at-peak`");
    Ok(lines.iter().try_for_each(|(stack, bytes)| writeln!(out, "{stack} {bytes}"))?)
}

fn line(steps: &[Step<'_>]) -> String {
    // The format has no escapes, and Rust's array types hold its separator.
    let names = steps.iter().rev().map(|step| step.function().to_string().replace(';', ","));
    if steps.is_empty() { NO_STACK.into() } else { names.collect::<Vec<_>>().join(";") }
}

fn write_times(model: &Model, is_waiting: bool, out: &mut dyn Write) -> Result<()> {
    let mut lines: BTreeMap<String, u64> = BTreeMap::new();
    for (key, ns) in times::stacks(model, is_waiting)? {
        let stack = line(&key.stack.map(|id| model.stack(id)).unwrap_or_default());
        let kernel = if key.spent == Spent::InKernel {
            format!(";{}", times::KERNEL)
        } else {
            String::new()
        };
        let sum = lines.entry(stack + &kernel).or_default();
        *sum = sum.saturating_add(ns);
    }
    Ok(lines.iter().try_for_each(|(stack, ns)| writeln!(out, "{stack} {ns}"))?)
}
