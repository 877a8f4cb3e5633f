//! Gathers the profiler's rows, and adds them to an update about once a second.

use super::profiler::Row;
use super::scopes;
use crate::source::pending_update::PendingUpdate;
use crate::source::stack_table::StackTable;
use crate::units::{Nanos, SECOND, Time};
use crate::update::{Address, NameId, Profile, ProfileKey, Spent, Stack, StackId};
use std::sync::mpsc::{self, Receiver, Sender};

/// The first stacks are shown at once. After that, fewer and larger parts keep a recording small.
const EAGER_FOR: Nanos = SECOND.times(2);
/// Past this many stacks, a new stack keeps only its innermost frames, so that self time stays right.
const MOST_WHOLE_STACKS: usize = 1 << 15;
const MOST_STACKS: usize = 1 << 16;
const INNERMOST_FRAMES: usize = 2;
/// Times are rounded to multiples of this, which packs better and is far below what samples can tell.
const GRAIN_NS: u64 = 1 << 14;
/// Growth waits for a sample of a page fault to explain it, until it is this large.
const MOST_UNEXPLAINED_BYTES: u64 = 16 << 20;

pub struct ProfileWriter {
    pub sender: Sender<Vec<Row>>,
    rows: Receiver<Vec<Row>>,
    /// Rows that wait for their ticks to end.
    early: Vec<Row>,
    pending: Profile,
    written_at: Time,
    /// The most anonymous memory that has been accounted for.
    highest_bytes: Option<u64>,
    /// The samples of page faults of this update and the one before, which no growth has used yet.
    faults: [Vec<Row>; 2],
    /// How many stacks this has added to the process's table.
    pub stacks_added: usize,
}

impl Default for ProfileWriter {
    fn default() -> Self {
        let (sender, rows) = mpsc::channel();
        Self {
            sender,
            rows,
            early: Vec::new(),
            pending: Profile::default(),
            written_at: Time::ZERO,
            highest_bytes: None,
            faults: Default::default(),
            stacks_added: 0,
        }
    }
}

impl ProfileWriter {
    pub fn write(&mut self, started: Time, out: &mut PendingUpdate) {
        let (faults, times): (Vec<Row>, Vec<Row>) =
            self.rows.try_iter().flatten().partition(|row| row.spent == Spent::Growth);
        for row in std::mem::take(&mut self.early).into_iter().chain(times) {
            let open_at = |(tid, at)| scopes::open_at(tid, out.since_origin(at), out);
            match row.seen.map_or(Some(Vec::new()), open_at) {
                Some(scopes) => self.add(row, scopes, &mut out.stacks),
                None => self.early.push(row),
            }
        }
        self.faults = [faults, std::mem::take(&mut self.faults[0])];
        self.explain_growth(out);
        if out.is_last()
            || out.now_ns - started < EAGER_FOR
            || out.now_ns - self.written_at >= SECOND
        {
            (out.update.profile, self.written_at) = (std::mem::take(&mut self.pending), out.now_ns);
            out.update.profile.0.retain(|key, amount| {
                if key.spent != Spent::Growth {
                    *amount = (*amount + GRAIN_NS / 2) / GRAIN_NS * GRAIN_NS;
                }
                *amount > 0
            });
        }
    }

    /// Only a new high of anonymous memory is growth. Pages that are given back and touched again
    /// fault as well, and would otherwise count each time.
    fn explain_growth(&mut self, out: &mut PendingUpdate) {
        let Some(bytes) = out.system.anonymous_bytes else { return };
        let grown = bytes.saturating_sub(*self.highest_bytes.get_or_insert(bytes));
        let samples = self.faults.iter().map(Vec::len).sum::<usize>() as u64;
        if grown == 0 || samples == 0 && grown < MOST_UNEXPLAINED_BYTES {
            return;
        }
        self.highest_bytes = Some(bytes);
        if samples == 0 {
            let key = ProfileKey { spent: Spent::Growth, ..ProfileKey::default() };
            self.pending.add(key, grown);
        }
        for fault in std::mem::take(&mut self.faults).into_iter().flatten() {
            self.add(Row { amount: grown / samples, ..fault }, Vec::new(), &mut out.stacks);
        }
    }

    fn add(&mut self, row: Row, scopes: Vec<NameId>, table: &mut StackTable) {
        let stack = row.stack.and_then(|stack| self.store(&stack, table));
        self.pending
            .add(ProfileKey { thread: row.thread, spent: row.spent, stack, scopes }, row.amount);
    }

    fn store(&mut self, found: &crate::stacks::Unwound, table: &mut StackTable) -> Option<StackId> {
        found.frames.first()?;
        let addresses = found.frames.iter().map(|(module, offset)| Address {
            module: table.module((**module).clone()),
            offset: *offset,
        });
        let whole = Stack { addresses: addresses.collect(), is_cut: found.is_cut };
        let before = table.count();
        let room = |most: usize| before + most.saturating_sub(self.stacks_added);
        let id = table.stack_within(whole.clone(), room(MOST_WHOLE_STACKS)).or_else(|| {
            let addresses = whole.addresses.iter().take(INNERMOST_FRAMES).copied().collect();
            table.stack_within(Stack { addresses, is_cut: true }, room(MOST_STACKS))
        });
        self.stacks_added += table.count() - before;
        id
    }
}
