//! Records the scopes outside any tick.
//!
//! A thread records about a thousand of them a second at most. When more come, it raises the
//! length from which it records them, and the shorter ones stay on the fast path.

use crate::live::state::local::Local;
use crate::live::state::scope_stack::ScopeFrame;
use crate::live::system::errno::KeepErrno;
use crate::segment::records::LoneScope;
use crate::segment::{CycleTime, Cycles, Nanos};

const KEPT: u64 = 1024;
const BATCH: u64 = 256;
/// A batch that fills sooner than this raises the bar, and one that takes longer than
/// `SLOW_BATCH_NS` lowers it.
const QUICK_BATCH_NS: Nanos = Nanos(200_000_000);
const SLOW_BATCH_NS: Nanos = Nanos(2_000_000_000);
/// A scope this long is always recorded.
const HIGHEST_BAR_NS: Nanos = Nanos(1_000_000);

#[cold]
#[inline(never)]
pub fn record(local: &Local, frame: &ScopeFrame, cycles: Cycles) {
    // A signal handler that interrupts the probe has its scope counted, but not recorded.
    if local.is_busy() {
        return;
    }
    local.exclusively(|| {
        let (lone, arena) = (local.lone_scopes(), &local.session().arena);
        if lone.ring.get() == 0 {
            let _errno = KeepErrno::new();
            lone.ring.publish(arena.spare_ring(KEPT * (LoneScope::WORDS as u64 + 1)).unwrap_or(0));
        }
        let Some(ring) = arena.view.ring(lone.ring.get()) else {
            return set_bar(local, Cycles::MAX);
        };
        let (name, start) = (frame.series.get().name.get() as u32, frame.start());
        ring.push(&LoneScope { name, depth: frame.depth as u8, start, cycles }.pack(), &[], &[]);
        lone.written.publish(lone.written.get().wrapping_add(1));
        keep_pace(local, start.wrapping_add(cycles), cycles);
    });
}

fn keep_pace(local: &Local, now: CycleTime, cycles: Cycles) {
    let (pace, session, bar) = (&local.lone_pace, local.session(), local.tree.shortest_lone());
    if pace.count.replace(pace.count.get() + 1) == 0 {
        pace.began.set(now);
        pace.shortest.set(cycles);
    }
    pace.shortest.set(pace.shortest.get().min(cycles));
    let took = now - pace.began.get();
    if took > session.to_cycles(SLOW_BATCH_NS) {
        set_bar(local, bar / 2);
    } else if pace.count.get() < BATCH {
        return;
    } else if took < session.to_cycles(QUICK_BATCH_NS) {
        let doubled = Cycles(pace.shortest.get().0.saturating_add(1).saturating_mul(2));
        set_bar(local, doubled.min(session.to_cycles(HIGHEST_BAR_NS)));
    }
    pace.count.set(0);
}

fn set_bar(local: &Local, bar: Cycles) {
    local.lone_scopes().shortest.set(bar);
    local.tree.set_shortest_lone(bar);
}
