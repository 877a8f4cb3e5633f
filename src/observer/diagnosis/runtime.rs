//! Passes on what the target's runtime says, and notices tasks that pile up at one stack.

use super::stack_ids::Purpose;
use super::stalls::Context;
use crate::events::RuntimeEvent;
use profmon_units::{BootTime, MILLISECOND, Nanos};
use profmon_update::label::Label;
use profmon_update::{FiberGroup, Fibers, Loss, Pause, Stack, TaskId, Timed, Update};
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// Some collectors make hundreds of shorter pauses a second, and nobody feels them.
const SHORTEST_PAUSE: Nanos = MILLISECOND;
const MOST_GROUPS_SHOWN: usize = 16;
/// A group keeps growing once this many counts have each found it larger than ever.
const RISES: u32 = 3;

#[derive(Clone, Copy)]
struct Group {
    count: u32,
    /// When it last shrank, and to what.
    base: (BootTime, u32),
    most: u32,
    rises: u32,
}

#[derive(Default)]
pub struct Runtime {
    /// By their starts, those that are in no update yet, each with its end.
    pauses: BTreeMap<BootTime, (BootTime, Pause)>,
    missed_pauses: u64,
    heap_bytes: Option<u64>,
    noun: Option<Label>,
    groups: BTreeMap<Stack, Group>,
}

impl Runtime {
    pub fn add(&mut self, event: &RuntimeEvent, now: BootTime) {
        match event {
            RuntimeEvent::Paused(time, pause) if time.end - time.start >= SHORTEST_PAUSE => {
                _ = self.pauses.insert(time.start, (time.end, pause.clone()))
            }
            RuntimeEvent::PausesMissed(count, next) if *next >= SHORTEST_PAUSE => {
                self.missed_pauses = self.missed_pauses.saturating_add(*count)
            }
            RuntimeEvent::Paused(..)
            | RuntimeEvent::PausesMissed(..)
            | RuntimeEvent::Serving(..)
            | RuntimeEvent::WithFibers(_) => {}
            RuntimeEvent::HeapBytes(bytes) => self.heap_bytes = Some(*bytes),
            RuntimeEvent::Counted(noun, counts) => {
                let group = |(stack, count): &(Stack, u32)| {
                    (stack.clone(), follow(self.groups.get(stack), *count, now))
                };
                (self.noun, self.groups) = (Some(noun.clone()), counts.iter().map(group).collect());
            }
        }
    }

    /// Adds the pauses, the size of the heap and the full names of threads.
    pub fn add_to(&mut self, update: &mut Update, Context { settings, history, .. }: &Context<'_>) {
        for (start, (end, value)) in std::mem::take(&mut self.pauses) {
            update.pauses.push(Timed {
                start_ns: settings.since_origin(start),
                end_ns: settings.since_origin(end),
                value,
            });
        }
        update.lost.extend((self.missed_pauses > 0).then_some((Loss::Pauses, self.missed_pauses)));
        update.system.iter_mut().for_each(|it| it.runtime_heap_bytes = self.heap_bytes);
        for thread in update.os_threads.iter_mut().flatten() {
            let known = history.threads.get(&TaskId { pid: settings.pid, tid: thread.tid });
            known.filter(|it| it.has_full_name).inspect(|it| thread.name = it.name.clone());
        }
    }

    pub fn fibers(&self, context: &mut Context<'_>) -> Option<Fibers> {
        let mut largest: Vec<_> = self.groups.iter().collect();
        largest.sort_by_key(|(_, group)| Reverse(group.count));
        let shown = |(stack, &Group { count, base, rises, .. }): (&Stack, &Group)| {
            let growing = (rises >= RISES).then(|| (context.settings.since_origin(base.0), base.1));
            Some(FiberGroup { stack: context.ids.id(stack, Purpose::Context)?, count, growing })
        };
        Some(Fibers {
            noun: self.noun.clone()?,
            count: self.groups.values().map(|it| u64::from(it.count)).sum(),
            groups: largest.into_iter().filter_map(shown).take(MOST_GROUPS_SHOWN).collect(),
        })
    }
}

/// A count is not taken at one moment, so a group that seems a little smaller has not shrunk.
fn follow(before: Option<&Group>, count: u32, now: BootTime) -> Group {
    match before.filter(|it| count >= it.most - it.most / 50) {
        Some(&it) => Group {
            count,
            most: it.most.max(count),
            rises: it.rises + u32::from(count > it.most),
            ..it
        },
        None => Group { count, base: (now, count), most: count, rises: 0 },
    }
}
