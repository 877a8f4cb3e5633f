//! Keeps the intervals that someone will ask about: the slowest, the slowest of each hour, the
//! latest unusual ones, and those that held their thread longest.

use super::retention::{HOUR_NS, smallest, write_record};
use super::tick::{UNUSUAL_MARGIN_NS, follow_usual};
use crate::live::names;
use crate::live::state::interval::IntervalState;
use crate::live::state::local::Local;
use crate::segment::request::{Head, MOST_SPANS, Span, pack_text};
use crate::segment::{BootTime, Cycles, Dropped, Nanos, Word, kept};
use std::ops::Range;

/// A shorter poll holds nobody up.
const SHORTEST_NOTABLE_POLL_NS: Nanos = Nanos(1_000_000);

/// What a request has besides its own span.
#[derive(Clone, Copy, Default)]
pub struct Details<'a> {
    pub children: &'a [Span],
    pub children_left_out: u32,
    pub fields: &'a [u8],
}

/// The caller holds the thread exclusively.
#[inline]
pub fn consider(local: &Local, state: &IntervalState, own: Span, details: Details<'_>) {
    let usual = state.usual.get();
    let is_unusual = usual != Cycles::ZERO && own.cycles > usual * 3 + state.unusual_margin.get();
    if is_unusual
        || own.cycles > state.notable.get()
        || own.polls.longest.cycles > state.notable_poll.get()
        || own.start > state.hour_ends.get()
    {
        keep(local, state, own, details, is_unusual);
    }
    follow_usual(&state.usual, own.cycles);
}

#[cold]
#[inline(never)]
fn keep(local: &Local, state: &IntervalState, own: Span, details: Details<'_>, is_unusual: bool) {
    let session = local.session();
    if own.start > state.hour_ends.get() {
        turn_hour(local, state, own.cycles);
    }
    let mut spans = [[0; Span::WORDS]; MOST_SPANS];
    let own = Span { name: state.shared.series.name.get() as u32, ..own };
    let mut count = 0;
    for (words, span) in spans.iter_mut().zip([&own].into_iter().chain(details.children)) {
        // A child that was never entered has not put its name into the segment.
        names::publish(session, span.name);
        (*words, count) = (span.pack(), count + 1);
    }
    let since_start = session.cycles() - own.start;
    let head = Head {
        number: state.kept.written.get().wrapping_add(1),
        start_ns: BootTime(
            crate::segment::clock::boot_ns()
                .0
                .saturating_sub((since_start.as_f64() * session.ns_per_cycle()) as u64),
        ),
        spans: count as u16,
        spans_left_out: details.children_left_out,
    };
    let (packed, text) = (head.pack(), pack_text(details.fields));
    let text = text.get(..details.fields.len().div_ceil(8)).unwrap_or(&text);
    let write = |slot: usize| {
        write_record(local, &state.kept.kept[slot], [&packed, spans[..count].as_flattened(), text])
    };
    let in_turn =
        |slots: Range<usize>, turn: u64| write(slots.start + (turn % slots.len() as u64) as usize);
    let by_size = |first_slot: usize, sizes: &[Word<Cycles>], size: Cycles| {
        let (slot, least) = smallest(sizes);
        size <= least || {
            sizes[slot].set(size);
            write(first_slot + slot)
        }
    };
    let mut has_room = by_size(kept::SLOWEST.start, &state.slowest, own.cycles);
    if own.polls.longest.cycles > state.notable_poll.get() {
        has_room &=
            by_size(kept::LONGEST_POLLS.start, &state.longest_polls, own.polls.longest.cycles);
    }
    if is_unusual {
        has_room &= in_turn(kept::UNUSUAL_INTERVALS, state.unusual_count.get());
        state.unusual_count.bump(1);
    }
    if own.cycles > state.hour_max.get() {
        has_room &= in_turn(kept::HOURLY, state.hour.get());
        state.hour_max.set(own.cycles);
    }
    state.kept.written.publish(head.number);
    state.notable.set(state.hour_max.get().min(smallest(&state.slowest).1));
    state
        .notable_poll
        .set(smallest(&state.longest_polls).1.max(session.to_cycles(SHORTEST_NOTABLE_POLL_NS)));
    if !has_room {
        local.count_dropped(Dropped::Requests, 1);
    }
}

/// It also runs for a block's first interval.
fn turn_hour(local: &Local, state: &IntervalState, cycles: Cycles) {
    let (session, now) = (local.session(), local.session().anchor());
    let since_start_ns = (now.ns - session.started.ns).0;
    if state.hour.get() != since_start_ns / HOUR_NS {
        state.hour.set(since_start_ns / HOUR_NS);
        state.hour_max.set(Cycles::ZERO);
    }
    state
        .hour_ends
        .set(now.cycles.wrapping_add(session.to_cycles(Nanos(HOUR_NS - since_start_ns % HOUR_NS))));
    state.unusual_margin.set(session.to_cycles(UNUSUAL_MARGIN_NS));
    state
        .notable_poll
        .set(state.notable_poll.get().max(session.to_cycles(SHORTEST_NOTABLE_POLL_NS)));
    if state.usual.get() == Cycles::ZERO {
        state.usual.set(cycles);
    }
}
