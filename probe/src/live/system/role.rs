//! How this copy of the probe came into its process, and what follows from that.

use crate::segment::Word;

/// The ways in which the preload library behaves differently from a probe that a program links.
#[derive(Clone, Copy)]
#[allow(clippy::struct_excessive_bools, reason = "each is a property of its own")]
pub struct Role {
    /// The probe's code is never unloaded, so its exit handler need not be tied to its library.
    pub stays_loaded: bool,
    /// The program did not ask for the probe, so it records only while its `profmon run` exists.
    pub needs_collector: bool,
    /// A forked child gets a segment at its first allocation, even if it only prepares an `exec`.
    pub records_every_fork: bool,
    /// The probe's library holds none of the program's code, so its frames are left out of stacks.
    pub has_own_module: bool,
    /// Every `malloc` of the process is counted, so a heap without allocations is really empty.
    pub counts_every_malloc: bool,
    /// The program can call this probe, so the segment can hold ticks, scopes and counters.
    pub takes_instrumentation: bool,
}

/// 1 in the preload library.
static IS_PRELOADED: Word = Word::new();

/// The preload library calls this before it starts the probe.
#[cfg(feature = "__c")]
pub fn set_preloaded() {
    IS_PRELOADED.set(1);
}

pub fn get() -> Role {
    let is_preloaded = IS_PRELOADED.get() != 0;
    Role {
        stays_loaded: is_preloaded,
        needs_collector: is_preloaded,
        records_every_fork: is_preloaded,
        has_own_module: is_preloaded,
        counts_every_malloc: is_preloaded,
        takes_instrumentation: !is_preloaded,
    }
}
