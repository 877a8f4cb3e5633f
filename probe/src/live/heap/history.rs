//! The heap's shared total, its peak, and its history in slots that keep their highest value.

use crate::live::state::session::Session;
use crate::segment::records::history_word;
use crate::segment::{
    Dropped, HISTORY_DEFERRED, HISTORY_SLOT_NS, HISTORY_SLOTS, HeapHistory, Nanos,
};

pub fn change(session: &Session, bytes: i64) {
    let before = session.header().heap.live.add(bytes as u64) as i64;
    let (before, after) = (before.max(0) as u64, before.wrapping_add(bytes).max(0) as u64);
    let in_open_slot = session.cycles().wrapping_since(session.history.opened_cycles.get())
        < session.history.remaining_cycles.get();
    if !in_open_slot {
        open_slot(session);
    }
    if !in_open_slot || after > session.history.peak.get() {
        record(session, before, after);
    }
}

#[cold]
fn open_slot(session: &Session) {
    let now = session.anchor();
    let since_start = now.ns - session.started.ns;
    let remaining = Nanos(HISTORY_SLOT_NS[0] - since_start.0 % HISTORY_SLOT_NS[0]);
    session.history.peak.set(0);
    session.history.since_start_ns.set(since_start);
    session.history.remaining_cycles.set(session.to_cycles(remaining));
    session.history.opened_cycles.set(now.cycles);
}

fn record(session: &Session, before: u64, after: u64) {
    let peak = before.max(after);
    session.history.peak.set(peak);
    let earlier_peak = session.header().heap.peak.raise(peak);
    if earlier_peak < peak {
        session.header().peak_since_start_ns.set(session.history.since_start_ns.get());
    }
    if let Some(history) = block(session, earlier_peak) {
        note(history, session.history.since_start_ns.get(), before, peak);
    }
}

fn note(history: &HeapHistory, since_start_ns: Nanos, before: u64, peak: u64) {
    for (tier, width) in history.tiers.iter().zip(HISTORY_SLOT_NS) {
        let number = since_start_ns.0 / width;
        let slot = &tier[number as usize % HISTORY_SLOTS];
        if slot.peak.raise(history_word(number, peak)) < history_word(number, 0) {
            slot.before.set(history_word(number, before));
        }
    }
}

/// The block is most of a small segment. It is made at the first change after the first slot, so
/// neither a short process nor one that counts no heap pays for it. Until then, the heap's peak is
/// the first slot's.
fn block(session: &Session, earlier_peak: u64) -> Option<&'static HeapHistory> {
    let (arena, offset) = (&session.arena, &session.header().heap.history);
    let found = offset.get();
    if found <= HISTORY_DEFERRED {
        if session.history.since_start_ns.get().0 < HISTORY_SLOT_NS[0] {
            offset.replace(0, HISTORY_DEFERRED);
        } else if let Some(history) = arena.block::<HeapHistory>() {
            if found == HISTORY_DEFERRED {
                note(history, Nanos(0), 0, earlier_peak);
            }
            offset.replace(found, arena.view.offset_of(history));
        } else {
            offset.replace(found, 0);
            arena.count_dropped(Dropped::Events, 1);
        }
    }
    arena.view.block(offset.acquire())
}
