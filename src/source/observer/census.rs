//! Chooses the threads of a process that are worth following, by how much they run.

use super::task::{Schedstat, TaskId};
use crate::units::{BootTime, MILLISECOND, Nanos, SECOND};
use foldhash::HashMap;
use std::cmp::Reverse;

const MOST_BUSY: usize = 12;
/// Threads that do not run are followed only to fill up to this number, for their waits.
const MOST_WITH_IDLE: usize = 8;
const FIRST_PAUSE: Nanos = MILLISECOND.times(20);
const USUAL_PAUSE: Nanos = MILLISECOND.times(200);
/// With thousands of threads, the pause is this many times as long as a count takes.
const PAUSE_PER_WORK: u64 = 100;
const BUSY_FOR: Nanos = SECOND.times(10);

struct Counted {
    run: Nanos,
    /// Its recent running time, in which older counts weigh ever less.
    recent: Nanos,
    ran_at: Option<BootTime>,
}

#[derive(Clone, Copy)]
pub struct Chosen {
    pub task: TaskId,
    /// Whether it has run lately, and so deserves a ring buffer for samples.
    pub is_busy: bool,
}

#[derive(Default)]
pub struct Census {
    threads: HashMap<TaskId, Counted>,
    chosen: Vec<Chosen>,
    next_count: BootTime,
    usual_pause: Nanos,
    /// The running time of threads that were not followed, until the profile takes it.
    pub unfollowed: Nanos,
    /// How many threads have run lately and were not chosen.
    pub left_out: usize,
}

impl Census {
    pub fn new(is_frugal: bool) -> Self {
        Self { usual_pause: if is_frugal { SECOND } else { USUAL_PAUSE }, ..Self::default() }
    }
    /// The busiest first.
    pub fn chosen(&self) -> &[Chosen] {
        &self.chosen
    }

    /// Reads every thread's running time, if that is due. It keeps no descriptor open.
    pub fn count(&mut self, pid: u32, is_followed: impl Fn(TaskId) -> bool) {
        let now = BootTime::now();
        if now < self.next_count {
            return;
        }
        let before = std::mem::take(&mut self.threads);
        for task in crate::proc::task::all_of(pid) {
            let totals =
                crate::proc::task::read(task, "schedstat").and_then(|text| Schedstat::parse(&text));
            let (run, known) = (totals.unwrap_or_default().run, before.get(&task));
            let ran = match known {
                Some(known) => run - known.run,
                None if before.is_empty() => Nanos::ZERO,
                None => run,
            };
            if !is_followed(task) {
                self.unfollowed += ran;
            }
            let recent = known.map_or(Nanos::ZERO, |it| it.recent * 7 / 8) + ran;
            let ran_at = if ran > Nanos::ZERO { Some(now) } else { known.and_then(|it| it.ran_at) };
            self.threads.insert(task, Counted { run, recent, ran_at });
        }
        self.choose(now);
        let pause = if before.is_empty() { FIRST_PAUSE } else { self.usual_pause };
        let work = (BootTime::now() - now).min(50 * MILLISECOND);
        self.next_count =
            now + pause.max(work * if before.is_empty() { 2 } else { PAUSE_PER_WORK });
    }

    fn choose(&mut self, now: BootTime) {
        let is_busy = |it: &Counted| it.ran_at.is_some_and(|at| now - at < BUSY_FOR);
        let mut ranked: Vec<_> = self.threads.iter().collect();
        ranked.sort_by_cached_key(|(task, it)| {
            // A thread keeps its place against one that is about as busy.
            let bonus = 1 + u64::from(self.chosen.iter().any(|chosen| chosen.task == **task));
            (!is_busy(it), Reverse(it.recent * bonus), **task)
        });
        let busy = ranked.iter().filter(|(_, it)| is_busy(it)).count();
        self.left_out = busy.saturating_sub(MOST_BUSY);
        ranked.truncate(busy.clamp(MOST_WITH_IDLE, MOST_BUSY));
        self.chosen =
            ranked.into_iter().map(|(&task, it)| Chosen { task, is_busy: is_busy(it) }).collect();
    }
}
