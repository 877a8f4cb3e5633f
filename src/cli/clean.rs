use crate::source::dead_segments;
use crate::units::counted;
use anyhow::{Context, Result, bail};
use std::io::ErrorKind;

/// Remove the segments that dead processes have left in /dev/shm
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  profmon clean\n  profmon clean 4711")]
pub struct Clean {
    /// Only those of these processes
    #[arg(value_name = "PID")]
    pids: Vec<u32>,
}

impl Clean {
    pub fn run(self) -> Result<()> {
        let mut dead = dead_segments();
        if let Some(pid) =
            self.pids.iter().find(|wanted| dead.iter().all(|(pid, _)| pid != *wanted))
        {
            bail!("there is no segment of a dead process {pid}; `profmon ls` lists what there is");
        }
        dead.retain(|(pid, _)| self.pids.is_empty() || self.pids.contains(pid));
        for (_, path) in &dead {
            match std::fs::remove_file(path) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                result => result.with_context(|| format!("cannot remove {}", path.display()))?,
            }
        }
        super::say(format_args!("removed {}", counted(dead.len() as u64, "dead segment")));
        Ok(())
    }
}
