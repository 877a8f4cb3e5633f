//! Answers the observer's questions about one Go process.

use super::binary::Binary;
use super::connections::{Connection, connection_of};
use super::goroutines::{Goroutine, Goroutines, Status, Trace};
use super::mutexes::{self, Mutexes};
use super::objects::Objects;
use super::variables::{PAUSES_KEPT, Variables};
use super::walk::Code;
use crate::runtimes::interface::FrameReader;
use crate::runtimes::peek::Peek;
use crate::runtimes::state::{Collection, RuntimeState, Task, TaskCount, TaskState, boot_time_of};
use crate::tables::StackCopy;
use crate::unwind::{Beyond, Cursor, Frame, Unwound, Walker};
use foldhash::HashMap;
use profmon_proc::Memory;
use profmon_units::{BootTime, MILLISECOND, Nanos, SECOND};
use profmon_update::label::Label;
use profmon_update::{TaskId, WaitKind};
use std::cell::OnceCell;
use std::cmp::Reverse;

const NOUN: &str = "goroutine";
/// The functions in which a goroutine is parked. The first that is on its stack says what for.
const WAITS: [(&str, WaitKind); 9] = [
    ("sync.(*RWMutex).", WaitKind::ReadWriteLock),
    ("sync.(*Mutex).", WaitKind::Mutex),
    ("runtime.chan", WaitKind::Channel),
    ("runtime.select", WaitKind::Channel),
    ("time.Sleep", WaitKind::Sleep),
    ("net.(*netFD).", WaitKind::Network),
    ("os.(*File).", WaitKind::Pipe),
    ("sync.(*WaitGroup).", WaitKind::Condition),
    ("sync.(*Cond).", WaitKind::Condition),
];
/// Those functions are among this many innermost frames.
const WAIT_FRAMES: usize = 10;
/// A search among all goroutines gives up after this time. What it has learned helps the next one.
const LONGEST_SEARCH: Nanos = MILLISECOND.times(4);
const COUNTED_AT_ONCE: usize = 32;

/// Those of a stack, and whether they are all.
type Addresses = (Vec<u64>, bool);

pub struct Reader {
    memory: Memory,
    version: u32,
    code: Code,
    /// They are looked for at first use, since only the target itself is asked about them.
    variables: OnceCell<Variables>,
    collections: Option<u32>,
    /// The goroutines that the present count has yet to look at, and its result so far.
    count: Option<(Vec<u64>, HashMap<Addresses, u32>)>,
    mutexes: Mutexes,
    /// By a goroutine's id.
    searches: HashMap<u64, Search>,
}

/// The latest search for a goroutine's connection.
struct Search {
    found: Option<Connection>,
    at: BootTime,
    stack_pointer: u64,
}

impl Search {
    /// A pool of workers gives a goroutine one connection after the other. A search that finds none takes longest.
    fn still_holds(&self, goroutine: &Goroutine, now: BootTime) -> bool {
        match self.found {
            Some(_) => goroutine.waits_for_network || now - self.at < SECOND,
            None if goroutine.status == Status::Running => now - self.at < SECOND / 16,
            None => goroutine.stack_pointer == self.stack_pointer,
        }
    }
}

impl Reader {
    pub fn new(Binary { table, version }: Binary, memory: Memory) -> Self {
        let (variables, collections, count, mutexes, searches) = Default::default();
        Self {
            memory,
            version,
            code: Code::new(table, memory),
            variables,
            collections,
            count,
            mutexes,
            searches,
        }
    }

    fn variables(&self) -> &Variables {
        self.variables.get_or_init(|| Variables::find(&self.code.table))
    }

    fn goroutines(&self) -> Option<Goroutines> {
        let list = self
            .variables()
            .goroutines
            .iter()
            .copied()
            .find(|it| Goroutines::is_list(*it, self.memory))?;
        Some(Goroutines::new(list, self.version, self.memory))
    }

    fn unwound(&mut self, trace: &Trace) -> Unwound {
        Unwound { frames: self.code.frames(trace.addresses()), is_cut: !trace.is_whole }
    }

