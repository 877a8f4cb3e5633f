use super::held;
use super::input::Input;
use super::observing::Observing;
use super::output::Output;
use super::signals::on_request_to_finish;
use crate::report::json;
use crate::source::ProcessReader;
use crate::target::{Excerpt, Target, parse_duration};
use anyhow::{Result, bail, ensure};
use profmon_model::Model;
use profmon_units::counted;
use std::sync::mpsc;
use std::time::{Duration, Instant};

/// Summarise a process, living or dead, a recording, or the DIR of `watch`
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  profmon report rover\n  profmon report redis-server --duration 5s\n  profmon report 4711 --held\n  profmon report run.pmon --from 90s --to 2m --json"
)]
pub struct Report {
    #[command(flatten)]
    input: Input,
    /// Observe a living process for this long, such as `5s`, and report on that time; Ctrl-C ends that early
    #[arg(long, value_parser = parse_duration, conflicts_with_all = ["from", "to"])]
    duration: Option<Duration>,
    /// Say what holds a living process's memory now; with --duration, also how that has grown
    #[arg(long)]
    held: bool,
    #[command(flatten)]
    observing: Observing,
    /// Write JSON instead of text
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    output: Output,
}

impl Report {
    pub fn run(self) -> Result<()> {
        ensure!(
            self.duration.is_some() || !self.observing.names_ticks(),
            "--tick and --tick-budget need time to observe; add `--duration 5s`"
        );
        let read = |Excerpt { target, range }| match (target, self.duration) {
            (Target::Process(reader), Some(duration)) => {
                observe(*reader, duration, self.held, &self.observing)
            }
            (Target::Process(mut reader), None) => {
                if self.held {
                    let (finish, goes_on) = mpsc::channel();
                    on_request_to_finish(move || _ = finish.send(false))?;
                    held::take_one(&mut reader, &goes_on);
                }
                // A single look cannot explain past ticks, but it does explain one that hangs.
                if self.observing.is_on() {
                    reader.observe(self.observing.tick_options());
                }
                Target::Process(reader).model(&range)
            }
            (Target::Recording(_), Some(_)) => {
                bail!(
                    "--duration observes a living process; for a part of a recording use --from and --to"
                )
            }
            (recording, None) => recording.model(&range),
        };
        let read = |excerpt| {
            let model = read(excerpt)?;
            if self.held && model.censuses.latest.is_none() {
                super::say(
                    "there is no census: it was cancelled, or the process is not running and none was recorded",
                );
            }
            Ok(model)
        };
        let report = self.input.open()?.into_report(read)?;
        self.output.print(&if self.json { json::pretty(&report)? } else { report.to_string() })
    }
}

/// Follows the process until the time is up, the process ends, or the user has had enough. Of a
/// server and its workers, it returns the one with the longest stall.
fn observe(
    reader: ProcessReader,
    duration: Duration,
    takes_censuses: bool,
    observing: &Observing,
) -> Result<Model> {
    let readers = vec![reader];
    observing.check(&readers)?;
    let (finish, goes_on) = mpsc::channel();
    let updated = finish.clone();
    on_request_to_finish(move || _ = finish.send(false))?;

    let mut followed = observing.followed(None);
    followed.forgets_the_past = true;
    let follower = observing.follow(readers, followed, move || _ = updated.send(true))?;
    let is_over = || follower.lock().is_over;
    // A server's workers are found in the first round.
    let has_begun =
        !takes_censuses || goes_on.recv() == Ok(true) && held::take_all(&follower, &goes_on);
    let started = Instant::now();
    let left = || duration.saturating_sub(started.elapsed());
    while has_begun && !is_over() && goes_on.recv_timeout(left()) == Ok(true) {}
    if takes_censuses && has_begun {
        held::take_all(&follower, &goes_on);
    }
    let mut followed = follower.finish();
    if let Some(failure) = followed.failure.take() {
        return Err(failure);
    }
    let (server, workers) = (followed.models[0].process.pid, followed.models.len() as u64 - 1);
    let model = followed.into_main_process();
    if workers > 0 {
        super::say(format_args!(
            "followed process {server} and {}; this is process {}, and none did worse",
            counted(workers, "worker"),
            model.process.pid
        ));
    }
    if model.process.has_probe && model.part.is_some() {
        super::say(
            "this report covers only --duration; without that, it has all that the probe has kept",
        );
    }
    Ok(model)
}
