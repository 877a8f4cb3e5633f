//! The options of every command that follows a living process with the observer.

use crate::follow::Followed;
use crate::recording::Recorder;
use crate::source::{ProcessReader, TickOptions};
use crate::target::parse_duration;
use anyhow::Result;
use std::time::Duration;

#[derive(clap::Args, Clone)]
pub struct Observing {
    /// Read only the probe's data and the process's totals: no stacks, waits or holders for slow
    /// ticks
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

    /// Fails if the function of `--tick` cannot be timed in this process.
    pub fn check(&self, reader: &ProcessReader) -> Result<()> {
        self.tick_options().check(reader.pid())
    }

    pub fn followed(&self, recorder: Option<Recorder>) -> Followed {
        let mut followed = Followed::new(recorder);
        followed.is_observed = !self.no_observe;
        followed.tick_options = self.tick_options();
        followed
    }
}