    /// Of the goroutines that lead to a connection, the one that serves it is the nearest, and has the deepest
    /// stack. The others only wait for it to be closed.
    fn serving<'a>(
        &mut self,
        descriptor: u32,
        (all, objects): (&'a [Goroutine], Objects),
        end: BootTime,
    ) -> Option<&'a Goroutine> {
        let (mut found, mut now) = (Vec::<(u32, &Goroutine)>::new(), BootTime::now());
        for goroutine in all {
            let own = match self.searches.get(&goroutine.id) {
                Some(search) if search.still_holds(goroutine, now) => search.found,
                _ if now > end => {
                    found.retain(|(_, it)| !it.waits_for_network);
                    break;
                }
                _ => {
                    let own = connection_of(goroutine, &mut self.code, objects, self.memory);
                    now = BootTime::now();
                    let stack_pointer = goroutine.stack_pointer;
                    self.searches
                        .insert(goroutine.id, Search { found: own, at: now, stack_pointer });
                    own
                }
            };
            let own = own.filter(|it| it.descriptor == descriptor);
            found.extend(own.map(|it| (it.distance, goroutine)));
        }
        let rank = |(distance, it): &(u32, &Goroutine)| {
            (Reverse(*distance), it.stack.end.wrapping_sub(it.lowest_in_use()))
        };
        Some(found.into_iter().max_by_key(rank)?.1)
    }

    /// Also returns the mutex that it waits for.
    fn task(&mut self, goroutine: &Goroutine, list: &Goroutines) -> Option<(Task, Option<u64>)> {
        let task = |state| Task { name: format!("{NOUN} {}", goroutine.id), state, holder: None };
        if let Some(own_tid) = list.thread_of(goroutine) {
            return Some((task(TaskState::OnThread(own_tid)), None));
        }
        let trace = list.trace(goroutine, &mut self.code)?;
        let stack = self.unwound(&trace);
        if goroutine.status == Status::Runnable {
            return Some((task(TaskState::Ready(stack)), None));
        }
        let names = stack
            .frames
            .iter()
            .take(WAIT_FRAMES)
            .filter_map(|(module, _)| module.function.as_ref());
        let has = |start| names.clone().any(|name| name.raw().starts_with(start));
        let kind = WAITS.iter().find(|it| has(it.0)).map_or(WaitKind::Other, |it| it.1);
        Some((task(TaskState::Parked(stack, kind)), mutexes::awaited(&trace, &mut self.code)))
    }

    fn holder(&mut self, mutex: u64, all: &[Goroutine], list: &Goroutines) -> Option<Task> {
        let end = BootTime::now() + LONGEST_SEARCH;
        let holder = all.iter().take_while(|_| BootTime::now() < end).find(|goroutine| {
            list.trace(goroutine, &mut self.code).is_some_and(|trace| {
                mutexes::awaited(&trace, &mut self.code) != Some(mutex)
                    && self.mutexes.is_held_in(&trace, mutex, &self.code.table)
            })
        });
        Some(self.task(holder?, list)?.0)
    }
}

/// `net/http` may only be waiting for the connection's next request, or for it to close.
fn serves_no_request(task: &Task) -> bool {
    let TaskState::Parked(stack, _) = &task.state else { return false };
    let names = stack.frames.iter().filter_map(|(module, _)| module.function.as_ref());
    let names: Vec<&str> = names.map(Label::raw).collect();
    names.contains(&"net/http.(*connReader).backgroundRead")
        || names.ends_with(&["bufio.(*Reader).Peek", "net/http.(*conn).serve"])
}

impl Walker for Reader {
    fn step(
        &mut self,
        at: &Cursor,
        stack: StackCopy<'_>,
        frames: &mut Vec<Frame>,
    ) -> Option<Beyond> {
        self.code.step(at, stack, frames)
    }
}

impl FrameReader for Reader {
    fn add_linked(&mut self, inner: Unwound, linked: &[u64]) -> Unwound {
        match self.code.goroutine_then(linked) {
            Some(callers) => inner.called_by(callers),
            None => inner,
        }
    }

    fn add_to_blocked(&mut self, _: TaskId, inner: &Unwound) -> Option<Unwound> {
        Some(inner.clone().called_by(self.code.goroutine_now()?))
    }
}

