//! Durations, and the instants of the two clocks.
//!
//! Each is one word, and costs no more than a plain `u64`. The operators saturate, so the probe
//! cannot panic on a clock that misbehaves.

use super::word::Value;
use std::ops::{Add, Div, Mul, Sub};

macro_rules! units {
    ($($(#[$about:meta])* $name:ident)+) => {$(
        $(#[$about])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
        #[repr(transparent)]
        pub struct $name(pub u64);

        impl $name {
            pub const ZERO: Self = Self(0);
            pub const MAX: Self = Self(u64::MAX);
        }

        impl Value for $name {
            #[inline(always)]
            fn from_bits(bits: u64) -> Self {
                Self(bits)
            }

            #[inline(always)]
            fn to_bits(self) -> u64 {
                self.0
            }
        }
    )+};
}

units! {
    /// A duration in counts of the cycle counter.
    Cycles
    /// A duration in nanoseconds.
    Nanos
    /// An instant: one reading of the cycle counter.
    CycleTime
    /// An instant of `CLOCK_BOOTTIME`, in nanoseconds.
    BootTime
}

macro_rules! operator {
    ($kind:ident::$method:ident($left:ty, $right:ty) -> $result:ident, $with:ident) => {
        impl $kind<$right> for $left {
            type Output = $result;
            #[inline(always)]
            fn $method(self, other: $right) -> $result {
                $result(self.0.$with(other.to_bits()))
            }
        }
    };
}

macro_rules! clock {
    ($instant:ident, $duration:ident) => {
        operator!(Add::add($duration, $duration) -> $duration, saturating_add);
        operator!(Sub::sub($duration, $duration) -> $duration, saturating_sub);
        operator!(Mul::mul($duration, u64) -> $duration, saturating_mul);
        operator!(Div::div($duration, u64) -> $duration, saturating_div);
        operator!(Add::add($instant, $duration) -> $instant, saturating_add);
        operator!(Sub::sub($instant, $instant) -> $duration, saturating_sub);

        impl $duration {
            #[inline]
            pub fn as_f64(self) -> f64 {
                self.0 as f64
            }

            /// For the fast paths, where a sum that takes centuries to wrap needs no check.
            #[inline(always)]
            #[must_use]
            pub fn wrapping_add(self, other: Self) -> Self {
                Self(self.0.wrapping_add(other.0))
            }
        }
    };
}

clock!(CycleTime, Cycles);
clock!(BootTime, Nanos);

impl CycleTime {
    /// The time since `earlier`. If the counter has stepped back, the result is huge, which sends a
    /// fast path to its slow one without a check of its own.
    #[inline(always)]
    pub fn wrapping_since(self, earlier: Self) -> Cycles {
        Cycles(self.0.wrapping_sub(earlier.0))
    }

    /// Undoes `wrapping_since`.
    #[inline(always)]
    #[must_use]
    pub fn wrapping_add(self, duration: Cycles) -> Self {
        Self(self.0.wrapping_add(duration.0))
    }
}
