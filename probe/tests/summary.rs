//! `PROFMON_SUMMARY`.
#![cfg(live)]

mod child;

use child::{stderr_with, summary_of};
use profmon_probe::{counter, gauge, interval, scope, start, tick};
use std::thread;
use std::time::Duration;

#[global_allocator]
static HEAP: profmon_probe::Allocator = profmon_probe::Allocator::system();

#[test]
fn the_summary_adds_up_all_threads() {
    let summary = summary_of(|| {
        start().unwrap();
        let work = || {
            for _ in 0..1000 {
                tick!("frame");
                scope!("plan");
                counter!("sent").add(617);
            }
        };
        thread::spawn(work).join().unwrap();
        work();
        let nap = interval!("nap");
        thread::sleep(Duration::from_millis(20));
        nap.end(0);
        gauge!("lowest").set(i64::MIN);
        gauge!("short").set(-999);
        gauge!("ratio").set(0.25);
        drop(std::hint::black_box(vec![0_u8; 50_000_000]));
        std::hint::black_box(vec![0_u8; 7_000_000]).leak();
    });
    assert_eq!(summary.row("counter", "sent"), ["1,234,000"]);
    assert_eq!(summary.row("gauge", "lowest"), ["-9,223,372,036,854,775,808"]);
    assert_eq!(summary.row("gauge", "short"), ["-999"]);
    assert_eq!(summary.row("gauge", "ratio"), ["0.25"]);
    assert_eq!((summary.count("tick", "frame"), summary.count("scope", "plan")), (2000, 2000));
    let [total, mean, min, max] = summary.milliseconds("scope", "plan");
    assert!(min <= mean && mean <= max && max <= total, "{}", summary.0);
    assert!(summary.milliseconds("interval", "nap")[0] >= 19.9, "{}", summary.0);
    assert_eq!(summary.count("heap", "peak bytes") / 1_000_000, 50);
    assert_eq!(summary.count("heap", "live bytes") / 1_000_000, 7);
}

#[test]
fn names_cannot_steer_the_terminal() {
    let summary = summary_of(|| {
        start().unwrap();
        counter!("a\x1b[2J\n\"é\"").add(1);
    });
    assert_eq!(summary.count("counter", r#"a\u{1b}[2J\n"é""#), 1);
}

#[test]
fn a_thread_that_holds_stderr_does_not_stop_the_exit() {
    let summary = summary_of(|| {
        start().unwrap();
        counter!("done").add(1);
        thread::spawn(|| std::mem::forget(std::io::stderr().lock())).join().unwrap();
    });
    assert_eq!(summary.count("counter", "done"), 1);
}

#[test]
fn nothing_is_printed_unasked() {
    let stderr = stderr_with("", || {
        start().unwrap();
        counter!("done").add(1);
    });
    assert_eq!(stderr, "");
}
