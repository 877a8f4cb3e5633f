use super::input::Opened;
use super::listen::listen;
use super::signals::on_request_to_finish;
use crate::follow::Follower;
use crate::serve::{Finder, Served};
use crate::target::{Target, TimeRange};
use anyhow::{Error, Result};

use std::sync::mpsc;

/// Serve /metrics for Prometheus, and /report.json
///
/// After a process has ended, its last state is served, with `profmon_up` at 0. /report.json answers
/// root and this user on this machine, and others only if they send `PROFMON_TOKEN` as a bearer token.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  profmon serve rover\n  profmon serve --all --listen 0.0.0.0:9464"
)]
pub struct Serve {
    /// A pid, a process's name, a segment's path or a recording
    #[arg(required_unless_present = "all")]
    target: Option<String>,
    /// Follow every process with a probe that this user may read, through restarts
    #[arg(long, conflicts_with = "target")]
    all: bool,
    /// The process to take from a recording that holds several
    #[arg(long, conflicts_with = "all")]
    pid: Option<u32>,
    /// An address and port, or a port of 127.0.0.1. Whoever reaches it can read /metrics
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:9464")]
    listen: String,
}

fn tell(error: &Error) {
    super::say(format_args!("{error:#}"));
}

impl Serve {
    pub fn run(self) -> Result<()> {
        let (finish, goes_on) = mpsc::channel();
        let updated = finish.clone();
        let follower = self.follow(move || _ = updated.send(true))?;
        on_request_to_finish(move || _ = finish.send(false))?;
        let served = follower.share();
        listen(&self.listen, move |page| served.lock().page(page))?;

        while goes_on.recv() == Ok(true) {
            let failures = std::mem::take(&mut follower.lock().failures);
            for error in failures {
                if !self.all {
                    return Err(error);
                }
                tell(&error);
            }
        }
        Ok(())
    }

    fn follow(&self, notify: impl Fn() + Send + 'static) -> Result<Follower<Served>> {
        let (mut served, mut first) = (Served::new(self.all), None);
        let open =
            |name| Opened::new(name, self.pid, &TimeRange::default()).map(Opened::into_target);
        match self.target.as_deref().map(open).transpose()? {
            Some(Target::Process(reader)) => {
                served.is_observed = !reader.has_probe();
                first = Some(*reader);
            }
            Some(Target::Recording(mut player)) => served.add(0, player.last_model()?),
            None => {}
        }
        let mut finder = self.all.then(Finder::default);
        let more = move |followed: &[u32]| {
            finder.as_mut().map(|it| it.look(followed, tell)).unwrap_or_default()
        };
        Follower::start(served, first, more, notify)
    }
}
