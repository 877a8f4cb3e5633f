use super::input::open_first;
use super::signals::on_request_to_finish;
use crate::collector::UPDATE_EVERY;
use crate::serve::{Follower, Served, http};
use anyhow::{Context, Result};
use parking_lot::Mutex;
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

const LOOK_FOR_PROCESSES_EVERY: Duration = Duration::from_secs(1);

/// Serve /metrics for Prometheus, and /report.json
///
/// After a process has ended, its last state is served, with `profmon_up` at 0.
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
    /// An address and port, or a port of 127.0.0.1. Whoever reaches it can read everything
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:9464")]
    listen: String,
}

impl Serve {
    pub fn run(self) -> Result<()> {
        let served = Arc::new(Mutex::new(Served::new(self.all)));
        let mut follower = Follower::new(served.clone());
        let tell = |error| super::say(format_args!("{error:#}"));
        match &self.target {
            Some(name) => follower.add(open_first(name)?)?,
            None => follower.look_for_processes().into_iter().for_each(tell),
        }
        let (finish, finished) = mpsc::channel();
        on_request_to_finish(move || _ = finish.send(()))?;
        let listener = self.bind()?;
        let address = listener.local_addr()?;
        http::spawn(listener, move |page| served.lock().page(page))?;
        super::say(format_args!(
            "serving http://{address}/metrics and /report.json; Ctrl-C ends it"
        ));

        let mut looked = Instant::now();
        while finished.recv_timeout(UPDATE_EVERY) == Err(RecvTimeoutError::Timeout) {
            for error in follower.update() {
                if !self.all {
                    return Err(error);
                }
                tell(error);
            }
            if self.all && looked.elapsed() >= LOOK_FOR_PROCESSES_EVERY {
                follower.look_for_processes().into_iter().for_each(tell);
                looked = Instant::now();
            }
        }
        Ok(())
    }

    fn bind(&self) -> Result<TcpListener> {
        let listener = match self.listen.trim_start_matches(':').parse::<u16>() {
            Ok(port) => TcpListener::bind(("127.0.0.1", port)),
            Err(_) => TcpListener::bind(&self.listen),
        };
        listener.with_context(|| {
            format!("cannot listen on {} (choose another with --listen HOST:PORT)", self.listen)
        })
    }
}
