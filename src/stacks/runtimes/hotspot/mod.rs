//! Reads the stacks, the locks and the pauses of a HotSpot JVM.
//!
//! `libjvm.so` exports tables with the offsets of its own fields, so nearly nothing here depends on the
//! version. All generated code lies in blobs. The blob of a compiled method has the size of its frame,
//! and for each call the methods that were inlined there. The interpreter is one blob, and its frames
//! have a frame pointer, the method, and the address of the bytecode.

mod blobs;
mod counters;
mod frame_size;
mod methods;
mod objects;
mod structs;
mod threads;
mod vm;
mod walk;

use super::interface::{FrameReader, Library, Purpose, Recognised, Runtime};
use super::state::{Collection, Lock, RuntimeState};
use crate::modules::Mapped;
use crate::tables::StackCopy;
use crate::unwind::{Beyond, Cursor, Frame, Walker};
use profmon_proc::Memory;
use profmon_update::label::Label;
use profmon_update::{Module, WaitKind};
use std::ops::RangeInclusive;
use structs::Structs;
use vm::Vm;

const VERSIONS: RangeInclusive<u32> = 11..=25;
const STANDARD_PACKAGES: [&str; 5] = ["java/", "javax/", "jdk/", "sun/", "com/sun/"];
const STANDARD_MODULES: [&str; 7] =
    ["java", "libjvm.so", "libjava.so", "libjli.so", "libnio.so", "libnet.so", "libzip.so"];

pub struct HotSpot;

impl Runtime for HotSpot {
    fn name(&self) -> &'static str {
        "Java"
    }

    fn recognise(&self, mapped: &mut Mapped, memory: Memory) -> Option<Recognised> {
        Structs::is_in(mapped).then(|| Ok(Box::new(Reader::new(mapped, memory)?) as _))
    }

    fn library_of(&self, module: &Module, source: &str) -> Option<Library> {
        let is_standard = match module.function {
            Some(_) => STANDARD_PACKAGES.iter().any(|it| source.starts_with(it)),
            None => STANDARD_MODULES.contains(&module.file_name()),
        };
        is_standard.then_some(Library::Standard)
    }

    fn purpose_of(&self, function: &str) -> Option<Purpose> {
        Some(match function.split('(').next()? {
            "ObjectMonitor::enter" | "ObjectMonitor::enter_with_contention_mark" => {
                Purpose::Wait(WaitKind::Monitor)
            }
            "java.util.concurrent.locks.ReentrantLock.lock" => Purpose::Wait(WaitKind::Mutex),
            "JVM_GC" => Purpose::Collection("a full garbage collection"),
            _ => return None,
        })
    }
}

struct Reader {
    vm: Vm,
    code: walk::Code,
    threads: threads::Threads,
    counters: counters::Counters,
}

impl Reader {
    fn new(mapped: &mut Mapped, memory: Memory) -> Result<Self, String> {
        let structs = Structs::read(mapped, memory)
            .ok_or("Java frames are missing, because the monitor cannot read the JVM's tables.")?;
        let mut vm = Vm { memory, structs, version: 0 };
        vm.version = vm.get(0, "Abstract_VM_Version::_vm_major_version").unwrap_or(0);
        if !VERSIONS.contains(&vm.version) || !cfg!(target_arch = "x86_64") {
            return Err(format!(
                "This JVM shows native frames only. Java frames are read from HotSpot {} to {} on x86-64.",
                VERSIONS.start(),
                VERSIONS.end()
            ));
        }
        let (code, threads, counters) = Default::default();
        Ok(Self { vm, code, threads, counters })
    }
}

impl Walker for Reader {
    fn step(
        &mut self,
        at: &Cursor,
        stack: StackCopy<'_>,
        frames: &mut Vec<Frame>,
    ) -> Option<Beyond> {
        let Self { vm, code, threads, .. } = self;
        code.holds(at.address(), vm).then_some(())?;
        Some(code.step(at, stack, frames, vm, |pointer| threads.last_frame(pointer, vm)).into())
    }
}

impl FrameReader for Reader {}

impl RuntimeState for Reader {
    fn end_of_loop(&mut self, function: &Module, line: u64) -> Option<u64> {
        self.code.methods.end_of_loop(function, line)
    }

    fn collections(&mut self) -> Vec<Collection> {
        self.counters.collections(&self.vm)
    }

    fn heap_bytes(&mut self) -> Option<u64> {
        self.counters.heap_bytes(&self.vm)
    }

    fn thread_name(&mut self, own_tid: u32) -> Option<Label> {
        Some(self.threads.name(own_tid, &self.vm)?.as_str().into())
    }

    fn awaited_lock(&mut self, own_tid: u32) -> Option<Lock> {
        self.threads.awaited_lock(own_tid, &self.vm)
    }
}
