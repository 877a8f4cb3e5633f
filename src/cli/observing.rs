//! The options of every command that follows a living process with the observer.

use crate::follow::{Followed, Follower};
use crate::recording::Recorder;
use crate::source::{ProcessReader, Workers};
use anyhow::{Result, ensure};
use profmon_observer::{TickOptions, check_function};
use std::time::Duration;

#[derive(clap::Args, Clone)]
pub struct Observing {
    /// Read only the probe's data and the process's totals: no stacks, waits, functions or
    /// inferred ticks
    #[arg(long)]
    no_observe: bool,
    /// Time no requests from sockets, and read none of their bytes
    #[arg(long)]
    no_requests: bool,
    /// Make each call of this function a tick, in place of the passes of event loops
    #[arg(long, value_name = "FUNCTION", conflicts_with = "no_observe")]
    tick: Option<String>,
    /// A budget for inferred ticks, as 10ms
    #[arg(long, value_name = "DURATION", value_parser = parse_budget, conflicts_with = "no_observe")]
    tick_budget: Option<Duration>,
}

/// Elsewhere a bare number is seconds, but a budget of `5` is more likely meant as milliseconds.
fn parse_budget(text: &str) -> Result<Duration> {
    ensure!(text.trim().parse::<f64>().is_err(), "it needs a unit, as in `10ms`");
    let budget = humantime::parse_duration(text)?;
    ensure!(!budget.is_zero(), "every tick would be over it; give more, as in `10ms`");
    Ok(budget)
}

impl Observing {
    pub fn tick_options(&self) -> TickOptions {
        TickOptions {
            function: self.tick.clone(),
            budget: self.tick_budget.map(Into::into),
            is_frugal: false,
            ignores_requests: self.no_requests,
        }
    }

    pub fn names_ticks(&self) -> bool {
        self.tick.is_some() || self.tick_budget.is_some()
    }

    pub fn is_on(&self) -> bool {
        !self.no_observe
    }

    /// Fails if the function of `--tick` can be timed in none of these processes.
    pub fn check(&self, readers: &[ProcessReader]) -> Result<()> {
        let Some(function) = &self.tick else { return Ok(()) };
        let results = readers.iter().map(|reader| check_function(function, reader.pid()));
        results
            .reduce(|first, next| first.or_else(|error| next.map_err(|_| error)))
            .unwrap_or(Ok(()))
    }

    /// Follows the processes, and with the observer their workers too. There is at least one.
    pub fn follow(
        &self,
        mut readers: Vec<ProcessReader>,
        mut followed: Followed,
        notify: impl Fn() + Send + 'static,
    ) -> Result<Follower> {
        let mut workers: Vec<Workers> =
            readers.iter_mut().filter(|_| self.is_on()).map(Workers::of).collect();
        let more = move |followed: &[u32]| {
            workers.iter_mut().flat_map(|it| it.newcomers(followed)).collect::<Vec<_>>()
        };
        followed.is_main_settled = readers.len() > 1;
        Follower::start(followed, readers, more, notify)
    }

    pub fn followed(&self, recorder: Option<Recorder>) -> Followed {
        let mut followed = Followed::new(recorder);
        followed.is_observed = !self.no_observe;
        followed.tick_options = self.tick_options();
        followed
    }
}
