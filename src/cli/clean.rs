use crate::source::dead_segments;
use anyhow::{Result, bail};
use profmon_units::counted;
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
        dead.retain(|(pid, _)| self.pids.is_empty() || self.pids.contains(pid));
        let (mut removed, mut failures) = (0, Vec::new());
        for (_, path) in &dead {
            match std::fs::remove_file(path) {
                Err(error) if error.kind() != ErrorKind::NotFound => {
                    failures.push(format!("cannot remove {}: {error}", path.display()));
                }
                _ => removed += 1,
            }
        }
        let missing = self.pids.iter().filter(|wanted| dead.iter().all(|(pid, _)| pid != *wanted));
        failures.extend(missing.map(|pid| {
            format!("there is no segment of a dead process {pid}; `profmon ls` lists what there is")
        }));
        if removed > 0 || failures.is_empty() {
            super::say(format_args!("removed {}", counted(removed, "dead segment")));
        }
        let Some(last) = failures.pop() else { return Ok(()) };
        failures.into_iter().for_each(super::say);
        bail!(last)
    }
}
