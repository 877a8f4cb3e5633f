//! Finds out who has a CPU that a thread is waiting for, without privilege. It searches `/proc` for
//! threads that are ready on that CPU, and then polls their running time.

use super::files::TaskFiles;
use crate::events::{Contention, Event, Run, State};
use crate::providers::outlet::Outlet;
use foldhash::HashMap;
use profmon_proc::{numbered_entries, task};
use profmon_units::{BootTime, MILLISECOND, Nanos};
use profmon_update::TaskId;
use profmon_update::label::Label;
use std::time::Duration;

const MOST_POLLED: usize = 16;
/// On a crowded machine, the observer's own rounds are far apart.
const POLL_FOR: Nanos = MILLISECOND.times(300);

struct Polled {
    files: TaskFiles,
    name: Label,
    cpu: u32,
    needed_at: BootTime,
    /// When it was last read, and its running time then.
    last: (BootTime, Nanos),
    ran_at: BootTime,
}

#[derive(Default)]
pub struct Rivals {
    polled: HashMap<TaskId, Polled>,
    /// Each process's CPU time at the last search. One that has not used any need not be read.
    cpu_times: HashMap<u32, Nanos>,
    next_search: BootTime,
}

/// How often the scheduler charges a running thread.
pub fn scheduler_tick() -> Nanos {
    Nanos(rustix::time::clock_getres(rustix::time::ClockId::MonotonicCoarse).tv_nsec as u64)
}

impl Rivals {
    pub fn contend(&mut self, contention: Contention, out: &Outlet) {
        let (now, mut is_explained) = (BootTime::now(), false);
        for polled in self.polled.values_mut().filter(|it| it.cpu == contention.cpu) {
            polled.needed_at = now;
            is_explained |= now - polled.ran_at < 2 * scheduler_tick();
        }
        if now >= self.next_search && (!is_explained || now - self.next_search > 50 * MILLISECOND) {
            self.search(contention, now, out);
            let done = BootTime::now();
            self.next_search = done + scheduler_tick().max((done - now) * 2);
        }
    }

    fn search(
        &mut self,
        Contention { task: waiting, cpu }: Contention,
        now: BootTime,
        out: &Outlet,
    ) {
        let all = numbered_entries("/proc").filter_map(|pid| Some((pid, cpu_time(pid)?))).collect();
        let before = std::mem::replace(&mut self.cpu_times, all);
        let active = self
            .cpu_times
            .iter()
            .filter(|(pid, time)| before.get(pid) != Some(time) || **pid == waiting.pid);
        let this_thread = rustix::thread::gettid().as_raw_nonzero().get() as u32;
        for task in active.flat_map(|(pid, _)| task::all_of(*pid)) {
            let mut files = TaskFiles::new(task);
            let is_new =
                task != waiting && task.tid != this_thread && !self.polled.contains_key(&task);
            if is_new
                && self.polled.len() < MOST_POLLED
                && files.stat().is_some_and(|(_, it)| it.state == State::Ready && it.cpu == cpu)
                && let Some(totals) = files.schedstat()
            {
                let (last, name) = ((BootTime::now(), totals.run), out.name_of_rival(task));
                files.keep_open(true);
                self.polled.insert(
                    task,
                    Polled { files, name, cpu, needed_at: now, last, ran_at: BootTime::ZERO },
                );
            }
        }
    }

    pub fn collect(&mut self, out: &mut Outlet) {
        self.polled.retain(|&task, polled| {
            let Some((totals, (_, stat))) = polled.files.schedstat().zip(polled.files.stat())
            else {
                return false;
            };
            let (now, cpu) = (BootTime::now(), polled.cpu);
            let (since, before) = std::mem::replace(&mut polled.last, (now, totals.run));
            let cpu_ns = totals.run - before;
            if stat.cpu == cpu && cpu_ns >= Run::SHORTEST {
                let (time, name) = (since.min(now - cpu_ns)..now, polled.name.clone());
                out.events.push(Event::Ran(Run { time, cpu, task, name, cpu_ns }));
                polled.ran_at = now;
            }
            now - polled.needed_at < POLL_FOR && stat.cpu == cpu
        });
    }
}

/// Any user may read any process's CPU clock, which is far cheaper than a file in `/proc`.
#[allow(unsafe_code)]
pub fn cpu_time(pid: u32) -> Option<Nanos> {
    let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
    // SAFETY: both calls write only to the variables that they are given.
    let is_read = unsafe {
        libc::clock_getcpuclockid(pid as i32, &raw mut clock) == 0
            && libc::clock_gettime(clock, &raw mut time) == 0
    };
    is_read.then(|| Duration::new(time.tv_sec as u64, time.tv_nsec as u32).into())
}
