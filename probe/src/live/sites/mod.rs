//! Samples the call sites that allocate, and takes a sample back when its block is freed.
//!
//! Nothing here allocates or takes a lock, so it may run in any `malloc`, on any thread. A forked
//! child starts without samples.

mod addresses;
mod level;
mod loader;
mod rule;
mod sampler;
mod store;
mod walk;

pub use addresses::may_be_sampled;
pub use loader::{meet_loader, touch_own_code};
pub use sampler::Sampler;

use super::local::Local;
use super::pages::KeepErrno;
use super::session::{self, Session};
use crate::segment::{Dropped, SITE_FRAMES, Sample, Site, clock};
use addresses::Addresses;
use store::Store;
use walk::Registers;

/// What a session keeps to itself about sites. All zeros is its first value.
pub struct Sites {
    addresses: Addresses,
    store: Store,
}

/// Records the allocation that the thread's sampler has found due.
#[cold]
#[inline(never)]
pub fn sample(local: &Local, address: usize, bytes: u64) {
    let _errno = KeepErrno::new();
    let weight = local.sampler.draw(local, bytes);
    let session = local.session();
    let mut frames = [0; SITE_FRAMES];
    let depth = walk::stack(local, Registers::here(), &mut frames);
    let Some(site) = store::site(session, &frames[..depth]) else { return };
    let now_ns = clock::boot_ns();
    level::enter_epoch(session, site, now_ns);
    site.samples.add(1);
    site.allocations.add(weight.blocks);
    site.allocated.add(weight.bytes);
    let Some(sample) = store::unused_sample(session) else {
        // Nobody will see its free, and it must not look like a leak.
        site.frees.add(weight.blocks);
        site.freed.add(weight.bytes);
        return session.arena.count_dropped(Dropped::HeapSamples, 1);
    };
    level::note_rise(site);
    sample.born_ns.set(now_ns);
    sample.bytes.set(weight.bytes);
    sample.blocks.set(weight.blocks);
    sample.site.publish(session.arena.view.offset_of(site));
    Detached { session, sample }.attach(address);
}

/// A live sample that no address leads to.
pub struct Detached {
    session: &'static Session,
    sample: &'static Sample,
}

#[cold]
#[inline(never)]
pub fn detach(address: usize) -> Option<Detached> {
    let session = session::existing()?;
    let sample = session.arena.view.block(session.tables.sites.addresses.remove(address)?)?;
    Some(Detached { session, sample })
}

#[cold]
#[inline(never)]
pub fn take_back(address: usize) {
    if let Some(sample) = detach(address) {
        sample.release();
    }
}

impl Detached {
    #[cold]
    pub fn attach(self, address: usize) {
        let Self { session, sample } = self;
        let may_grow = super::local::existing().is_none_or(|local| !local.prepared.get());
        let offset = session.arena.view.offset_of(sample);
        if !session.tables.sites.addresses.insert(address, offset, may_grow) {
            session.arena.count_dropped(Dropped::HeapSamples, 1);
            self.release();
        }
    }

    #[cold]
    pub fn release(self) {
        self.release_for_resize().into_iter().for_each(level::note_fall);
    }

    /// Leaves the site's floor alone, since the block lives on in another size.
    #[cold]
    pub fn release_for_resize(self) -> Option<&'static Site> {
        let Self { session, sample } = self;
        let site = session.arena.view.block::<Site>(sample.site.get());
        if let Some(site) = site {
            let now_ns = clock::boot_ns();
            level::enter_epoch(session, site, now_ns);
            site.frees.add(sample.blocks.get());
            site.freed.add(sample.bytes.get());
            site.longest_life_ns.raise(now_ns.saturating_sub(sample.born_ns.get()));
        }
        store::recycle(session, sample);
        site
    }
}

/// Does now what sampling on this thread would otherwise ask of the kernel.
pub fn reserve(local: &Local) -> bool {
    let session = local.session();
    if session.settings.sample_interval == 0 {
        return addresses::reserve_filter();
    }
    loader::each_loaded(|code| {
        store::module(session, code);
        code.touch_unwind_tables();
    });
    // A rehearsal brings in the code and the stack that a sample needs.
    walk::stack(local, Registers::here(), &mut [0; SITE_FRAMES]);
    local.sampler.draw(local, 1);
    addresses::reserve_filter() & session.tables.sites.addresses.reserve() & rule::reserve_cache()
}

/// One step of a hash whose high bits are good.
fn mix(hash: u64, word: u64) -> u64 {
    (hash.rotate_left(26) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}
