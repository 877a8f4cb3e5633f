//! Records one thread's context switches, as long as that costs the thread little.

use super::perf::{Event, Kind, Record, Ring, Subject, Switch, affordable_ring_bytes};
use super::quota::{Quota, Share};
use super::timeline::{Change, Timeline};
use crate::units::{BootTime, MILLISECOND, Nanos, SECOND};
use std::sync::LazyLock;

const RING_BYTES: usize = 32 << 10;
/// The two records of a sleep cost the thread about 1 µs, so this is 0.5% of its time. In a nested
/// virtual machine they cost up to five times as much.
const MOST_SLEEPS_A_SECOND: f64 = 5000.0;
const RATE_WINDOW: Nanos = MILLISECOND.times(100);

/// Half of the memory that the user may lock is left for samples.
static RINGS: LazyLock<Quota> = LazyLock::new(|| {
    let each = RING_BYTES + rustix::param::page_size();
    Quota::new((affordable_ring_bytes() / 2 / each as u64) as usize)
});

pub struct Switches {
    ring: Ring,
    _share: Share,
    is_enabled: bool,
    /// A moment, and how many time slices the thread had had by then.
    counted: Option<(BootTime, u64)>,
    /// Lately.
    pub sleeps_a_second: f64,
    pub lost: u64,
}

impl Switches {
    pub fn open(tid: u32) -> Option<Self> {
        let share = RINGS.take()?;
        let event = Event::open(Kind::Switches, Subject::Thread(tid), 0, false).ok()?;
        let ring = Ring::new(event, RING_BYTES).ok()?;
        Some(Self {
            ring,
            _share: share,
            is_enabled: false,
            counted: None,
            sleeps_a_second: 0.0,
            lost: 0,
        })
    }

    pub fn is_enabled(&self) -> bool {
        self.is_enabled
    }

    pub fn is_too_costly(&self) -> bool {
        self.sleeps_a_second > MOST_SLEEPS_A_SECOND
    }

    pub fn count_slices(&mut self, now: BootTime, slices: u64) {
        let (since, before) = *self.counted.get_or_insert((now, slices));
        if now - since >= RATE_WINDOW {
            self.sleeps_a_second =
                slices.saturating_sub(before) as f64 * SECOND.share_of(now - since);
            self.counted = Some((now, slices));
        }
    }

    pub fn set_enabled(&mut self, is_enabled: bool, timeline: &mut Timeline) {
        if std::mem::replace(&mut self.is_enabled, is_enabled) == is_enabled {
            return;
        }
        let before = BootTime::now();
        self.ring.event.set_enabled(is_enabled);
        if is_enabled {
            timeline.add_change(before, Change::RecordingBegins);
        } else {
            self.drain(timeline);
            timeline.add_change(before, Change::RecordingEnds);
        }
    }

    pub fn drain(&mut self, timeline: &mut Timeline) {
        self.ring.drain(Switch::LARGEST_BYTES, |record| match record {
            Record::Switch(switch) if switch.is_in => {
                timeline.add_change(switch.at, Change::In(switch.cpu))
            }
            Record::Switch(switch) if switch.is_preempted => {
                timeline.add_change(switch.at, Change::Preempted(switch.cpu))
            }
            Record::Switch(switch) => timeline.add_change(switch.at, Change::Blocked),
            Record::Lost(count) => {
                self.lost += count;
                // A change is never put before the last one, so this lands right after it.
                timeline.add_change(BootTime::ZERO, Change::RecordingEnds);
            }
            Record::Sample(_) => {}
        });
    }
}
