//! Walks the frames of a thread in a CPython interpreter that keeps running.

use super::binary::Binary;
use super::code::{Codes, Fields};
use super::layout::{Entry, Format, THREAD_INTERPRETER, THREAD_NEXT};
use foldhash::HashMap;
use profmon_proc::Memory;
use profmon_units::{BootTime, MILLISECOND};
use profmon_update::Module;
use profmon_update::TaskId;
use std::sync::Arc;

/// A longer chain is read as if it ended here, so that a damaged one cannot loop.
const LONGEST_CHAIN: usize = 256;
const MOST_THREAD_STATES: usize = 4096;
const MOST_INTERPRETERS: usize = 64;
/// Where glibc and musl keep a thread's id, behind its `pthread_t`.
const PTHREAD_TID: [u64; 2] = if cfg!(target_arch = "x86_64") { [720, 48] } else { [208, 32] };
const ATTEMPTS: usize = 3;
/// Frames are reused within a microsecond, so two walks can agree on a call that was never made.
const WALKS: usize = 4;
const PAGE: usize = 4096;

/// The Python frames of one thread at one moment.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Frames {
    /// For each call of the interpreter's loop, its functions and their lines. Innermost first.
    pub calls: Vec<Vec<(Arc<Module>, u64)>>,
    pub is_cut: bool,
    /// The address of the innermost frame and its instruction, if that frame stood still.
    pub resting_at: Option<(u64, u64)>,
}

/// A frame as the interpreter has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct RawFrame {
    address: u64,
    /// None for a frame that only marks a call from C.
    code: Option<u64>,
    instruction: u64,
    is_entry: bool,
}

pub struct Interpreter {
    pub binary: Binary,
    memory: Memory,
    pub codes: Codes,
    /// Each thread's state by the id that the process knows it by, and the interpreter that has it.
    states: HashMap<u32, (u64, u64)>,
    own_tids: HashMap<TaskId, u32>,
    next_scan: BootTime,
}

impl Interpreter {
    pub fn new(binary: Binary, memory: Memory) -> Self {
        Self {
            codes: Codes::new(memory, binary.layout, binary.types),
            binary,
            memory,
            states: HashMap::default(),
            own_tids: HashMap::default(),
            next_scan: BootTime::ZERO,
        }
    }

    /// None if the thread runs no Python code, or if its frames changed under every attempt.
    pub fn frames(&mut self, task: TaskId) -> Option<Frames> {
        let state = self.state_of(task)?;
        (0..ATTEMPTS).find_map(|_| {
            let first = self.walk(state)?;
            let (mut agreed, mut is_resting) = (&first[..], true);
            for _ in 1..WALKS {
                let next = self.walk(state)?;
                (agreed, is_resting) = (confirmed(agreed, &next), is_resting && first == next);
            }
            let mut frames = Frames {
                calls: Vec::new(),
                is_cut: first.len() == LONGEST_CHAIN,
                resting_at: first
                    .first()
                    .filter(|_| is_resting)
                    .map(|it| (it.address, it.instruction)),
            };
            for call in agreed.split_inclusive(|frame| frame.is_entry) {
                let named = call.iter().filter_map(|it| Some((it.code?, it.instruction)));
                let named = named.map(|(code, instruction)| self.codes.frame(code, instruction));
                frames.calls.push(named.collect::<Option<Vec<_>>>()?.concat());
            }
            frames.calls.iter().any(|call| !call.is_empty()).then_some(frames)
        })
    }

    pub fn word(&self, base: u64, offset: u64) -> Option<u64> {
        Some(Fields::<8>::read(self.memory, base.checked_add(offset)?)?.word(0))
    }

    /// Innermost first.
    fn walk(&self, state: u64) -> Option<Vec<RawFrame>> {
        let (layout, mut frames) = (&self.binary.layout, Vec::new());
        let mut path = layout.thread.path_to_frame.iter();
        let mut address = path.try_fold(state, |base, offset| self.word(base, *offset))?;
        // Neighbouring frames are copied in one go, which leaves the thread little time to move on.
        let (mut page, mut page_start) = ([0; PAGE], None);
        while address != 0 && frames.len() < LONGEST_CHAIN {
            let start = address - address % PAGE as u64;
            if page_start.replace(start) != Some(start) {
                self.memory.fill(start, &mut page).then_some(())?;
            }
            let fields = Fields::<112>::within(&page, address - start)
                .or_else(|| Fields::read(self.memory, address))?;
            let (is_entry, has_code) = match layout.frame.entry {
                Entry::EveryFrame => (true, true),
                Entry::Flag(offset) => (fields.at(offset) != [0], true),
                Entry::Shim(offset) => (fields.at(offset) >= [3], fields.at(offset) < [3]),
            };
            let instruction = match layout.code.format {
                Format::Locations { .. } => fields.word(layout.frame.instruction),
                _ => u32::from_ne_bytes(fields.at(layout.frame.instruction)).into(),
            };
            // From 3.14 on, the lowest bits of the pointer are flags.
            let code = has_code.then(|| fields.word(layout.frame.code) & !3);
            frames.push(RawFrame { address, code, instruction, is_entry });
            address = fields.word(layout.frame.caller);
        }
        Some(frames)
    }

