//! The arguments of every command that reads a TARGET once.

use crate::model::Model;
use crate::symbols::SymbolFolders;
use crate::target::{Target, TimeRange};
use crate::units::counted;
use anyhow::{Result, ensure};

#[derive(clap::Args)]
pub struct Input {
    /// A pid, a process's name, a segment's path or a recording
    pub target: String,
    /// The process to take from a recording that holds several
    #[arg(long)]
    pub pid: Option<u32>,
    #[command(flatten)]
    pub time_range: TimeRange,
    #[command(flatten)]
    symbols: SymbolFolders,
}

impl Input {
    pub fn open(&self) -> Result<Target> {
        self.symbols.search()?;
        let target = Target::open(&self.target, self.pid)?;
        ensure!(
            self.pid.is_none() || matches!(target, Target::Recording(_)),
            "--pid chooses among the processes of a recording; give a process's pid as the TARGET"
        );
        if let Some((first, pids)) = several_processes(&target).filter(|_| self.pid.is_none()) {
            super::say(format_args!("this is process {first}; --pid chooses among {pids}"));
        }
        tell_of_harm(&self.target, &target);
        Ok(target)
    }

    pub fn model(&self) -> Result<Model> {
        self.open()?.model(&self.time_range)
    }
}

/// For a command without `--pid`.
pub fn open_first(name: &str) -> Result<Target> {
    let target = Target::open(name, None)?;
    if let Some((first, pids)) = several_processes(&target) {
        super::say(format_args!("this is process {first} of {name}, which holds {pids}"));
    }
    tell_of_harm(name, &target);
    Ok(target)
}

/// The first pid, and all of them.
fn several_processes(target: &Target) -> Option<(u32, String)> {
    let Target::Recording(player) = target else { return None };
    let pids = player.recording().pids();
    pids.iter().any(|&pid| pid != pids[0]).then(|| (pids[0], player.recording().pids_in_words()))
}

/// Most outputs have no place to say that their recording is not whole.
fn tell_of_harm(name: &str, target: &Target) {
    let Target::Recording(player) = target else { return };
    if let parts @ 1.. = player.recording().damaged_parts() {
        super::say(format_args!("skipped {} of {name}", counted(parts, "damaged part")));
    }
    if !player.is_closed() {
        super::say(format_args!("{name} was cut short, or is still being written"));
    }
}
