//! The values and units of counters and gauges.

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
