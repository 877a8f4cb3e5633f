//! How this copy of the probe came into its process, and what follows from that.

use crate::segment::{Feature, Word};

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
    /// What the segment's header tells the monitor: a bit for each `Feature`.
    pub features: u64,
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
        // Both shared libraries are linked so that they are never unloaded.
        stays_loaded: cfg!(all(feature = "__c", not(feature = "__archive"))),
        needs_collector: is_preloaded,
        records_every_fork: is_preloaded,
        has_own_module: is_preloaded,
        features: if is_preloaded {
            Feature::CountsEveryMalloc.bit()
                | Feature::CountsMappings.bit()
                | Feature::StartsWithProgram.bit()
                | Feature::SeesEveryExit.bit()
        } else {
            Feature::TakesInstrumentation.bit()
        },
    }
}
