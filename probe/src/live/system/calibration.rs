//! Finds the rate of the cycle counter, and refines it as time passes.

use crate::segment::{BootTime, Clock, CycleTime, Cycles, Nanos, Word, clock};

/// One moment on both clocks.
#[derive(Clone, Copy, Debug)]
pub struct Anchor {
    pub cycles: CycleTime,
    pub ns: BootTime,
}

/// Which `clock` kind this machine supports.
pub fn trusted_kind() -> u64 {
    if cfg!(target_arch = "aarch64") {
        return clock::GENERIC_TIMER;
    }
    // The kernel takes the counter off this list when it finds it unsteady. It may still prefer
    // another source, as it does in many virtual machines.
    let path = "/sys/devices/system/clocksource/clocksource0/available_clocksource";
    match std::fs::read_to_string(path) {
        Ok(sources) if !sources.split_whitespace().any(|source| source == "tsc") => {
            clock::MONOTONIC
        }
        _ => clock::TIME_STAMP_COUNTER,
    }
}

#[inline]
pub fn cycles(kind: u64) -> CycleTime {
    if kind == clock::MONOTONIC { CycleTime(clock::boot_ns().0) } else { clock::counter() }
}

/// Reads both clocks three times and keeps the closest pair, since an interrupt may fall between
/// two readings.
pub fn anchor(kind: u64) -> Anchor {
    let attempt = || {
        let (before, ns, after) = (cycles(kind), clock::boot_ns(), cycles(kind));
        let spread = after.wrapping_since(before);
        (spread, Anchor { cycles: before.wrapping_add(spread / 2), ns })
    };
    let tighter = |a: (Cycles, Anchor), b: (Cycles, Anchor)| if b.0 < a.0 { b } else { a };
    tighter(tighter(attempt(), attempt()), attempt()).1
}

/// The stretch of time that the rate is measured over.
#[derive(Default)]
pub struct Calibration {
    /// 1 while a thread refines. Others do not wait for it.
    refining: Word,
    base_cycles: Word<CycleTime>,
    base_ns: Word<BootTime>,
    /// How long the stretch was that gave the present rate.
    measured_ns: Word<Nanos>,
}

impl Calibration {
    pub fn new(shared: &Clock, first: Anchor, second: Anchor) -> Self {
        let calibration = Self::default();
        calibration.base_cycles.set(first.cycles);
        calibration.base_ns.set(first.ns);
        shared.ns_per_cycle.set(1_f64.to_bits());
        calibration.measure(shared, second);
        calibration
    }

    pub fn refine(&self, shared: &Clock, now: Anchor) {
        if shared.anchor_ns.get() >= now.ns || !self.refining.replace(0, 1) {
            return;
        }
        let elapsed = (now.ns - shared.anchor_ns.get()).as_f64();
        let counted =
            now.cycles.wrapping_since(shared.anchor_cycles.get()).as_f64() * ns_per_cycle(shared);
        // If either clock has jumped, as at a suspend, the measurement starts again from here. A rate
        // that was measured over a short time is rough, so the tolerance is wider for it.
        let tolerance = 0.002 + 10_000.0 / self.measured_ns.get().as_f64();
        if (counted - elapsed).abs() > elapsed * tolerance + 10_000.0 {
            self.base_cycles.set(now.cycles);
            self.base_ns.set(now.ns);
        }
        self.measure(shared, now);
        self.refining.publish(0);
    }

    fn measure(&self, shared: &Clock, now: Anchor) {
        let (ns, cycles) = (now.ns - self.base_ns.get(), now.cycles - self.base_cycles.get());
        let long_enough = ns > self.measured_ns.get().min(Nanos(1_000_000_000));
        if long_enough && cycles > Cycles::ZERO && shared.kind.get() != clock::MONOTONIC {
            shared.ns_per_cycle.set((ns.as_f64() / cycles.as_f64()).to_bits());
            self.measured_ns.set(ns);
        }
        shared.anchor_cycles.set(now.cycles);
        shared.anchor_ns.set(now.ns);
    }
}

pub fn ns_per_cycle(shared: &Clock) -> f64 {
    f64::from_bits(shared.ns_per_cycle.get())
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: u64 = 1_000_000_000;

    /// The rate after a start at 2 cycles a nanosecond and then these anchors.
    fn rate_after(anchors: &[(u64, u64)]) -> f64 {
        let anchor = |cycles, ns| Anchor { cycles: CycleTime(cycles), ns: BootTime(ns) };
        let [kind, ns_per_cycle, wall_offset_ns] = <[Word; 3]>::default();
        let (anchor_cycles, anchor_ns) = Default::default();
        let shared = Clock { kind, ns_per_cycle, anchor_cycles, anchor_ns, wall_offset_ns };
        let calibration = Calibration::new(&shared, anchor(0, 0), anchor(400_200, 200_000));
        for &(cycles, ns) in anchors {
            calibration.refine(&shared, anchor(cycles, ns));
        }
        1.0 / super::ns_per_cycle(&shared)
    }

    #[test]
    fn a_rough_first_rate_is_refined() {
        assert!((rate_after(&[]) - 2.001).abs() < 1e-9);
        assert!((rate_after(&[(2 * SECOND, SECOND)]) - 2.0).abs() < 1e-9);
    }

    #[test]
    fn a_jump_or_restart_of_the_counter_does_not_bend_the_rate() {
        for jumped in [7204 * SECOND, 0] {
            let steady = (2 * SECOND, SECOND);
            assert!((rate_after(&[steady, (jumped, 2 * SECOND)]) - 2.0).abs() < 1e-9);
            let later = (jumped + 20 * SECOND, 12 * SECOND);
            assert!((rate_after(&[steady, (jumped, 2 * SECOND), later]) - 2.0).abs() < 1e-9);
        }
    }

    #[test]
    fn drift_is_followed() {
        let drifted = (2_000_160 * SECOND / 1000, 1000 * SECOND);
        assert!((rate_after(&[(2 * SECOND, SECOND), drifted]) - 2.000_16).abs() < 1e-9);
    }
}
