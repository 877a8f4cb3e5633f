//! Keeps each thread's latest Python frames, and gives a sample those that were read nearest to it.

use super::binary::Binary;
use super::interpreter::{Frames, Interpreter};
use super::merge::merge;
use crate::proc::{self, Memory};
use crate::stacks::runtimes::interface::FrameReader;
use crate::stacks::unwind::Unwound;
use crate::units::{BootTime, MILLISECOND, Nanos, SECOND};
use crate::update::TaskId;
use foldhash::HashMap;
use std::collections::VecDeque;

/// A sample that is further than this from every reading keeps its native frames.
const NEAR: Nanos = MILLISECOND.times(5);
const READINGS_KEPT: usize = 64;

/// A thread's Python frames at some time. It has none if the thread was blocked.
type Reading = (BootTime, Option<Frames>);

pub struct Reader {
    interpreter: Interpreter,
    threads: HashMap<u32, Thread>,
}

#[derive(Default)]
struct Thread {
    /// Oldest first.
    readings: VecDeque<Reading>,
    /// The instruction of the interpreter's loop that the latest sample went through.
    native_call: Option<u64>,
}

impl Reader {
    pub fn new(binary: Binary, memory: Memory) -> Self {
        Self { interpreter: Interpreter::new(binary, memory), threads: HashMap::default() }
    }
}

impl FrameReader for Reader {
    fn note_running(&mut self, task: TaskId) {
        let is_running =
            || proc::task::read(task, "syscall").is_none_or(|it| it.starts_with("running"));
        let now = BootTime::now();
        let frames = is_running().then(|| self.interpreter.frames(task)).flatten();
        if !self.threads.contains_key(&task.tid) {
            self.threads
                .retain(|_, old| old.readings.back().is_some_and(|(at, _)| now - *at < SECOND));
        }
        let readings = &mut self.threads.entry(task.tid).or_default().readings;
        if readings.len() == READINGS_KEPT {
            readings.pop_front();
        }
        readings.push_back((now, frames.filter(|_| is_running())));
    }

    fn add_to_sample(&mut self, task: TaskId, at: BootTime, native: Unwound) -> Unwound {
        let latest = self.threads.get(&task.tid).and_then(|thread| thread.readings.back());
        if latest.is_none_or(|(time, _)| *time < at) {
            self.note_running(task);
        }
        let Thread { readings, native_call } = self.threads.entry(task.tid).or_default();
        let in_loop = native.frames.iter().find(|frame| self.interpreter.binary.is_in_loop(frame));
        let call = in_loop.map(|(_, offset)| *offset);
        let has_stayed = std::mem::replace(native_call, call) == call;
        let next = readings.partition_point(|(time, _)| *time < at);
        let [before, after] = [next.checked_sub(1), Some(next)].map(|index| {
            let (time, frames) = readings.get(index?)?;
            Some((at.max(*time) - at.min(*time), frames.as_ref()?))
        });
        // A thread that rests at one instruction before and after the sample is in one long C call,
        // or in a loop that makes the call again and again. A sample between two calls stands out.
        let is_same_call = has_stayed
            && before.zip(after).is_some_and(|((_, before), (_, after))| {
                before.resting_at.is_some() && before == after
            });
        match before.into_iter().chain(after).min_by_key(|(distance, _)| *distance) {
            Some((distance, frames)) if is_same_call || distance <= NEAR => {
                merge(&native, frames, is_same_call, &self.interpreter.binary)
            }
            _ => native,
        }
    }

    fn add_to_blocked(&mut self, task: TaskId, native: &Unwound) -> Option<Unwound> {
        let frames = self.interpreter.frames(task)?;
        Some(merge(native, &frames, true, &self.interpreter.binary))
    }
}
