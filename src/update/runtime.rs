//! What the runtime of a language says about its process.

use super::stacks::StackId;
use super::timed::Timed;
use crate::label::Label;
use profmon_units::Time;
use serde::{Deserialize, Serialize};

/// A garbage collection that stopped all threads.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pause {
    /// As `a full garbage collection`.
    pub kind: Label,
    /// As `System.gc()`.
    pub cause: Option<Label>,
}

impl Timed<Pause> {
    /// As `a full garbage collection, 502 ms (System.gc())`.
    pub fn in_words(&self) -> String {
        let cause = self.value.cause.as_ref().map(|it| format!(" ({it})")).unwrap_or_default();
        format!("{}, {}{cause}", self.value.kind, self.duration_ns())
    }
}

/// The tasks that a runtime puts on threads as they have work.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fibers {
    /// What the runtime calls one, as `goroutine`.
    pub noun: Label,
    pub count: u64,
    /// The largest first. Those that are running are in none.
    pub groups: Vec<FiberGroup>,
}

/// The tasks that wait at one stack.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FiberGroup {
    pub stack: StackId,
    pub count: u32,
    /// If they have kept growing in number: since when, and how many there were then.
    pub growing: Option<(Time, u32)>,
}
