//! The heap's shared total, its peak, and its history in slots that keep their highest value.

use super::session::Session;
use crate::segment::records::history_word;
use crate::segment::{Dropped, HISTORY_SLOT_NS, HISTORY_SLOTS, HeapHistory, Word};

/// The finest slot that is open now. Threads race on it freely: a stale value only sends a change
/// the slow way, or credits it to the slot before.
#[derive(Default)]
pub struct History {
    opened_cycles: Word,
    remaining_cycles: Word,
    since_start_ns: Word,
    peak: Word,
}

impl History {
    pub fn change(&self, session: &Session, bytes: i64) {
        let before = session.header().heap.live.add(bytes as u64) as i64;
        let (before, after) = (before.max(0) as u64, before.wrapping_add(bytes).max(0) as u64);
        let in_open_slot =
            session.cycles().wrapping_sub(self.opened_cycles.get()) < self.remaining_cycles.get();
        if !in_open_slot {
            self.open_slot(session);
        }
        if !in_open_slot || after > self.peak.get() {
            self.record(session, before, after);
        }
    }

    #[cold]
    fn open_slot(&self, session: &Session) {
        let now = session.anchor();
        let since_start = now.ns.saturating_sub(session.started.ns);
        let remaining = HISTORY_SLOT_NS[0] - since_start % HISTORY_SLOT_NS[0];
        self.peak.set(0);
        self.since_start_ns.set(since_start);
        self.remaining_cycles.set(session.to_cycles(remaining));
        self.opened_cycles.set(now.cycles);
    }

    fn record(&self, session: &Session, before: u64, after: u64) {
        let peak = before.max(after);
        self.peak.set(peak);
        session.header().heap.peak.raise(peak);
        let Some(history) = block(session) else { return };
        for (tier, width) in history.tiers.iter().zip(HISTORY_SLOT_NS) {
            let number = self.since_start_ns.get() / width;
            let slot = &tier[number as usize % HISTORY_SLOTS];
            if slot.peak.raise(history_word(number, peak)) < history_word(number, 0) {
                slot.before.set(history_word(number, before));
            }
        }
    }
}

/// Made at the first change, so that a program which counts no heap does not pay for it.
fn block(session: &Session) -> Option<&'static HeapHistory> {
    let (arena, offset) = (&session.arena, &session.header().heap.history);
    if offset.get() == 0 {
        match arena.block::<HeapHistory>() {
            Some(history) => drop(offset.replace(0, arena.view.offset_of(history))),
            None => arena.count_dropped(Dropped::Events, 1),
        }
    }
    arena.view.block(offset.acquire())
}
