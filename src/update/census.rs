//! What held a process's memory at one moment, as read from outside.

use super::stacks::StackId;
use crate::label::Label;
use profmon_units::Time;
use serde::Serialize;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Census {
    pub at_ns: Time,
    pub resident: Resident,
    /// The owners' figures are estimates from a part of the heap.
    pub is_sampled: bool,
    /// The largest first. Each live byte belongs to one of them.
    pub owners: Vec<Owner>,
    /// All live memory by its type, the largest first.
    pub types: Vec<Holding>,
    /// Why much or all of the memory has no census, as a sentence.
    pub note: Option<Label>,
}

impl Census {
    /// The share of resident memory that has an owner, or is known to be free, a stack or a file.
    pub fn explained_share(&self) -> f64 {
        let unknown = self.owners.iter().filter(|it| it.kind == OwnerKind::Unknown);
        let unknown =
            unknown.fold(self.resident.other_bytes, |sum, it| sum.saturating_add(it.bytes));
        (1.0 - unknown as f64 / self.resident.total_bytes().max(1) as f64).max(0.0)
    }
}

/// Resident memory by its kind.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Resident {
    pub live_bytes: u64,
    /// The program has freed it, and the allocator has not given it back to the system.
    pub free_bytes: u64,
    pub stack_bytes: u64,
    /// Code, other mapped files, and shared memory.
    pub file_bytes: u64,
    pub other_bytes: u64,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Owner {
    pub kind: OwnerKind,
    /// Empty for a call site, which is named by its stack.
    pub name: Label,
    /// The file or module that has the variable.
    pub place: Option<Label>,
    pub stack: Option<StackId>,
    pub bytes: u64,
    /// A tree: each entry is followed by those that it holds, the largest first.
    pub holdings: Vec<Holding>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum OwnerKind {
    Variable,
    /// Several variables reach it.
    Shared,
    /// Only a thread's stack or its thread-local variables reach it.
    Thread,
    /// It was allocated by one call stack.
    Site,
    /// No pointer to it was found.
    Unreached,
    /// It was not followed, or it changed while it was read.
    #[default]
    Unknown,
    /// The runtime itself, the allocator's headers, and owners that are too small to list.
    Other,
}

/// The objects of one type that an owner reaches along one path.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Holding {
    /// It is 0 for what the owner points at.
    pub depth: u8,
    pub type_name: Label,
    /// Only its size is known, and its name is as `block of 56 bytes`.
    pub is_untyped: bool,
    pub count: u64,
    /// With their buffers, and with all that they hold.
    pub bytes: u64,
}

/// Tells an owner from all others, and finds it again in another census.
pub type OwnerKey = (OwnerKind, Label, Option<Label>, Option<StackId>);

impl Owner {
    pub fn key(&self) -> OwnerKey {
        (self.kind, self.name.clone(), self.place.clone(), self.stack)
    }
}

impl Resident {
    pub fn total_bytes(self) -> u64 {
        let parts = [self.live_bytes, self.free_bytes, self.stack_bytes, self.other_bytes];
        parts.into_iter().fold(self.file_bytes, u64::saturating_add)
    }
}
