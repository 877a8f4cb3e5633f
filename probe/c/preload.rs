//! The library that `profmon run` preloads. It exports none of `profmon.h`, so that a program's
//! own probe stays its own.
#![allow(unsafe_code)]

use profmon_probe::c::malloc::Block;
use profmon_probe::c::preload::{self, find_next};
use std::ffi::c_int;

profmon_probe::__export_malloc!("" "", with find_next);

profmon_probe::__export!(malloc as "" "" {
    fn malloc_usable_size(block: Block) with find_next -> usize;
});

#[used]
#[unsafe(link_section = ".init_array")]
static START: extern "C" fn() = preload::start;

#[unsafe(no_mangle)]
extern "C" fn _exit(status: c_int) -> ! {
    preload::exit_at_once(status)
}

#[unsafe(export_name = "_Exit")]
extern "C" fn iso_exit(status: c_int) -> ! {
    preload::exit_at_once(status)
}
