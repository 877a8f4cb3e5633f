//! Adds Python functions and lines to the stacks of a CPython process, without stopping it.
//!
//! Python's frames are on the heap, so a sample of the native stack does not hold them. They are
//! read once in each round while a thread runs, and a sample gets those that were read nearest to it.
//!
//! The `py-spy` crate is not used here. Unless it stops the process, it cannot combine Python frames
//! with native ones, and it does not notice frames that change while it reads them.

mod binary;
mod code;
mod interpreter;
mod layout;
mod lines;
mod merge;

use super::memory::Memory;
use super::task::{TaskFiles, TaskId};
use super::unwind::{AddressSpace, Stack};
use crate::label::Label;
use crate::units::{BootTime, MILLISECOND, Nanos, SECOND};
use crate::update::Module;
use binary::Binary;
use foldhash::HashMap;
use interpreter::{Frames, Interpreter};
use merge::merge;
use std::collections::VecDeque;
use std::sync::Arc;

/// A sample that is further than this from every reading keeps its native frames.
const NEAR: Nanos = MILLISECOND.times(5);
const READINGS_KEPT: usize = 64;
const MOST_EXAMINED: usize = 16;

/// A thread's Python frames at some time. It has none if the thread was blocked.
type Reading = (BootTime, Option<Frames>);

pub struct Python {
    memory: Memory,
    interpreter: Option<Interpreter>,
    examined: Vec<Arc<Module>>,
    /// Why the interpreter's frames cannot be read.
    pub problem: Option<Label>,
    /// For each thread that is sampled, oldest first.
    readings: HashMap<u32, VecDeque<Reading>>,
}

impl Python {
    pub fn new(memory: Memory) -> Self {
        Self {
            memory,
            interpreter: None,
            examined: Vec::new(),
            problem: None,
            readings: HashMap::default(),
        }
    }

    /// Looks for an interpreter among the modules that a stack goes through.
    fn notice(&mut self, stack: &Stack, space: &AddressSpace) {
        for (module, _) in stack.frames.iter().filter(|(module, _)| module.is_python()) {
            if self.examined.len() == MOST_EXAMINED
                || self.examined.iter().any(|known| Arc::ptr_eq(known, module))
            {
                continue;
            }
            self.examined.push(module.clone());
            let Some((file, bias)) = space.file_and_bias(module) else { continue };
            if let Some(found) = Binary::examine(module, file, bias, self.memory) {
                self.problem = found.as_ref().err().map(|problem| problem.as_str().into());
                self.interpreter = found.ok().map(|binary| Interpreter::new(binary, self.memory));
            }
        }
    }

    /// None if the thread has Python frames, but `has_stayed` says that it has run meanwhile.
    pub fn add_to_blocked(
        &mut self,
        task: TaskId,
        native: Stack,
        space: &AddressSpace,
        has_stayed: impl FnOnce() -> bool,
    ) -> Option<Stack> {
        self.notice(&native, space);
        let Some(interpreter) = &mut self.interpreter else { return Some(native) };
        let Some(frames) = interpreter.frames(task) else { return Some(native) };
        has_stayed().then(|| merge(&native, &frames, true, &interpreter.binary))
    }

    pub fn is_found(&self) -> bool {
        self.interpreter.is_some()
    }

    /// To be called in each round for a thread that is sampled, before its samples are unwound.
    pub fn read_running(&mut self, task: TaskId, files: &TaskFiles) {
        let Some(interpreter) = &mut self.interpreter else { return };
        let (is_running, now) = (|| files.syscall().is_none(), BootTime::now());
        let frames = is_running().then(|| interpreter.frames(task)).flatten();
        if !self.readings.contains_key(&task.tid) {
            self.readings.retain(|_, old| old.back().is_some_and(|(at, _)| now - *at < SECOND));
        }
        let readings = self.readings.entry(task.tid).or_default();
        if readings.len() == READINGS_KEPT {
            readings.pop_front();
        }
        readings.push_back((now, frames.filter(|_| is_running())));
    }

    /// For a sample that was taken while the thread ran.
    pub fn add_to_sample(
        &mut self,
        tid: u32,
        at: BootTime,
        native: Stack,
        space: &AddressSpace,
    ) -> Stack {
        self.notice(&native, space);
        let Some((interpreter, readings)) = self.interpreter.as_ref().zip(self.readings.get(&tid))
        else {
            return native;
        };
        let next = readings.partition_point(|(time, _)| *time < at);
        let [before, after] = [next.checked_sub(1), Some(next)].map(|index| {
            let (time, frames) = readings.get(index?)?;
            Some((at.max(*time) - at.min(*time), frames.as_ref()?))
        });
        // A thread that rests at one instruction before and after the sample is in one long C call.
        let is_same_call = before.zip(after).is_some_and(|((_, before), (_, after))| {
            before.resting_at.is_some() && before == after
        });
        match before.into_iter().chain(after).min_by_key(|(distance, _)| *distance) {
            Some((distance, frames)) if is_same_call || distance <= NEAR => {
                merge(&native, frames, is_same_call, &interpreter.binary)
            }
            _ => native,
        }
    }
}
