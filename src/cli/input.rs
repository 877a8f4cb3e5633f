//! The arguments of every command that reads a TARGET once.

use crate::model::Model;
use crate::symbols::SymbolFolders;
use crate::target::{Between, Target};
use crate::units::counted;
use anyhow::Result;

#[derive(clap::Args)]
pub struct Input {
    /// A pid, a process's name, a segment's path or a recording
    pub target: String,
    /// The process to take from a recording that holds several
    #[arg(long)]
    pub pid: Option<u32>,
    #[command(flatten)]
    pub between: Between,
    #[command(flatten)]
    symbols: SymbolFolders,
}

impl Input {
    pub fn open(&self) -> Result<Target> {
        self.symbols.search()?;
        let target = Target::open(&self.target, self.pid)?;
        if let (Target::Recording(player), None) = (&target, self.pid) {
            let mut pids = player.recording().pids();
            let first = pids[0];
            pids.sort_unstable();
            pids.dedup();
            if pids.len() > 1 {
                super::say(format_args!("this is process {first}; --pid chooses among {pids:?}"));
            }
        }
        tell_of_harm(&self.target, &target);
        Ok(target)
    }

    pub fn model(&self) -> Result<Model> {
        self.open()?.model(&self.between)
    }
}

/// Most outputs have no place to say that their recording is not whole.
pub fn tell_of_harm(name: &str, target: &Target) {
    let Target::Recording(player) = target else { return };
    if let parts @ 1.. = player.recording().damaged_parts() {
        super::say(format_args!("skipped {} of {name}", counted(parts, "damaged part")));
    }
    if !player.is_closed() {
        super::say(format_args!("{name} was cut short, or is still being written"));
    }
}
