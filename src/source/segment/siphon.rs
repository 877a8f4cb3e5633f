//! Empties the rings of busy lanes between two updates, on one thread for the whole monitor.
//!
//! A lane of 200,000 ticks a second fills its ring in 10 ms, and the follower takes longer than that
//! for one update. This thread only copies words, so it keeps up.

use super::blocks::{Listed, ring_in_use};
use super::features::has_feature;
use super::lap::{LOOKS_PER_LAP, Lap, Pauses};
use super::mapping::Mapping;
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use profmon_probe::segment::ring::Ring;
use profmon_probe::segment::{Feature, Lane, List, View};
use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock, Weak};
use std::thread::Thread;
use std::time::{Duration, Instant};

/// Beyond these, records are left in their ring, and counted as overwritten when that happens.
const MOST_WORDS_OF_LANE: usize = 4 << 20;
const MOST_WORDS: usize = 16 << 20;

/// Those that the thread has yet to take up.
static NEW_SIPHONS: Mutex<Vec<Weak<Mutex<Tanks>>>> = Mutex::new(Vec::new());
/// Without the thread, rings are read only for updates, and what is lost is counted.
static THREAD: LazyLock<Option<Thread>> = LazyLock::new(|| {
    let thread = std::thread::Builder::new().name("siphon".into()).spawn(fill_tanks);
    thread.ok().map(|it| it.thread().clone())
});

/// Has a tank for each lane of one segment, also for a lane that began after the latest update.
pub struct Siphon(Arc<Mutex<Tanks>>);

struct Tanks {
    mapping: Arc<Mapping>,
    lanes: Listed<Tank>,
    pauses: Option<Pauses>,
    /// When the thread was given them.
    started: Option<Instant>,
    /// The thread sleeps for no longer than this.
    planned_pause: Duration,
}

#[derive(Default)]
pub struct Tank {
    pub records: Records,
    /// How far the ring has been read.
    pub cursor: u64,
    /// The ring's offset.
    ring: u64,
    lap: Lap,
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
    /// Returns the ring if it is worth a copy.
    fn measure<'a>(&mut self, view: View<'a>, now: Instant, pauses: &Pauses) -> Option<Ring<'a>> {
        let ring = ring_in_use(view, self.ring);
        // Relaxed: this only decides whether to read, and the read orders itself.
        let (written, capacity) =
            ring.map_or((0, 0), |it| (it.committed.load(Relaxed), it.words.len() as u64));
        self.lap.measure(now, written, capacity, pauses);
        let is_due = written.saturating_sub(self.cursor) > capacity / u64::from(2 * LOOKS_PER_LAP);
        ring.filter(|_| is_due && !self.lap.is_too_fast)
    }
}

impl Tanks {
    fn find_new_lanes(&mut self, view: View<'_>) {
        // The follower reads the same list, and reports its damage.
        let known = self.lanes.catch_up::<Lane>(view, List::Lanes, &Cell::new(false));
        for (lane, tank) in &mut self.lanes.0[known..] {
            tank.ring = view.block::<Lane>(*lane).map_or(0, |it| it.recent.acquire());
        }
    }

    fn stored_words(&self) -> usize {
        self.lanes.0.iter().map(|(_, tank)| tank.records.words.len()).sum()
    }

    /// Takes up to about `room` words. Returns the pause until the next call.
    fn fill(&mut self, view: View<'_>, room: &mut usize, copy: &mut Vec<u64>) -> Option<Duration> {
        let (pauses, now) = (self.pauses.clone()?, Instant::now());
        self.find_new_lanes(view);
        // Most lanes begin early, so the search for new ones slows down with time.
        let mut pause = (now - self.started?).clamp(*pauses.start(), *pauses.end());
        for (_, tank) in &mut self.lanes.0 {
            let has_room = *room > 0 && tank.records.words.len() < MOST_WORDS_OF_LANE;
            let ring = tank.measure(view, now, &pauses).filter(|_| has_room);
            for record in ring.map(|it| it.read(&mut tank.cursor, copy)).unwrap_or_default() {
                tank.records.words.extend_from_slice(record);
                tank.records.ends.push(tank.records.words.len());
                *room = room.saturating_sub(record.len() + 1);
            }
            pause = pause.min(tank.lap.pause(&pauses));
        }
        Some(pause)
    }
}

