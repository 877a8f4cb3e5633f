use super::input::Input;
use super::output::Output;
use crate::report::{self, json};
use crate::target::Target;
use anyhow::Result;

/// Summarise a process, living or dead, or a recording
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  profmon report rover\n  profmon report run.pmon --from 90s --to 2m --json"
)]
pub struct Report {
    #[command(flatten)]
    input: Input,
    /// Write JSON instead of text
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    output: Output,
}

impl Report {
    pub fn run(self) -> Result<()> {
        let mut target = self.input.open()?;
        // A single look cannot explain past ticks, but it does explain one that hangs.
        if let Target::Process(reader) = &mut target {
            reader.observe();
        }
        let report = report::Report::of(&target.model(&self.input.time_range)?);
        self.output.print(&if self.json { json::pretty(&report)? } else { report.to_string() })
    }
}
