//! Works out which mutex a goroutine waits for, and whether another one holds it.
//!
//! A `sync.Mutex` does not record its owner. A goroutine is taken for that if one of its functions is
//! between a `Lock` and an `Unlock`, by their lines, and has the address of this very mutex.

use super::goroutines::Trace;
use super::table::{Function, Table};
use super::variables::{globals, instructions};
use super::walk::{Code, Place};
use foldhash::HashMap;
use iced_x86::{Instruction, Mnemonic};

/// Each way to wait, with the offset in the mutex of the semaphore that it sleeps on.
const WAITS: [(&str, u64); 2] = [("sync.(*Mutex).lockSlow", 4), ("sync.(*RWMutex).RLock", 12)];
const LOCKS: [&str; 3] = ["sync.(*Mutex).Lock", "sync.(*Mutex).lockSlow", "sync.(*RWMutex).Lock"];
const UNLOCKS: [&str; 3] =
    ["sync.(*Mutex).Unlock", "sync.(*Mutex).unlockSlow", "sync.(*RWMutex).Unlock"];
/// A function keeps its arguments just above its frame.
const ARGUMENT_BYTES: u64 = 64;
const MOST_CACHED: usize = 10_000;

/// What a function that holds a mutex at some instruction says about that mutex's address.
#[derive(Clone)]
struct Held {
    /// The fixed addresses that the function uses.
    globals: Vec<u64>,
    /// The offsets of mutexes in the structures that the function has pointers to.
    offsets: Vec<u64>,
}

/// By the address of an instruction.
#[derive(Default)]
pub struct Mutexes(HashMap<u64, Option<Held>>);

/// The address of the mutex that a goroutine is parked on.
pub fn awaited(trace: &Trace, code: &mut Code) -> Option<u64> {
    let frames = code.frames(trace.addresses().take(6));
    let mut names = frames.iter().filter_map(|(module, _)| module.function.as_ref());
    let (_, offset) =
        names.find_map(|name| WAITS.iter().find(|it| is_named(name.raw(), &[it.0])))?;
    let mut calls = trace.places.windows(2);
    let call = calls.find(|it| {
        code.function_at(it[0].address).is_some_and(|it| it.raw() == "runtime.semacquire1")
    })?;
    trace.stack().word(call[1].stack_pointer)?.checked_sub(*offset)
}

impl Mutexes {
    pub fn is_held_in(&mut self, trace: &Trace, mutex: u64, table: &Table) -> bool {
        if self.0.len() >= MOST_CACHED {
            self.0.clear();
        }
        trace.places.windows(2).any(|call| {
            let [Place { address, stack_pointer }, caller] = [call[0], call[1]];
            let Some(held) = self.0.entry(address).or_insert_with(|| held_at(address, table))
            else {
                return false;
            };
            let slots =
                (stack_pointer..caller.stack_pointer.saturating_add(ARGUMENT_BYTES)).step_by(8);
            let mut words = slots.map_while(|slot| trace.stack().word(slot));
            held.globals.contains(&mutex)
                || words.any(|word| held.offsets.contains(&mutex.wrapping_sub(word)))
        })
    }
}

fn is_named(function: &str, names: &[&str]) -> bool {
    names.contains(&function.strip_prefix("internal/").unwrap_or(function))
}

fn held_at(address: u64, table: &Table) -> Option<Held> {
    let function = table.function_at(address)?;
    let (code, now) = (instructions(&function, table), lines_at(address, &function, table)?);
    let operation = |call: &Instruction| {
        let callee = table.function_at(call.is_call_near().then(|| call.near_branch_target())?)?;
        let name = table.name_of(&callee)?;
        let is_lock = is_named(&name, &LOCKS);
        (is_lock || is_named(&name, &UNLOCKS))
            .then(|| Some((lines_at(call.ip(), &function, table)?, is_lock)))?
    };
    let mut operations: Vec<(Vec<u32>, bool)> = code.iter().filter_map(operation).collect();
    operations.sort();
    let (before, after) = operations.split_at(operations.partition_point(|it| it.0 < now));
    // An `Unlock` before an early return does not end the section. A deferred one is not seen at all.
    let has_locked = before.iter().any(|it| it.1);
    let is_inside =
        before.last()?.1 || has_locked && after.first().is_some_and(|it| !it.1 && it.0 != now);
    let exchanges = code.iter().filter(|it| it.mnemonic() == Mnemonic::Cmpxchg);
    is_inside.then(|| Held {
        globals: globals(&code, Some(Mnemonic::Lea)).collect(),
        offsets: exchanges.map(Instruction::memory_displacement64).chain([0]).collect(),
    })
}

/// The line in the function, and then those in the calls that were inlined there.
fn lines_at(address: u64, function: &Function, table: &Table) -> Option<Vec<u32>> {
    Some(table.calls_at(function, address)?.iter().rev().map(|call| call.line).collect())
}
