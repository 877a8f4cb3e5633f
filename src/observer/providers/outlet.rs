//! Where providers put their events, and the unwinders that they share.

use super::meter::Meter;
use crate::events::{Event, FIRST_ID, ThreadEvent, Wishes};
use foldhash::HashMap;
use profmon_proc::{living_id, task};
use profmon_stacks::{Unwinder, Unwound};
use profmon_units::{BootTime, MILLISECOND, Nanos, SECOND};
use profmon_update::label::Label;
use profmon_update::{Address, Module, ModuleId, Stack, TaskId};
use std::sync::Arc;

/// Each function of a script is a module. Past this many, a stack is cut at the first new one.
const MOST_MODULES: usize = 1 << 17;
/// Reading unwind tables is slow, so those of a process that is not followed are kept for this long.
const KEEP_FOR: Nanos = SECOND.times(5);
const MANY_UNWINDERS: usize = 32;
/// Where a runtime's frames are read beside the samples, no sample may be over 5 ms from a reading.
pub const FRAMES_EVERY: Nanos = MILLISECOND.times(8);

#[derive(Default)]
pub struct Outlet {
    /// The target.
    pub pid: u32,
    pub events: Vec<Event>,
    pub meter: Meter,
    /// For each thread that a perf event samples without pauses, how much time its ring buffer holds.
    pub sampler_holds: HashMap<TaskId, Nanos>,
    /// By pid, each with the round in which it was last used.
    unwinders: HashMap<u32, (Unwinder, BootTime)>,
    round_at: BootTime,
    /// A module's id is `FIRST_ID` plus its index here.
    modules: Vec<Arc<Module>>,
    module_ids: HashMap<Arc<Module>, ModuleId>,
    notes: HashMap<&'static str, Vec<Label>>,
}

impl Outlet {
    pub fn new(pid: u32) -> Self {
        Self { pid, ..Self::default() }
    }

    /// A thread of the target on which permissions can be tried. The first one may have ended.
    pub fn living_thread(&self) -> TaskId {
        TaskId { pid: self.pid, tid: living_id(self.pid) }
    }

    pub fn tell(&mut self, task: TaskId, at: BootTime, event: ThreadEvent) {
        self.events.push(Event::Thread(task, at, event));
    }

    /// Replaces the notes on a topic.
    pub fn note(&mut self, topic: &'static str, notes: Vec<Label>) {
        let known = self.notes.entry(topic).or_default();
        if *known != notes {
            known.clone_from(&notes);
            self.events.push(Event::Notes(topic.into(), notes));
        }
    }

    pub fn unwinder(&mut self, pid: u32) -> &mut Unwinder {
        let new = || (Unwinder::new(pid), BootTime::ZERO);
        let (unwinder, used_at) = self.unwinders.entry(pid).or_insert_with(new);
        *used_at = self.round_at;
        unwinder
    }

    pub fn has_unwinder(&self, pid: u32) -> bool {
        self.unwinders.contains_key(&pid)
    }

    pub fn stack(&mut self, unwound: &Unwound) -> Stack {
        let address = |(module, offset): &(Arc<Module>, u64)| {
            Some(Address { module: self.id_of(module)?, offset: *offset })
        };
        let addresses: Arc<[Address]> = unwound.frames.iter().map_while(address).collect();
        Stack { is_cut: unwound.is_cut || addresses.len() < unwound.frames.len(), addresses }
    }

    /// The global variable that holds a lock, as a stack of one address.
    pub fn variable(&mut self, pid: u32, lock: Option<u64>) -> Option<Stack> {
        let frame = self.unwinder(pid).variable(lock?)?;
        Some(self.stack(&Unwound { frames: vec![frame], is_cut: false }))
    }

    /// Stands in for the variable of a lock that is known by another name.
    pub fn name_as_stack(&mut self, name: &str) -> Stack {
        let module = Arc::new(Module::of_function(name.into(), Module::JIT.into()));
        self.stack(&Unwound { frames: vec![(module, 0)], is_cut: false })
    }

    pub fn module(&self, id: ModuleId) -> &Arc<Module> {
        &self.modules[(id - FIRST_ID) as usize]
    }

    fn id_of(&mut self, module: &Arc<Module>) -> Option<ModuleId> {
        self.module_ids.get(module).copied().or_else(|| {
            let id = FIRST_ID
                + Some(self.modules.len()).filter(|count| *count < MOST_MODULES)? as ModuleId;
            self.modules.push(module.clone());
            self.module_ids.insert(module.clone(), id);
            self.events.push(Event::Module((**module).clone()));
            Some(id)
        })
    }

    /// A thread of the target goes by its own name, and any other by that of its process.
    pub fn name_of_rival(&self, rival: TaskId) -> Label {
        let named = if rival.pid == self.pid { rival } else { TaskId { tid: rival.pid, ..rival } };
        task::name(named).unwrap_or_else(|| "(ended)".into())
    }

    /// Lets go of the processes that are no longer followed, and says which names are missing.
    pub fn end_round(&mut self, wishes: &Wishes) {
        self.round_at = BootTime::now();
        let keep_for = if self.unwinders.len() > MANY_UNWINDERS { Nanos::ZERO } else { KEEP_FOR };
        self.unwinders.retain(|pid, (_, used_at)| {
            *pid == self.pid
                || self.round_at - *used_at < keep_for
                || wishes.processes.contains(pid)
                || wishes.threads.keys().any(|task| task.pid == *pid)
        });
        let notes = self.unwinders.get(&self.pid).map(|it| it.0.notes()).unwrap_or_default();
        self.note("names", notes);
    }
}
