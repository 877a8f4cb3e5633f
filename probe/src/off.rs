//! Stands in for `live` where the probe is compiled out.
#![allow(dead_code, missing_docs, clippy::unnecessary_wraps)]

use crate::name::CallSite;
use crate::value::Number;
use crate::{Name, StartError, Unit};

macro_rules! do_nothing {
    ($(fn $name:ident($($argument:ty),*) $(-> $result:ty = $value:expr)?;)+) => {$(
        #[inline]
        pub fn $name($(_: $argument),*) $(-> $result)? { $($value)? }
    )+};
}

static NO_NAME: CallSite = CallSite::new(None);

do_nothing! {
    fn start() -> Result<(), StartError> = Ok(());
    fn switch_off();
    fn recording() -> bool = false;
    fn prepare_thread() -> bool = false;
    fn run_time_name(&str) -> Name = NO_NAME.name();
    fn name_with_path(&str, &str) -> Name = NO_NAME.name();
    fn begin_scope(Name) -> u64 = 0;
    fn end_scope(u64);
    fn begin_tick(Name, u64, u64) -> u64 = 0;
    fn end_tick(u64);
    fn begin_interval() -> u64 = 0;
    fn end_interval(Name, u64, u64);
    fn add_interval(Name, u64);
    fn add_to_counter(Name, Unit, u64);
    fn set_gauge(Name, Unit, Number);
    fn add_to_gauge(Name, Unit, Number);
    fn mark(std::fmt::Arguments<'_>);
    fn count_allocation(usize, usize);
    fn try_count_free(usize, usize) -> bool = true;
    fn count_free(usize, usize);
    fn start_region(Name) -> u64 = 0;
    fn reset_region(u64);
    fn finish_region(u64);
}

#[inline]
pub fn count_reallocation(
    _: usize,
    _: usize,
    resize: impl FnOnce() -> (*mut u8, usize),
) -> *mut u8 {
    resize().0
}
