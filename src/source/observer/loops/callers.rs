//! `--tick FUNCTION`: keeps the function timed on each thread of the process.

use super::board::{Board, Log, Measured, ROUND};
use super::finder::{LOOPS, MOST_LOOPS};
use super::function::{Calls, MOST_CALLERS, address_of};
use crate::source::observer::quota::Share;
use crate::source::observer::task::TaskId;
use crate::units::{BootTime, MILLISECOND, Nanos};
use crate::update::Inference;
use parking_lot::Mutex;
use std::collections::{BTreeMap, BTreeSet};

const SURVEY_EVERY: Nanos = MILLISECOND.times(100);

pub struct Callers {
    pid: u32,
    function: String,
    address: Option<u64>,
    threads: BTreeMap<TaskId, (u64, Calls, Share)>,
    keys: u64,
    failures: u32,
    next_survey: BootTime,
}

impl Callers {
    pub fn new(pid: u32, function: String) -> Self {
        let (address, threads, keys, failures, next_survey) = Default::default();
        Self { pid, function, address, threads, keys, failures, next_survey }
    }

    /// Returns how long to wait for the next round.
    pub fn round(&mut self, board: &Mutex<Board>) -> Nanos {
        if self.address.is_none() {
            match address_of(&self.function, self.pid) {
                Ok(address) => self.address = Some(address),
                Err(error) => {
                    // A program that has just started may still load the function's library.
                    self.failures += 1;
                    if self.failures == 2 {
                        board.lock().note(&format!("{error:#}."));
                    }
                    return SURVEY_EVERY * 4_u64.pow(self.failures.min(5));
                }
            }
        }
        if BootTime::now() >= self.next_survey {
            self.survey(board);
            self.next_survey = BootTime::now() + SURVEY_EVERY;
        }
        for (key, calls, _) in self.threads.values_mut() {
            let mut new = Measured::default();
            let open = calls.poll(&mut new);
            let mut board = board.lock();
            if let Some(log) = board.loops.get_mut(key) {
                log.record(new, open);
                log.is_confirmed |= log.timed.0 > 0 || open.is_some();
            }
            if calls.has_untimed_callers {
                board.note(&format!(
                    "--tick times the calls from at most {MOST_CALLERS} places on each thread, and \
                     the function is called from more."
                ));
            }
        }
        ROUND
    }

    fn survey(&mut self, board: &Mutex<Board>) {
        let tasks: BTreeSet<TaskId> = crate::proc::task::all_of(self.pid).collect();
        self.threads.retain(|task, (key, ..)| {
            if !tasks.contains(task) {
                board.lock().end(*key);
            }
            tasks.contains(task)
        });
        let Some(address) = self.address else { return };
        for task in tasks {
            if self.threads.contains_key(&task) {
                continue;
            }
            let Some(share) = LOOPS.take() else {
                return board.lock().note(&format!("--tick follows only {MOST_LOOPS} threads."));
            };
            let calls = Calls::new(task, address);
            // A thread that has ended meanwhile is no failure.
            let Some(log) = Log::new(task, &self.function, Inference::Breakpoints) else {
                continue;
            };
            match calls {
                Ok(calls) => {
                    self.keys += 1;
                    board.lock().loops.insert(self.keys, log);
                    self.threads.insert(task, (self.keys, calls, share));
                }
                Err(error) => board.lock().note(&format!("{error:#}.")),
            }
        }
    }
}
