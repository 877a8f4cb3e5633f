//! The models that the timeline of a replay needs: one for each process in the window.

use crate::recording::Player;
use crate::ui::sheet::{self, Member, Sheet, on_axis};
use crate::ui::window::Window;
use anyhow::Result;
use profmon_model::Model;
use profmon_units::{MILLISECOND, Nanos, SECOND, Time};
use std::collections::BTreeMap;
use std::ops::Range;

/// A seek reads the single ticks of this long before its goal.
const READ_NS: Nanos = SECOND.times(5);
/// A tick is recorded at most about this long after its end.
const LAG_NS: Nanos = MILLISECOND.times(500);

#[derive(Default)]
pub struct Neighbours {
    /// For each stream, on the timeline's axis. It is empty until the timeline is first shown.
    lifetimes: Vec<Range<Time>>,
    loaded: BTreeMap<usize, Neighbour>,
    left_out: usize,
}

struct Neighbour {
    last: Model,
    /// A model from just after the window, and the time whose single ticks it has.
    near: Option<(Model, Range<Time>)>,
}

impl Neighbours {
    /// From the start of the first process to the end of the last.
    pub fn span(&mut self, player: &Player) -> Result<Range<Time>> {
        if self.lifetimes.is_empty() {
            let lifetime = |stream| {
                let mut player = Player::new(player.recording().clone(), stream);
                let start_ns = on_axis(player.started()?);
                Ok(start_ns..start_ns + player.times().end().age())
            };
            self.lifetimes =
                (0..player.recording().pids().len()).map(lifetime).collect::<Result<_>>()?;
        }
        Ok(sheet::span(self.lifetimes.iter().cloned()))
    }

    pub fn load(&mut self, player: &Player, window: &Window) -> Result<()> {
        let (chosen, visible);
        ((chosen, self.left_out), visible) =
            (sheet::choose(self.lifetimes.iter().cloned(), window), window.range());
        self.loaded.retain(|stream, _| chosen.contains(stream));
        for stream in chosen {
            let mut player = Player::new(player.recording().clone(), stream);
            let mut neighbour = match self.loaded.remove(&stream) {
                Some(neighbour) => neighbour,
                None => Neighbour { last: player.last_model()?, near: None },
            };
            let covers = |(_, known): &(_, Range<Time>)| {
                known.start <= visible.start && visible.end <= known.end
            };
            if window.length_ns > READ_NS - 2 * LAG_NS {
                neighbour.near = None;
            } else if !neighbour.near.as_ref().is_some_and(covers) {
                // The window lies in the middle of what is read, so that small moves need no seek.
                let end_ns = visible.end + (READ_NS - LAG_NS - window.length_ns) / 2;
                let model = player.seek(end_ns + LAG_NS - self.lifetimes[stream].start.age())?;
                neighbour.near = Some((model, end_ns + LAG_NS - READ_NS..end_ns));
            }
            self.loaded.insert(stream, neighbour);
        }
        Ok(())
    }

    pub fn sheet(&self, window: Window) -> Sheet<'_> {
        let members = self.loaded.iter().map(|(&index, Neighbour { last, near })| Member {
            index,
            model: last,
            near: near.as_ref().map_or(last, |(model, _)| model),
        });
        Sheet { window, members: members.collect(), left_out: self.left_out }
    }
}
