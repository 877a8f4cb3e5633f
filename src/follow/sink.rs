//! Where a follower puts what it reads.

use crate::source::{CensusWish, Fidelity};
use anyhow::Error;
use profmon_observer::TickOptions;
use profmon_units::Time;
use profmon_update::Update;
use std::time::Duration;

/// How closely processes have to be followed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    /// For a recording, which should hold every tick.
    EveryTick,
    /// The same in fewer updates, which costs less.
    EveryTickSeldom,
    /// For a screen, which shows the recent ticks.
    RecentTicks,
    /// For totals and the worst ticks, which the probe keeps by itself.
    Totals,
}

impl Pace {
    pub fn fidelity(self) -> Fidelity {
        let ms = Duration::from_millis;
        let siphon_pauses = match self {
            // Any lane may speed up at once, and 200,000 ticks a second fill a ring in 10 ms.
            Self::EveryTick => Some(ms(1) / 2..=ms(3)),
            Self::EveryTickSeldom => Some(ms(3)..=Duration::MAX),
            Self::RecentTicks => Some(ms(50)..=Duration::MAX),
            Self::Totals => None,
        };
        Fidelity { is_sparing: self == Self::RecentTicks, siphon_pauses }
    }
}

/// The follower calls these methods under the lock that drawing and serving take, so none may wait.
///
/// Each program is a stream, numbered from 0 in the order that the programs were found.
pub trait Sink: Send + 'static {
    fn pace(&self) -> Pace;

    /// Whether the processes are to be observed from outside too.
    fn is_observed(&self) -> bool {
        false
    }

    fn tick_options(&self) -> TickOptions {
        TickOptions::default()
    }

    /// Is called before each round. Each wish is for one stream.
    fn take_census_wishes(&mut self) -> Vec<(usize, CensusWish)> {
        Vec::new()
    }

    /// A stream ends with the first update that says that its process does not run.
    fn apply(&mut self, stream: usize, update: &Update);

    /// Follows `apply`. The stacks of the stream's updates from `since_ns` on may still lack names.
    fn note_unnamed(&mut self, _stream: usize, _since_ns: Option<Time>) {}

    /// The stream's process can no longer be read.
    fn fail(&mut self, stream: usize, error: Error);

    /// Every process has been read once more, and `running` of them are still followed.
    fn end_round(&mut self, running: usize);
}

/// A follower hands its sink back by leaving a default in its place. This serves a sink that has none.
impl<S: Sink> Sink for Option<S> {
    fn pace(&self) -> Pace {
        self.as_ref().map_or(Pace::Totals, S::pace)
    }

    fn is_observed(&self) -> bool {
        self.as_ref().is_some_and(S::is_observed)
    }

    fn tick_options(&self) -> TickOptions {
        self.as_ref().map(S::tick_options).unwrap_or_default()
    }

    fn apply(&mut self, stream: usize, update: &Update) {
        if let Some(sink) = self {
            sink.apply(stream, update);
        }
    }

    fn note_unnamed(&mut self, stream: usize, since_ns: Option<Time>) {
        if let Some(sink) = self {
            sink.note_unnamed(stream, since_ns);
        }
    }

    fn fail(&mut self, stream: usize, error: Error) {
        if let Some(sink) = self {
            sink.fail(stream, error);
        }
    }

    fn end_round(&mut self, running: usize) {
        if let Some(sink) = self {
            sink.end_round(running);
        }
    }
}
