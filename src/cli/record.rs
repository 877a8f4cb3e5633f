use super::signals::on_request_to_finish;
use crate::collector::{Collected, Collector};
use crate::recording::Recorder;
use crate::target::{parse_duration, watch_for};
use crate::units::{Bytes, Nanos, counted};
use crate::update::Loss;
use anyhow::Result;
use std::io::{IsTerminal, Write};
use std::path::PathBuf;
use std::sync::mpsc;
use std::time::{Duration, Instant};

/// Record a process to a file, without a screen
///
/// The recording begins with the history that the probe holds. It ends at Ctrl-C, SIGTERM or the
/// end of the process. Of a dead process, it saves what is left.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  profmon record rover -o rover.pmon --duration 10m")]
pub struct Record {
    /// A pid, a process's name or a segment's path
    target: String,
    /// The recording to make
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Stop after this long, such as `10s` or `1h 30m`
    #[arg(long, value_parser = parse_duration)]
    duration: Option<Duration>,
    /// Overwrite FILE if it exists
    #[arg(long)]
    force: bool,
}

impl Record {
    pub fn run(self) -> Result<()> {
        let watch = watch_for(&self.target)?;
        let (finish, goes_on) = mpsc::channel();
        let updated = finish.clone();
        on_request_to_finish(move || _ = finish.send(false))?;
        let recorder = Recorder::create(&self.output, self.force)?;
        let started = Instant::now();
        let collector =
            Collector::start(watch, Some(recorder), Vec::new, move || _ = updated.send(true))?;
        super::say(format_args!("recording to {}; Ctrl-C ends it", self.output.display()));
        while let Some(line) = progress(&collector, started)
            && let Some(left) =
                self.duration.unwrap_or(Duration::MAX).checked_sub(started.elapsed())
            && goes_on.recv_timeout(left) == Ok(true)
        {
            show(&line);
        }
        show("");
        close(collector.finish())
    }
}

/// None once there is nothing more to record.
fn progress(collector: &Collector, started: Instant) -> Option<String> {
    let collected = collector.lock();
    let bytes = Bytes(collected.recorder.as_ref().filter(|_| !collected.is_over)?.bytes());
    let late =
        collected.models[0].lanes.values().fold(0, |sum, it| it.deadlines.late.saturating_add(sum));
    let elapsed = Nanos(started.elapsed().as_nanos() as u64);
    Some(format!("{elapsed:>7}  {bytes:>8}  {}", counted(late, "late tick")))
}

fn show(line: &str) {
    if std::io::stderr().is_terminal() {
        let _ = write!(std::io::stderr(), "\r\x1b[K{line}");
    }
}

/// Closes the recording, if there is one, and says how it went.
pub fn close(mut collected: Collected) -> Result<()> {
    if let Some(recorder) = collected.stop_recording()? {
        super::say(format_args!(
            "wrote {} to {}",
            Bytes(recorder.bytes()),
            recorder.path().display()
        ));
        let lost =
            collected.models.iter().filter_map(|model| model.lost.get(&Loss::OverwrittenTicks));
        if let lost @ 1.. = lost.fold(0, |sum, count| count.saturating_add(sum)) {
            super::say(format_args!("{} came too fast to keep their trees", counted(lost, "tick")));
        }
    }
    collected.failure.map_or(Ok(()), Err)
}
