use super::input::open_first;
use super::signals::on_request_to_finish;
use crate::collector::UPDATE_EVERY;
use crate::model::Model;
use crate::serve::{Served, http};
use crate::source::{self, Watch};
use crate::target::Target;
use anyhow::{Context, Result};
use parking_lot::Mutex;
use std::collections::HashSet;
use std::net::TcpListener;
use std::path::PathBuf;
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
        let mut follower =
            Follower { served: served.clone(), watches: Vec::new(), refused: HashSet::new() };
        match &self.target {
            Some(name) => follower.open(name)?,
            None => follower.look_for_processes(),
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
                super::say(format_args!("{error:#}"));
            }
            if self.all && looked.elapsed() >= LOOK_FOR_PROCESSES_EVERY {
                follower.look_for_processes();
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

struct Follower {
    served: Arc<Mutex<Served>>,
    /// Of the processes that have not ended.
    watches: Vec<Watch>,
    /// The segments that could not be read, so that each is mentioned once.
    refused: HashSet<Vec<PathBuf>>,
}

impl Follower {
    fn open(&mut self, name: &str) -> Result<()> {
        match open_first(name)? {
            Target::Process(watch) => self.follow(*watch)?,
            Target::Recording(mut player) => self.served.lock().add(player.last_model()?),
        }
        Ok(())
    }

    fn follow(&mut self, mut watch: Watch) -> Result<()> {
        let mut model = Model::default();
        model.apply(&watch.read()?);
        self.served.lock().add(model);
        self.watches.extend(Some(watch).filter(|watch| !watch.has_ended()));
        Ok(())
    }

    fn look_for_processes(&mut self) {
        let listings = source::living_probed(|pid| self.watches.iter().all(|it| it.pid() != pid));
        let before = std::mem::take(&mut self.refused);
        for listing in listings {
            if let Err(error) = listing.watch().and_then(|watch| self.follow(watch)) {
                if !before.contains(&listing.segments) {
                    super::say(format_args!("process {} is left out: {error:#}", listing.pid));
                }
                self.refused.insert(listing.segments);
            }
        }
        self.served.lock().forget_old_ends(Instant::now());
    }

    /// Returns why processes are no longer followed, apart from their end.
    fn update(&mut self) -> Vec<anyhow::Error> {
        let mut errors = Vec::new();
        self.watches.retain_mut(|watch| match watch.read() {
            Ok(update) => {
                self.served.lock().apply(watch.pid(), &update);
                !watch.has_ended()
            }
            Err(error) => {
                self.served.lock().remove(watch.pid());
                errors.push(error.context(format!("cannot follow process {}", watch.pid())));
                false
            }
        });
        errors
    }
}
