//! The options of every command that follows a living process with the observer.

use crate::follow::{Followed, Follower};
use crate::recording::Recorder;
use crate::source::{ProcessReader, TickOptions, Workers};
use crate::target::parse_duration;
use anyhow::Result;
use std::time::Duration;

#[derive(clap::Args, Clone)]
pub struct Observing {
    /// Read only the probe's data and the process's totals: no stacks, waits, functions or
    /// inferred ticks
    #[arg(long)]
    no_observe: bool,
    /// Make each call of this function a tick, in place of the passes of event loops
    #[arg(long, value_name = "FUNCTION", conflicts_with = "no_observe")]
    tick: Option<String>,
    /// A budget for inferred ticks, as 10ms
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, conflicts_with = "no_observe")]
    tick_budget: Option<Duration>,
}

impl Observing {
    fn tick_options(&self) -> TickOptions {
        TickOptions { function: self.tick.clone(), budget: self.tick_budget.map(Into::into) }
    }

    pub fn names_ticks(&self) -> bool {
        self.tick.is_some() || self.tick_budget.is_some()
    }

    pub fn is_on(&self) -> bool {
        !self.no_observe
    }

    /// Fails if the function of `--tick` cannot be timed in this process.
    pub fn check(&self, reader: &ProcessReader) -> Result<()> {
        self.tick_options().check(reader.pid())
    }

    /// Follows the process, and with the observer its workers too.
    pub fn follow(
        &self,
        mut reader: ProcessReader,
        recorder: Option<Recorder>,
        notify: impl Fn() + Send + 'static,
    ) -> Result<Follower> {
        let mut workers = self.is_on().then(|| Workers::of(&mut reader));
        let more = move |followed: &[u32]| {
            workers.as_mut().map(|it| it.newcomers(followed)).unwrap_or_default()
        };
        Follower::start(self.followed(recorder), Some(reader), more, notify)
    }

    pub fn followed(&self, recorder: Option<Recorder>) -> Followed {
        let mut followed = Followed::new(recorder);
        followed.is_observed = !self.no_observe;
        followed.tick_options = self.tick_options();
        followed
    }
}
