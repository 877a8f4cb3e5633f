//! Intervals: durations that belong to no stack.

use crate::Name;
use crate::live::durations::kept_intervals::{self, Details};
use crate::live::durations::series;
use crate::live::lifecycle::first_use;
use crate::live::state::local::Local;
use crate::live::state::session::{self, Session};
use crate::segment::request::Span;
use crate::segment::{CycleTime, Cycles, List, Value, Word};

#[inline]
pub fn begin_interval() -> u64 {
    if session::recording() {
        first_use::session().map_or(0, |session| session.cycles().0)
    } else {
        0
    }
}

#[inline]
pub fn end_interval(name: Name, start: u64, elements: u64) {
    if start != 0 {
        end(name, CycleTime(start), elements);
    }
}

fn end(name: Name, start: CycleTime, elements: u64) {
    let Some(now) = first_use::session().map(Session::cycles) else { return };
    let Some(local) = first_use::local_for_event() else { return };
    record(
        local,
        name,
        Span::plain(start, series::elapsed(local, start, now)),
        elements,
        Details::default(),
    );
}

/// Counts an interval that the program has timed by itself.
#[cfg(feature = "metrics")]
pub fn add_interval(name: Name, ns: u64) {
    if let Some(local) = first_use::local_for_event() {
        let cycles = local.session().to_cycles(crate::segment::Nanos(ns));
        let start = CycleTime(local.session().cycles().0.saturating_sub(cycles.0));
        record(local, name, Span::plain(start, cycles), 0, Details::default());
    }
}

#[inline]
pub fn record(local: &Local, name: Name, own: Span, elements: u64, details: Details<'_>) {
    let found = series::of_name(local, &local.intervals, name, List::Intervals, |state| {
        &state.shared.series
    });
    let Some(state) = found else { return };
    let (block, cycles) = (&state.shared, own.cycles);
    local.exclusively(|| {
        add_saturating(&block.series.total, cycles);
        if elements > 0 {
            let per_thousand = u128::from(cycles.0) * 1000 / u128::from(elements);
            let per_thousand = u64::try_from(per_thousand).unwrap_or(u64::MAX);
            let magnitude = &block.magnitudes[(per_thousand | 1).ilog2() as usize];
            magnitude.count.bump(1);
            add_saturating(&magnitude.cycles, cycles);
            add_saturating(&magnitude.elements, elements);
            add_saturating(&block.elements, elements);
            series::record(local, &block.per_element, Cycles(per_thousand));
        }
        kept_intervals::consider(local, state, own, details);
        series::record(local, &block.series.histogram, cycles);
    });
}

fn add_saturating<T: Value>(word: &Word<T>, amount: T) {
    word.set(T::from_bits(word.get().to_bits().saturating_add(amount.to_bits())));
}
