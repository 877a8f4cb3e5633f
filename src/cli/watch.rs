use super::listen::listen;
use super::observing::Observing;
use super::signals::on_request_to_finish;
use crate::follow::Follower;
use crate::source::Named;
use crate::target::parse_duration;
use crate::watch::{self, Announcer, Settings, Triggers};
use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use profmon_units::{BootTime, WallTime};
use signal_hook::consts::SIGUSR1;
use signal_hook::iterator::Signals;
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::time::Duration;

const SMALLEST_FOLDER: ByteSize = ByteSize::mb(1);
/// For how long the last lines may take to be printed.
const LAST_WORDS: Duration = Duration::from_secs(2);

/// Keep watch on processes through restarts, and save the moments at which something went wrong
///
/// It waits for processes of these names and follows their children. They need no probe. Each
/// incident becomes a recording in DIR/incidents, and one line here. SIGUSR1 triggers one by hand.
/// `profmon replay DIR` lists them, and `report`, `check`, `diff` and `export` take DIR too.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  profmon watch rover camera --dir /var/lib/profmon\n  \
    profmon watch rover --dir box --trigger death --trigger 'tick.control.max<20ms' --exec ./page")]
pub struct Watch {
    /// The names of the processes
    #[arg(required = true, value_name = "NAME")]
    names: Vec<String>,
    /// The folder for incidents and history
    #[arg(long)]
    dir: PathBuf,
    /// The most that profmon's files in DIR may take
    #[arg(long, value_name = "SIZE", default_value = "1GB")]
    keep: ByteSize,
    /// A budget as `check` takes it, which triggers when 5 s break it; or one of late, stall, hang,
    /// deadlock, death, memory [default: those six]
    #[arg(long, value_name = "RULE")]
    trigger: Vec<String>,
    /// How much full detail an incident has from before its trigger
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = parse_duration)]
    before: Duration,
    /// And from after it
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = parse_duration)]
    after: Duration,
    /// Run this for each incident, with the file's path and the sentence as its two arguments
    #[arg(long, value_name = "PROGRAM")]
    exec: Option<PathBuf>,
    /// Serve /metrics and /report.json at this address and port, or at this port of 127.0.0.1
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<String>,
    #[command(flatten)]
    observing: Observing,
}

impl Watch {
    pub fn run(self) -> Result<()> {
        let (names, program) = (self.names()?, self.program()?);
        ensure!(
            self.keep >= SMALLEST_FOLDER,
            "--keep {} is too small; write at least 1MB",
            self.keep.as_u64()
        );
        let triggers = Triggers::parse(&self.trigger)?;
        let (finish, finished) = mpsc::channel();
        on_request_to_finish(move || _ = finish.send(()))?;
        let mut by_hand = Signals::new([SIGUSR1])?;
        let (mut named, (announcer, printed)) = (Named::new(&names), Announcer::start(program)?);
        let settings = Settings {
            folder: self.dir.clone(),
            keep_bytes: self.keep.as_u64(),
            before_ns: self.before.into(),
            after_ns: self.after.into(),
            triggers,
            observing: self.observing.is_on().then(|| self.observing.tick_options()),
            children: named.children(),
            hears_of_exits: named.hears_of_exits(),
            clock: || (BootTime::now(), WallTime::now()),
        };
        let watch = watch::Watch::start(settings, announcer.clone())?;
        let more = move |followed: &[u32]| {
            let found = named.newcomers(followed).into_iter();
            found
                .filter_map(|it| it.map_err(|error| announcer.warn(format!("{error:#}"))).ok())
                .collect::<Vec<_>>()
        };
        let follower = Follower::start(Some(watch), None, more, || {})?;
        let shared = follower.share();
        if let Some(address) = &self.listen {
            let shared = Arc::clone(&shared);
            listen(address, move |page| {
                shared.lock().as_mut().context("the watch is ending")?.page(page)
            })?;
        }
        let running = shared.lock().as_mut().map(watch::Watch::running).unwrap_or_default();
        let found = if running.is_empty() {
            "none runs yet".to_owned()
        } else {
            format!("now {}", running.join(", "))
        };
        super::say(format_args!(
            "watching for {} ({found}); incidents go to {}",
            names.join(", "),
            self.dir.display()
        ));
        std::thread::Builder::new().name("by hand".into()).spawn(move || {
            by_hand
                .forever()
                .for_each(|_| shared.lock().iter_mut().for_each(watch::Watch::trigger_by_hand));
        })?;
        let _ = finished.recv();
        let result = follower.finish().map_or(Ok(()), watch::Watch::finish);
        let _ = printed.recv_timeout(LAST_WORDS);
        result
    }

    /// A path stands for the name of its file.
    fn names(&self) -> Result<Vec<String>> {
        let name = |text: &String| {
            ensure!(
                text.parse::<u32>().is_err(),
                "`{text}` is a pid, which a restart would change; give the process's name, or use `profmon record {text}`"
            );
            let name = text.rsplit('/').next().filter(|name| !name.is_empty());
            name.map(str::to_owned).with_context(|| format!("`{text}` is no name of a process"))
        };
        self.names.iter().map(name).collect()
    }

    fn program(&self) -> Result<Option<PathBuf>> {
        let find = |program: &PathBuf| {
            which::which(program).ok().with_context(|| {
                format!("--exec {} is no program that can be run; it takes no arguments, so put those in a script", program.display())
            })
        };
        self.exec.as_ref().map(find).transpose()
    }
}
