//! What the programs in `bin/` share. The right answer for each is plain from its source.

use rustix::process::{Resource, Rlimit};
use std::time::{Duration, Instant};

/// Prints `word`, and waits for a line from the test. Returns that line, or nothing at stdin's end.
#[allow(clippy::must_use_candidate)]
pub fn pause(word: &str) -> String {
    println!("{word}");
    std::io::stdin().lines().next().and_then(Result::ok).unwrap_or_default()
}

/// Keeps the CPU busy.
pub fn spin(duration: Duration) {
    let start = Instant::now();
    while start.elapsed() < duration {
        std::hint::spin_loop();
    }
}

/// The command line's argument at `index`, from 1, or nothing.
pub fn argument(index: usize) -> String {
    std::env::args().nth(index).unwrap_or_default()
}

/// For a program that is going to crash.
#[allow(clippy::missing_panics_doc)]
pub fn forbid_core_dumps() {
    rustix::process::setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) })
        .expect("lowering a limit is allowed");
}
