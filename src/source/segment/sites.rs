//! The call sites that the probe has sampled, and the modules that they lie in.

use super::blocks::{Blocks, Listed};
use super::growth::{Growth, Lately};
use profmon_probe::segment::{
    self, AtPeak, List, SITE_FRAMES, Samples, Site, SiteFrame, View, Word,
};
use profmon_units::{BootTime, Time};
use profmon_update::label::Label;
use profmon_update::{Address, HeapCounts, Module, ModuleId, SiteCounts, SiteId, Stack, StackId};
use std::collections::HashMap;

const SECONDS_AN_HOUR: f64 = 3600.0;

#[derive(Default)]
pub struct Sites {
    listed: Listed<Option<(SiteId, SiteCounts, Lately)>>,
    mappings: Listed<Option<(SiteId, SiteCounts)>>,
    samples: Listed<()>,
    module_blocks: Listed<()>,
    /// By the offset of their block.
    modules: HashMap<u64, ModuleId>,
}

impl Sites {
    pub fn read(&mut self, blocks: &mut Blocks<'_>, at_ns: Time, has_ended: bool) {
        let sites: Vec<_> = blocks.list::<Site, _>(List::Sites, &mut self.listed).collect();
        let mappings: Vec<_> = blocks.list::<Site, _>(List::Mappings, &mut self.mappings).collect();
        // A module is listed before any site that names it.
        let modules = blocks.list::<segment::Module, _>(List::Modules, &mut self.module_blocks);
        let (view, header) = (blocks.view(), blocks.header());
        for (block, ()) in modules {
            let new = || blocks.out.stacks.module(module(block, header.started_ns.get().into()));
            self.modules.entry(view.offset_of(block)).or_insert_with(new);
        }

        let started_ns = header.started_ns.get();
        let age_ns = at_ns - blocks.out.since_origin(started_ns.into());
        let interval = header.heap.sample_interval.get();
        let mut growths: HashMap<u64, Growth> = sites
            .iter()
            .map(|(site, _)| {
                (view.offset_of(*site), Growth::new(site, age_ns, interval, has_ended))
            })
            .collect();
        let samples = blocks.list::<Samples, _>(List::Samples, &mut self.samples);
        for sample in samples.flat_map(|(block, ())| &block.samples) {
            if let Some(growth) = growths.get_mut(&sample.site.acquire()) {
                growth.add_live((sample.born_ns.get() - started_ns).into(), sample.bytes.get());
            }
        }

        for (site, state) in sites {
            if state.is_none() {
                *state = add_stack(blocks, site, &self.modules).map(|stack| {
                    let sent = SiteCounts { stack, ..SiteCounts::default() };
                    (blocks.out.new_site(), sent, Lately::default())
                });
            }
            let Some((id, sent, lately)) = state else { continue };
            let growth =
                growths.remove(&view.offset_of(site)).map_or(0.0, Growth::bytes_per_second);
            let growth =
                if has_ended { lately.at_end(growth) } else { lately.note(growth, age_ns) };
            let now = SiteCounts {
                growth: (growth * SECONDS_AN_HOUR) as u64,
                ..counts(view, site, sent.stack, &header.heap.peak)
            };
            if std::mem::replace(sent, now) != now {
                blocks.out.update.sites.insert(*id, now);
            }
        }
        for (site, state) in mappings {
            if state.is_none() {
                let stack = add_stack(blocks, site, &self.modules);
                *state = stack.map(|stack| {
                    (blocks.out.new_site(), SiteCounts { stack, ..SiteCounts::default() })
                });
            }
            let Some((id, sent)) = state else { continue };
            let now = counts(view, site, sent.stack, &header.mapped_peak);
            if std::mem::replace(sent, now) != now {
                blocks.out.update.mapping_sites.insert(*id, now);
            }
        }
    }
}

fn module(block: &segment::Module, started: BootTime) -> Module {
    let mut build_id = block.build_id.bytes();
    build_id.resize(size_of_val(&block.build_id).min(block.build_id_bytes.get() as usize), 0);
    // The probe does not note when a library was loaded, so only a file that is older is trusted.
    let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64;
    let started_ns = now.saturating_sub((BootTime::now() - started).0);
    let loaded_ns = if build_id.is_empty() { started_ns } else { 0 };
    Module { path: Label::from_bytes(&block.path.bytes()), build_id, function: None, loaded_ns }
}

fn stack(view: View<'_>, site: &Site) -> Option<impl ExactSizeIterator<Item = SiteFrame>> {
    let words = view.frames(site).filter(|words| words.len() <= SITE_FRAMES)?;
    Some(words.iter().map(|word| SiteFrame::unpack(word.get())))
}

fn add_stack(
    blocks: &mut Blocks<'_>,
    site: &Site,
    modules: &HashMap<u64, ModuleId>,
) -> Option<StackId> {
    let frames = stack(blocks.view(), site).filter(|frames| blocks.may_read(frames.len()))?;
    let address = |frame: SiteFrame| {
        Some(Address { module: *modules.get(&frame.module)?, offset: frame.address })
    };
    let (count, addresses) = (frames.len(), frames.map_while(address).collect::<Vec<_>>());
    // The probe stops at the most frames that a site can have.
    let is_cut = count == SITE_FRAMES || addresses.len() < count;
    Some(blocks.out.stacks.stack(Stack { addresses: addresses.into(), is_cut }))
}

/// `peak` is the word that holds the peak of all sites together.
fn counts(view: View<'_>, site: &Site, stack: StackId, peak: &Word) -> SiteCounts {
    // Frees first, so that they are never ahead of the allocations.
    let (frees, freed_bytes) = (site.frees.acquire(), site.freed.acquire());
    let (allocations, allocated_bytes) = (site.allocations.get(), site.allocated.get());
    let heap = HeapCounts { allocations, allocated_bytes, frees, freed_bytes };
    let peak_bytes = site.peak.get().max(heap.live_bytes());
    let (at_peak_bytes, at_peak_uncertain) = match view.extension::<AtPeak>(site) {
        Some(then) if then.peak_seen.acquire() == peak.get() => {
            (then.bytes.get(), then.uncertain_then.get())
        }
        Some(now) => (heap.live_bytes(), now.uncertain.get()),
        None => (0, 0),
    };
    let at_peak_uncertain = at_peak_uncertain.min(at_peak_bytes);
    SiteCounts {
        stack,
        samples: site.samples.get(),
        heap,
        peak_bytes,
        at_peak_bytes,
        at_peak_uncertain,
        growth: 0,
    }
}
