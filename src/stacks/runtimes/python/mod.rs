//! Adds Python functions and lines to the stacks of a CPython process, without stopping it.
//!
//! Python's frames are on the heap, so a sample of the native stack does not hold them. They are
//! read once in each round while a thread runs, and a sample gets those that were read nearest to it.
//!
//! The `py-spy` crate is not used here. Unless it stops the process, it cannot combine Python frames
//! with native ones, and it does not notice frames that change while it reads them.

mod binary;
mod code;
mod heap;
mod interpreter;
mod layout;
mod lines;
mod merge;
mod reader;

use super::heap::RuntimeHeap;
use super::interface::{Library, Recognised, Runtime};
use crate::modules::Mapped;
use binary::Binary;
use profmon_proc::{Memory, ResidentMemory};
use profmon_update::Module;
use reader::Reader;

const LIBRARY: [&str; 3] = ["/lib/python3.", "/lib64/python3.", "<frozen "];
const PACKAGES: [&str; 2] = ["/site-packages/", "/dist-packages/"];

pub struct Python;

impl Runtime for Python {
    fn name(&self) -> &'static str {
        "Python"
    }

    fn recognise(&self, mapped: &mut Mapped, memory: Memory) -> Option<Recognised> {
        let binary = Binary::examine(mapped, memory)?;
        Some(binary.map(|binary| Box::new(Reader::new(binary, memory)) as _))
    }

    fn heap(&self, mapped: &mut Mapped, memory: &mut ResidentMemory) -> Option<RuntimeHeap> {
        let binary = Binary::examine(mapped, Memory::of(memory.pid()))?.ok()?;
        Some(RuntimeHeap::Objects(Box::new(heap::Heap::new(binary))))
    }

    fn is_interpreter(&self, module: &Module) -> bool {
        let name = module.file_name().trim_start_matches("lib");
        module.function.is_none() && name.starts_with("python")
    }

    fn library_of(&self, module: &Module, source: &str) -> Option<Library> {
        let path = module.path.raw();
        if PACKAGES.iter().any(|folder| source.contains(folder) || path.contains(folder)) {
            return Some(Library::Dependency);
        }
        let is_standard = LIBRARY.iter().any(|folder| source.contains(folder));
        (is_standard || path.contains("/lib-dynload/")).then_some(Library::Standard)
    }

    fn heap_advice(&self, process_name: &str) -> Option<&'static str> {
        let advice = "PYTHONMALLOC=malloc brings Python's objects in.";
        process_name.starts_with("python").then_some(advice)
    }
}
