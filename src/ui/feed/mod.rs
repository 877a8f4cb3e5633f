//! Where the model on the screen comes from: a follower, or a recording.

mod live;
mod replay;
mod status;

use super::keys::{self, Action};
use super::tables::processes::Candidate;
use crate::follow::{Followed, Follower};
use crate::model::Model;
use crate::recording::Player;
use anyhow::Result;
pub(super) use live::Live;
pub(super) use replay::Replay;
pub(super) use status::Status;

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
