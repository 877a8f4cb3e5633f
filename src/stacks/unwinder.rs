//! The call stacks of one process, with the frames of its runtime among the native ones.

use super::modules::{AddressSpace, Mapped};
use super::names::{functions_of, lacks_symbols};
use super::runtimes::{FrameReader, RUNTIMES, RuntimeState};
use super::tables::Registers;
use super::unwind::{LoopFrames, Unwound, WaitSite, is_c_library, unwind_with};
use profmon_proc::Memory;
use profmon_units::BootTime;
use profmon_update::label::Label;
use profmon_update::{Module, TaskId};
use std::ops::Range;
use std::sync::Arc;

pub struct Unwinder {
    space: AddressSpace,
    runtime: Option<Box<dyn FrameReader>>,
    /// Why the frames of the process's runtime cannot be read.
    problem: Option<Label>,
    /// Why the functions of the main executable have no names.
    stripped: Option<Label>,
    loop_frames: LoopFrames,
}

impl Unwinder {
    pub fn new(pid: u32) -> Self {
        Self {
            space: AddressSpace::new(pid),
            runtime: None,
            problem: None,
            stripped: None,
            loop_frames: LoopFrames::default(),
        }
    }

    pub fn memory(&self) -> Memory {
        self.space.memory()
    }

    /// Makes sure that a stack can still be unwound after the process has ended. To be called whenever
    /// the process has mapped or unmapped code, and then again until it returns true.
    pub fn prepare_for_crash(&mut self) -> bool {
        self.space.keep_past_end()
    }

    /// `bytes` begin at the stack pointer, and `linked` has any return addresses that the kernel has found
    /// by frame pointers. `is_running` is false for the stack of a context switch. Frames that a runtime
    /// keeps off the stack are then left out, since those of a wait are read while the wait lasts.
    pub fn unwind_sample(
        &mut self,
        task: TaskId,
        at: BootTime,
        registers: Registers,
        (bytes, linked): (&[u8], &[u64]),
        is_running: bool,
    ) -> Unwound {
        let (native, depths) = self.walk(&registers, bytes, at);
        let Some(runtime) = &mut self.runtime else { return native };
        let native = runtime.add_linked(native, linked);
        if is_running { runtime.add_to_sample(task, at, native, &depths) } else { native }
    }

    /// For a thread that is blocked now. None if it has frames of a runtime, but `has_stayed` says
    /// that it has run since its stack was copied.
    pub fn unwind_blocked(
        &mut self,
        task: TaskId,
        registers: Registers,
        bytes: &[u8],
        has_stayed: impl FnOnce() -> bool,
    ) -> Option<Unwound> {
        // The thread is inside these libraries right now, so they cannot have been replaced.
        let native = self.walk(&registers, bytes, BootTime::MAX).0;
        match self.runtime.as_mut().and_then(|runtime| runtime.add_to_blocked(task, &native)) {
            Some(merged) => has_stayed().then_some(merged),
            None => Some(native),
        }
    }

    /// From the registers and the stack of a thread that is inside a wait or its wrapper.
    pub fn wait_site(&mut self, registers: Registers, bytes: &[u8]) -> Option<WaitSite> {
        self.space.prepare_for_stack(BootTime::MAX);
        WaitSite::of(&registers, bytes, &mut self.space)
    }

    /// See `LoopFrames::find`.
    pub fn loop_frame(&mut self, callers: &Unwound) -> Option<(usize, Vec<Range<u64>>)> {
        self.runtime()
            .is_none_or(|it| it.has_native_loops())
            .then(|| self.loop_frames.find(callers, &self.space))?
    }

    /// To be called in each round for a thread that is sampled, before its samples are unwound.
    pub fn note_running(&mut self, task: TaskId) {
        if let Some(runtime) = &mut self.runtime {
            runtime.note_running(task);
        }
    }

    /// Whether some frames are not in a sample, and so have to be read soon after it.
    pub fn reads_frames_apart(&self) -> bool {
        self.runtime.as_ref().is_some_and(|it| it.has_frames_apart())
    }

    /// None until a stack has led into a runtime.
    pub fn runtime_state(&mut self) -> Option<&mut dyn RuntimeState> {
        self.runtime.as_deref_mut().map(|it| it as _)
    }

