//! Ticks that are inferred from outside, in programs that have no probe.

mod loops;
mod recorder;
mod servers;
