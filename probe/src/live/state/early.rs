//! A thread's heap counts from before the probe starts. They need no segment and no bus lock.

use crate::segment::{SIZE_CLASSES, SizeClass, Word};

/// Blocks are never given back, since a thread's end is not seen yet. Later threads share atomics.
const THREADS: usize = 64;

#[repr(align(64))]
pub struct EarlyCounts {
    /// The allocated minus the freed bytes that the shared early total lacks, as an `i64`.
    pub unpublished: Word,
    /// Only the block's thread writes these.
    pub classes: [SizeClass; SIZE_CLASSES],
    /// How much of each count the segment has already.
    pub adopted: [SizeClass; SIZE_CLASSES],
}

pub const fn no_classes() -> [SizeClass; SIZE_CLASSES] {
    const fn class() -> SizeClass {
        SizeClass {
            allocations: Word::new(),
            allocated: Word::new(),
            frees: Word::new(),
            freed: Word::new(),
        }
    }
    [const { class() }; SIZE_CLASSES]
}

static BLOCKS: [EarlyCounts; THREADS] = [const {
    EarlyCounts { unpublished: Word::new(), classes: no_classes(), adopted: no_classes() }
}; THREADS];
static TAKEN: Word = Word::new();

pub fn take() -> Option<&'static EarlyCounts> {
    (TAKEN.get() < THREADS as u64).then(|| BLOCKS.get(TAKEN.add(1) as usize))?
}

pub fn taken() -> impl Iterator<Item = &'static EarlyCounts> {
    BLOCKS.iter().take(TAKEN.get() as usize)
}
