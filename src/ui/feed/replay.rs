//! A recording as it plays: its position and its speed.

use super::neighbours::Neighbours;
use super::status::{Status, candidate};
use crate::recording::{Direction, Player};
use crate::target::{TimeRange, standings, workers};
use crate::ui::keys::{self, Action};
use crate::ui::tables::processes::Candidate;
use crate::ui::theme;
use anyhow::Result;
use profmon_model::Model;
use profmon_units::{Nanos, SECOND, Time};
use profmon_update::{SeriesId, Tick};
use ratatui::text::Span;
use std::time::Instant;

const SPEEDS: [f64; 9] = [0.1, 0.25, 0.5, 1.0, 2.0, 5.0, 20.0, 100.0, 500.0];
const USUAL_SPEED: usize = 3;
/// To seek further ahead than this, loading a checkpoint is quicker than reading every update.
const LONGEST_READ_NS: Nanos = SECOND.times(20);

pub struct Replay {
    pub(in crate::ui) player: Player,
    pub(in crate::ui) model: Box<Model>,
    /// The model at the end of the recording. It has the slowest ticks of the whole run.
    pub(in crate::ui) last: Box<Model>,
    pub(super) neighbours: Neighbours,
    position_ns: Time,
    speed: usize,
    /// When the replay last advanced. It is `None` while the replay is paused.
    played_at: Option<Instant>,
}

impl Replay {
    pub(super) fn new(mut player: Player) -> Result<Self> {
        let mut model = Box::new(player.seek(Time::MAX)?);
        model.workers = standings(&workers(&player, &TimeRange::default()));
        let position_ns = *player.times().end();
        Ok(Self {
            player,
            last: model.clone(),
            neighbours: Neighbours::default(),
            model,
            position_ns,
            speed: USUAL_SPEED,
            played_at: None,
        })
    }

    /// From the first update of any process to the last. None if that is too short to look at.
    pub(in crate::ui) fn recorded_ns(&self) -> Option<Nanos> {
        let span = self.player.recording().wall_span()?;
        Some(*span.end() - *span.start()).filter(|&ns| ns >= SECOND)
    }

    pub(super) fn player_of(&self, stream: usize) -> Player {
        Player::new(self.player.recording().clone(), stream)
    }

    pub(super) fn candidates(&self) -> Result<Vec<Candidate>> {
        let streams = 0..self.player.recording().pids().len();
        let summaries = streams.map(|stream| self.player_of(stream).summary());
        summaries.map(|it| it.map(|it| candidate(&it.process, it.peak_heap_bytes, None))).collect()
    }

    pub(super) fn status(&self) -> Status {
        let times = self.player.times();
        let [position, length] = [self.position_ns, *times.end()].map(|ns| ns - *times.start());
        let state = match self.played_at {
            Some(_) => Span::styled(format!("▸ {}×", SPEEDS[self.speed]), theme::GOOD),
            None => Span::styled(format!("‖ {}×", SPEEDS[self.speed]), theme::STRONG),
        };
        Status {
            is_moving: self.played_at.is_some(),
            state,
            file: Some(Span::styled(format!("replay {position} of {length}"), theme::STRONG)),
            failure: None,
            bindings: vec![keys::PLAY, keys::SEEK, keys::STEP, keys::SPEED],
        }
    }

    pub(in crate::ui) fn go_to(&mut self, at_ns: Time) -> Result<()> {
        let times = self.player.times();
        self.position_ns = at_ns.min(*times.end()).max(*times.start());
        if !(self.model.now_ns..=self.model.now_ns + LONGEST_READ_NS).contains(&self.position_ns) {
            *self.model = self.player.seek(self.position_ns)?;
            self.model.workers.clone_from(&self.last.workers);
        }
        while let Some(update) = self.player.next_until(self.position_ns)? {
            self.model.apply(&update);
        }
        Ok(())
    }

    /// Seeks to just after a tick, unless the model already has the ticks around it.
    pub(in crate::ui) fn visit(&mut self, lane: SeriesId, tick: &Tick) -> Result<()> {
        self.played_at = None;
        let recent = self.model.lanes.get(&lane).map(|lane| &lane.recent);
        let is_near = self.model.now_ns.age().abs_diff(tick.start_ns.age()) < 5 * SECOND;
        if is_near
            && recent
                .is_some_and(|it| it.binary_search_by_key(&tick.number, |it| it.number).is_ok())
        {
            return Ok(());
        }
        self.go_to(tick.end_ns(self.model.clock) + SECOND)
    }

    pub(in crate::ui) fn advance(&mut self) -> Result<()> {
        let Some(before) = self.played_at.take() else { return Ok(()) };
        let now = Instant::now();
        let way_ns = (now - before).as_nanos() as f64 * SPEEDS[self.speed];
        self.go_to(self.position_ns + Nanos(way_ns as u64))?;
        self.played_at = (self.position_ns < *self.player.times().end()).then_some(now);
        Ok(())
    }

    pub(super) fn act(&mut self, action: Action) -> Result<()> {
        let times = self.player.times();
        let leap_ns = ((*times.end() - *times.start()) / 20).max(SECOND);
        match action {
            Action::Pause if self.played_at.is_some() => self.played_at = None,
            Action::Pause => {
                if self.position_ns == *times.end() {
                    self.go_to(Time::ZERO)?;
                }
                self.played_at = Some(Instant::now());
            }
            Action::Speed(Direction::Back) => self.speed = self.speed.saturating_sub(1),
            Action::Speed(Direction::Forward) => {
                self.speed = (self.speed + 1).min(SPEEDS.len() - 1)
            }
            Action::Seek(Direction::Back) => self.go_to(self.position_ns - leap_ns)?,
            Action::Seek(Direction::Forward) => self.go_to(self.position_ns + leap_ns)?,
            Action::SeekToEnd(Direction::Back) => self.go_to(Time::ZERO)?,
            Action::SeekToEnd(Direction::Forward) => self.go_to(Time::MAX)?,
            Action::Step(direction) => self.step(direction)?,
            _ => {}
        }
        Ok(())
    }

    fn step(&mut self, direction: Direction) -> Result<()> {
        self.played_at = None;
        if direction == Direction::Back {
            self.go_to(self.model.now_ns - Nanos(1))?;
        } else if let Some(update) = self.player.next_until(Time::MAX)? {
            self.model.apply(&update);
        }
        self.position_ns = self.model.now_ns;
        Ok(())
    }
}
