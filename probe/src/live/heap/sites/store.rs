//! Keeps modules, sites and samples in the segment, each of them once.

use crate::live::state::heap::{SiteBlock, SiteIndex};
use crate::live::state::session::Session;
use crate::live::system::hash::mix;
use crate::live::unwind::loader::Code;
use crate::segment::{Dropped, List, Module, Sample, Samples, Site, Word};

/// Sites take at most a quarter of the segment and samples an eighth, so that totals have room.
const SITE_SHARE: u64 = 4;
const SAMPLE_SHARE: u64 = 8;

fn store(session: &Session) -> &'static SiteIndex {
    &session.tables.sites
}

fn cut(session: &Session, taken: &Word, share: u64, bytes: usize) -> Option<u64> {
    let has_room = taken.get() < session.arena.view.size() / share;
    let offset = has_room.then(|| session.arena.cut(bytes as u64))??;
    taken.add(bytes as u64);
    Some(offset)
}

/// The offset of the module's block.
pub fn module(session: &Session, code: &Code) -> Option<u64> {
    let (arena, modules) = (&session.arena, &store(session).modules);
    let (before, from) = modules.split_at((code.identity >> 40) as usize % modules.len());
    for place in from.iter().chain(before) {
        if place.acquire() == 0 {
            let module = arena.block::<Module>()?;
            code.describe(module);
            // Listed first, so that no site names a module which readers cannot find.
            arena.list(List::Modules, module);
            place.replace(0, arena.view.offset_of(module));
        }
        if arena.view.block::<Module>(place.acquire())?.identity.get() == code.identity {
            return Some(place.get());
        }
    }
    None
}

/// The site of this stack, or the one without frames if there is no room for it.
pub fn site(session: &Session, list: List, frames: &[u64]) -> Option<&'static Site> {
    find_or_create(session, list, frames).or_else(|| {
        session.arena.count_dropped(Dropped::HeapSamples, 1);
        find_or_create(session, list, &[])
    })
}

fn find_or_create(session: &Session, list: List, frames: &[u64]) -> Option<&'static Site> {
    let (view, store) = (session.arena.view, store(session));
    let hash = frames.iter().fold(list as u64, |hash, &frame| mix(hash, frame));
    let bucket = &store.sites[(hash >> 40) as usize % store.sites.len()];
    let is_it = |site: &&Site| {
        site.hash.get() == hash
            && view
                .frames(site)
                .is_some_and(|own| own.iter().map(Word::get).eq(frames.iter().copied()))
    };
    let mut fresh = None;
    loop {
        let first = bucket.acquire();
        let next = |site: &&Site| view.block::<Site>(site.same_bucket.get());
        if let Some(site) = std::iter::successors(view.block::<Site>(first), next).find(is_it) {
            return Some(site);
        }
        let site = fresh.or_else(|| create(session, hash, frames))?;
        fresh = Some(site);
        site.same_bucket.set(first);
        if bucket.replace(first, view.offset_of(site)) {
            session.arena.list(list, view.block::<SiteBlock>(view.offset_of(site))?);
            return Some(site);
        }
    }
}

fn create(session: &Session, hash: u64, frames: &[u64]) -> Option<&'static Site> {
    let share = if frames.is_empty() { 1 } else { SITE_SHARE };
    let bytes = size_of::<SiteBlock>() + size_of_val(frames);
    let view = session.arena.view;
    let site = view.block::<Site>(cut(session, &store(session).site_bytes, share, bytes)?)?;
    // The frames lie behind the stated size.
    site.link.set(0, size_of::<SiteBlock>());
    site.hash.set(hash);
    site.depth.set(frames.len() as u64);
    for (word, &frame) in view.frames(site)?.iter().zip(frames) {
        word.set(frame);
    }
    Some(site)
}

const OFFSET: u64 = u32::MAX as u64;

fn next_head(head: u64, offset: u64) -> u64 {
    (head | OFFSET).wrapping_add(1) | offset & OFFSET
}

pub fn unused_sample(session: &Session) -> Option<&'static Sample> {
    let (view, store) = (session.arena.view, store(session));
    while let head = store.unused.acquire()
        && let Some(sample) = view.block::<Sample>(head & OFFSET)
    {
        if store.unused.replace(head, next_head(head, sample.blocks.get())) {
            return Some(sample);
        }
    }
    let offset = cut(session, &store.sample_bytes, SAMPLE_SHARE, size_of::<Samples>())?;
    let block = view.block::<Samples>(offset)?;
    session.arena.list(List::Samples, block);
    let [first, others @ ..] = &block.samples;
    others.iter().rev().for_each(|sample| recycle(session, sample));
    Some(first)
}

pub fn recycle(session: &Session, sample: &Sample) {
    let (unused, offset) = (&store(session).unused, session.arena.view.offset_of(sample));
    sample.site.set(0);
    loop {
        let head = unused.get();
        sample.blocks.set(head & OFFSET);
        if unused.replace(head, next_head(head, offset)) {
            return;
        }
    }
}
