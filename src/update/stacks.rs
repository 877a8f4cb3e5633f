//! The table of call stacks. Heap sites and every other source refer to a stack by its id.

use crate::label::Label;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::Arc;

pub type StackId = u32;
pub type ModuleId = u32;

/// An update holds the entries that are new, and a model holds them all.
#[derive(Clone, Debug, Default)]
pub struct Stacks {
    /// Every module that an address in `stacks` or `frames` lies in, so that it can be named again.
    pub modules: BTreeMap<ModuleId, Module>,
    pub stacks: BTreeMap<StackId, Stack>,
    /// The names of addresses, which may come in a later update than their stack. An address has
    /// several frames, innermost first, where calls were inlined.
    pub frames: BTreeMap<Address, Arc<[Frame]>>,
    /// In order, the addresses whose names or lines are still being read. None if they are as before.
    pub awaited: Option<Vec<Address>>,
}

impl Stacks {
    /// Adds the entries of `other`, which replace those with the same key.
    pub fn extend(&mut self, other: &Self) {
        self.modules.extend(other.modules.clone());
        self.stacks.extend(other.stacks.clone());
        self.frames.extend(other.frames.clone());
        self.awaited = other.awaited.clone().or(self.awaited.take());
    }

    pub fn is_awaited(&self, address: Address) -> bool {
        self.awaited.as_ref().is_some_and(|all| all.binary_search(&address).is_ok())
    }

    /// The addresses of all stacks, with repeats.
    pub fn addresses(&self) -> impl Iterator<Item = Address> {
        self.stacks.values().flat_map(|stack| stack.addresses.iter().copied())
    }
}

/// The empty stack stands for all stacks that could not be read or kept.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Stack {
    /// Innermost first.
    pub addresses: Arc<[Address]>,
    /// The source knows that there were more callers, and could not read them.
    pub is_cut: bool,
}

/// An executable or a library, or else one function of a script or of a JIT compiler.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Module {
    pub path: Label,
    /// Empty if the module has no build id.
    pub build_id: Vec<u8>,
    /// If this is set, `path` is the function's source file, and an offset is a line in it or 0.
    pub function: Option<Label>,
    /// Stands in for a missing build id: a file that has changed after this time, in nanoseconds
    /// since 1970, is another build. It is 0 for other modules.
    #[serde(default)]
    pub loaded_ns: u64,
}

impl Module {
    /// The path of a function that a JIT compiler has made from a source that is not known.
    pub const JIT: &str = "[jit]";

    pub fn of_function(function: Label, path: Label) -> Self {
        Self { path, function: Some(function), ..Self::default() }
    }

    pub fn file_name(&self) -> &str {
        self.path.raw().rsplit('/').next().unwrap_or_default()
    }

    pub fn build_id_text(&self) -> String {
        self.build_id.iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().concat()
    }
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Address {
    pub module: ModuleId,
    /// The virtual address in the module's file. For a caller, it lies inside the call instruction.
    pub offset: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Frame {
    pub function: Label,
    pub file: Option<Label>,
    pub line: Option<u32>,
}