    /// The module that has a global variable at this address, among those that a stack went through.
    pub fn variable(&self, address: u64) -> Option<(Arc<Module>, u64)> {
        self.space.variable(address)
    }

    /// Each function's name, its address in the process, and whether it is in the main executable.
    pub fn functions(&mut self) -> Vec<(String, u64, bool)> {
        self.functions_in(|_| true)
    }

    /// The address in the process of a symbol that its executable exports.
    pub fn export_of_executable(&self, name: &str) -> Option<u64> {
        let mut main = self.space.open_all(|_| true).find(|mapped| mapped.is_main)?;
        let (_, place) = main.elf.exports().find(|(symbol, _)| *symbol == name)?;
        Some(place.start.wrapping_add(main.bias))
    }

    /// As `functions`, for the C library alone.
    pub fn c_library_functions(&mut self) -> Vec<(String, u64, bool)> {
        self.functions_in(is_c_library)
    }

    /// Looks through all modules, and not only those that stacks have gone through.
    pub fn runtime_name(&self) -> Option<&'static str> {
        let recognise = |mut mapped| {
            RUNTIMES.iter().find(|it| it.recognise(&mut mapped, self.memory()).is_some())
        };
        self.space.open_all(|path| !is_c_library(path)).find_map(recognise).map(|it| it.name())
    }

    /// Why some of the process's functions have no names.
    pub fn notes(&self) -> Vec<Label> {
        // Where a runtime runs the program, the executable only starts it, and its names do not matter.
        let has_runtime = self.space.has_runtime;
        let notes = [
            self.problem.clone(),
            self.space.perf_map.note().filter(|_| !has_runtime),
            self.stripped.clone().filter(|_| !has_runtime),
        ];
        notes.into_iter().flatten().chain(self.space.notes.iter().cloned()).collect()
    }

    fn functions_in(&mut self, is_wanted: fn(&Label) -> bool) -> Vec<(String, u64, bool)> {
        let functions =
            self.space.open_all(is_wanted).flat_map(|Mapped { module, bias, is_main, .. }| {
                let functions = functions_of(&module, self.memory().pid).into_iter();
                functions.map(move |(name, address)| (name, address.wrapping_add(bias), is_main))
            });
        functions.collect()
    }

    /// Recognises the runtime anew, and keeps the unwind tables, which are slow to read.
    #[cfg(test)]
    pub(super) fn forget_runtime(&mut self) {
        let memory = self.memory();
        let recognise =
            |mut mapped| RUNTIMES.iter().find_map(|it| it.recognise(&mut mapped, memory));
        self.runtime = self.space.open_all(|_| true).find_map(recognise).and_then(Result::ok);
    }

    fn walk(&mut self, top: &Registers, bytes: &[u8], at: BootTime) -> (Unwound, Vec<Option<u64>>) {
        self.space.prepare_for_stack(at);
        let had_runtime = self.runtime.is_some();
        let walker = self.runtime.as_deref_mut().map(|it| it as _);
        let walked = unwind_with(&mut self.space, walker, *top, bytes, at);
        // The stack that first leads into a runtime has been walked without it.
        if self.runtime().is_some() && !had_runtime { self.walk(top, bytes, at) } else { walked }
    }

    /// Looks for a runtime in each module when a stack first goes through it.
    fn runtime(&mut self) -> Option<&mut Box<dyn FrameReader>> {
        let memory = self.memory();
        for address in self.space.take_new_modules() {
            let Some(mut mapped) = self.space.open(address) else { continue };
            // A plugin may bring a second runtime. The one that was found first stays.
            let mut candidates = RUNTIMES.iter().filter(|_| self.runtime.is_none());
            if let Some(found) = candidates.find_map(|it| it.recognise(&mut mapped, memory)) {
                self.problem = found.as_ref().err().map(|problem| problem.as_str().into());
                (self.runtime, self.space.has_runtime) = (found.ok(), true);
            } else if mapped.is_main && lacks_symbols(&mapped.module, memory.pid) {
                let note = format!(
                    "{} is stripped, so the functions that it does not export have no names. \
                     Install its debug package, set DEBUGINFOD_URLS, or pass --symbols.",
                    mapped.module.file_name()
                );
                self.stripped = Some(note.as_str().into());
            }
        }
        self.runtime.as_mut()
    }
}
