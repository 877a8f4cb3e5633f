//! Gives the tests, and so every process that they start, the default state of signals.
//!
//! Ignored and blocked signals are inherited. Under `nohup` or as a shell's background job, a test
//! that ends a process with SIGHUP or SIGINT would otherwise wait in vain.
#![allow(unsafe_code)]

use crate::deadline::InTime;
use std::process::Command;

/// The test harness has no hook that runs before its threads start, but the loader has.
// SAFETY: the section holds pointers to functions of this type, and `reset` needs no runtime.
#[unsafe(link_section = ".init_array")]
#[used]
static BEFORE_MAIN: extern "C" fn() = reset;

extern "C" fn reset() {
    // SAFETY: only one thread exists, and nothing has installed a handler yet. The calls refuse the
    // signals that cannot be changed, and zeroed bytes are an empty set.
    unsafe {
        for signal in 1..=libc::SIGRTMAX() {
            libc::signal(signal, libc::SIG_DFL);
        }
        libc::sigprocmask(libc::SIG_SETMASK, &std::mem::zeroed(), std::ptr::null_mut());
    }
}

#[test]
fn a_child_of_a_test_neither_ignores_nor_blocks_a_signal() {
    let status = Command::new("cat").arg("/proc/self/status").output_in_time().stdout;
    let status = String::from_utf8(status).unwrap();
    for set in ["SigIgn:\t", "SigBlk:\t"] {
        let bits = status.lines().find_map(|line| line.strip_prefix(set)).unwrap();
        // glibc keeps signals 32 and 33 for itself.
        assert_eq!(u64::from_str_radix(bits, 16).unwrap() & !(0b11 << 31), 0, "{set}{bits}");
    }
}

#[test]
fn that_holds_when_the_tests_start_with_signals_ignored_and_blocked() {
    let mut tests = Command::new("env");
    tests.args(["--ignore-signal=HUP,INT,QUIT", "--block-signal=TERM"]);
    tests.arg(std::env::current_exe().unwrap()).arg("neither_ignores_nor_blocks_a_signal");
    let stdout = String::from_utf8(tests.output_in_time().stdout).unwrap();
    assert!(stdout.contains("ok. 1 passed"), "{stdout}");
}
