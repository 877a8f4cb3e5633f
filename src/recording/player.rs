//! Reads one stream of a recording: in order, from any moment on, or in search of a tick.

use super::block::Kind;
use super::index::{Entry, Recording, Stream};
use anyhow::{Context, Result};
use profmon_model::Model;
use profmon_units::{Nanos, SECOND, Time, WallTime};
use profmon_update::{Loss, Process, SeriesId, State, Tick, Update};
use std::collections::VecDeque;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

/// A checkpoint holds few single ticks, so a seek begins at least this long before its goal.
const RUN_UP_NS: Nanos = SECOND.times(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Back,
    Forward,
}

/// What a list of processes shows of one stream.
pub struct Summary {
    pub stream: usize,
    pub process: Process,
    pub peak_heap_bytes: Option<u64>,
}

pub struct Player {
    recording: Arc<Recording>,
    stream: usize,
    next_block: usize,
    queue: VecDeque<Update>,
}

impl Player {
    /// `stream` is an index into `Recording::pids`.
    pub fn new(recording: Arc<Recording>, stream: usize) -> Self {
        Self { recording, stream, next_block: 0, queue: VecDeque::new() }
    }

    /// Another player of the same stream.
    pub fn restarted(&self) -> Self {
        Self::new(self.recording.clone(), self.stream)
    }

    pub fn recording(&self) -> &Arc<Recording> {
        &self.recording
    }

    /// Whether the recorder got to its end.
    pub fn is_closed(&self) -> bool {
        self.stream().end.is_some()
    }

    pub fn pid(&self) -> u32 {
        self.stream().pid
    }

    /// It is quick for a closed stream of version 2. Otherwise it moves the player to the end.
    pub fn summary(&mut self) -> Result<Summary> {
        let end = self.stream().end.and_then(|end| self.recording.updates(end).ok()?.pop());
        let (process, heap) = if let Some(Update { process: Some(process), heap, .. }) = end {
            (process, heap)
        } else {
            let model = self.last_model()?;
            (model.process, model.heap)
        };
        Ok(Summary { stream: self.stream, process, peak_heap_bytes: heap.map(|it| it.peak_bytes) })
    }

    fn stream(&self) -> &Stream {
        &self.recording.streams[self.stream]
    }

    fn blocks(&self) -> &[Entry] {
        &self.stream().blocks
    }

    /// From the first update to the last. History reaches further back.
    pub fn times(&self) -> RangeInclusive<Time> {
        let blocks = self.blocks();
        Time(blocks[0].header.until_ns)..=Time(blocks[blocks.len() - 1].header.until_ns)
    }

    /// `times` by the wall clock, from the blocks' headers alone. Version 1 did not store these.
    pub fn wall_times(&self) -> Option<RangeInclusive<WallTime>> {
        let blocks = self.blocks();
        Some(blocks[0].header.wall_time?..=blocks[blocks.len() - 1].header.wall_time?)
    }

    /// The model at the end, by the shortest way.
    pub fn last_model(&mut self) -> Result<Model> {
        self.model_from(Time::MAX, Time::MAX)
    }

    /// The model after the last update up to `at_ns`, or else after the first. Reading goes on there.
    pub fn seek(&mut self, at_ns: Time) -> Result<Model> {
        let at_ns = at_ns.min(*self.times().end());
        let is_whole = !self.blocks().iter().any(|entry| entry.follows_damage);
        self.model_from(at_ns - if is_whole { RUN_UP_NS } else { Nanos::ZERO }, at_ns)
    }

    fn model_from(&mut self, checkpoint_ns: Time, at_ns: Time) -> Result<Model> {
        let before =
            self.blocks().partition_point(|entry| entry.header.until_ns <= checkpoint_ns.0);
        let is_snapshot = |block: &usize| self.blocks()[*block].header.kind != Kind::Updates;
        let snapshots: Vec<usize> = (1..before).rev().filter(is_snapshot).collect();
        let latest_whole = snapshots.into_iter().find_map(|block| self.begin_at(block).ok());
        let mut model = Model::default();
        model.apply(&latest_whole.map_or_else(|| self.rewind(), Ok)?);
        while let Some(update) = self.next_until(at_ns)? {
            model.apply(&update);
        }
        Ok(model)
    }

    /// The time of the summary that holds `at_ns`, if one does. It moves the player.
    pub fn step_around(&mut self, at_ns: Time) -> Result<Option<Range<Time>>> {
        if !self.times().contains(&at_ns) || !self.blocks().iter().any(|it| it.header.has_summaries)
        {
            return Ok(None);
        }
        let start_ns = self.seek(at_ns)?.now_ns;
        let next = self.next_until(Time::MAX)?.filter(|it| it.is_summary && start_ns < at_ns);
        Ok(next.map(|summary| start_ns..summary.at_ns))
    }

    /// The first update. Reading goes on after it.
    pub fn rewind(&mut self) -> Result<Update> {
        self.begin_at(0)
    }