fn fill_tanks() {
    profmon_proc::ask_for_short_slices();
    let (mut siphons, mut copy, mut stored) = (Vec::new(), Vec::new(), 0);
    loop {
        siphons.append(&mut NEW_SIPHONS.lock());
        let (mut pause, mut room) = (Duration::MAX, MOST_WORDS.saturating_sub(stored));
        stored = 0;
        siphons.retain(|siphon| {
            let Some(tanks) = siphon.upgrade() else { return false };
            let mut tanks = tanks.lock();
            let next = tanks.mapping.clone().read(|view| tanks.fill(view, &mut room, &mut copy));
            tanks.planned_pause = next.flatten().unwrap_or(Duration::MAX);
            pause = pause.min(tanks.planned_pause);
            stored += tanks.stored_words();
            true
        });
        std::thread::park_timeout(pause);
    }
}

fn wake_thread() {
    THREAD.iter().for_each(Thread::unpark);
}

impl Siphon {
    /// It does nothing until it is given pauses.
    pub fn new(mapping: Arc<Mapping>) -> Self {
        let (lanes, planned_pause) = (Listed::default(), Duration::MAX);
        let tanks = Tanks { mapping, lanes, pauses: None, started: None, planned_pause };
        Self(Arc::new(Mutex::new(tanks)))
    }

    pub fn set_pauses(&self, view: View<'_>, pauses: Option<Pauses>) {
        let pauses = pauses.filter(|_| has_feature(view.header(), Feature::TakesInstrumentation));
        let mut tanks = self.0.lock();
        if tanks.pauses != pauses && THREAD.is_some() {
            if tanks.started.replace(Instant::now()).is_none() {
                NEW_SIPHONS.lock().push(Arc::downgrade(&self.0));
            }
            tanks.pauses = pauses;
            wake_thread();
        }
    }

    /// The tank of the lane with this index in the segment's list. The thread waits while it is held.
    pub fn tank(&self, view: View<'_>, index: usize) -> Option<MappedMutexGuard<'_, Tank>> {
        MutexGuard::try_map(self.0.lock(), |tanks| {
            if index >= tanks.lanes.0.len() {
                tanks.find_new_lanes(view);
            }
            let (_, tank) = tanks.lanes.0.get_mut(index)?;
            if let Some(pauses) = &tanks.pauses {
                tank.measure(view, Instant::now(), pauses);
                if tank.lap.pause(pauses) < tanks.planned_pause / 2 {
                    wake_thread();
                }
            }
            Some(tank)
        })
        .ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use profmon_probe::segment::{Header, VERSION};
    use std::mem::offset_of;
    use std::os::unix::fs::FileExt;

    const MILLISECOND: Duration = Duration::from_millis(1);
    const CAPACITY: u64 = 1000;

    #[test]
    fn new_lanes_go_round_several_times_between_two_updates_and_lose_nothing() {
        let file = tempfile::tempfile().unwrap();
        let set = |block: u64, field: usize, words: &[u64]| {
            let bytes: Vec<u8> = words.iter().flat_map(|it| it.to_ne_bytes()).collect();
            file.write_all_at(&bytes, block + field as u64).unwrap();
        };
        file.set_len(2 << 20).unwrap();
        set(0, offset_of!(Header, version), &[VERSION]);
        set(0, offset_of!(Header, features), &[Feature::TakesInstrumentation.bit()]);
        set(0, offset_of!(Header, used), &[2 << 20]);
        let mapping = Arc::new(Mapping::new(&file).unwrap());
        let siphon = Siphon::new(mapping.clone());
        mapping.read(|view| siphon.set_pauses(view, Some(MILLISECOND..=MILLISECOND)));

        let rings: Vec<u64> = (1..=8).map(|it| (it << 17) + (1 << 16)).collect();
        for (lane, ring) in (1..).map(|it| it << 17).zip(&rings) {
            set(*ring, 0, &[CAPACITY]);
            set(lane, offset_of!(Lane, recent), &[*ring]);
            set(lane, 0, &[lane - (1 << 17)]);
        }
        set(0, offset_of!(Header, lists) + List::Lanes as usize * 8, &[8 << 17]);
        // Each record fills a quarter of its ring.
        for (number, end) in (0..12).map(|it| (it, 250 * (it + 1))) {
            for ring in &rings {
                let place = 32 + 8 * ((end - 250) % CAPACITY) as usize;
                set(*ring, 8, &[end]);
                set(*ring, place, &[[number; 249].as_slice(), &[249]].concat());
                set(*ring, 16, &[end]);
            }
            let deadline = Instant::now() + Duration::from_secs(60);
            while siphon.0.lock().lanes.0.iter().filter(|it| it.1.cursor == end).count() < 8 {
                assert!(Instant::now() < deadline, "record {number} was not siphoned");
                std::thread::sleep(MILLISECOND);
            }
        }
        for (_, tank) in &siphon.0.lock().lanes.0 {
            assert!(tank.records.iter().map(|it| it[0]).eq(0..12));
        }
    }
}
