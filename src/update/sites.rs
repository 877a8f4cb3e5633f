//! The stacks that allocate.

use super::HeapCounts;
use crate::label::Label;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::Arc;

pub type SiteId = u32;
pub type ModuleId = u32;

/// Each entry replaces the one before it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Sites {
    /// All that the addresses in `stacks` and `frames` lie in, so that they can be named again.
    pub modules: BTreeMap<ModuleId, Module>,
    /// Innermost first. An empty one stands for the stacks that could not be read or kept.
    pub stacks: BTreeMap<SiteId, Arc<[Address]>>,
    /// Innermost first; several where calls were inlined. They may come later than their stack.
    pub frames: BTreeMap<Address, Arc<[Frame]>>,
    pub counts: BTreeMap<SiteId, SiteCounts>,
}

impl Sites {
    /// Takes over all but the counts.
    pub fn define(&mut self, other: &Self) {
        self.modules.extend(other.modules.clone());
        self.stacks.extend(other.stacks.clone());
        self.frames.extend(other.frames.clone());
    }

    /// With repeats.
    pub fn addresses(&self) -> impl Iterator<Item = Address> {
        self.stacks.values().flat_map(|stack| stack.iter().copied())
    }
}

/// An executable or a library.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Module {
    pub path: Label,
    /// Empty if it has none.
    pub build_id: Vec<u8>,
}

impl Module {
    pub fn file_name(&self) -> &str {
        self.path.raw().rsplit('/').next().unwrap_or_default()
    }

    pub fn build_id_text(&self) -> String {
        self.build_id.iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().concat()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Address {
    pub module: ModuleId,
    /// Inside a call instruction, as the module's file counts addresses.
    pub offset: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Frame {
    pub function: Label,
    pub file: Option<Label>,
    pub line: Option<u32>,
}

/// All but `samples` are estimates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SiteCounts {
    pub samples: u64,
    pub heap: HeapCounts,
    pub peak_bytes: u64,
    /// Bytes an hour that the site has kept, over the later half of the run.
    pub growth: u64,
}
