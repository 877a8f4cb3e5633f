//! Timing without a monitor. Nothing here starts the probe, and all of it holds with it compiled out.

use profmon_probe::timing::{Cost, ProcessMemory, Stopwatch, sample, time_once, time_repeated};
use std::hint::black_box;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::sleep;
use std::time::{Duration, Instant};

/// CPU time is the whole process's, so the tests take turns.
fn alone() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

fn spin(microseconds: u64) {
    let began = Instant::now();
    while began.elapsed() < Duration::from_micros(microseconds) {}
}

#[test]
fn costs_and_memory_display_in_fixed_formats() {
    let costing = |cpu_seconds, wall_seconds| {
        let mut cost: Cost = Stopwatch::new().elapsed();
        (cost.cpu_seconds, cost.wall_seconds) = (cpu_seconds, wall_seconds);
        cost
    };
    let cost = costing(1.234e-6, 9.96e-7);
    assert_eq!(cost.to_string(), "cpu/wall(s): 1.2e-06 1.0e-06");
    assert_eq!(format!("{:.3}", cost.per(100_000)), "cpu/wall(s): 1.234e-11 9.960e-12");
    assert_eq!(costing(0.0, 120.0).to_string(), "cpu/wall(s): 0.0e+00 1.2e+02");
    assert_eq!(costing(f64::NAN, 120.0).to_string(), "cpu/wall(s): NaN 1.2e+02");
    let mut memory = ProcessMemory::now().unwrap();
    (memory.virtual_bytes, memory.virtual_peak_bytes) = (12_800 << 10, 14 << 20);
    (memory.resident_bytes, memory.resident_peak_bytes) = (3328 << 10, 3328 << 10);
    assert_eq!(memory.to_string(), "virt/peak/res/peak(MB): 12.50 14.00 3.25 3.25");
}

#[test]
fn a_stopwatch_adds_up_its_runs_and_stands_between_them() {
    let _turn = alone();
    let (began, mut watch) = (Instant::now(), Stopwatch::new());
    watch.start();
    sleep(Duration::from_millis(10));
    watch.start();
    assert!(watch.elapsed().wall_seconds >= 0.010);
    watch.stop();
    let stopped = watch.elapsed();
    sleep(Duration::from_millis(30));
    assert_eq!(format!("{:?}", watch.elapsed()), format!("{stopped:?}"));
    watch.start();
    sleep(Duration::from_millis(10));
    let both = watch.elapsed();
    assert!(both.wall_seconds >= stopped.wall_seconds + 0.010);
    assert!(both.wall_seconds <= began.elapsed().as_secs_f64() - 0.030);
    assert!(if cfg!(live) { both.cycles > stopped.cycles } else { both.cycles.is_nan() });
}

#[test]
fn sleep_is_wall_time_and_not_cpu_time() {
    let _turn = alone();
    let cost = time_once(|| sleep(Duration::from_millis(200)));
    assert!(cost.wall_seconds >= 0.2);
    assert!(if cfg!(live) { cost.cpu_seconds < 0.1 } else { cost.cpu_seconds.is_nan() });
}

#[test]
fn rounds_grow_tenfold_until_one_is_long_enough() {
    let _turn = alone();
    let mut calls = 0_u64;
    let cost = time_repeated(|| {
        calls += 1;
        spin(200);
    });
    assert!([1, 11, 111, 1111, 11_111].contains(&calls), "{calls}");
    let last_round = (calls - calls / 10) as f64;
    assert!(cost.wall_seconds >= 200e-6 && cost.wall_seconds * last_round >= 0.099, "{cost}");
}

#[test]
fn a_closure_that_only_waits_is_not_repeated_for_minutes() {
    let _turn = alone();
    let mut calls = 0;
    time_repeated(|| {
        calls += 1;
        sleep(Duration::from_millis(101));
    });
    assert!(calls <= 11, "{calls}");
}

#[test]
fn the_sampler_leaves_set_up_out_and_keeps_ten_long_runs() {
    let _turn = alone();
    let mut runs = Vec::new();
    let samples = sample(|repeats, watch| {
        sleep(Duration::from_millis(20));
        let began = Instant::now();
        watch.restart();
        spin(10 * repeats);
        watch.stop();
        assert!(watch.elapsed().wall_seconds <= began.elapsed().as_secs_f64());
        runs.push((repeats, watch.elapsed().wall_seconds));
    })
    .unwrap();
    let kept = &runs[runs.len() - 10..];
    assert!(runs[0].0 == 1 && kept.iter().all(|&(repeats, run)| repeats <= 1001 && run >= 0.005));
    let mut costs: Vec<_> = kept.iter().map(|&(repeats, run)| run / repeats as f64).collect();
    costs.sort_by(f64::total_cmp);
    assert_eq!((samples.min.wall_seconds, samples.max.wall_seconds), (costs[0], costs[9]));
}

#[test]
fn the_sampler_gives_up_on_a_closure_that_ignores_the_count() {
    assert_eq!(sample(|_, _| ()), None);
}

#[test]
#[cfg(target_os = "linux")]
fn touched_memory_shows_as_resident_and_stays_in_the_peak() {
    let _turn = alone();
    let before = ProcessMemory::now().unwrap();
    let block = black_box(vec![1_u8; 64 << 20]);
    let during = ProcessMemory::now().unwrap();
    drop(block);
    let after = ProcessMemory::now().unwrap();
    assert!(during.resident_bytes >= before.resident_bytes + (60 << 20));
    assert!(during.virtual_bytes > during.resident_bytes);
    assert!(after.resident_peak_bytes >= after.resident_bytes + (60 << 20));
    assert!(after.virtual_peak_bytes >= during.virtual_bytes);
}
