//! The ring buffer into which the kernel writes an event's records.
#![allow(unsafe_code)]

use super::event::Event;
use super::record::{self, Record};
use memmap2::{MmapOptions, MmapRaw};
use perf_event_open_sys::bindings::perf_event_mmap_page;
use rustix::param::page_size;
use rustix::process::{Resource, getrlimit};
use std::io;
use std::mem::offset_of;
use std::os::fd::AsFd;
use std::sync::atomic::{AtomicU64, Ordering};

pub struct Ring {
    /// One page of control fields, and then the records.
    map: MmapRaw,
    pub event: Event,
}

impl Ring {
    /// `bytes` is rounded up to a power of two pages. The kernel counts them as locked memory.
    pub fn new(event: Event, bytes: usize) -> io::Result<Self> {
        let bytes = bytes.max(page_size()).next_power_of_two();
        let map = MmapOptions::new().len(page_size() + bytes).map_raw(&event.as_fd())?;
        Ok(Self { map, event })
    }

    fn control_word(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: the offset is that of an aligned `u64` in the first page, which lives as long as
        // `self`. The kernel reads and writes these fields whole.
        #[allow(clippy::cast_ptr_alignment)]
        unsafe {
            AtomicU64::from_ptr(self.map.as_mut_ptr().add(offset).cast())
        }
    }

    /// Visits the records since the last call. The kernel reports an overflow only with the next
    /// record that fits, so a ring with less than `largest_record` bytes free ends with a loss.
    pub fn drain(&mut self, largest_record: usize, mut visit: impl FnMut(Record<'_>)) {
        let tail_word = self.control_word(offset_of!(perf_event_mmap_page, data_tail));
        // Acquire pairs with the kernel's barrier between writing records and moving the head.
        let head =
            self.control_word(offset_of!(perf_event_mmap_page, data_head)).load(Ordering::Acquire);
        // Only this thread writes the tail.
        let tail = tail_word.load(Ordering::Relaxed);
        let capacity = self.map.len() - page_size();
        let (start, length) =
            (tail as usize % capacity, (head.wrapping_sub(tail) as usize).min(capacity));
        if length == 0 {
            return;
        }
        let before_wrap = length.min(capacity - start);
        // SAFETY: both slices lie in the map, between the tail and the head. The kernel does not
        // write there until the tail has moved.
        let (first, second) = unsafe {
            let data = self.map.as_ptr().add(page_size());
            let first = std::slice::from_raw_parts(data.add(start), before_wrap);
            (first, std::slice::from_raw_parts(data, length - before_wrap))
        };
        record::each(first, second, &mut visit);
        if capacity - length < largest_record {
            visit(Record::Lost(0));
        }
        // Release keeps the reads above ahead of the kernel's reuse of that space.
        tail_word.store(head, Ordering::Release);
    }
}

/// How much memory this user may lock for ring buffers.
pub fn affordable_ring_bytes() -> u64 {
    if rustix::process::geteuid().is_root() {
        return u64::MAX;
    }
    let setting =
        std::fs::read_to_string("/proc/sys/kernel/perf_event_mlock_kb").unwrap_or_default();
    let per_cpu = setting.trim().parse::<u64>().unwrap_or(0) << 10;
    let cpus = std::thread::available_parallelism().map_or(1, |cpus| cpus.get() as u64);
    getrlimit(Resource::Memlock).current.map_or(u64::MAX, |own| own.saturating_add(per_cpu * cpus))
}
