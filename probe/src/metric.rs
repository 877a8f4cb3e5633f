//! Counters and gauges.

use crate::value::{GaugeValue, Number, Unit};
use crate::{Name, live};

/// A total that only grows, made by [`counter!`](crate::counter). Each thread adds to its own cell.
#[derive(Clone, Copy, Debug)]
pub struct Counter(Name, Unit);

impl Counter {
    /// Adds to the total, which stops at `u64::MAX`. The monitor says when it has.
    #[inline]
    pub fn add(self, amount: u64) {
        live::add_to_counter(self.0, self.1, amount);
    }
}

/// The counter of this name.
#[inline]
pub fn counter(name: Name, unit: Unit) -> Counter {
    Counter(name, unit)
}

/// A value that all threads share, made by [`gauge!`](crate::gauge).
///
/// It is an exact `i64` until it is given a float, and again once it is set to an integer.
#[derive(Clone, Copy, Debug)]
pub struct Gauge(Name, Unit);

impl Gauge {
    /// Replaces the value.
    #[inline]
    pub fn set(self, value: impl GaugeValue) {
        live::set_gauge(self.0, self.1, value.number());
    }

    /// Adds to the value. Integers wrap.
    #[inline]
    pub fn add(self, amount: impl GaugeValue) {
        live::add_to_gauge(self.0, self.1, amount.number());
    }

    /// Subtracts from the value. Integers wrap.
    #[inline]
    pub fn sub(self, amount: impl GaugeValue) {
        let negated = match amount.number() {
            Number::Integer(amount) => Number::Integer(amount.wrapping_neg()),
            Number::Float(amount) => Number::Float(-amount),
        };
        live::add_to_gauge(self.0, self.1, negated);
    }
}

/// The gauge of this name.
#[inline]
pub fn gauge(name: Name, unit: Unit) -> Gauge {
    Gauge(name, unit)
}
