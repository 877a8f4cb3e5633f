//! Empties the rings of busy lanes between two updates, on one thread for the whole monitor.
//!
//! A lane of 200,000 ticks a second fills its ring in 10 ms, and the follower takes longer than that
//! for one update. This thread only copies words, so it keeps up.

use super::blocks::ring_in_use;
use super::mapping::Mapping;
use parking_lot::Mutex;
use std::ops::RangeInclusive;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock, Weak};
use std::thread::Thread;
use std::time::{Duration, Instant};

/// With more than this in all tanks, the fullest ones leave their records in the ring, where they
/// are counted as overwritten when that happens.
const MOST_WORDS: usize = 4 << 20;
/// A ring is looked at this often in each lap, and copied once it is half such a part full.
const LOOKS_PER_LAP: u32 = 8;
/// A lap is measured over at least this long. A new ring is taken to go round in this time.
const BRIEF_LAP: Duration = Duration::from_millis(10);
/// This keeps the looks at thousands of rings to a few percent of a core.
const PAUSE_PER_TANK: Duration = Duration::from_micros(10);

/// The shortest and the longest pause between two looks at a ring.
pub type Pauses = RangeInclusive<Duration>;

static NEW_TANKS: Mutex<Vec<Weak<Mutex<Tank>>>> = Mutex::new(Vec::new());
/// Without the thread, rings are read only for updates, and what is lost is counted.
static THREAD: LazyLock<Option<Thread>> = LazyLock::new(|| {
    let thread = std::thread::Builder::new().name("siphon".into()).spawn(fill_tanks);
    thread.ok().map(|it| it.thread().clone())
});

/// One ring that is emptied until this is dropped.
pub struct Siphon(Arc<Mutex<Tank>>);

struct Tank {
    mapping: Arc<Mapping>,
    ring: u64,
    cursor: u64,
    records: Records,
    pace: Pace,
    /// The thread sleeps for no longer than this.
    planned_pause: Duration,
}

#[derive(Default)]
pub struct Records {
    words: Vec<u64>,
    ends: Vec<usize>,
}

/// How fast a ring goes round, and so how often it has to be looked at.
struct Pace {
    pauses: Pauses,
    lap: Duration,
    /// Decoding all the ticks of such a lane would take more than a core. The probe keeps its
    /// notable ones anyway.
    is_too_fast: bool,
    /// When the present measurement began, and how many words had been written by then.
    since: Option<(Instant, u64)>,
}

impl Records {
    pub fn iter(&self) -> impl Iterator<Item = &[u64]> {
        let starts = [0].into_iter().chain(self.ends.iter().copied());
        starts.zip(&self.ends).map(|(start, &end)| &self.words[start..end])
    }
}

impl Pace {
    fn new(pauses: Pauses) -> Self {
        Self { pauses, lap: BRIEF_LAP, is_too_fast: false, since: None }
    }

    fn measure(&mut self, now: Instant, written: u64, capacity: u64) {
        let (since, before) = *self.since.get_or_insert((now, written));
        if now - since < BRIEF_LAP {
            return;
        }
        self.since = Some((now, written));
        let laps = written.saturating_sub(before) as f64 / capacity as f64;
        let lap = Duration::try_from_secs_f64((now - since).as_secs_f64() / laps).ok();
        self.is_too_fast = lap.is_some_and(|it| it < BRIEF_LAP.min(*self.pauses.start() * 4));
        // The lap lengthens only step by step, since a burst of ticks may come again.
        let longer = self.lap.saturating_mul(2);
        self.lap = lap.filter(|_| !self.is_too_fast).map_or(longer, |it| it.min(longer));
    }

    fn pause(&self) -> Duration {
        (self.lap / LOOKS_PER_LAP).clamp(*self.pauses.start(), *self.pauses.end())
    }
}

impl Tank {
    /// Measures the ring's pace. With a buffer to copy into, it also takes the records if there are many.
    fn look(&mut self, now: Instant, copy: Option<&mut Vec<u64>>) {
        let Self { mapping, ring, cursor, records, pace, .. } = self;
        mapping.read(|view| {
            let ring = ring_in_use(view, *ring)?;
            // Relaxed: this only decides whether to read, and the read orders itself.
            let (written, capacity) = (ring.committed.load(Relaxed), ring.words.len() as u64);
            pace.measure(now, written, capacity);
            let is_due = written.saturating_sub(*cursor) > capacity / u64::from(2 * LOOKS_PER_LAP);
            for record in ring.read(cursor, copy.filter(|_| is_due && !pace.is_too_fast)?) {
                records.words.extend_from_slice(record);
                records.ends.push(records.words.len());
            }
            Some(())
        });
    }
}

fn fill_tanks() {
    profmon_proc::ask_for_short_slices();
    let (mut tanks, mut copy, mut stored_before) = (Vec::new(), Vec::new(), 0);
    loop {
        tanks.append(&mut NEW_TANKS.lock());
        let (now, count) = (Instant::now(), tanks.len());
        let (mut pause, mut stored) = (Duration::MAX, 0);
        tanks.retain(|tank| {
            let Some(tank) = tank.upgrade() else { return false };
            let mut tank = tank.lock();
            let has_room = stored.max(stored_before) < MOST_WORDS
                || tank.records.words.len() < MOST_WORDS / count && stored < 2 * MOST_WORDS;
            tank.look(now, has_room.then_some(&mut copy));
            stored += tank.records.words.len();
            tank.planned_pause = tank.pace.pause();
            pause = pause.min(tank.planned_pause);
            true
        });
        stored_before = stored;
        std::thread::park_timeout(pause.max(PAUSE_PER_TANK * count as u32));
    }
}

