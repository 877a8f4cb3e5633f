//! Reads the JavaScript frames of node, whose engine is V8.
//!
//! All of V8's code keeps the frame pointer. Below it, a frame has either a small number that marks it
//! as glue, or a context and the function that runs. Optimised code is an object on the heap, with a
//! table that gives each instruction a place in the source and the calls that were inlined there. node
//! exports the offsets of most fields as `v8dbg_*` symbols.

mod code;
mod functions;
mod heap;
mod layout;
mod positions;
mod spaces;
mod walk;

use super::interface::{FrameReader, Library, Purpose, Recognised, Runtime};
use super::state::RuntimeState;
use crate::modules::Mapped;
use layout::Layout;
use profmon_proc::Memory;
use profmon_update::Module;
use walk::Reader;

const COLLECTIONS: [(&str, &str); 4] = [
    ("v8::internal::Heap::MarkCompact", "a full garbage collection"),
    ("v8::internal::Heap::Scavenge", "a young garbage collection"),
    ("v8::internal::Heap::CollectGarbage", "a garbage collection"),
    ("v8::internal::IncrementalMarking::Step", "marking for a garbage collection"),
];

pub struct V8;

impl Runtime for V8 {
    fn name(&self) -> &'static str {
        "node"
    }

    fn recognise(&self, mapped: &mut Mapped, memory: Memory) -> Option<Recognised> {
        Some(Layout::read(mapped)?.map(|layout| Box::new(Reader::new(layout, memory)) as _))
    }

    fn library_of(&self, module: &Module, source: &str) -> Option<Library> {
        let name = module.file_name();
        let is_engine =
            module.function.is_none() && (name == "node" || name.starts_with("libnode.so"));
        if is_engine || source.starts_with("node:") {
            return Some(Library::Standard);
        }
        module.path.raw().contains("/node_modules/").then_some(Library::Dependency)
    }

    fn purpose_of(&self, function: &str) -> Option<Purpose> {
        let name = function.split('(').next()?;
        COLLECTIONS.iter().find(|it| it.0 == name).map(|it| Purpose::Collection(it.1))
    }
}

impl FrameReader for Reader {
    /// The collector moves the functions that a stack refers to.
    fn has_frames_apart(&self) -> bool {
        true
    }

    fn has_native_loops(&self) -> bool {
        true
    }
}

impl RuntimeState for Reader {
    fn heap_bytes(&mut self) -> Option<u64> {
        self.spaces.bytes(self.heap.memory)
    }
}
