//! The rate of the target's cycle counter, and a moment that places its readings in time.

use crate::source::pending_update::PendingUpdate;
use profmon_probe::segment::{CycleTime, Header, clock};
use profmon_units::{BootTime, MILLISECOND};
use profmon_update::{Clock, ClockKind};

/// One moment on the cycle counter and on `CLOCK_BOOTTIME`.
#[derive(Clone, Copy)]
pub struct Anchor {
    pub cycles: CycleTime,
    pub ns: BootTime,
}

impl Anchor {
    /// Being preempted between the two readings would shift every scope, so the closest of three pairs counts.
    fn now() -> Self {
        let attempt = || {
            let (cycles, ns) = (clock::counter(), BootTime::now());
            (clock::counter().wrapping_since(cycles), Self { cycles, ns })
        };
        let closer = |one: (_, Self), other: (_, Self)| if other.0 < one.0 { other } else { one };
        closer(closer(attempt(), attempt()), attempt()).1
    }
}

/// `is_current` says that the target runs on this machine now, so our own clocks are its clocks.
pub fn read(header: &Header, out: &PendingUpdate, is_current: bool) -> (Clock, Anchor) {
    let kind = match header.clock.kind.get() {
        clock::TIME_STAMP_COUNTER => ClockKind::TimeStampCounter,
        clock::GENERIC_TIMER => ClockKind::GenericTimer,
        _ => ClockKind::Monotonic,
    };
    let rate = f64::from_bits(header.clock.ns_per_cycle.get());
    let mut ns_per_cycle = if (1e-3..1e6).contains(&rate) { rate } else { 1.0 };
    let mut anchor = Anchor {
        cycles: header.clock.anchor_cycles.get(),
        ns: header.clock.anchor_ns.get().into(),
    };
    if is_current && kind != ClockKind::Monotonic {
        let now = Anchor::now();
        let (probes_ns, own_ns) =
            (anchor.ns - BootTime::from(header.started_ns.get()), now.ns - anchor.ns);
        let own_rate = own_ns.as_f64() / now.cycles.wrapping_since(anchor.cycles).as_f64();
        // A probe that has only seen scopes has had little time to measure the rate. A rate that
        // differs much comes from a jump of the counter.
        if probes_ns < 100 * MILLISECOND
            && own_ns > 100 * MILLISECOND
            && (own_rate / ns_per_cycle - 1.0).abs() < 0.005
        {
            ns_per_cycle = own_rate;
        }
        anchor = now;
    }
    let wall_offset_us = out.wall_offset_us(header.clock.wall_offset_ns.get());
    let scope_overhead = header.scope_overhead.get().into();
    (Clock { kind, ns_per_cycle, wall_offset_us, scope_overhead }, anchor)
}