fn wake_thread() {
    THREAD.iter().for_each(Thread::unpark);
}

impl Siphon {
    /// `ring` is the ring's offset, and `cursor` says how far it has been read.
    pub fn start(mapping: Arc<Mapping>, ring: u64, cursor: u64, pauses: Pauses) -> Self {
        let (records, pace) = (Records::default(), Pace::new(pauses));
        let tank = Tank { mapping, ring, cursor, records, planned_pause: pace.pause(), pace };
        let tank = Arc::new(Mutex::new(tank));
        if THREAD.is_some() {
            NEW_TANKS.lock().push(Arc::downgrade(&tank));
        }
        wake_thread();
        Self(tank)
    }

    pub fn set_pauses(&self, pauses: Pauses) {
        self.0.lock().pace.pauses = pauses;
    }

    /// The records so far. It moves `cursor` past them, and stops until `go_on_from` is called.
    pub fn take(&self, cursor: &mut u64) -> Records {
        let mut tank = self.0.lock();
        tank.look(Instant::now(), None);
        if tank.pace.pause() < tank.planned_pause / 2 {
            wake_thread();
        }
        *cursor = std::mem::replace(&mut tank.cursor, u64::MAX);
        std::mem::take(&mut tank.records)
    }

    pub fn go_on_from(&self, cursor: u64) {
        self.0.lock().cursor = cursor;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use profmon_probe::segment::Header;
    use std::os::unix::fs::FileExt;

    const MILLISECOND: Duration = Duration::from_millis(1);
    const CAPACITY: u64 = 1000;

    /// The pause, and whether the ring is too fast, after each 10 ms with this many words.
    fn paces(pauses: Pauses, words: &[u64]) -> Vec<(u128, bool)> {
        let (mut pace, mut now, mut written) = (Pace::new(pauses), Instant::now(), 0);
        pace.measure(now, written, CAPACITY);
        let step = |words: &u64| {
            (now, written) = (now + BRIEF_LAP, written + words);
            pace.measure(now, written, CAPACITY);
            (pace.pause().as_micros(), pace.is_too_fast)
        };
        words.iter().map(step).collect()
    }

    #[test]
    fn the_pause_shortens_at_once_and_lengthens_step_by_step() {
        let all = paces(3 * MILLISECOND..=Duration::MAX, &[0, 0, 0, 250, 0, 2000]);
        let pauses = all.iter().map(|it| it.0).collect::<Vec<_>>();
        assert_eq!(pauses, [3000, 5000, 10_000, 5000, 10_000, 20_000]);
        assert_eq!(all.iter().position(|it| it.1), Some(5));
    }

    #[test]
    fn a_recording_stays_alert_at_a_standstill_and_follows_faster_rings() {
        let all = paces(MILLISECOND / 2..=3 * MILLISECOND, &[0, 0, 0, 2000, 10_000]);
        assert_eq!(all[2..], [(3000, false), (625, false), (1250, true)]);
    }

    #[test]
    fn many_rings_go_round_several_times_between_two_updates_and_lose_nothing() {
        let file = tempfile::tempfile().unwrap();
        let set = |at: u64, words: &[u64]| {
            let bytes: Vec<u8> = words.iter().flat_map(|it| it.to_ne_bytes()).collect();
            file.write_all_at(&bytes, at).unwrap();
        };
        let rings: Vec<u64> = (1..=8).map(|it| it << 16).collect();
        file.set_len(1 << 20).unwrap();
        set(std::mem::offset_of!(Header, used) as u64, &[1 << 20]);
        for ring in &rings {
            set(*ring, &[CAPACITY]);
        }
        let mapping = Arc::new(Mapping::new(&file).unwrap());
        let start =
            |ring: &u64| Siphon::start(mapping.clone(), *ring, 0, MILLISECOND..=MILLISECOND);
        let siphons: Vec<_> = rings.iter().map(start).collect();
        // Each record fills a quarter of its ring.
        for (number, end) in (0..12).map(|it| (it, 250 * (it + 1))) {
            for ring in &rings {
                set(ring + 8, &[end]);
                set(
                    ring + 32 + 8 * ((end - 250) % CAPACITY),
                    &[[number; 249].as_slice(), &[249]].concat(),
                );
                set(ring + 16, &[end]);
            }
            let deadline = Instant::now() + Duration::from_secs(60);
            while siphons.iter().any(|it| it.0.lock().cursor < end) {
                assert!(Instant::now() < deadline, "record {number} was not siphoned");
                std::thread::sleep(MILLISECOND);
            }
        }
        for siphon in siphons {
            let mut cursor = 0;
            assert!(siphon.take(&mut cursor).iter().map(|it| it[0]).eq(0..12) && cursor == 3000);
        }
    }
}
