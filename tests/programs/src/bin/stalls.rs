//! Plants one stall in a tick for each line that it reads, as `blocked 3`: the kind, and the index
//! of the scope. Answers with that tick's number. Its argument is the usual microseconds of each of
//! a tick's five scopes.
//!
//! On a busy machine the system adds stalls of its own. The kernel's counts in `/proc` tell of
//! them, and the wall clock tells of the hypervisor's. Then the stall is planted again.

use profmon_probe::{scope, tick};
use profmon_test_programs::{argument, pause};
use rustix::mm::{self, Advice, MapFlags, ProtFlags};
use rustix::thread::{CpuSet, sched_getcpu, sched_setaffinity};
use rustix::time::{ClockId, clock_gettime};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

/// Well within a time slice, so that it can run undisturbed on a busy machine.
const STALL: Duration = Duration::from_micros(1500);
const MOST_ATTEMPTS: usize = 2000;
static RIVAL_IS_BUSY: AtomicBool = AtomicBool::new(false);

fn cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap()
}

fn compute(time: Duration) {
    let start = cpu_time();
    while cpu_time() < start + time {}
}

fn waited_for_a_cpu() -> Duration {
    let figures = std::fs::read_to_string("/proc/thread-self/schedstat").unwrap();
    Duration::from_nanos(figures.split(' ').nth(1).unwrap().parse().unwrap())
}

fn preemptions() -> u64 {
    let status = std::fs::read_to_string("/proc/thread-self/status").unwrap();
    let (_, rest) = status.split_once("nonvoluntary_ctxt_switches:").unwrap();
    rest.split_whitespace().next().unwrap().parse().unwrap()
}

#[allow(unsafe_code)]
fn touch_new_pages() {
    const SIZE: usize = 64 << 10;
    let start = cpu_time();
    while cpu_time() < start + STALL {
        // SAFETY: the mapping is new, private, and used only within its bounds.
        unsafe {
            let access = ProtFlags::READ | ProtFlags::WRITE;
            let pages =
                mm::mmap_anonymous(std::ptr::null_mut(), SIZE, access, MapFlags::PRIVATE).unwrap();
            let _ = mm::madvise(pages, SIZE, Advice::LinuxNoHugepage);
            (0..SIZE).step_by(4096).for_each(|at| pages.cast::<u8>().add(at).write_volatile(1));
            mm::munmap(pages, SIZE).unwrap();
        }
    }
}

fn stall(kind: &str, rival: &Thread) {
    match kind {
        "work" => compute(STALL),
        "blocked" => thread::sleep(STALL),
        "faults" => touch_new_pages(),
        _ => {
            RIVAL_IS_BUSY.store(true, SeqCst);
            rival.unpark();
            while RIVAL_IS_BUSY.load(SeqCst) {
                thread::yield_now();
            }
        }
    }
}

/// `also` gets each scope's index, inside that scope.
fn control(scope_time: Duration, also: impl Fn(usize)) {
    let work = |index| {
        compute(scope_time);
        also(index);
    };
    tick!("control");
    {
        scope!("scope-0");
        work(0);
    }
    scope!("scope-1");
    work(1);
    {
        scope!("scope-2");
        work(2);
        scope!("scope-3");
        work(3);
    }
    scope!("scope-4");
    work(4);
}

fn main() {
    profmon_probe::start().unwrap();
    let mut one_cpu = CpuSet::new();
    one_cpu.set(sched_getcpu());
    sched_setaffinity(None, &one_cpu).unwrap();
    let rival = thread::spawn(|| {
        loop {
            thread::park();
            if RIVAL_IS_BUSY.load(SeqCst) {
                compute(STALL);
                RIVAL_IS_BUSY.store(false, SeqCst);
            }
        }
    });

    let scope_time = Duration::from_micros(argument(1).parse().unwrap());
    let run_as_usual = |ticks: u64| {
        for _ in 0..ticks {
            control(scope_time, |_| ());
            // A thread that has just slept is rarely preempted soon.
            thread::sleep(STALL / 6);
        }
    };
    let mut number = 64;
    run_as_usual(number);
    while let Some((kind, place)) = pause(&number.to_string()).split_once(' ') {
        let place: usize = place.parse().unwrap();
        for attempt in 1.. {
            assert!(attempt <= MOST_ATTEMPTS, "the machine is too busy to plant `{kind}` alone");
            let usual_ticks = 24 + number % 11;
            run_as_usual(usual_ticks);
            let preemptions_before = preemptions();
            let before = waited_for_a_cpu();
            // The wait for a CPU that is meant, and all the time that is meant.
            let meant = std::cell::Cell::new((Duration::ZERO, STALL));
            let start = Instant::now();
            control(scope_time, |index| {
                if index == place {
                    let before = (kind == "preempted").then(waited_for_a_cpu);
                    stall(kind, rival.thread());
                    let waited = before.map(|it| waited_for_a_cpu().saturating_sub(it));
                    meant.set((waited.unwrap_or_default(), waited.unwrap_or(STALL)));
                }
            });
            let (elapsed, (meant_wait, meant_time)) = (start.elapsed(), meant.get());
            number += usual_ticks + 1;
            // If the thread was also preempted, even once, then "both" is the right answer.
            let is_mixed = kind == "blocked" && preemptions() > preemptions_before;
            let is_alone = waited_for_a_cpu() < before + meant_wait + STALL / 4
                && elapsed < 5 * scope_time + meant_time + STALL / 2;
            if !is_mixed && is_alone {
                break;
            }
        }
    }
}
