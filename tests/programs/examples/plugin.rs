//! A shared library with a probe of its own.
#![allow(unsafe_code)]

use profmon_probe::{counter, scope, tick};

#[unsafe(no_mangle)]
extern "C" fn work() {
    profmon_probe::start().unwrap();
    tick!("plugin tick");
    scope!("plugin scope");
    counter!("jobs").add(1);
}
