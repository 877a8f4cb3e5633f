//! The functions of `profmon.h`, which documents them.
//!
//! The C library exports them, and the preload library does not.
#![allow(missing_docs, clippy::missing_safety_doc)]

use crate::live::entry::request::switch_request;
use crate::live::lifecycle::first_use;
use crate::live::state::tls;
use crate::live::{self, Place, names};
use crate::name::CallSite;
use crate::segment::Dropped;
use crate::value::Number;
use crate::{Name, Unit};
use std::cell::Cell;
use std::ffi::{CStr, CString, c_char, c_int};
use std::ptr;
use std::sync::OnceLock;

/// `profmon_name`. Null counts as one of the other names.
pub type Handle = Option<&'static CallSite>;

#[repr(C)]
pub struct Interval {
    name: Handle,
    start: u64,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Request {
    name: Handle,
    start: u64,
    place: u64,
}

#[inline]
fn name(handle: Handle) -> Name {
    static UNNAMED: CallSite = CallSite::new(None);
    handle.unwrap_or(&UNNAMED).name()
}

#[inline]
fn unit(number: u32) -> Unit {
    match number {
        1 => Unit::Bytes,
        2 => Unit::BusyNanos,
        _ => Unit::Count,
    }
}

/// # Safety
/// `text` is null or a C string that outlives the result.
unsafe fn bytes<'a>(text: *const c_char) -> &'a [u8] {
    // SAFETY: the caller's promise.
    if text.is_null() { b"(null)" } else { unsafe { CStr::from_ptr(text) }.to_bytes() }
}

static START_ERROR: OnceLock<CString> = OnceLock::new();

pub fn start() -> c_int {
    let Err(error) = live::start() else { return 0 };
    START_ERROR.get_or_init(|| CString::new(error.to_string()).unwrap_or_default());
    -1
}

pub fn start_error() -> *const c_char {
    START_ERROR.get().map_or(ptr::null(), |text| text.as_ptr())
}

macro_rules! pass_on {
    ($(fn $name:ident($($argument:ident: $kind:ty),*) $(-> $result:ty)? = $inner:ident;)+) => {$(
        #[inline]
        pub fn $name($($argument: $kind),*) $(-> $result)? {
            live::$inner($($argument),*)
        }
    )+};
}

pass_on! {
    fn recording_() -> bool = recording;
    fn prepare_thread() -> bool = prepare_thread;
    fn tick_end(token: u64) = end_tick;
    fn scope_end(token: u64) = end_scope;
    fn region_reset(token: u64) = reset_region;
    fn region_finish(token: u64) = finish_region;
}

#[inline]
pub fn count_allocation(block: usize, size: usize) {
    if block != 0 {
        live::count_allocation(block, size);
    }
}

#[inline]
pub fn count_free(block: usize, size: usize) {
    if block != 0 {
        live::count_free(block, size);
    }
}

pub unsafe fn name_new(text: *const c_char) -> Handle {
    // SAFETY: the header asks for a C string.
    let text = unsafe { bytes(text) };
    Some(tls::slot().inside_probe(|| names::run_time_name(&String::from_utf8_lossy(text))).0)
}

pub unsafe fn name_at_(text: *const c_char, file: *const c_char, line: u32) -> Handle {
    // SAFETY: the header passes literals. The table copies them, so their library may be unloaded.
    let (text, file) = unsafe { (bytes(text), bytes(file)) };
    let name = || names::fixed_name(&String::from_utf8_lossy(text), file, line);
    Some(tls::slot().inside_probe(name).0)
}

/// The names and tokens of the thread's open ticks, since `PROFMON_TICK_END` names none. Beyond the
/// latest few they are overwritten, and their ends then count as out of order.
struct OpenTicks {
    count: Cell<usize>,
    ticks: [Cell<(Handle, u64)>; 8],
}

thread_local! {
    static OPEN_TICKS: OpenTicks =
        const { OpenTicks { count: Cell::new(0), ticks: [const { Cell::new((None, 0)) }; 8] } };
}

#[inline]
pub fn tick_begin(handle: Handle, budget_ns: u64, period_ns: u64) -> u64 {
    live::begin_tick(name(handle), budget_ns, period_ns)
}

#[inline]
pub fn tick_push_(handle: Handle, budget_ns: u64) {
    OPEN_TICKS.with(|open| {
        // A loop that skipped its end would otherwise nest for ever.
        if let Some(top) = open.count.get().checked_sub(1)
            && open.ticks[top % open.ticks.len()].get().0.map(ptr::from_ref)
                == handle.map(ptr::from_ref)
        {
            count_misnested();
            tick_pop_();
        }
        let place = open.count.replace(open.count.get().wrapping_add(1)) % open.ticks.len();
        open.ticks[place].set((handle, tick_begin(handle, budget_ns, 0)));
    });
}

#[inline]
pub fn tick_pop_() {
    OPEN_TICKS.with(|open| {
        if let Some(count) = open.count.get().checked_sub(1) {
            live::end_tick(open.ticks[count % open.ticks.len()].get().1);
            open.count.set(count);
        } else {
            count_misnested();
        }
    });
}

#[cold]
fn count_misnested() {
    if let Some(session) = first_use::session() {
        session.arena.count_dropped(Dropped::Misnested, 1);
    }
}

#[inline]
pub fn scope_begin(handle: Handle) -> u64 {
    live::begin_scope(name(handle))
}

#[inline]
pub fn interval_begin(name: Handle) -> Interval {
    Interval { name, start: live::begin_interval() }
}

#[inline]
#[allow(clippy::needless_pass_by_value)]
pub fn interval_end(interval: Interval, elements: u64) {
    live::end_interval(name(interval.name), interval.start, elements);
}

pub fn request_begin(name: Handle) -> Request {
    let start = live::begin_interval();
    Request { name, start, place: if start == 0 { 0 } else { live::take_place().0 } }
}

pub fn request_child(parent: Request, name: Handle) -> Request {
    Request { name, start: live::begin_interval(), place: live::begin_child(Place(parent.place)).0 }
}

pub unsafe fn request_label(request: Request, text: *const c_char) {
    // SAFETY: the header asks for a C string.
    let text: &std::ffi::OsStr = std::os::unix::ffi::OsStrExt::from_bytes(unsafe { bytes(text) });
    live::label_request(Place(request.place), format_args!("{}", text.display()));
}

pub fn request_suspend(request: Request) {
    switch_request(Place(request.place), false);
}

pub fn request_resume(request: Request) {
    switch_request(Place(request.place), true);
}

pub fn request_end(request: Request) {
    live::end_request(name(request.name), request.start, Place(request.place), 0);
}

#[inline]
pub fn counter_add(handle: Handle, kind: u32, amount: u64) {
    live::add_to_counter(name(handle), unit(kind), amount);
}

#[inline]
pub fn gauge_set(handle: Handle, kind: u32, value: i64) {
    live::set_gauge(name(handle), unit(kind), Number::Integer(value));
}

#[inline]
pub fn gauge_add(handle: Handle, kind: u32, amount: i64) {
    live::add_to_gauge(name(handle), unit(kind), Number::Integer(amount));
}

#[inline]
pub fn gauge_set_double(handle: Handle, kind: u32, value: f64) {
    live::set_gauge(name(handle), unit(kind), Number::Float(value));
}

#[inline]
pub fn gauge_add_double(handle: Handle, kind: u32, amount: f64) {
    live::add_to_gauge(name(handle), unit(kind), Number::Float(amount));
}

pub unsafe fn mark(text: *const c_char) {
    // SAFETY: the header asks for a C string.
    let text = unsafe { bytes(text) };
    let text: &std::ffi::OsStr = std::os::unix::ffi::OsStrExt::from_bytes(text);
    live::mark(format_args!("{}", text.display()));
}

#[inline]
pub fn region_start(handle: Handle) -> u64 {
    live::start_region(name(handle))
}
