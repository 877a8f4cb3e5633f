use super::observing::Observing;
use super::signals::on_request_to_finish;
use crate::follow::{Followed, Follower};
use crate::recording::Recorder;
use crate::target::{parse_duration, readers_for};
use anyhow::Result;
use profmon_units::{Bytes, Nanos, counted};
use profmon_update::{Loss, Process};
use std::io::{IsTerminal, Write};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

/// For how long a pipe may take nothing, once the user has asked for the end.
pub const WHEN_ASKED_TO_END: Duration = Duration::from_secs(2);

/// Record processes to a file, without a screen
///
/// The recording begins with the history that the probe holds. It ends at Ctrl-C, SIGTERM or the
/// end of the last process. Of a dead process, it saves what is left.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  profmon record rover -o rover.pmon --duration 10m")]
pub struct Record {
    /// Pids, names of processes or paths of segments
    #[arg(required = true, value_name = "TARGET")]
    targets: Vec<String>,
    /// The recording to make
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Stop after this long, such as `10s` or `1h 30m`
    #[arg(long, value_parser = parse_duration)]
    duration: Option<Duration>,
    /// Overwrite FILE if it exists
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    observing: Observing,
}

impl Record {
    pub fn run(self) -> Result<()> {
        let readers = readers_for(&self.targets)?;
        self.observing.check(&readers)?;
        let (finish, goes_on) = mpsc::channel();
        let updated = finish.clone();
        // The flag guards no other data, so any ordering will do.
        let is_asked = Arc::new(AtomicBool::new(false));
        let asked = is_asked.clone();
        on_request_to_finish(move || {
            asked.store(true, Ordering::Relaxed);
            _ = finish.send(false);
        })?;
        let recorder = Recorder::create(&self.output, self.force)?;
        let started = Instant::now();
        let notify = move || _ = updated.send(true);
        let follower =
            self.observing.follow(readers, self.observing.followed(Some(recorder)), notify)?;
        self.announce(&follower);
        let mut has_warned = false;
        // The closure lets go of the lock before the loop waits.
        let progress = || progress(&follower.lock(), started);
        while let Some(line) = progress()
            && let Some(left) =
                self.duration.unwrap_or(Duration::MAX).checked_sub(started.elapsed())
            && goes_on.recv_timeout(left) == Ok(true)
        {
            let stuck = follower.lock().recorder.as_ref().and_then(Recorder::why_stuck);
            if let Some(stuck) = stuck.filter(|_| !has_warned) {
                show("");
                super::say(stuck);
                has_warned = true;
            }
            show(&line);
        }
        show("");
        let is_asked = || is_asked.load(Ordering::Relaxed);
        close(follower.finish(), || if is_asked() { WHEN_ASKED_TO_END } else { Duration::MAX })
    }

    fn announce(&self, follower: &Follower) {
        let (process, path) = (follower.lock().models[0].process.clone(), self.output.display());
        if follower.lock().is_over {
            let Process { pid, name, state, .. } = process;
            super::say(format_args!(
                "process {pid} ({name}) has ended: {state}; saving what it left to {path}"
            ));
        } else {
            super::say(format_args!("recording to {path}; Ctrl-C ends it"));
        }
    }
}

/// None once there is nothing more to record.
fn progress(followed: &Followed, started: Instant) -> Option<String> {
    let bytes = Bytes(followed.recorder.as_ref().filter(|_| !followed.is_over)?.bytes());
    let late = followed
        .models
        .iter()
        .flat_map(|it| it.lanes.values())
        .fold(0, |sum, it| it.deadlines.late.saturating_add(sum));
    let elapsed = Nanos(started.elapsed().as_nanos() as u64);
    Some(format!("{elapsed:>7}  {bytes:>8}  {}", counted(late, "late tick")))
}

fn show(line: &str) {
    if std::io::stderr().is_terminal() {
        let _ = write!(std::io::stderr(), "\r\x1b[K{line}");
    }
}

/// Closes the recording, if there is one, and says how it went. `patience` is for how long a
/// pipe may take nothing.
pub fn close(mut followed: Followed, patience: impl Fn() -> Duration) -> Result<()> {
    if let Some(recorder) = followed.stop_recording()? {
        if let Err(error) = recorder.flush(|| WHEN_ASKED_TO_END) {
            let stuck = recorder.why_stuck().filter(|_| patience() > WHEN_ASKED_TO_END);
            super::say(stuck.ok_or(error)?);
            recorder.flush(&patience)?;
        }
        super::say(format_args!(
            "wrote {} to {}",
            Bytes(recorder.bytes()),
            recorder.path().display()
        ));
        let lost =
            followed.models.iter().filter_map(|model| model.lost.get(&Loss::OverwrittenTicks));
        if let lost @ 1.. = lost.fold(0, |sum, count| count.saturating_add(sum)) {
            super::say(format_args!("{} came too fast to keep their trees", counted(lost, "tick")));
        }
    }
    followed.failure.map_or(Ok(()), Err)
}
