//! Takes a sample of an allocation, and takes it back when its block is freed.

use super::{at_peak, floors, store, walk};
use crate::live::state::local::Local;
use crate::live::state::session::{self, Session};
use crate::live::state::{sample_addresses, tls};
use crate::live::system::errno::KeepErrno;
use crate::live::system::spare_stack::SpareStack;
use crate::live::unwind::registers::Registers;
use crate::live::unwind::{loader, unwind_rule};
use crate::segment::{Dropped, List, SITE_FRAMES, Sample, Site, clock};

/// Records the allocation that the thread's sampler has found due.
#[cold]
#[inline(never)]
pub fn sample(local: &Local, address: usize, bytes: u64) {
    let registers = Registers::here();
    if !on_spare_stack(local, || record(local, registers, address, bytes)) {
        local.sampler.draw(local.allocated.get().bytes, bytes);
    }
}

/// A walk of the stack takes more room than the caller may have. False if `work` could not be run.
pub(super) fn on_spare_stack(local: &Local, work: impl FnOnce()) -> bool {
    let _errno = KeepErrno::new();
    let Some(mut stack) = local.spare_stack.take().or_else(SpareStack::new) else {
        local.count_dropped(Dropped::HeapSamples, 1);
        return false;
    };
    // A prepared thread makes no system calls.
    if local.prepared.get() {
        stack.run(work);
    } else {
        stack.run_without_signals(work);
    }
    local.spare_stack.set(Some(stack));
    true
}

fn record(local: &Local, registers: Registers, address: usize, bytes: u64) {
    let weight = local.sampler.draw(local.allocated.get().bytes, bytes);
    let session = local.session();
    let mut frames = [0; SITE_FRAMES];
    let depth = walk::stack(local, registers, &mut frames);
    let Some(site) = store::site(session, List::Sites, &frames[..depth]) else { return };
    let now_ns = clock::boot_ns();
    floors::enter_epoch(session, site, now_ns);
    at_peak::before_change(session, site, &session.header().heap.peak);
    site.samples.add(1);
    site.allocations.add(weight.blocks);
    site.allocated.add(weight.bytes);
    let Some(sample) = store::unused_sample(session) else {
        // Nobody will see its free, and it must not look like a leak.
        site.frees.add(weight.blocks);
        site.freed.add(weight.bytes);
        return session.arena.count_dropped(Dropped::HeapSamples, 1);
    };
    floors::note_rise(site);
    at_peak::add_uncertainty(session, site, weight.bytes, 1);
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
    let sample = session.arena.view.block(session.tables.sample_addresses.remove(address)?)?;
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
        let may_grow = tls::local().is_none_or(|local| !local.prepared.get());
        let offset = session.arena.view.offset_of(sample);
        if !session.tables.sample_addresses.insert(address, offset, may_grow) {
            session.arena.count_dropped(Dropped::HeapSamples, 1);
            self.release();
        }
    }

    #[cold]
    pub fn release(self) {
        self.release_for_resize().into_iter().for_each(floors::note_fall);
    }

    /// Leaves the site's floor alone, since the block lives on in another size.
    #[cold]
    pub fn release_for_resize(self) -> Option<&'static Site> {
        let Self { session, sample } = self;
        let site = session.arena.view.block::<Site>(sample.site.get());
        if let Some(site) = site {
            let now_ns = clock::boot_ns();
            floors::enter_epoch(session, site, now_ns);
            at_peak::before_change(session, site, &session.header().heap.peak);
            at_peak::add_uncertainty(session, site, sample.bytes.get(), -1);
            site.frees.add(sample.blocks.get());
            site.freed.add(sample.bytes.get());
            site.longest_life_ns.raise(now_ns - sample.born_ns.get());
        }
        store::recycle(session, sample);
        site
    }
}

/// Does now what sampling on this thread would otherwise ask of the kernel.
pub fn reserve(local: &Local) -> bool {
    let session = local.session();
    if session.settings.sample_interval == 0 {
        return sample_addresses::reserve_filter();
    }
    loader::each_loaded(|code| {
        store::module(session, code);
        unwind_rule::touch_tables(code);
    });
    let stack = local.spare_stack.take().or_else(SpareStack::new);
    let has_stack = stack.as_ref().is_some_and(SpareStack::reserve);
    local.spare_stack.set(stack);
    // A rehearsal brings in the code that a sample needs.
    walk::stack(local, Registers::here(), &mut [0; SITE_FRAMES]);
    local.sampler.draw(local.allocated.get().bytes, 1);
    has_stack
        & sample_addresses::reserve_filter()
        & session.tables.sample_addresses.reserve()
        & unwind_rule::reserve_cache()
}
