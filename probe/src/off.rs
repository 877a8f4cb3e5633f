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

#[derive(Clone, Copy)]
pub struct Place(pub u64);

#[cfg(feature = "tracing")]
pub struct Trace;

#[cfg(feature = "tracing")]
#[allow(clippy::unused_self)]
impl Trace {
    pub fn new() -> Self {
        Self
    }
    pub fn add_field(&self, _: &str, _: std::fmt::Arguments<'_>) {}
    pub fn enter(&self) {}
    pub fn exit(&self) {}
    pub fn close(&self, _: Name, _: Option<&Self>) {}
}

static NO_NAME: CallSite = CallSite::new(None);

do_nothing! {
    fn start() -> Result<(), StartError> = Ok(());
    fn switch_off();
    fn recording() -> bool = false;
    fn prepare_thread() -> bool = false;
    fn run_time_name(&str) -> Name = NO_NAME.name();
    fn name_with_path(&str, &str, Option<(&str, u32)>) -> Name = NO_NAME.name();
    fn begin_scope(Name) -> u64 = 0;
    fn end_scope(u64);
    fn begin_tick(Name, u64, u64) -> u64 = 0;
    fn end_tick(u64);
    fn begin_interval() -> u64 = 0;
    fn end_interval(Name, u64, u64);
    fn add_interval(Name, u64);
    fn take_place() -> Place = Place(0);
    fn begin_child(Place) -> Place = Place(0);
    fn label_request(Place, std::fmt::Arguments<'_>);
    fn end_request(Name, u64, Place, u64);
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
