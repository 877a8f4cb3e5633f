//! The source of censuses. Each is taken by a thread of its own, so that updates keep their pace.

mod room;
mod schedule;

use super::interface::Source;
use super::pending_update::PendingUpdate;
use crate::census::{Control, Taken, take};
use parking_lot::Mutex;
use profmon_proc::Proc;
use profmon_update::{Address, Resource, Stack};
use room::Room;
use schedule::Schedule;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

/// However many processes are followed, one census runs that nobody waits for, and one that somebody
/// does. That bounds the monitor's CPU time and memory.
static TURNS: [Mutex<()>; 2] = [const { Mutex::new(()) }; 2];
const LOOK_EVERY: Duration = Duration::from_millis(50);

/// What a user can ask of a process's censuses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CensusWish {
    /// One that is under way already goes on at full speed.
    Take,
    /// One that is under way is dropped for a new one.
    TakeAnew,
    Cancel,
}

pub struct Censuses {
    proc: Arc<Proc>,
    /// None unless censuses start by themselves.
    schedule: Option<Schedule>,
    under_way: Option<UnderWay>,
}

struct UnderWay {
    control: Arc<Control>,
    /// None once the result has been taken.
    thread: Option<JoinHandle<Option<Taken>>>,
}

impl Drop for UnderWay {
    fn drop(&mut self) {
        self.control.cancel();
    }
}

impl Censuses {
    pub fn new(proc: Arc<Proc>) -> Self {
        Self { proc, schedule: None, under_way: None }
    }

    /// From now on, one is taken when memory grows steadily or nears its cgroup's limit.
    pub fn start_by_themselves(&mut self) {
        self.schedule.get_or_insert_default();
    }

    pub fn obey(&mut self, wish: CensusWish) {
        match (wish, &self.under_way) {
            (CensusWish::Cancel, _) => self.under_way = None,
            (CensusWish::Take, Some(census)) => census.control.hurry(),
            _ => self.start(true),
        }
    }

    /// How far the census has come that is being taken.
    pub fn percent(&self) -> Option<u8> {
        let census = self.under_way.as_ref()?;
        census.thread.as_ref().filter(|it| !it.is_finished()).map(|_| census.control.percent())
    }

    fn start(&mut self, is_wanted: bool) {
        let (pid, control) = (self.proc.pid(), Arc::new(Control::default()));
        if is_wanted {
            control.hurry();
        }
        let shared = control.clone();
        let thread = std::thread::Builder::new().name("census".into()).spawn(move || {
            let _turn = loop {
                (!shared.is_cancelled()).then_some(())?;
                if let Some(turn) = TURNS[usize::from(shared.is_wanted())].try_lock_for(LOOK_EVERY)
                {
                    break turn;
                }
            };
            let room = Room::new();
            take(pid, &shared, &|| room.bytes())
        });
        self.under_way = Some(UnderWay { control, thread: thread.ok() });
    }
}

impl Source for Censuses {
    fn read(&mut self, out: &mut PendingUpdate) {
        let percent = self.percent();
        out.update.census_percent = percent.filter(|_| !out.is_last());
        if percent.is_none()
            && let Some(mut ended) = self.under_way.take()
        {
            match ended.thread.take().map(JoinHandle::join) {
                Some(Ok(taken)) => taken.into_iter().for_each(|taken| add(taken, out)),
                _ => out.note("A census of the memory has failed."),
            }
        }
        let limit = out.update.limits.as_ref().map(|it| it.get(&Resource::CgroupMemory).copied());
        let Some((schedule, bytes)) = self.schedule.as_mut().zip(out.system.anonymous_bytes) else {
            return;
        };
        schedule.follow(out.now_ns, bytes, limit);
        if self.under_way.is_none() && !out.is_last() && schedule.take_due() {
            self.start(false);
        }
    }
}

fn add(Taken { mut census, at, stacks }: Taken, out: &mut PendingUpdate) {
    census.at_ns = out.since_origin(at);
    for (owner, frames) in census.owners.iter_mut().zip(stacks) {
        let addresses = frames.into_iter().map(|(module, offset)| Address {
            module: out.stacks.module((*module).clone()),
            offset,
        });
        let stack = Stack { addresses: addresses.collect(), is_cut: false };
        owner.stack = Some(out.stacks.stack(stack));
    }
    out.update.censuses.push(census);
}
