//! Empties one fast ring on a thread of its own.
//!
//! A lane of 200,000 ticks a second fills its ring in 10 ms, and the follower takes longer than that
//! for one update. This thread only copies words, so it keeps up.

use super::mapping::Mapping;
use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

/// Beyond this, records are left in the ring, and counted as overwritten when that happens.
const MOST_WORDS: usize = 4 << 20;
const PAUSE: Duration = Duration::from_micros(500);
/// The pause while no tick comes. It is a third of the lap at 200,000 ticks a second.
const IDLE_PAUSE: Duration = Duration::from_millis(3);

/// How many siphons the monitor has. Relaxed is enough, since the count guards no other memory.
static RUNNING: AtomicUsize = AtomicUsize::new(0);

/// Dropping it ends the thread.
pub struct Siphon(Arc<Mutex<Tank>>);

struct Tank {
    mapping: Arc<Mapping>,
    ring: u64,
    cursor: u64,
    copy: Vec<u64>,
    records: Records,
}

#[derive(Default)]
pub struct Records {
    words: Vec<u64>,
    ends: Vec<usize>,
}

impl Records {
    pub fn iter(&self) -> impl Iterator<Item = &[u64]> {
        let starts = [0].into_iter().chain(self.ends.iter().copied());
        starts.zip(&self.ends).map(|(start, &end)| &self.words[start..end])
    }
}

impl Tank {
    /// Returns whether there was anything new.
    fn fill(&mut self) -> bool {
        let before = self.cursor;
        let Self { mapping, ring, cursor, copy, records } = self;
        mapping.read(|view| {
            let ring = super::blocks::ring_in_use(view, *ring)
                .filter(|_| records.words.len() < MOST_WORDS);
            for record in ring.map(|ring| ring.read(cursor, copy)).unwrap_or_default() {
                records.words.extend_from_slice(record);
                records.ends.push(records.words.len());
            }
        });
        self.cursor != before
    }
}

impl Siphon {
    /// `ring` is the ring's offset. None if no thread can be started.
    pub fn start(mapping: Arc<Mapping>, ring: u64, cursor: u64) -> Option<Self> {
        let tank = Tank { mapping, ring, cursor, copy: Vec::new(), records: Records::default() };
        let tank = Arc::new(Mutex::new(tank));
        let shared = Arc::downgrade(&tank);
        let work = move || {
            profmon_proc::ask_for_short_slices();
            while let Some(has_news) = shared.upgrade().map(|tank| tank.lock().fill()) {
                std::thread::sleep(if has_news { PAUSE } else { IDLE_PAUSE });
            }
        };
        std::thread::Builder::new().name("siphon".into()).spawn(work).ok()?;
        RUNNING.fetch_add(1, Relaxed);
        Some(Self(tank))
    }

    /// How many there are, for all processes together.
    pub fn running() -> usize {
        RUNNING.load(Relaxed)
    }

    /// All records up to now. It moves `cursor` past them.
    pub fn take(&self, cursor: &mut u64) -> Records {
        let mut tank = self.0.lock();
        tank.fill();
        *cursor = tank.cursor;
        std::mem::take(&mut tank.records)
    }
}

impl Drop for Siphon {
    fn drop(&mut self) {
        RUNNING.fetch_sub(1, Relaxed);
    }
}
