use super::input::Input;
use super::output::Output;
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
        let report = crate::report::Report::of(&self.input.model()?);
        let text = if self.json {
            serde_json::to_string_pretty(&report)? + "\n"
        } else {
            report.to_string()
        };
        self.output.write(|out| Ok(out.write_all(text.as_bytes())?))
    }
}
