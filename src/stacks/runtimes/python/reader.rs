//! Keeps each thread's latest Python frames, and gives a sample those that were read nearest to it.

use super::binary::Binary;
use super::interpreter::{Frames, Interpreter};
use super::merge::merge;
use crate::runtimes::interface::FrameReader;
use crate::runtimes::state::RuntimeState;
use crate::unwind::{Unwound, Walker};
use foldhash::HashMap;
use profmon_proc::Memory;
use profmon_units::{BootTime, MILLISECOND, Nanos, SECOND};
use profmon_update::{Module, TaskId};
use std::collections::VecDeque;

/// A sample that is further than this from every reading keeps its native frames.
const NEAR: Nanos = MILLISECOND.times(5);
const READINGS_KEPT: usize = 64;

/// How many calls inside the interpreter's loop are compared. The first few only pass the call on.
const CALLS_COMPARED: usize = 4;
/// A call that this many samples in a row were in is taken to be where the thread spends its time.
const SAMPLES_COMPARED: usize = 4;

/// A native call: the place of its return address on the stack, and that address.
type Call = (u64, u64);

struct Reading {
    at: BootTime,
    /// None if the thread was blocked.
    frames: Option<Frames>,
    /// What the stack then held at the places of the latest sample's calls.
    calls: Vec<Call>,
}

pub struct Reader {
    interpreter: Interpreter,
    threads: HashMap<u32, Thread>,
}

#[derive(Default)]
struct Thread {
    /// Oldest first.
    readings: VecDeque<Reading>,
    /// The calls that the latest samples were in, newest first.
    samples: VecDeque<Vec<Call>>,
}

impl Reader {
    pub fn new(binary: Binary, memory: Memory) -> Self {
        Self { interpreter: Interpreter::new(binary, memory), threads: HashMap::default() }
    }
}

impl Walker for Reader {}

impl RuntimeState for Reader {
    fn end_of_loop(&mut self, function: &Module, line: u64) -> Option<u64> {
        self.interpreter.codes.end_of_loop(function, line)
    }
}

impl FrameReader for Reader {
    fn has_frames_apart(&self) -> bool {
        true
    }

    fn note_running(&mut self, task: TaskId) {
        let is_running =
            || profmon_proc::task::read(task, "syscall").is_none_or(|it| it.starts_with("running"));
        let now = BootTime::now();
        let frames = is_running().then(|| self.interpreter.frames(task)).flatten();
        let latest = self.threads.get(&task.tid).and_then(|thread| thread.samples.front());
        let read = |&(place, _): &Call| Some((place, self.interpreter.word(place, 0)?));
        let calls = latest.into_iter().flatten().map_while(read).collect();
        if !self.threads.contains_key(&task.tid) {
            self.threads
                .retain(|_, old| old.readings.back().is_some_and(|it| now - it.at < SECOND));
        }
        let readings = &mut self.threads.entry(task.tid).or_default().readings;
        if readings.len() == READINGS_KEPT {
            readings.pop_front();
        }
        readings.push_back(Reading { at: now, frames: frames.filter(|_| is_running()), calls });
    }

    fn add_to_sample(
        &mut self,
        task: TaskId,
        at: BootTime,
        native: Unwound,
        depths: &[Option<u64>],
    ) -> Unwound {
        let latest = self.threads.get(&task.tid).and_then(|thread| thread.readings.back());
        if latest.is_none_or(|reading| reading.at < at) {
            self.note_running(task);
        }
        let (thread, binary) =
            (self.threads.entry(task.tid).or_default(), &self.interpreter.binary);
        thread.samples.truncate(SAMPLES_COMPARED - 1);
        thread.samples.push_front(calls_from_loop(&native, depths, binary));
        let samples = &thread.samples;
        let has_stayed = samples.get(1).is_some_and(|before| before.first() == samples[0].first());
        // A busy machine takes the CPU from a thread mostly at its system calls, so that is where
        // the readings find it, however briefly it is there.
        let is_elsewhere = |reading: &Reading| {
            let usual =
                samples[0].iter().take_while(|call| samples.iter().all(|it| it.contains(call)));
            usual.zip(&reading.calls).any(|(own, read)| own.0 == read.0 && own != read)
        };
        let next = thread.readings.partition_point(|reading| reading.at < at);
        let [before, after] = [next.checked_sub(1), Some(next)].map(|index| {
            let reading = thread.readings.get(index?)?;
            let distance = at.max(reading.at) - at.min(reading.at);
            Some((is_elsewhere(reading), distance, reading.frames.as_ref()?))
        });
        // A thread that rests at one instruction before and after the sample is in one long C call,
        // or in a loop that makes the call again and again. A sample between two calls stands out.
        let is_same_call = has_stayed
            && matches!((before, after), (Some((false, _, one)), Some((false, _, other)))
                if one.resting_at.is_some() && one == other);
        let near = before.into_iter().chain(after).filter(|it| is_same_call || it.1 <= NEAR);
        let Some((is_elsewhere, _, frames)) = near.min_by_key(|it| (it.0, it.1)) else {
            return native;
        };
        let mut merged = merge(&native, frames, is_same_call, binary);
        if let Some((_, line)) = merged.frames.first_mut().filter(|_| is_elsewhere) {
            *line = 0;
        }
        merged
    }

    fn add_to_blocked(&mut self, task: TaskId, native: &Unwound) -> Option<Unwound> {
        let frames = self.interpreter.frames(task)?;
        Some(merge(native, &frames, true, &self.interpreter.binary))
    }
}

/// The calls that lead from the interpreter's loop to a sample, outermost first. Only on x86-64 does
/// a call leave its return address just below the caller's stack pointer.
fn calls_from_loop(native: &Unwound, depths: &[Option<u64>], binary: &Binary) -> Vec<Call> {
    let in_loop = native.frames.iter().position(|frame| binary.is_in_loop(frame));
    let callers = (1..=in_loop.filter(|_| cfg!(target_arch = "x86_64")).unwrap_or(0)).rev();
    let call = |index: usize| {
        let (_, offset) = Some(&native.frames[index]).filter(|it| it.0 == binary.module)?;
        Some((depths[index]?.checked_sub(8)?, offset.wrapping_add(binary.bias).wrapping_add(1)))
    };
    callers.map_while(call).take(CALLS_COMPARED).collect()
}
