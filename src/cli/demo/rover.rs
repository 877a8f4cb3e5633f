//! The program that `profmon demo` watches: a made-up rover that does real work, and uses the probe
//! as any other program would.

use profmon_probe::{MemoryRegion, Unit, counter, gauge, interval, mark, scope, tick};
use std::collections::BinaryHeap;
use std::hint::black_box;
use std::sync::{Arc, Mutex, mpsc};
use std::thread::sleep;
use std::time::{Duration, Instant};

const CONTROL_PERIOD: Duration = Duration::from_millis(10);
const FRAME_PERIOD: Duration = Duration::from_millis(33);

/// The control loop and the thread that refills the cache contend for this lock.
static TILES: Mutex<Vec<u8>> = Mutex::new(Vec::new());

pub fn start() -> anyhow::Result<()> {
    profmon_probe::start()?;
    let (jobs, queue) = mpsc::channel();
    let queue = Arc::new(Mutex::new(queue));
    let spawn = |name: &str, work: Box<dyn FnOnce() + Send>| {
        std::thread::Builder::new().name(name.into()).spawn(work)
    };
    for name in ["worker-0", "worker-1"] {
        let queue = queue.clone();
        spawn(name, Box::new(move || work(&queue)))?;
    }
    spawn("camera", Box::new(move || see(&jobs)))?;
    spawn("tiles", Box::new(keep_tiles_fresh))?;
    spawn("motion", Box::new(control))?;
    println!("started");
    Ok(())
}

/// Numbers that look random, the same in every run.
struct Dice(u64);

impl Dice {
    fn below(&mut self, limit: u64) -> u64 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.0 >> 33) % limit
    }
}

/// Calls `body` with 1, 2, 3 and so on, once a period.
fn every(period: Duration, mut body: impl FnMut(u64)) {
    let mut due = Instant::now();
    for number in 1.. {
        body(number);
        due = (due + period).max(Instant::now());
        sleep(due.saturating_duration_since(Instant::now()));
    }
}

/// Computes for about this many microseconds, however fast the machine and the build are.
fn compute(micros: u64, dice: &mut Dice) {
    let (start, length) = (Instant::now(), Duration::from_micros(micros + dice.below(micros / 2)));
    while start.elapsed() < length {
        let open: BinaryHeap<u64> = (0..32).map(|_| dice.below(1000)).collect();
        black_box(open.into_sorted_vec());
    }
}

fn control() {
    let (mut dice, mut map) = (Dice(1), Vec::new());
    every(CONTROL_PERIOD, |number| {
        tick!("control", budget = CONTROL_PERIOD);
        {
            scope!("sense");
            compute(400, &mut dice);
        }
        {
            scope!("plan");
            black_box(current_tile());
            let searches = if number % 1100 == 400 { 90 } else { 3 };
            for _ in 0..searches {
                scope!("search");
                compute(130, &mut dice);
            }
            if number % 430 == 120 {
                map = load_map(number / 430);
            }
        }
        scope!("act");
        compute(120, &mut dice);
        gauge!("heading").set((number as f64 / 90.0).sin() * 35.0);
    });
    black_box(map);
}

#[inline(never)]
fn current_tile() -> Option<u8> {
    TILES.lock().ok()?.first().copied()
}

fn keep_tiles_fresh() {
    for number in 0.. {
        sleep(Duration::from_millis(2500));
        refill_tiles(number);
    }
}

/// The worst stall: it holds the lock that the control loop needs while it waits for a slow server.
#[inline(never)]
fn refill_tiles(number: u64) {
    if let Ok(mut tiles) = TILES.lock() {
        sleep(Duration::from_millis(45));
        *tiles = vec![number as u8; 64];
    }
}

/// Another stall: a read from a slow disk, in the middle of the control loop.
fn load_map(tile: u64) -> Vec<u8> {
    scope!("load_map");
    let _region = MemoryRegion::start("load_map");
    let packed = black_box(Vec::<u8>::with_capacity(12 << 20));
    sleep(Duration::from_millis(26));
    mark!("loaded map tile {tile}");
    vec![1; packed.capacity() / 48]
}

fn see(jobs: &mpsc::Sender<String>) {
    let (mut dice, mut thumbnails) = (Dice(2), Vec::new());
    every(FRAME_PERIOD, |number| {
        tick!("vision", budget = FRAME_PERIOD);
        let frame = {
            scope!("capture");
            vec![number as u8; 256 << 10]
        };
        counter!("camera", unit = Unit::Bytes).add(frame.len() as u64);
        {
            scope!("detect");
            compute(1200, &mut dice);
            scope!("gpu_wait");
            let (start, wave) = (Instant::now(), (number as f64 / 40.0).sin());
            sleep(Duration::from_secs_f64(0.013 + 0.005 * wave));
            counter!("gpu", unit = Unit::BusyNanos).add(start.elapsed().as_nanos() as u64);
        }
        remember(&mut thumbnails, &frame);
        for _ in 0..dice.below(4) {
            let readings = (0..50 << dice.below(6)).map(|_| dice.below(100_000).to_string());
            let message = readings.collect::<Vec<_>>().join(",");
            gauge!("queued jobs").add(1);
            let _ = jobs.send(message);
        }
        counter!("frames").add(1);
    });
}

/// The leak: nothing forgets a thumbnail, until there are too many even for a demo.
#[inline(never)]
fn remember(thumbnails: &mut Vec<Vec<u8>>, frame: &[u8]) {
    scope!("remember");
    if thumbnails.len() == 6000 {
        thumbnails.clear();
    }
    thumbnails.push(frame[..32 << 10].to_vec());
}

fn work(queue: &Mutex<mpsc::Receiver<String>>) {
    let mut dice = Dice(3);
    let next = || queue.lock().ok()?.recv().ok();
    while let Some(message) = next() {
        gauge!("queued jobs").sub(1);
        tick!("job");
        let parse = interval!("parse");
        let mut readings: Vec<u32> = message.split(',').filter_map(|it| it.parse().ok()).collect();
        parse.end(message.len() as u64);
        scope!("filter");
        readings.sort_unstable();
        compute(200 + u64::from(readings[0]) % 200, &mut dice);
    }
}