    fn state_of(&mut self, task: TaskId) -> Option<u64> {
        if self.own_tids.len() > MOST_THREAD_STATES {
            self.own_tids.clear();
        }
        let own_tid = match self.own_tids.get(&task) {
            Some(known) => *known,
            None => *self.own_tids.entry(task).or_insert(profmon_proc::task::own_tid(task)?),
        };
        // The memory of a thread state is used again when its thread has ended.
        let checked = |this: &Self| {
            let (state, interpreter) = *this.states.get(&own_tid)?;
            this.owners(state, interpreter)?.0.contains(&Some(own_tid)).then_some(state)
        };
        checked(self).or_else(|| {
            let started = Some(BootTime::now()).filter(|now| *now >= self.next_scan)?;
            self.scan();
            let now = BootTime::now();
            self.next_scan =
                now + ((now - started).min(MILLISECOND.times(10)) * 50).max(MILLISECOND);
            checked(self)
        })
    }

    /// The numbers among which the id of a state's thread is, and the next state.
    fn owners(&self, state: u64, interpreter: u64) -> Option<([Option<u32>; 3], u64)> {
        let (fields, layout) =
            (Fields::<184>::read(self.memory, state)?, self.binary.layout.thread);
        (fields.word(THREAD_INTERPRETER) == interpreter).then_some(())?;
        // Python keeps the id itself only from 3.11 on, and at first did not renew it after a fork.
        let [glibc, musl] = PTHREAD_TID.map(|at| self.word(fields.word(layout.pthread), at));
        let ids = [layout.tid.map(|offset| fields.word(offset)), glibc, musl];
        Some((ids.map(|id| Some(id? as u32)), fields.word(THREAD_NEXT)))
    }

    fn scan(&mut self) {
        let (links, mut found) = (self.binary.layout.links, Vec::new());
        let first = self.word(self.binary.runtime, links.first_interpreter);
        let interpreters =
            std::iter::successors(first, |it| self.word(*it, links.next_interpreter));
        for interpreter in interpreters.take(MOST_INTERPRETERS) {
            let mut state = self.word(interpreter, links.first_thread).unwrap_or(0);
            while found.len() < MOST_THREAD_STATES
                && let Some((ids, next)) = self.owners(state, interpreter)
            {
                found.push((ids, (std::mem::replace(&mut state, next), interpreter)));
            }
        }
        // Where a thread has several states, the one in the newest interpreter is taken.
        let by_id = found
            .into_iter()
            .rev()
            .flat_map(|(ids, state)| ids.into_iter().flatten().map(move |id| (id, state)));
        self.states = by_id.collect();
    }
}

/// The outer frames of `first` that a second walk has confirmed. A frame that has moved on to
/// another instruction is still there, but the frames that it had called may not be.
fn confirmed<'a>(first: &'a [RawFrame], second: &[RawFrame]) -> &'a [RawFrame] {
    let pairs = || first.iter().rev().zip(second.iter().rev());
    let still = pairs().take_while(|(one, other)| one == other).count();
    let has_moved_on = pairs()
        .nth(still)
        .is_some_and(|(one, other)| (one.address, one.code) == (other.address, other.code));
    &first[first.len() - still - usize::from(has_moved_on)..]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chain(frames: &[(u64, u64)]) -> Vec<RawFrame> {
        let frame = |(depth, &(code, instruction))| RawFrame {
            address: depth as u64,
            code: Some(code),
            instruction,
            is_entry: false,
        };
        frames.iter().enumerate().map(frame).rev().collect()
    }

    #[test]
    fn only_frames_that_two_walks_agree_on_are_kept() {
        let first = chain(&[(1, 10), (2, 20), (3, 30)]);
        let kept = |second: &[(u64, u64)]| confirmed(&first, &chain(second)).len();
        assert_eq!(kept(&[(1, 10), (2, 20), (3, 30), (4, 40)]), 3);
        assert_eq!(kept(&[(1, 10), (2, 20), (3, 36)]), 3);
        assert_eq!(kept(&[(1, 10), (2, 26), (3, 30)]), 2);
        assert_eq!(kept(&[(1, 10), (5, 20), (3, 30)]), 1);
        assert_eq!(kept(&[(6, 10), (2, 20), (3, 30)]), 0);
    }
}
