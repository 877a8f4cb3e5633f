//! `libprofmon`, static and shared: the functions of `profmon.h`.
//!
//! A struct of one `uint64_t` is passed as that integer on both architectures.
#![allow(unsafe_code)]

use profmon_probe::c::api::{Handle, Interval, Request};
use profmon_probe::c::malloc::{Block, Find};
use std::ffi::{c_char, c_int};

profmon_probe::__export_malloc!("profmon_counted_" "_", taking find);

profmon_probe::__export!(api as "profmon_" "" {
    fn start() -> c_int;
    fn start_error() -> *const c_char;
    fn recording_() -> bool;
    fn prepare_thread() -> bool;
    fn name_new(text: *const c_char) -> Handle;
    fn name_at_(text: *const c_char, file: *const c_char, line: u32) -> Handle;
    fn tick_begin(name: Handle, budget_ns: u64, period_ns: u64) -> u64;
    fn tick_end(token: u64);
    fn tick_push_(name: Handle, budget_ns: u64);
    fn tick_pop_();
    fn scope_begin(name: Handle) -> u64;
    fn scope_end(token: u64);
    fn interval_begin(name: Handle) -> Interval;
    fn interval_end(interval: Interval, elements: u64);
    fn request_begin(name: Handle) -> Request;
    fn request_child(parent: Request, name: Handle) -> Request;
    fn request_label(request: Request, text: *const c_char);
    fn request_suspend(request: Request);
    fn request_resume(request: Request);
    fn request_end(request: Request);
    fn counter_add(name: Handle, unit: u32, amount: u64);
    fn gauge_set(name: Handle, unit: u32, value: i64);
    fn gauge_add(name: Handle, unit: u32, amount: i64);
    fn gauge_set_double(name: Handle, unit: u32, value: f64);
    fn gauge_add_double(name: Handle, unit: u32, amount: f64);
    fn mark(text: *const c_char);
    fn region_start(name: Handle) -> u64;
    fn region_reset(token: u64);
    fn region_finish(token: u64);
    fn count_allocation(block: usize, size: usize);
    fn count_free(block: usize, size: usize);
});
