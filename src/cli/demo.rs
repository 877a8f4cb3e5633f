use super::attach::Session;
use crate::target::readers_for;
use crate::ui::Terminal;
use anyhow::{Context, Result, ensure};
use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

/// Watch a built-in program with a late control loop, a contended lock and a leak
///
/// Press `w` for its slowest tick, and `2` for its heap.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  profmon demo")]
pub struct Demo {
    #[command(flatten)]
    session: Session,
}

impl Demo {
    pub fn run(self) -> Result<()> {
        Terminal::check()?;
        let mut command = Command::new(std::env::current_exe()?);
        command.arg0("rover").arg("demo-target").env_remove("PROFMON");
        // In a group of its own, it gets no signal from the terminal and ends cleanly with its stdin.
        command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut rover = command.spawn().context("cannot start the demo's program")?;
        let first_line = rover.stdout.take().and_then(|it| BufReader::new(it).lines().next());
        ensure!(first_line.is_some(), "the demo's program could not start its probe");
        let shown = readers_for(&[rover.id().to_string()]).and_then(|it| self.session.show(it));
        rover.wait()?;
        shown
    }
}
