//! Where the model on the screen comes from: a collector, or a recording.

mod live;
mod replay;

use super::keys::{self, Action, Binding};
use super::tables::processes::Candidate;
use crate::collector::{Collected, Collector};
use crate::model::Model;
use crate::recording::Player;
use crate::units::{Bytes, or_dash};
use anyhow::Result;
pub(super) use live::Live;
use ratatui::text::Span;
pub(super) use replay::Replay;

pub enum Feed {
    Live(Live),
    Replay(Replay),
}

/// What the header and the footer say about a feed.
#[derive(Default)]
pub(super) struct Status {
    /// Whether the model changes by itself, if its process runs.
    pub is_moving: bool,
    /// For a process that runs, as `● live`.
    pub state: Span<'static>,
    /// The recording that is made or played.
    pub file: Option<Span<'static>>,
    pub failure: Option<String>,
    pub bindings: Vec<&'static Binding>,
}

impl Feed {
    pub fn live(collector: Collector) -> Self {
        Self::Live(Live::new(collector))
    }

    /// It stands at the end, where the whole run is in sight.
    pub fn replay(player: Player) -> Result<Self> {
        Replay::new(player).map(Self::Replay)
    }

    /// What a collector has collected. Its recording still has to be stopped.
    pub fn finish(self) -> Option<Collected> {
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

    /// Returns what to tell the user.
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

    /// `index` is among the candidates.
    pub(super) fn choose(&mut self, index: usize) -> Result<()> {
        match self {
            Self::Live(live) => live.choose(index),
            Self::Replay(replay) => *replay = Replay::new(replay.player_of(index))?,
        }
        Ok(())
    }
}

fn candidate(model: &Model) -> Candidate {
    let peak = or_dash(model.heap.as_ref().map(|heap| Bytes(heap.peak_bytes)));
    let process = &model.process;
    let remark = format!("heap peak {peak:>8}");
    Candidate { pid: process.pid, name: process.name.clone(), state: process.state, remark }
}
