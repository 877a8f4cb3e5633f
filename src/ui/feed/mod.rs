//! Where the model on the screen comes from: a follower, or a recording.

mod live;
mod neighbours;
mod replay;
mod status;

use super::keys::{self, Action};
use super::sheet::Sheet;
use super::tables::processes::Candidate;
use super::window::Window;
use crate::follow::{Followed, Follower};
use crate::recording::Player;
use anyhow::Result;
pub(super) use live::Live;
use profmon_model::Model;
use profmon_units::Time;
pub(super) use replay::Replay;
pub(super) use status::Status;
use std::ops::Range;

pub enum Feed {
    Live(Live),
    Replay(Replay),
}

impl Feed {
    pub fn live(follower: Follower) -> Self {
        Self::Live(Live::new(follower))
    }

    /// The replay starts at the end of the recording, so that the whole run is visible.
    pub fn replay(player: Player) -> Result<Self> {
        Replay::new(player).map(Self::Replay)
    }

    /// Returns what a live feed has read. The caller still has to stop its recording.
    pub fn finish(self) -> Option<Followed> {
        match self {
            Self::Live(live) => Some(live.finish()),
            Self::Replay(_) => None,
        }
    }

    pub(super) fn as_replay(&self) -> Option<&Replay> {
        match self {
            Self::Replay(replay) => Some(replay),
            Self::Live(_) => None,
        }
    }

    pub(super) fn with_model<T>(&self, visit: impl FnOnce(&Model) -> T) -> T {
        match self {
            Self::Live(live) => live.with_model(visit),
            Self::Replay(replay) => visit(&replay.model),
        }
    }

    /// In a replay, the model at the recording's end.
    pub(super) fn with_whole_run<T>(&self, visit: impl FnOnce(&Model) -> T) -> T {
        match self {
            Self::Live(live) => live.with_model(visit),
            Self::Replay(replay) => visit(&replay.last),
        }
    }

    /// With a `window`, which `load_sheet` has been given, it also passes all processes in that.
    pub(super) fn with_sheet<T>(
        &self,
        window: Option<Window>,
        visit: impl for<'a> FnOnce(&'a Model, Option<Sheet<'a>>) -> T,
    ) -> T {
        match (self, window) {
            (_, None) => self.with_model(|model| visit(model, None)),
            (Self::Live(live), Some(window)) => {
                live.with_sheet(window, |model, sheet| visit(model, Some(sheet)))
            }
            (Self::Replay(replay), Some(window)) => {
                visit(&replay.model, Some(replay.neighbours.sheet(window)))
            }
        }
    }

    /// The time of all processes, on the timeline's axis.
    pub(super) fn span(&mut self) -> Result<Range<Time>> {
        match self {
            Self::Live(live) => Ok(live.span()),
            Self::Replay(replay) => replay.neighbours.span(&replay.player),
        }
    }

    pub(super) fn load_sheet(&mut self, window: &Window) -> Result<()> {
        match self {
            Self::Live(_) => Ok(()),
            Self::Replay(replay) => replay.neighbours.load(&replay.player, window),
        }
    }

    pub(super) fn shown_index(&self) -> usize {
        match self {
            Self::Live(live) => live.shown_index(),
            Self::Replay(replay) => replay.player.index(),
        }
    }

    pub(super) fn status(&self) -> Status {
        let (mut status, processes) = match self {
            Self::Live(live) => (live.status(), live.process_count()),
            Self::Replay(replay) => (replay.status(), replay.player.recording().pids().len()),
        };
        if processes > 1 {
            status.bindings.insert(0, keys::PROCESSES);
        }
        status
    }

    /// Carries out an action that concerns the feed, and returns a message for the user.
    pub(super) fn act(&mut self, action: Action) -> Result<Option<String>> {
        match self {
            Self::Live(live) => live.act(action),
            Self::Replay(replay) => replay.act(action).map(|()| None),
        }
    }

    pub(super) fn candidates(&self) -> Result<Vec<Candidate>> {
        match self {
            Self::Live(live) => Ok(live.candidates()),
            Self::Replay(replay) => replay.candidates(),
        }
    }

    pub(super) fn settle(&mut self) {
        if let Self::Live(live) = self {
            live.settle();
        }
    }

    /// Shows the process that has this index in `candidates`.
    pub(super) fn choose(&mut self, index: usize) -> Result<()> {
        match self {
            Self::Live(live) => live.choose(index),
            Self::Replay(replay) => *replay = Replay::new(replay.player_of(index))?,
        }
        Ok(())
    }
}
