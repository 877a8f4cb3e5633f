//! Counters and gauges. Each thread has its own block for a counter, and all threads share a gauge.

use crate::live::durations::series;
use crate::live::lifecycle::first_use;
use crate::live::names;
use crate::live::state::session::{self, Session};
use crate::live::state::table::Table;
use crate::live::state::tls;
use crate::segment::{
    CounterBlock, Dropped, Extension, GaugeBlock, GaugeFloat, Link, List, Listed, Word, blocks,
    gauge,
};
use crate::value::Number;
use crate::{Name, Unit};

#[inline]
pub fn add_to_counter(name: Name, unit: Unit, amount: u64) {
    if !session::recording() {
        return;
    }
    match tls::slot().local.get().and_then(|local| local.counters.of(name.0.cached_id()).get()) {
        Some(counter) => counter.total.bump_saturating(amount),
        None => add_slowly(name, unit, amount),
    }
}

#[cold]
fn add_slowly(name: Name, unit: Unit, amount: u64) {
    let describe = |counter: &'static CounterBlock, id: u32| {
        counter.name.set(id.into());
        counter.unit.set(unit as u64);
    };
    let own = first_use::local().and_then(|local| {
        series::find_or_create(local, &local.counters, name, List::Counters, describe)
    });
    if let Some(counter) = own {
        counter.total.bump_saturating(amount);
    } else if let Some(session) = session::existing()
        && let Some(counter) =
            shared(session, &session.tables.counters, name, List::Counters, describe)
    {
        counter.total.add_saturating(amount);
    }
}

/// The block of `name` that all threads share, made at first use.
#[inline]
fn shared<T: Listed>(
    session: &Session,
    table: &Table<Word>,
    name: Name,
    list: List,
    describe: impl FnOnce(&'static T, u32),
) -> Option<&'static T> {
    let arena = &session.arena;
    let find = |id| arena.view.block::<T>(table.of(id).acquire());
    find(name.0.cached_id()).or_else(|| {
        let id = names::id(session, name);
        if find(id).is_none()
            && let Some(block) = arena.block::<T>()
        {
            describe(block, id);
            if table.of(id).replace(0, arena.view.offset_of(block)) {
                arena.list(list, block);
            }
        }
        find(id).or_else(|| {
            arena.count_dropped(Dropped::Events, 1);
            None
        })
    })
}

blocks! {
    Gauge {
        shared: GaugeBlock,
        float: GaugeFloat,
    }
}

impl Listed for Gauge {
    fn link(&self) -> &Link {
        self.shared.link()
    }
}

const _: () = assert!(std::mem::offset_of!(Gauge, float) == GaugeFloat::OFFSET);

fn gauge_of(name: Name, unit: Unit) -> Option<&'static Gauge> {
    let session = first_use::session()?;
    shared(session, &session.tables.gauges, name, List::Gauges, |gauge: &Gauge, id| {
        gauge.shared.name.set(id.into());
        gauge.shared.unit.set(unit as u64);
    })
}

#[inline]
pub fn set_gauge(name: Name, unit: Unit, value: Number) {
    if session::recording()
        && let Some(Gauge { shared, float }) = gauge_of(name, unit)
    {
        match value {
            Number::Integer(value) => gauge::set_integer(shared, value),
            Number::Float(value) => gauge::set_float(shared, float, value),
        }
    }
}

#[inline]
pub fn add_to_gauge(name: Name, unit: Unit, amount: Number) {
    if session::recording()
        && let Some(Gauge { shared, float }) = gauge_of(name, unit)
    {
        match amount {
            Number::Integer(amount) => gauge::add_integer(shared, float, amount),
            Number::Float(amount) => gauge::add_float(shared, float, amount),
        }
    }
}
