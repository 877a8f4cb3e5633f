//! Has awkward text in every kind of name, and awkward values. Two threads share a name and a tick.

use profmon_probe::{counter, gauge, interval, mark, scope, tick};
use profmon_test_programs::pause;
use std::sync::Barrier;

#[global_allocator]
static HEAP: profmon_probe::Allocator = profmon_probe::Allocator::system();

fn work(both: &Barrier) {
    for _ in 0..5 {
        tick!("=tick, \"a\"\t\n\x1b[2J\u{9b}\\");
        scope!("@scope; \"a\"\t\n\x1b[2J\u{202e}\\");
        interval!("-interval\n# EOF\r").end(1000);
        counter!("+counter\"} 1\n").add(1);
        mark!("=cmd|'/c calc'!A1\x1b]0;title\x07");
        both.wait();
    }
}

fn main() {
    profmon_probe::start().unwrap();
    gauge!("not a number").set(f64::NAN);
    gauge!("endless").set(f64::NEG_INFINITY);
    gauge!("lowest").set(i64::MIN);
    let both = Barrier::new(2);
    std::thread::scope(|threads| {
        for _ in 0..2 {
            let thread = std::thread::Builder::new().name("=\"\n\x1b[2J".into());
            thread.spawn_scoped(threads, || work(&both)).unwrap();
        }
    });
    pause("done");
}
