//! Converts the probe's durations and instants to the monitor's.

use crate::units::{BootTime, Cycles, Nanos};
use profmon_probe::segment;

macro_rules! same_unit {
    ($($name:ident),+) => {$(
        impl From<segment::$name> for $name {
            fn from(value: segment::$name) -> Self {
                Self(value.0)
            }
        }
    )+};
}

same_unit!(BootTime, Cycles, Nanos);
