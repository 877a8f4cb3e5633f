//! Says which signal killed the target, and where that came from.
//!
//! Go and the JVM take faults in the normal course of things, so a fault counts only once the process has died of it.

use super::stack_ids::{Purpose, StackIds};
use crate::events::{Death, Fault};
use profmon_units::{BootTime, Nanos, SECOND};
use profmon_update::label::Label;
use profmon_update::{Crash, Killed, Process, State};
use std::collections::{BTreeMap, VecDeque};

const FAULTS_KEPT: usize = 64;
/// A handler may clean up for this long before it raises a signal again.
const LONGEST_HANDLER: Nanos = SECOND.times(60);

#[derive(Default)]
pub struct Signals {
    faults: VecDeque<(BootTime, Fault)>,
    /// The latest sender of each signal.
    senders: BTreeMap<u8, (BootTime, u32, Label)>,
    /// When the process ended, and its status as `wait` gives it.
    exit: Option<(BootTime, i32)>,
}

impl Signals {
    pub fn add(&mut self, at: BootTime, event: &Death) {
        match event {
            Death::Fault(fault) => {
                self.faults.drain(..usize::from(self.faults.len() == FAULTS_KEPT));
                self.faults.push_back((at, fault.clone()));
            }
            Death::Sent { signal, pid, name } => {
                self.senders.insert(*signal, (at, *pid, name.clone()));
            }
            Death::Exited(status) => self.exit = Some((at, *status)),
        }
    }

    /// It does nothing until the process has ended.
    pub fn explain(&self, process: &mut Process, ids: &mut StackIds) {
        let is_unclear = matches!(process.state, State::Died | State::Exited(None));
        let Some((ended_at, status)) = self.exit.filter(|_| is_unclear) else { return };
        let signal = (status & 0x7f) as u8;
        if signal == 0 {
            return process.state = State::Exited(Some((status >> 8) as u8));
        }
        process.state = State::Died;
        process.killed.get_or_insert(Killed { signal, by_oom_killer: false });
        let last = self.faults.iter().rev().find(|(_, fault)| fault.signal == signal);
        let first = last.map(|last @ (_, fault)| {
            self.faults.iter().find(|(at, _)| Some(*at) == fault.handles).unwrap_or(last)
        });
        let (signal, taken_at) = first.map_or((signal, ended_at), |(at, it)| (it.signal, *at));
        let sender = self.senders.get(&signal).filter(|(at, ..)| {
            let longest = if first.is_some() { SECOND } else { LONGEST_HANDLER };
            taken_at - *at < longest && first.is_none_or(|(_, fault)| fault.address.is_none())
        });
        // The thread that takes a signal from outside has no part in it, and neither has its line.
        process.crash = match (sender, first) {
            (Some((_, pid, name)), _) => {
                Some(Crash { signal, sender: Some((*pid, name.clone())), ..Crash::default() })
            }
            (None, Some((_, fault))) => Some(Crash {
                signal,
                address: fault.address,
                thread: Some(fault.thread.clone()),
                stack: ids.id(&fault.stack, Purpose::Stall),
                is_stack_overflow: fault.is_stack_overflow,
                sender: None,
            }),
            (None, None) => None,
        };
    }
}
