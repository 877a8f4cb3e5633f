//! Loom's atomics in place of the real ones. One line of the code under test can be weakened: its
//! store is then relaxed, or its fence left out.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::panic::Location;
use std::sync::OnceLock;
use std::sync::atomic::Ordering;
pub use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

// Loom runs all threads of a model on the thread that started it.
thread_local! {
    /// The source lines that have used an ordering stronger than relaxed.
    pub static ORDERED: RefCell<BTreeSet<&'static Location<'static>>> = RefCell::default();
    pub static WEAKENED: Cell<Option<&'static Location<'static>>> = Cell::default();
}

#[track_caller]
fn is_granted(order: Ordering) -> bool {
    let line = Location::caller();
    if order != Relaxed {
        ORDERED.with_borrow_mut(|lines| lines.insert(line));
    }
    WEAKENED.get() != Some(line)
}

#[track_caller]
pub fn fence(order: Ordering) {
    if is_granted(order) {
        loom::sync::atomic::fence(order);
    }
}

/// Loom's atomic cannot be made in a `const fn`, so this one makes it at first use.
#[derive(Debug)]
pub struct AtomicU64(OnceLock<loom::sync::atomic::AtomicU64>, u64);

impl AtomicU64 {
    pub const fn new(value: u64) -> Self {
        Self(OnceLock::new(), value)
    }

    #[track_caller]
    pub fn store(&self, value: u64, order: Ordering) {
        (**self).store(value, if is_granted(order) { order } else { Relaxed });
    }

    /// This exists only so that the code under test compiles. No loom model calls it.
    pub fn as_ptr(&self) -> *mut u64 {
        unreachable!("{self:?} has no address")
    }
}

impl Default for AtomicU64 {
    fn default() -> Self {
        Self(loom::sync::atomic::AtomicU64::new(0).into(), 0)
    }
}

impl std::ops::Deref for AtomicU64 {
    type Target = loom::sync::atomic::AtomicU64;

    fn deref(&self) -> &Self::Target {
        self.0.get_or_init(|| Self::Target::new(self.1))
    }
}

pub fn fill(words: &[AtomicU64], values: &[u64]) {
    words.iter().zip(values).for_each(|(word, &value)| word.store(value, Relaxed));
}
