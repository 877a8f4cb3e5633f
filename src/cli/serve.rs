use super::input::open_first;
use super::signals::on_request_to_finish;
use crate::follow::Follower;
use crate::serve::{Finder, Served, http};
use crate::target::Target;
use anyhow::{Context, Error, Result};
use std::net::TcpListener;
use std::sync::mpsc;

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
        let listener = self.bind()?;
        let address = listener.local_addr()?;
        http::spawn(listener, move |page| served.lock().page(page))?;
        super::say(format_args!(
            "serving http://{address}/metrics and /report.json; Ctrl-C ends it"
        ));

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
        match self.target.as_deref().map(open_first).transpose()? {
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
