//! Counters and gauges.

use crate::{Name, live};

/// What a counter or gauge counts. A name keeps the first unit it is given.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Unit {
    /// Plain numbers.
    #[default]
    Count = 0,
    /// Bytes.
    Bytes = 1,
    /// Nanoseconds that something was busy. The rate shows as load in percent.
    BusyNanos = 2,
}

/// A total that only grows, made by [`counter!`](crate::counter). Each thread adds to its own cell.
#[derive(Clone, Copy, Debug)]
pub struct Counter(Name, Unit);

impl Counter {
    /// Adds to the total, which wraps at 2⁶⁴.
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

/// The numbers that a gauge takes: integers of up to 64 bits, `f32` and `f64`. Unsigned values
/// above `i64::MAX` count as `i64::MAX`.
pub trait GaugeValue: sealed::ToNumber {}

pub(crate) use sealed::Number;

mod sealed {
    #[derive(Clone, Copy)]
    pub enum Number {
        Integer(i64),
        Float(f64),
    }

    pub trait ToNumber {
        fn number(self) -> Number;
    }
}

macro_rules! gauge_values {
    ($($kind:ty),+ => $convert:expr) => {$(
        impl GaugeValue for $kind {}
        impl sealed::ToNumber for $kind {
            #[inline]
            fn number(self) -> Number {
                $convert(self)
            }
        }
    )+};
}

gauge_values!(i8, i16, i32, u8, u16, u32 => |value| Number::Integer(i64::from(value)));
gauge_values!(isize, u64, usize => |value| Number::Integer(i64::try_from(value).unwrap_or(i64::MAX)));
gauge_values!(i64 => Number::Integer);
gauge_values!(f32 => |value| Number::Float(f64::from(value)));
gauge_values!(f64 => Number::Float);
