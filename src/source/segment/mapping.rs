//! A read-only map of a segment that survives the file shrinking under it.
#![allow(unsafe_code)]

use memmap2::{MmapOptions, MmapRaw};
use profmon_probe::segment::View;
use rustix::mm::{MapFlags, ProtFlags};
use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::fs::File;
use std::io;
use std::sync::Once;

thread_local! {
    /// The addresses that this thread is reading, and the size of a page.
    static READING: Cell<(usize, usize, usize)> = const { Cell::new((0, 0, 0)) };
}

pub struct Mapping(MmapRaw);

/// Installs the handler for SIGBUS, once.
pub fn survive_truncated_segments() {
    static HANDLER: Once = Once::new();
    HANDLER.call_once(|| {
        // SAFETY: all zeros are a valid `sigaction`, and the handler has the type that
        // `SA_SIGINFO` asks for.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            action.sa_sigaction = at_bus_error as *const () as usize;
            action.sa_flags = libc::SA_SIGINFO;
            libc::sigaction(libc::SIGBUS, &raw const action, std::ptr::null_mut());
        }
    });
}

impl Mapping {
    pub fn new(file: &File) -> io::Result<Self> {
        survive_truncated_segments();
        MmapOptions::new().map_raw_read_only(file).map(Self)
    }

    pub fn size(&self) -> u64 {
        self.0.len() as u64
    }

    /// None if the file is too short for a header. What was cut off the file reads as zeros.
    pub fn read<T>(&self, reader: impl FnOnce(View<'_>) -> T) -> Option<T> {
        let (start, bytes) = (self.0.as_ptr(), self.0.len());
        // SAFETY: the map is aligned to a page and outlives the slice. Others write it meanwhile,
        // which atomics allow, and relaxed loads of them are allowed on read-only memory.
        #[allow(clippy::cast_ptr_alignment)]
        let view = View::new(unsafe { std::slice::from_raw_parts(start.cast(), bytes / 8) })?;
        let outer =
            READING.replace((start.addr(), start.addr() + bytes, rustix::param::page_size()));
        // The handler must see the range during every read, and compilers know of no such reader.
        std::sync::atomic::compiler_fence(std::sync::atomic::Ordering::SeqCst);
        let result = reader(view);
        std::sync::atomic::compiler_fence(std::sync::atomic::Ordering::SeqCst);
        READING.set(outer);
        Some(result)
    }
}

extern "C" fn at_bus_error(_: c_int, about: *mut libc::siginfo_t, _: *mut c_void) {
    let (start, end, page) = READING.get();
    // SAFETY: the kernel passes a valid `siginfo_t`, which for this signal has an address.
    let address = unsafe { (*about).si_addr() };
    let is_mended = (start..end).contains(&address.addr()) && {
        let first = address.map_addr(|address| address / page * page);
        let flags = MapFlags::PRIVATE | MapFlags::FIXED;
        // SAFETY: it replaces the rest of our own map, which is only ever read as atomics.
        unsafe { rustix::mm::mmap_anonymous(first, end - first.addr(), ProtFlags::READ, flags) }
            .is_ok()
    };
    if !is_mended {
        // SAFETY: it may be called in a handler. The fault then repeats, and ends the process.
        unsafe { libc::signal(libc::SIGBUS, libc::SIG_DFL) };
    }
}
