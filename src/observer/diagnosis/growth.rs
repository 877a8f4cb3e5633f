//! Divides each new high of the process's memory among the stacks that touched new pages.

use super::accounts::Row;
use crate::events::SampleKind;
use crate::history::History;
use profmon_units::{BootTime, MILLISECOND, Nanos, SECOND};
use profmon_update::{Spent, Stack};
use std::collections::BTreeMap;

/// Growth waits for a sample of a page fault to explain it, until it is this large.
const MOST_UNEXPLAINED_BYTES: u64 = 16 << 20;
/// An older page fault does not explain new growth.
const OLDEST_FAULT: Nanos = MILLISECOND.times(1100);
const GROWING_FOR: Nanos = SECOND.times(10);
const MOST_STACKS: usize = 256;

#[derive(Default)]
pub struct Growth {
    /// The most anonymous memory that has been accounted for.
    highest_bytes: Option<u64>,
    sampled_until: BootTime,
    /// The most that there has been at all, and until when the process counts as growing.
    record: Option<(u64, BootTime)>,
    /// For each stack, how many of its pages were found rewritten later, and how many unchanged.
    checks: BTreeMap<Stack, [u32; 2]>,
}

impl Growth {
    pub fn is_growing(&self, now: BootTime) -> bool {
        self.record.is_some_and(|(_, until)| now < until)
    }

    /// Only a new high of anonymous memory is growth. Pages that are given back and touched again
    /// fault as well, and would otherwise count each time.
    pub fn explain(&mut self, history: &History, pid: u32, bytes: u64, now: BootTime) -> Vec<Row> {
        let record = self.record.get_or_insert((bytes, BootTime::ZERO));
        if bytes > record.0 {
            *record = (bytes, now + GROWING_FOR);
        }
        let grown = bytes.saturating_sub(*self.highest_bytes.get_or_insert(bytes));
        let (time, mut rows) = (self.sampled_until.max(now - OLDEST_FAULT)..now, Vec::new());
        for (_, thread) in history.threads_of(pid).filter(|_| grown > 0) {
            let faults = thread.samples_in(&time, SampleKind::PageFault);
            rows.extend(
                faults.map(|(at, sample)| Row::seen(thread, Spent::Growth, *at, &sample.stack, 0)),
            );
        }
        if rows.is_empty() && grown >= MOST_UNEXPLAINED_BYTES {
            rows.push(Row {
                thread: "".into(),
                spent: Spent::Growth,
                stack: None,
                amount: 0,
                seen: None,
            });
        }
        if let Some(each) = grown.checked_div(rows.len() as u64) {
            (self.highest_bytes, self.sampled_until) = (Some(bytes), now);
            for row in &mut rows {
                (row.amount, row.seen) = (each, None);
            }
        }
        rows
    }

    pub fn add_check(&mut self, stack: Stack, is_unchanged: bool) {
        if self.checks.len() < MOST_STACKS || self.checks.contains_key(&stack) {
            self.checks.entry(stack).or_default()[usize::from(is_unchanged)] += 1;
        }
    }

    /// The stacks whose pages still hold what they wrote. Other code may have taken over the pages of
    /// any other stack, as a leak does with the pages of short-lived blocks.
    pub fn keepers(&self) -> impl Iterator<Item = &Stack> {
        self.checks
            .iter()
            .filter(|(_, [rewritten, unchanged])| *unchanged > 7 * rewritten)
            .map(|it| it.0)
    }
}
