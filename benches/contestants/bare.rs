//! The baselines: two reads of the cycle counter, an atomic add, and the system's allocator.

use profmon_benches::{Work, repeat, scope_works, serve, work::heap};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

fn read_counter() {
    // SAFETY: user code may read the counter, and the read touches no memory.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("rdtsc", out("rax") _, out("rdx") _, options(nomem, nostack));
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("mrs {}, cntvct_el0", out(reg) _, options(nomem, nostack));
    }
}

macro_rules! untimed {
    ($body:expr) => {
        $body
    };
}

macro_rules! timed {
    ($name:literal, $body:expr) => {{
        read_counter();
        $body;
        read_counter();
    }};
}

fn main() {
    static TOTAL: AtomicU64 = AtomicU64::new(0);
    let works: [&[Work]; 3] = [
        scope_works!(untimed, timed),
        &[("tick", repeat!(timed!("", {}))), ("counter", repeat!(TOTAL.fetch_add(1, Relaxed)))],
        heap::WORKS,
    ];
    serve(&works, None);
}
