//! Requests without `tracing`. Number 70 of 100 spends 600 ms in `charge`, on another thread.

use profmon_probe::interval;
use profmon_test_programs::pause;
use std::time::Duration;

fn main() {
    profmon_probe::start().unwrap();
    for id in 1..=100 {
        let order = interval!("order");
        order.label(format_args!("order {id}"));
        drop(interval!("parse", parent = order));
        let pay = interval!("pay", parent = order);
        let charge = interval!("charge", parent = pay);
        let work = move || {
            std::thread::sleep(Duration::from_millis(if id == 70 { 600 } else { 1 }));
            drop(charge);
        };
        std::thread::spawn(work).join().unwrap();
    }
    pause("ready");
}