impl RuntimeState for Reader {
    fn has_tasks(&self) -> bool {
        true
    }

    /// A collection stops the program twice. The runtime records the sum, and the end of the second stop.
    fn collections(&mut self) -> Vec<Collection> {
        let Some(pauses) = self.variables().pauses else { return Vec::new() };
        let count = self.memory.get::<u32>(pauses, 16 * PAUSES_KEPT);
        let new = std::mem::replace(&mut self.collections, count)
            .zip(count)
            .map_or(0..0, |(old, new)| old..new);
        let first = new.start.max(new.end.saturating_sub(PAUSES_KEPT as u32));
        let collection = |number: u32| {
            let word = |ring: u64| {
                self.memory.word(pauses, 8 * (ring * PAUSES_KEPT + u64::from(number) % PAUSES_KEPT))
            };
            let end = boot_time_of(Nanos(word(1)?));
            Some(Collection {
                time: end - Nanos(word(0)?)..end,
                kind: "the pauses of a garbage collection",
                cause: None,
                missed_before: if number == first { (first - new.start).into() } else { 0 },
            })
        };
        (first..new.end).filter_map(collection).collect()
    }

    fn heap_bytes(&mut self) -> Option<u64> {
        self.memory.word(self.variables().heap_bytes?, 0)
    }

    fn count_tasks(&mut self, end: BootTime) -> Option<TaskCount> {
        let list = self.goroutines()?;
        let (mut left, mut by_stack) =
            self.count.take().unwrap_or_else(|| (list.addresses(), HashMap::default()));
        while !left.is_empty() {
            if BootTime::now() >= end {
                self.count = Some((left, by_stack));
                return None;
            }
            for goroutine in
                list.read_all(&left.split_off(left.len().saturating_sub(COUNTED_AT_ONCE)))
            {
                let trace = list.trace(&goroutine, &mut self.code);
                *by_stack
                    .entry(
                        trace.map(|it| (it.addresses().collect(), it.is_whole)).unwrap_or_default(),
                    )
                    .or_default() += 1;
            }
        }
        // Several instructions can be on one line.
        let (by_addresses, mut by_stack) = (by_stack, HashMap::<Unwound, u32>::default());
        for ((addresses, is_whole), count) in by_addresses {
            *by_stack
                .entry(Unwound { frames: self.code.frames(addresses), is_cut: !is_whole })
                .or_default() += count;
        }
        // The collector's workers and the like have no other functions than the runtime's.
        let is_of_runtime = |(module, _): &Frame| {
            module.function.as_ref().is_some_and(|it| it.raw().starts_with("runtime."))
        };
        by_stack
            .retain(|stack, _| stack.frames.is_empty() || !stack.frames.iter().all(is_of_runtime));
        Some(TaskCount { noun: NOUN, by_stack: by_stack.into_iter().collect() })
    }

    fn tasks_serving(&mut self, descriptors: &[u32]) -> Vec<Option<Task>> {
        let Some(list) = self.goroutines() else { return Vec::new() };
        let mut all = list.read_all(&list.addresses());
        let objects = |it: &Goroutine| {
            Objects::find(&self.variables().arenas, it.address, self.version, self.memory)
        };
        let Some(objects) = all.first().and_then(objects) else { return Vec::new() };
        // Idle connections can be very many, and their goroutines are the least likely to matter.
        all.sort_by_key(|it| (it.waits_for_network, it.status != Status::InSystemCall));
        if self.searches.len() > 2 * all.len() + 1024 {
            self.searches.clear();
        }
        let (end, mut holders) = (BootTime::now() + LONGEST_SEARCH, HashMap::default());
        let task = |descriptor: &u32| {
            let goroutine = self.serving(*descriptor, (&all, objects), end)?;
            let (task, mutex) =
                self.task(goroutine, &list).filter(|it| !serves_no_request(&it.0))?;
            let holder = mutex.and_then(|it| {
                holders.entry(it).or_insert_with(|| self.holder(it, &all, &list)).clone()
            });
            Some(Task { holder: holder.map(Box::new), ..task })
        };
        descriptors.iter().map(task).collect()
    }
}
