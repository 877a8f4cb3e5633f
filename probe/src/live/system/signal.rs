//! Ordering against signal handlers on the same thread.

use std::sync::atomic::{Ordering, compiler_fence};

/// Keeps the compiler from moving memory accesses across this point, so that a signal handler on
/// this thread sees them in the order written. It costs no instruction.
#[inline]
pub fn signal_fence() {
    compiler_fence(Ordering::SeqCst);
}
