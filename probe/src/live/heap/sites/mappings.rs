//! The anonymous memory that the program has mapped by itself, by call site. Nothing is sampled.

use super::samples::on_spare_stack;
use super::{at_peak, floors, store, walk};
use crate::live::state::local::Local;
use crate::live::state::session::Session;
use crate::live::unwind::registers::Registers;
use crate::segment::{Dropped, List, SITE_FRAMES, Site, Word, clock};
use std::ops::Range;

/// The kernel allows a process 65,530 by default, and merges those that touch.
const MOST_MAPPINGS: usize = 1 << 16;
const FREE: u64 = 0;
/// A thread is changing the entry.
const BUSY: u64 = 1;

/// Each entry is a range, and the offset of its site. A forked child inherits the entries of its
/// parent's segment, so each says whose it is.
struct Entry {
    start: Word,
    end: Word,
    site: Word,
    session: Word,
}

static ENTRIES: [Entry; MOST_MAPPINGS] = [const {
    Entry { start: Word::new(), end: Word::new(), site: Word::new(), session: Word::new() }
}; MOST_MAPPINGS];
/// No entry from this index on has ever been used.
static USED: Word = Word::new();
/// How often the end of a mapping has moved to another entry.
static SPLITS: Word = Word::new();
const ATTEMPTS: usize = 16;

fn identity(session: &Session) -> u64 {
    session.started.ns.0
}

#[inline(never)]
pub fn add(local: &Local, range: Range<u64>) {
    let (registers, session) = (Registers::here(), local.session());
    on_spare_stack(local, || {
        let mut frames = [0; SITE_FRAMES];
        let depth = walk::stack(local, registers, &mut frames);
        let Some(site) = store::site(session, List::Mappings, &frames[..depth]) else { return };
        if insert(session, &range, session.arena.view.offset_of(site)) {
            prepare_change(session, site);
            site.samples.add(1);
            site.allocations.add(1);
            site.allocated.add(range.end - range.start);
            floors::note_rise(site);
            let (header, bytes) = (session.header(), range.end - range.start);
            header.mapped_peak.raise(header.mapped.add(bytes).wrapping_add(bytes));
        }
    });
}

fn prepare_change(session: &Session, site: &Site) {
    floors::enter_epoch(session, site, clock::boot_ns());
    at_peak::before_change(session, site, &session.header().mapped_peak);
}

fn insert(session: &Session, range: &Range<u64>, site: u64) -> bool {
    let mut entries = ENTRIES.iter().zip(1..);
    let Some((entry, used)) =
        entries.find(|(it, _)| it.start.get() == FREE && it.start.replace(FREE, BUSY))
    else {
        session.arena.count_dropped(Dropped::HeapSamples, 1);
        return false;
    };
    USED.raise(used);
    entry.end.set(range.end);
    entry.site.set(site);
    entry.session.set(identity(session));
    entry.start.publish(range.start);
    true
}

/// Call it before the memory is unmapped, since another thread may then get its addresses. It may
/// be any part of any mappings. Returns whether some of it was counted.
pub fn remove(session: &Session, gone: &Range<u64>) -> bool {
    let mut was_counted = false;
    // Another thread may be cutting a part from the same mapping. The search then starts again.
    for _ in 0..ATTEMPTS {
        let (splits, mut has_collided) = (SPLITS.acquire(), false);
        was_counted |= remove_found(session, gone, &mut has_collided);
        if !has_collided && SPLITS.acquire() == splits {
            return was_counted;
        }
        std::thread::yield_now();
    }
    session.arena.count_dropped(Dropped::HeapSamples, 1);
    was_counted
}

fn remove_found(session: &Session, gone: &Range<u64>, has_collided: &mut bool) -> bool {
    let mut was_counted = false;
    for entry in ENTRIES.iter().take(USED.get() as usize) {
        let start = entry.start.acquire();
        if start == FREE || start >= gone.end || entry.end.get() <= gone.start {
            continue;
        }
        if start == BUSY || !entry.start.replace(start, BUSY) {
            *has_collided |= entry.session.get() == identity(session);
            continue;
        }
        let (end, offset, is_own) =
            (entry.end.get(), entry.site.get(), entry.session.get() == identity(session));
        let has_front = is_own && start < gone.start;
        let has_back = is_own && gone.end < end && insert(session, &(gone.end..end), offset);
        SPLITS.add(has_back.into());
        entry.end.set(end.min(gone.start));
        entry.start.publish(if has_front { start } else { FREE });
        let Some(site) = session.arena.view.block::<Site>(offset).filter(|_| is_own) else {
            continue;
        };
        let bytes = if has_back { gone.end } else { end }.saturating_sub(start.max(gone.start));
        prepare_change(session, site);
        site.frees.add((!has_front && !has_back).into());
        site.freed.add(bytes);
        floors::note_fall(site);
        session.header().mapped.add(bytes.wrapping_neg());
        was_counted = true;
    }
    was_counted
}
