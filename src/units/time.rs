//! Durations, and the instants of each clock.
//!
//! The values come from targets and files, which may hold anything. All arithmetic therefore
//! saturates: a difference that would be negative is zero.

use profmon_probe::segment;
use rustix::time::ClockId;
use serde::{Deserialize, Serialize};
use std::ops::{Add, AddAssign, Div, Mul, Sub};
use std::time::Duration;

pub const MILLISECOND: Nanos = Nanos(1_000_000);
pub const SECOND: Nanos = Nanos(1_000_000_000);

macro_rules! unit {
    ($(#[$about:meta])* $name:ident) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(pub u64);

        impl $name {
            pub const ZERO: Self = Self(0);
            pub const MAX: Self = Self(u64::MAX);

            pub fn midpoint(self, other: Self) -> Self {
                Self(self.0.midpoint(other.0))
            }
        }
    };
}

macro_rules! duration {
    ($(#[$about:meta])* $name:ident) => {
        unit!($(#[$about])* $name);

        impl $name {
            /// Multiplication for constants, where the operator cannot be used.
            pub const fn times(self, factor: u64) -> Self {
                Self(self.0.saturating_mul(factor))
            }

            pub fn abs_diff(self, other: Self) -> Self {
                Self(self.0.abs_diff(other.0))
            }

            /// The mean of `count` durations that add up to this one.
            pub fn checked_div(self, count: u64) -> Option<Self> {
                self.0.checked_div(count).map(Self)
            }

            pub fn as_f64(self) -> f64 {
                self.0 as f64
            }

            /// This duration as a share of `whole`. A `whole` of zero counts as one unit.
            pub fn share_of(self, whole: Self) -> f64 {
                self.as_f64() / whole.0.max(1) as f64
            }
        }

        impl Add for $name {
            type Output = Self;
            fn add(self, other: Self) -> Self {
                Self(self.0.saturating_add(other.0))
            }
        }

        impl AddAssign for $name {
            fn add_assign(&mut self, other: Self) {
                *self = *self + other;
            }
        }

        impl Sub for $name {
            type Output = Self;
            fn sub(self, other: Self) -> Self {
                Self(self.0.saturating_sub(other.0))
            }
        }

        impl Mul<u64> for $name {
            type Output = Self;
            fn mul(self, factor: u64) -> Self {
                self.times(factor)
            }
        }

        impl Mul<$name> for u64 {
            type Output = $name;
            fn mul(self, duration: $name) -> $name {
                duration.times(self)
            }
        }

        impl Div<u64> for $name {
            type Output = Self;
            fn div(self, divisor: u64) -> Self {
                Self(self.0 / divisor)
            }
        }

        impl std::iter::Sum for $name {
            fn sum<I: Iterator<Item = Self>>(durations: I) -> Self {
                durations.fold(Self::ZERO, Add::add)
            }
        }
    };
}

macro_rules! instant {
    ($(#[$about:meta])* $name:ident) => {
        unit!($(#[$about])* $name);

        impl Add<Nanos> for $name {
            type Output = Self;
            fn add(self, duration: Nanos) -> Self {
                Self(self.0.saturating_add(duration.0))
            }
        }

        impl AddAssign<Nanos> for $name {
            fn add_assign(&mut self, duration: Nanos) {
                *self = *self + duration;
            }
        }

        impl Sub<Nanos> for $name {
            type Output = Self;
            fn sub(self, duration: Nanos) -> Self {
                Self(self.0.saturating_sub(duration.0))
            }
        }

        impl Sub for $name {
            type Output = Nanos;
            fn sub(self, earlier: Self) -> Nanos {
                Nanos(self.0.saturating_sub(earlier.0))
            }
        }
    };
}

duration! {
    /// A duration in nanoseconds.
    Nanos
}

duration! {
    /// A duration in counts of the target's cycle counter. Only a `Clock` converts it to `Nanos`.
    Cycles
}

instant! {
    /// An instant, in nanoseconds since the process's start. Updates and models use this clock.
    Time
}

instant! {
    /// An instant of `CLOCK_BOOTTIME`, in nanoseconds. Sources use this clock.
    BootTime
}

/// An instant, in nanoseconds since 1970. It is shown as the local time of day.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct WallTime(pub i64);

impl Nanos {
    pub fn as_secs_f64(self) -> f64 {
        self.as_f64() / SECOND.as_f64()
    }
}

impl From<Duration> for Nanos {
    fn from(duration: Duration) -> Self {
        Self(duration.as_nanos().try_into().unwrap_or(u64::MAX))
    }
}

impl From<Nanos> for Duration {
    fn from(duration: Nanos) -> Self {
        Self::from_nanos(duration.0)
    }
}

impl Time {
    /// How long the process had run at this instant.
    pub fn age(self) -> Nanos {
        self - Self::ZERO
    }
}

impl BootTime {
    pub fn now() -> Self {
        Self::ZERO + read_clock(ClockId::Boottime)
    }
}

/// The time since the clock's origin.
pub fn read_clock(clock: ClockId) -> Nanos {
    Duration::try_from(rustix::time::clock_gettime(clock)).unwrap_or_default().into()
}

impl WallTime {
    pub const EPOCH: Self = Self(0);

    pub fn now() -> Self {
        Self::EPOCH + read_clock(ClockId::Realtime)
    }
}

impl Add<Nanos> for WallTime {
    type Output = Self;
    fn add(self, duration: Nanos) -> Self {
        Self(self.0.saturating_add_unsigned(duration.0))
    }
}

impl Sub<Nanos> for WallTime {
    type Output = Self;
    fn sub(self, duration: Nanos) -> Self {
        Self(self.0.saturating_sub_unsigned(duration.0))
    }
}

impl Sub for WallTime {
    type Output = Nanos;
    fn sub(self, earlier: Self) -> Nanos {
        Nanos(if self > earlier { self.0.abs_diff(earlier.0) } else { 0 })
    }
}

/// The probe has types of its own for these units.
macro_rules! from_probe {
    ($($name:ident),+) => {$(
        impl From<segment::$name> for $name {
            fn from(value: segment::$name) -> Self {
                Self(value.0)
            }
        }
    )+};
}

from_probe!(BootTime, Cycles, Nanos);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arithmetic_saturates_at_both_ends() {
        assert_eq!((Time(5) - Time(9), Time(5) - Nanos(9)), (Nanos::ZERO, Time::ZERO));
        assert_eq!((Time(5) + Nanos::MAX, Cycles::MAX * 2), (Time::MAX, Cycles::MAX));
        assert_eq!(WallTime(i64::MAX) - WallTime(i64::MIN), Nanos::MAX);
        assert_eq!(WallTime(-1) - WallTime::EPOCH, Nanos::ZERO);
    }
}
