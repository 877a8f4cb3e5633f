//! The `prometheus` crate's registered integer counter.

use profmon_benches::{repeat, serve};

fn main() {
    let counter = prometheus::register_int_counter!("counter", "Adds.").expect("a new name");
    serve(&[&[("counter", repeat!(counter.inc()))]], None);
    assert!(counter.get() > 0, "prometheus did not record");
}
