//! The thread that prints each incident and starts the program of `--exec`. Nothing waits for it.

use crate::recording::Incident;
use crate::report::incidents::line;
use anyhow::Result;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::time::{Duration, Instant};

/// If nobody reads the output, later notices are dropped.
const MOST_WAITING: usize = 1024;
const MOST_RUNNING: usize = 8;
const LONGEST_RUN: Duration = Duration::from_secs(600);
const LOOK_EVERY: Duration = Duration::from_millis(100);

pub enum Notice {
    Incident(Box<Incident>, PathBuf),
    Warning(String),
}

#[derive(Clone)]
pub struct Announcer(SyncSender<Notice>);

impl Announcer {
    /// The receiver is disconnected once every clone has been dropped and all is printed.
    pub fn start(program: Option<PathBuf>) -> Result<(Self, Receiver<()>)> {
        let ((announcer, received), (alive, ended)) = (Self::channel(), mpsc::channel());
        std::thread::Builder::new().name("announcer".into()).spawn(move || {
            announce(&received, program.as_deref());
            drop(alive);
        })?;
        Ok((announcer, ended))
    }

    /// The caller takes the notices.
    pub fn channel() -> (Self, Receiver<Notice>) {
        let (notices, received) = mpsc::sync_channel(MOST_WAITING);
        (Self(notices), received)
    }

    pub fn send(&self, notice: Notice) {
        let _ = self.0.try_send(notice);
    }

    pub fn warn(&self, message: String) {
        self.send(Notice::Warning(message));
    }
}

fn warn(message: impl std::fmt::Display) {
    let _ = writeln!(std::io::stderr(), "profmon: {message}");
}

fn announce(notices: &Receiver<Notice>, program: Option<&Path>) {
    let mut running: Vec<(Child, Instant)> = Vec::new();
    loop {
        match notices.recv_timeout(if running.is_empty() { Duration::MAX } else { LOOK_EVERY }) {
            Ok(Notice::Incident(incident, path)) => {
                running.retain_mut(goes_on);
                match program.map(|program| start(program, &incident, &path, running.len())) {
                    Some(Ok(child)) => running.push((child, Instant::now())),
                    Some(Err(error)) => {
                        warn(format_args!("--exec was not run for {}: {error}", path.display()))
                    }
                    None => {}
                }
                let _ = writeln!(std::io::stdout(), "{} {}", line(&incident), path.display());
            }
            Ok(Notice::Warning(message)) => warn(message),
            Err(RecvTimeoutError::Timeout) => running.retain_mut(goes_on),
            Err(RecvTimeoutError::Disconnected) => return,
        }
    }
}

/// No shell is involved, so the sentence stays one argument whatever it holds.
fn start(program: &Path, incident: &Incident, path: &Path, running: usize) -> Result<Child> {
    anyhow::ensure!(running < MOST_RUNNING, "{running} earlier runs have not ended");
    Ok(Command::new(program)
        .arg(path)
        .arg(incident.sentence.to_string())
        .stdin(Stdio::null())
        .spawn()?)
}

fn goes_on((child, started): &mut (Child, Instant)) -> bool {
    match child.try_wait() {
        Ok(Some(status)) if !status.success() => {
            warn(format_args!("the program of --exec failed, with {status}"))
        }
        Ok(None) => {
            if started.elapsed() > LONGEST_RUN {
                let _ = child.kill();
            }
            return true;
        }
        _ => {}
    }
    false
}
