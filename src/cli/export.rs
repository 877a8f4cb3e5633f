use super::input::Input;
use super::output::Output;
use crate::export::Format;
use anyhow::Result;

/// Write a process, living or dead, or a recording in the format of another tool
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  profmon export rover --format chrome -o rover.json\n  \
    profmon export run.pmon --format csv --from 90s --to 2m")]
pub struct Export {
    #[command(flatten)]
    input: Input,
    /// What to write
    #[arg(short, long, ignore_case = true)]
    format: Format,
    #[command(flatten)]
    output: Output,
}

impl Export {
    pub fn run(self) -> Result<()> {
        let target = self.input.open()?;
        self.output.write(|out| self.format.write(target, &self.input.between, out))
    }
}
