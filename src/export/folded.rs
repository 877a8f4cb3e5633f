//! One line for each call site: its functions from the outermost in, and a number of bytes.
//! For the weights of time, a line is a stack and its nanoseconds.

use super::times;
use anyhow::{Result, ensure};
use profmon_model::{CUT, Model, NO_STACK, Site, Step};
use profmon_update::Spent;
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
        let sum =
            lines.entry(line(&model.site_stack(site.id), model.is_site_cut(site.id))).or_default();
        *sum = sum.saturating_add(weight.of(site));
    }
    ensure!(!lines.is_empty(), "no call site has any such bytes; try `--weight at-peak`");
    Ok(lines.iter().try_for_each(|(stack, bytes)| writeln!(out, "{stack} {bytes}"))?)
}

fn line(steps: &[Step<'_>], is_cut: bool) -> String {
    // The format has no escapes, and Rust's array types hold its separator.
    let names = steps.iter().rev().map(|step| step.function().to_string().replace(';', ","));
    let names = is_cut.then(|| CUT.to_owned()).into_iter().chain(names);
    if steps.is_empty() { NO_STACK.into() } else { names.collect::<Vec<_>>().join(";") }
}

fn write_times(model: &Model, is_waiting: bool, out: &mut dyn Write) -> Result<()> {
    let mut lines: BTreeMap<String, u64> = BTreeMap::new();
    for (key, ns) in times::stacks(model, is_waiting)? {
        let stack =
            key.stack.map_or(NO_STACK.into(), |id| line(&model.stack(id), model.is_cut(id)));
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

#[cfg(test)]
mod tests {
    use super::*;
    use profmon_update::{Address, Module, ProfileKey, Stack, Update};

    #[test]
    fn a_stack_that_is_cut_has_a_root_of_its_own() {
        let mut update = Update::default();
        update.stacks.modules.insert(0, Module { path: "app".into(), ..Module::default() });
        for (id, is_cut) in [(1, false), (2, true)] {
            let addresses = [1, 2].map(|offset| Address { module: 0, offset }).into();
            update.stacks.stacks.insert(id, Stack { addresses, is_cut });
            update.profile.add(ProfileKey { stack: Some(id), ..ProfileKey::default() }, id.into());
        }
        let (mut model, mut out) = (Model::default(), Vec::new());
        model.apply(&update);
        write(&model, Weight::Cpu, &mut out).unwrap();
        assert_eq!(String::from_utf8(out).unwrap(), "(cut);app+0x2;app+0x1 2\napp+0x2;app+0x1 1\n");
    }
}
