//! One reading of a thread's CPU time, page faults and context switches.

use crate::live::system::resource_usage::resource_usage;
use crate::segment::records::Usage;
use crate::segment::{Nanos, Word, clock};

pub fn rise(before: &[Word; 5], now: [u64; 5]) -> [u64; 5] {
    std::array::from_fn(|index| now[index].saturating_sub(before[index].get()))
}

pub fn store(words: &[Word; 5], figures: [u64; 5]) {
    words.iter().zip(figures).for_each(|(word, figure)| word.set(figure));
}

pub fn from_figures([cpu_ns, minor_faults, major_faults, waits, preemptions]: [u64; 5]) -> Usage {
    Usage {
        cpu_ns: Nanos(cpu_ns),
        minor_faults: minor_faults.try_into().unwrap_or(u32::MAX),
        major_faults: major_faults.try_into().unwrap_or(u8::MAX),
        waits: waits.try_into().unwrap_or(u8::MAX),
        preemptions: preemptions.try_into().unwrap_or(u16::MAX),
        is_estimated_excess: false,
    }
}

pub fn reading() -> [u64; 5] {
    // The CPU time in `getrusage` moves only in scheduler ticks.
    let cpu_ns = clock::read_ns(libc::CLOCK_THREAD_CPUTIME_ID).0;
    let usage = resource_usage(libc::RUSAGE_THREAD);
    let counts = [usage.ru_minflt, usage.ru_majflt, usage.ru_nvcsw, usage.ru_nivcsw];
    let [minor_faults, major_faults, waits, preemptions] = counts.map(|count| count as u64);
    [cpu_ns, minor_faults, major_faults, waits, preemptions]
}
