//! The coarse history: recordings whose updates are summaries. An old file gets longer steps.

use crate::recording::{Header, Kind, Player, Recording, Sealed};
use anyhow::Result;
use profmon_model::Model;
use profmon_units::{Nanos, SECOND, Time};
use profmon_update::Update;
use std::path::Path;
use std::sync::Arc;

const MINUTE: Nanos = SECOND.times(60);
const HOUR: Nanos = MINUTE.times(60);
pub const FILE_NS: Nanos = HOUR;
pub const FINEST_STEP_NS: Nanos = SECOND.times(5);
/// The longer steps, each with the age at which a file gets it.
pub const COARSER_STEPS: [(Nanos, Nanos); 2] =
    [(MINUTE, HOUR.times(2)), (MINUTE.times(15), HOUR.times(7 * 24))];

/// Turns the updates of one process into summaries.
pub struct Summariser {
    finished: Vec<Update>,
    open: Option<Update>,
    previous_ns: Time,
}

impl Summariser {
    pub fn after(previous_ns: Time) -> Self {
        Self { finished: Vec::new(), open: None, previous_ns }
    }

    pub fn add(&mut self, update: &Update) {
        let follows_gap =
            update.follows_gap(std::mem::replace(&mut self.previous_ns, update.at_ns));
        if follows_gap {
            self.end_step();
        }
        let summary = self.open.get_or_insert_default();
        summary.absorb(update);
        // A gap stays a gap.
        if follows_gap {
            summary.is_summary = false;
            self.end_step();
        }
    }

    fn end_step(&mut self) {
        self.finished.extend(self.open.take());
    }

    /// The summaries so far, as one block. `model` has applied the latest update.
    pub fn take(&mut self, stream: u32, model: &Model) -> Result<Option<Sealed>> {
        self.end_step();
        let summaries = Some(std::mem::take(&mut self.finished)).filter(|it| !it.is_empty());
        summaries.map(|it| Sealed::of(Header::at(model, stream, Kind::Updates), &it)).transpose()
    }
}

/// The blocks of a history file with longer steps.
pub fn coarsened(path: &Path, step_ns: Nanos) -> Result<Vec<Sealed>> {
    let (recording, mut blocks) = (Arc::new(Recording::open(path)?), Vec::new());
    for index in 0..recording.pids().len() {
        let mut player = Player::new(recording.clone(), index);
        let (stream, mut model) = (player.number(), Model { is_frugal: true, ..Model::default() });
        let mut first = player.rewind()?;
        model.apply(&first);
        // At the longest step, the charts of the time before would be most of the file.
        if COARSER_STEPS.last().is_some_and(|(longest_ns, _)| step_ns >= *longest_ns) {
            (first.past, first.heap_history) = Default::default();
        }
        let (mut summariser, mut began_ns) = (Summariser::after(first.at_ns), first.at_ns);
        blocks.push(Sealed::of(Header::at(&model, stream, Kind::Start), &[first])?);
        while let Some(update) = player.next_until(Time::MAX)? {
            model.apply(&update);
            summariser.add(&update);
            if update.at_ns - began_ns + FINEST_STEP_NS / 2 >= step_ns {
                summariser.end_step();
                began_ns = update.at_ns;
            }
        }
        blocks.extend(summariser.take(stream, &model)?);
        if player.is_closed() {
            blocks.push(Sealed::end(&model, stream)?);
        }
    }
    Ok(blocks)
}
