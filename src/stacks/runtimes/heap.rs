//! What a census of the heap needs from the runtime of a language.

use profmon_proc::ResidentMemory;
use profmon_update::Module;
use profmon_update::label::Label;
use std::ops::Range;
use std::sync::Arc;

/// Each frame of a stack as a module and an offset in it, innermost first.
pub type Frames = Vec<(Arc<Module>, u64)>;

pub enum RuntimeHeap {
    /// Its objects lie in blocks from `malloc` or in pools of its own, and never move.
    Objects(Box<dyn Objects>),
    /// It keeps a profile of its own heap. An error is a sentence for the user.
    Profile(Result<Vec<ProfiledSite>, String>),
}

/// The live objects of one size that one call stack has allocated.
pub struct ProfiledSite {
    pub stack: Frames,
    pub object_bytes: u64,
    pub count: u64,
}

/// Any address that these methods get may be wrong, and any byte that they read.
pub trait Objects {
    /// The pool that begins at this address, which is that of a page.
    fn pool_at(&self, memory: &mut ResidentMemory, address: u64) -> Option<Pool>;

    /// The slot of a pool that this address lies in.
    fn slot_at(&self, memory: &mut ResidentMemory, address: u64) -> Option<Range<u64>>;

    /// How far into its block an object may begin.
    fn largest_header(&self) -> u64;

    /// Is shown every live block, before the methods below are called.
    fn notice(&mut self, memory: &mut ResidentMemory, block: &Range<u64>);

    fn roots(&mut self, memory: &mut ResidentMemory) -> Roots;

    fn content(&mut self, memory: &mut ResidentMemory, block: &Range<u64>) -> Content;

    /// Whether the buffers of such an object are known to hold references, and not just any bytes.
    fn has_references_in_buffers(&self, type_id: u32) -> bool;

    fn type_name(&self, type_id: u32) -> Label;
}

/// A piece of memory that is divided into slots of one size.
pub struct Pool {
    pub end: u64,
    pub first_slot: u64,
    pub slot_bytes: u64,
    /// For each slot that has ever been used.
    pub is_live: Vec<bool>,
}

#[derive(Default)]
pub struct Roots {
    /// Where several have the same value, the first one names it.
    pub variables: Vec<Variable>,
    /// Modules, classes and code. Nearly every object leads to them, and that is not ownership.
    pub shared_by_all: Vec<u64>,
}

pub struct Variable {
    pub name: Label,
    pub place: Label,
    pub value: u64,
    pub is_local: bool,
    pub is_in_library: bool,
}

pub enum Content {
    /// No object: a buffer of the object that points at it.
    Buffer,
    /// An object that has been released, and is kept for reuse.
    Released,
    Object {
        type_id: u32,
        /// The parts of the block whose pointers keep other blocks alive.
        fields: [Range<u64>; 2],
        /// Buffers that `fields` leaves out. Most objects that have any have just one.
        buffer: Option<PartlyUsed>,
        more_buffers: Vec<PartlyUsed>,
    },
}

/// A buffer whose unused part holds stale pointers.
pub struct PartlyUsed {
    pub start: u64,
    pub used: Range<u64>,
}
