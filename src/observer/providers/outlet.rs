//! Where providers put their events, and the unwinders that they share.

use crate::label::Label;
use crate::observer::events::{Event, FIRST_ID, ThreadEvent, Wishes};
use crate::proc::{living_id, task};
use crate::stacks::{Unwinder, Unwound};
use crate::units::BootTime;
use crate::update::{Address, Module, ModuleId, Stack, TaskId};
use foldhash::HashMap;
use std::sync::Arc;

/// Each function of a script is a module. Past this many, a stack is cut at the first new one.
const MOST_MODULES: usize = 1 << 17;

#[derive(Default)]
pub struct Outlet {
    /// The target.
    pub pid: u32,
    pub events: Vec<Event>,
    unwinders: HashMap<u32, Unwinder>,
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
        self.unwinders.entry(pid).or_insert_with(|| Unwinder::new(pid))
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
        self.unwinders.retain(|pid, _| {
            *pid == self.pid
                || wishes.processes.contains(pid)
                || wishes.threads.keys().any(|task| task.pid == *pid)
        });
        let notes = self.unwinders.get(&self.pid).map(Unwinder::notes).unwrap_or_default();
        self.note("names", notes);
    }
}
