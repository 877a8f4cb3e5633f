//! Probes in a signal handler that interrupts probes.

use profmon_probe::{counter, gauge, interval, mark, scope, tick};
use profmon_test_programs::pause;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

static HANDLED: AtomicU64 = AtomicU64::new(0);

extern "C" fn handler(_: libc::c_int) {
    tick!("handler");
    scope!("in handler");
    interval!("in handler").end(1);
    counter!("shared").add(1);
    gauge!("shared").add(1);
    mark!("signal");
    HANDLED.fetch_add(1, Relaxed);
}

fn round() {
    tick!("loop");
    scope!("in loop");
    interval!("in loop").end(1);
    counter!("shared").add(1);
    gauge!("shared").add(1);
    mark!("round");
}

fn interrupt_every(microseconds: i64) {
    let time = libc::timeval { tv_sec: 0, tv_usec: microseconds };
    let timer = libc::itimerval { it_interval: time, it_value: time };
    unsafe {
        libc::signal(libc::SIGALRM, handler as *const () as usize);
        libc::setitimer(libc::ITIMER_REAL, &raw const timer, std::ptr::null_mut());
    }
}

/// Prints how many rounds and how many signals there were.
pub fn interrupt_probes() {
    crate::start();
    interrupt_every(200);
    let mut rounds = 0;
    while HANDLED.load(Relaxed) < 5000 {
        round();
        rounds += 1;
    }
    interrupt_every(0);
    pause(&format!("{rounds} {}", HANDLED.load(Relaxed)));
}

/// 100 forked children are interrupted while they make their segment. All have to end well.
pub fn interrupt_first_uses() {
    crate::start();
    for child in 0..100 {
        crate::processes::wait_for(crate::processes::fork(|| {
            interrupt_every(100 + child);
            (0..100).for_each(|_| round());
        }));
    }
}
