//! Leaves out of an update the values that are the same as in the updates before it.

use super::Update;
use std::collections::BTreeMap;

/// Sources give each current value every time, and need not remember what they gave.
#[derive(Default)]
pub struct Changes {
    sent: Update,
}

impl Changes {
    pub fn keep_in(&mut self, update: &mut Update) {
        let sent = &mut self.sent;
        keep_if_changed(&mut update.process, &mut sent.process);
        keep_if_changed(&mut update.clock, &mut sent.clock);
        keep_if_changed(&mut update.system, &mut sent.system);
        keep_if_changed(&mut update.os_threads, &mut sent.os_threads);
        keep_if_changed(&mut update.limits, &mut sent.limits);
        keep_if_changed(&mut update.heap, &mut sent.heap);
        keep_if_changed(&mut update.observed, &mut sent.observed);
        keep_if_changed(&mut update.cost, &mut sent.cost);
        // A thread that no source gives any more is forgotten, since threads may come without end.
        sent.threads.retain(|id, _| update.threads.contains_key(id));
        // A model forgets threads that have ended, so one that counts again is given again.
        for id in update.totals.keys().map(|series| series.thread) {
            if sent.threads.get(&id).is_some_and(|thread| thread.tid.is_none()) {
                sent.threads.remove(&id);
            }
        }
        keep_changed_entries(&mut update.threads, &mut sent.threads);
        keep_changed_entries(&mut update.counters, &mut sent.counters);
        keep_changed_entries(&mut update.gauges, &mut sent.gauges);
        keep_changed_entries(&mut update.lost, &mut sent.lost);
    }
}

fn keep_if_changed<T: Clone + PartialEq>(new: &mut Option<T>, sent: &mut Option<T>) {
    if new == sent {
        *new = None;
    } else if new.is_some() {
        sent.clone_from(new);
    }
}

fn keep_changed_entries<K: Ord + Copy, V: Clone + PartialEq>(
    new: &mut BTreeMap<K, V>,
    sent: &mut BTreeMap<K, V>,
) {
    new.retain(|key, value| sent.get(key) != Some(value));
    sent.extend(new.clone());
}
