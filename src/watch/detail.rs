//! The latest updates of one process, in full and ready to be written.

use crate::recording::{Header, Kind, Sealed, total_size};
use anyhow::Result;
use profmon_model::{Detail, Model};
use profmon_units::{BootTime, Nanos, SECOND};
use profmon_update::Update;
use std::collections::VecDeque;

const BLOCK_NS: Nanos = SECOND;

/// A snapshot, and the updates after it. A recording can begin with any run.
struct Run {
    began: BootTime,
    blocks: Vec<Sealed>,
}

pub struct RecentDetail {
    stream: u32,
    runs: VecDeque<Run>,
    unsealed: Vec<Update>,
    sealed_at: BootTime,
}

impl RecentDetail {
    /// `first` is the stream's first update, which `model` has applied.
    pub fn new(stream: u32, first: &Update, model: &Model, now: BootTime) -> Result<Self> {
        let start =
            Sealed::of(Header::at(model, stream, Kind::Start), std::slice::from_ref(first))?;
        let runs = [Run { began: now, blocks: vec![start] }].into();
        Ok(Self { stream, runs, unsealed: Vec::new(), sealed_at: now })
    }

    pub fn add(&mut self, update: &Update, model: &Model, now: BootTime) -> Result<()> {
        self.unsealed.push(update.clone());
        if now - self.sealed_at >= BLOCK_NS || !model.is_running() {
            self.sealed_at = now;
            self.seal(model)?;
        }
        Ok(())
    }

    fn seal(&mut self, model: &Model) -> Result<()> {
        let updates = std::mem::take(&mut self.unsealed);
        if let Some(run) = self.runs.back_mut().filter(|_| !updates.is_empty()) {
            run.blocks.push(Sealed::of(Header::at(model, self.stream, Kind::Updates), &updates)?);
        }
        Ok(())
    }

    pub fn latest_run_began(&self) -> BootTime {
        self.runs.back().map_or(BootTime::ZERO, |run| run.began)
    }

    pub fn begin_run(&mut self, model: &Model, now: BootTime) -> Result<()> {
        self.seal(model)?;
        let header = Header::at(model, self.stream, Kind::Start);
        let start = Sealed::of(header, &[model.snapshot(Detail::Essentials)])?;
        self.runs.push_back(Run { began: now, blocks: vec![start] });
        Ok(())
    }

    /// The index of the run that holds this moment, or of the oldest.
    fn run_at(&self, time: BootTime) -> usize {
        self.runs.partition_point(|run| run.began <= time).saturating_sub(1)
    }

    pub fn forget_before(&mut self, time: BootTime) {
        self.runs.drain(..self.run_at(time));
    }

    /// Returns false if there is no run that it could forget.
    pub fn forget_oldest(&mut self) -> bool {
        self.runs.len() > 1 && self.runs.pop_front().is_some()
    }

    pub fn bytes(&self) -> u64 {
        total_size(self.runs.iter().flat_map(|run| &run.blocks))
    }

    /// The blocks of a stream that reaches from before `time` to now, without its end.
    pub fn since(&mut self, time: BootTime, model: Option<&Model>) -> Result<Vec<Sealed>> {
        model.map_or(Ok(()), |model| self.seal(model))?;
        let runs = self.runs.range(self.run_at(time)..).enumerate();
        Ok(runs.flat_map(|(index, run)| &run.blocks[usize::from(index > 0)..]).cloned().collect())
    }
}
