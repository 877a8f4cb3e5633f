//! Reads the stacks of a Go program, and the goroutines that are on no thread.
//!
//! Go's linker writes a table that the runtime needs for its own tracebacks, so stripping leaves it.
//! For each instruction it has the function, the calls that were inlined there, their lines, and the
//! size of the frame. A goroutine has a stack of its own. The runtime and C code run on the thread's
//! stack, and a copy of that lacks the goroutine's frames.

mod binary;
mod connections;
mod goroutines;
mod heap;
mod mutexes;
mod objects;
mod pointers;
mod reader;
mod table;
mod variables;
mod walk;

use super::heap::RuntimeHeap;
use super::interface::{Library, Purpose, Recognised, Runtime};
use crate::modules::Mapped;
use binary::Binary;
use profmon_proc::{Memory, ResidentMemory};
use profmon_update::Module;
use reader::Reader;

/// The first part of the import path of each package in the standard library.
const STANDARD: &str = "archive bufio bytes cmp compress container context crypto database debug embed \
    encoding errors expvar flag fmt go hash html image index internal io iter log maps math mime net os \
    path plugin reflect regexp runtime slices sort strconv strings structs sync syscall testing text \
    time unicode unique uuid vendor weak";

pub struct Go;

impl Runtime for Go {
    fn name(&self) -> &'static str {
        "Go"
    }

    fn recognise(&self, mapped: &mut Mapped, memory: Memory) -> Option<Recognised> {
        let binary = Binary::examine(mapped, memory)?;
        Some(binary.map(|binary| Box::new(Reader::new(binary, memory)) as _))
    }

    fn heap(&self, mapped: &mut Mapped, memory: &mut ResidentMemory) -> Option<RuntimeHeap> {
        let binary = Binary::examine(mapped, Memory::of(memory.pid()))?;
        let binary =
            binary.map_err(|_| "There is no census, because this build of Go is not known.".into());
        Some(RuntimeHeap::Profile(binary.and_then(|it| heap::profile(mapped, &it.table, memory))))
    }

    fn library_of(&self, module: &Module, source: &str) -> Option<Library> {
        let function = module.function.as_ref()?.raw();
        matches!(source.rsplit_once('.')?.1, "go" | "s").then_some(())?;
        // Some functions in assembly have no package. An import path may begin with a domain.
        let root = function.split(['[', '(']).next()?;
        let root = root.split_once('/').or_else(|| root.split_once('.')).map(|it| it.0);
        if root.is_none_or(|root| STANDARD.split(' ').any(|it| it == root)) {
            return Some(Library::Standard);
        }
        (source.contains("@v") || source.contains("/vendor/")).then_some(Library::Dependency)
    }

    fn purpose_of(&self, function: &str) -> Option<Purpose> {
        Some(match function.strip_prefix("runtime.")? {
            "gcAssistAlloc" => Purpose::Collection("helping the garbage collector"),
            "GC" | "gcStart" | "gcMarkDone" => Purpose::Collection("a garbage collection"),
            "stopm" | "findRunnable" | "stoplockedm" | "templateThread" | "notetsleepg" => {
                Purpose::Idle
            }
            _ => return None,
        })
    }
}
