//! Probes in a signal handler that interrupts probes.

use profmon_probe::{counter, gauge, interval, mark, scope, tick};
use profmon_test_programs::pause;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const SIGNALS: u64 = 5000;
static HANDLED: AtomicU64 = AtomicU64::new(0);

extern "C" fn handler(_: libc::c_int) {
    tick!("handler");
    scope!("in handler");
    interval!("in handler").end(1);
    counter!("shared").add(1);
    gauge!("shared").add(1);
    mark!("signal");
    // Counted from the handler's end, so that the program gets on however slow the machine is.
    if HANDLED.fetch_add(1, Relaxed) + 1 < SIGNALS {
        interrupt_in(150);
    }
}

fn round() {
    tick!("loop");
    scope!("in loop");
    interval!("in loop").end(1);
    counter!("shared").add(1);
    gauge!("shared").add(1);
    mark!("round");
}

fn interrupt_in(microseconds: i64) {
    let time = |tv_usec| libc::timeval { tv_sec: 0, tv_usec };
    let timer = libc::itimerval { it_interval: time(0), it_value: time(microseconds) };
    unsafe {
        libc::signal(libc::SIGALRM, handler as *const () as usize);
        libc::setitimer(libc::ITIMER_REAL, &raw const timer, std::ptr::null_mut());
    }
}

/// Prints how many rounds and how many signals there were.
pub fn interrupt_probes() {
    crate::start();
    interrupt_in(150);
    let mut rounds = 0;
    while HANDLED.load(Relaxed) < SIGNALS {
        round();
        rounds += 1;
    }
    pause(&format!("{rounds} {}", HANDLED.load(Relaxed)));
}

/// 100 forked children are interrupted while they make their segment. All have to end well.
pub fn interrupt_first_uses() {
    crate::start();
    for child in 0..100 {
        crate::processes::wait_for(crate::processes::fork(|| {
            interrupt_in(1 + child * 3);
            (0..100).for_each(|_| round());
        }));
    }
}
