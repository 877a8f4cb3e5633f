//! The history of each thread's load.

use super::history::History;
use profmon_units::{Nanos, SECOND, Time};
use profmon_update::{OsThread, ThreadLoad, Timed};
use std::collections::BTreeMap;
use std::ops::Range;

/// Beyond this many, the thread that has been idle or gone for longest loses its history.
const THREADS_KEPT: usize = 1024;
/// A source reads threads a little less often than once a second.
const LONGEST_READING_NS: Nanos = SECOND.times(2);

/// By thread id. A time without an entry is one in which the thread was blocked.
#[derive(Clone, Debug, Default)]
pub struct ThreadLoads(pub(super) BTreeMap<u32, History<ThreadLoad, 128, { SECOND.0 }>>);

impl ThreadLoads {
    pub(super) fn add(&mut self, threads: &[OsThread], now_ns: Time) {
        for thread in threads {
            let running = thread.load.unwrap_or(0.0);
            let value = ThreadLoad { running, runnable: thread.runnable_share.unwrap_or(0.0) };
            if value != ThreadLoad::default() {
                let history = self.0.entry(thread.tid).or_default();
                let last_ns = history.entries().last().map(|last| last.end_ns);
                let start_ns = last_ns.filter(|&last_ns| now_ns - last_ns < LONGEST_READING_NS);
                history.push(Timed {
                    start_ns: start_ns.unwrap_or(now_ns - SECOND),
                    end_ns: now_ns,
                    value,
                });
            }
        }
        if self.0.len() > THREADS_KEPT {
            let mut by_age: Vec<_> = self
                .0
                .iter()
                .map(|(tid, it)| (it.entries().last().map(|last| last.end_ns), *tid))
                .collect();
            by_age.sort_unstable();
            for (_, tid) in &by_age[..by_age.len() - THREADS_KEPT] {
                self.0.remove(tid);
            }
        }
    }

    pub fn highest(&self, tid: u32, window: &Range<Time>) -> Option<ThreadLoad> {
        self.0.get(&tid)?.merged(window)
    }
}