    fn begin_at(&mut self, block: usize) -> Result<Update> {
        self.queue = self.read(block)?.into();
        self.next_block = block + 1;
        self.queue.pop_front().context("the recording has a block without updates")
    }

    /// The next update, unless it is later than `at_ns`.
    pub fn next_until(&mut self, at_ns: Time) -> Result<Option<Update>> {
        while self.queue.is_empty() && self.next_block < self.blocks().len() {
            self.next_block += 1;
            if self.blocks()[self.next_block - 1].header.kind == Kind::Updates {
                self.queue = self.read(self.next_block - 1)?.into();
            }
        }
        let is_due = self.queue.front().is_some_and(|update| update.at_ns <= at_ns);
        Ok(if is_due { self.queue.pop_front() } else { None })
    }

    fn read(&self, block: usize) -> Result<Vec<Update>> {
        let entry = self.blocks()[block];
        let (mut updates, is_damaged) = match self.recording.updates(entry) {
            Ok(updates) => (updates, false),
            // An empty update takes the block's place, and carries the count of the damage.
            Err(_) if block > 0 && entry.header.kind == Kind::Updates => {
                (vec![Update { at_ns: Time(entry.header.until_ns), ..Update::default() }], true)
            }
            Err(error) => return Err(error),
        };
        let earlier = self.blocks()[..=block].iter().rev();
        let mut since_updates = earlier
            .enumerate()
            .take_while(|(back, it)| *back == 0 || it.header.kind != Kind::Updates);
        if (is_damaged || since_updates.any(|(_, entry)| entry.follows_damage))
            && let Some(first) = updates.first_mut()
            && let Some(later) =
                self.blocks()[block..].iter().find(|it| it.header.kind == Kind::Checkpoint)
            && let Some(checkpoint) = self.recording.updates(*later).unwrap_or_default().pop()
        {
            borrow_definitions(first, checkpoint);
        }
        for update in &mut updates {
            profmon_stacks::name_again(&mut update.stacks);
            if let parts @ 1.. = self.recording.damaged_parts() {
                update.lost.insert(Loss::DamagedBlocks, parts);
            }
            if let Some(process) = update
                .process
                .as_mut()
                .filter(|_| !self.is_closed() && !self.recording.is_history())
            {
                let note =
                    "The recording was not closed: it was cut short, or is still being written.";
                process.notes.push(note.into());
            }
        }
        Ok(updates)
    }

    /// The stream's number in the headers of its blocks.
    pub fn number(&self) -> u32 {
        self.blocks()[0].header.stream
    }

    pub fn index(&self) -> usize {
        self.stream
    }

    /// When the process started, by the wall clock as it was set at the stream's end.
    pub fn started(&mut self) -> Result<WallTime> {
        match self.wall_times() {
            Some(times) => Ok(*times.end() - self.times().end().age()),
            None => Ok(self.rewind()?.clock.unwrap_or_default().wall_time(Time::ZERO)),
        }
    }

    /// The lane's first tick in `direction` that `is_wanted`, looking from the moment `from_ns` on.
    pub fn find_tick(
        &self,
        lane: SeriesId,
        from_ns: Time,
        direction: Direction,
        late_only: bool,
        is_wanted: impl Fn(&Tick) -> bool,
    ) -> Result<Option<Tick>> {
        let (blocks, forward) = (self.blocks(), direction == Direction::Forward);
        // A tick is recorded soon after its end, so the search back begins a little later.
        let from_ns = if forward { from_ns } else { from_ns + SECOND };
        let here =
            blocks.partition_point(|entry| entry.header.until_ns < from_ns.0).min(blocks.len() - 1);
        let order: Vec<usize> =
            if forward { (here..blocks.len()).collect() } else { (0..=here).rev().collect() };
        for block in order {
            let header = blocks[block].header;
            if header.kind == Kind::Checkpoint || late_only && !header.has_late_ticks {
                continue;
            }
            let ticks = self.read(block)?.into_iter().filter_map(|mut it| it.ticks.remove(&lane));
            let mut wanted = ticks.flat_map(|ticks| ticks.0).filter(&is_wanted);
            if let Some(tick) = if forward { wanted.next() } else { wanted.next_back() } {
                return Ok(Some(tick));
            }
        }
        Ok(None)
    }
}

/// The damaged part may have introduced names and threads that the blocks after it use.
fn borrow_definitions(update: &mut Update, checkpoint: Update) {
    update.names.extend(checkpoint.names);
    update.stacks.extend(&checkpoint.stacks);
    for (id, mut thread) in checkpoint.threads {
        (thread.open, thread.panicked_at_ns) = (Vec::new(), None);
        update.threads.entry(id).or_insert(thread);
    }
    update.clock = update.clock.or(checkpoint.clock);
    let process = checkpoint.process.map(|process| Process { state: State::Running, ..process });
    update.process = update.process.take().or(process);
}
