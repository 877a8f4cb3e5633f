use super::input::Input;
use super::output::Output;
use crate::export::{Format, Weight};
use anyhow::{Result, ensure};
use std::io::IsTerminal;

/// Write a process, living or dead, a recording, or the DIR of `watch` in another format
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  profmon export rover --format chrome -o rover.json\n  \
    profmon export run.pmon --format csv --from 90s --to 2m")]
pub struct Export {
    #[command(flatten)]
    input: Input,
    /// What to write
    #[arg(short, long, ignore_case = true)]
    format: Format,
    /// What the format `folded` gives; `pprof` takes cpu, wait and at-peak [default: live]
    #[arg(long, value_enum)]
    weight: Option<Weight>,
    #[command(flatten)]
    output: Output,
}

impl Export {
    pub fn run(self) -> Result<()> {
        let is_for_eyes = self.output.output.is_none() && std::io::stdout().is_terminal();
        let is_binary = matches!(self.format, Format::Pprof);
        let is_recording = matches!(self.format, Format::Pmon);
        ensure!(!(is_recording && is_for_eyes), "pmon is a binary format; give -o part.pmon");
        ensure!(!(is_binary && is_for_eyes), "pprof is a binary format; give -o heap.pb.gz");
        let has_weights = matches!(self.format, Format::Folded)
            || is_binary
                && self.weight.is_some_and(|it| it.is_time() || matches!(it, Weight::AtPeak));
        ensure!(
            has_weights || self.weight.is_none(),
            "--weight is for --format folded only, except that pprof takes cpu, wait and at-peak"
        );
        let weight = self.weight.unwrap_or_default();
        let opened = self.input.open()?;
        let incidents: Vec<_> =
            opened.selection.incidents.iter().map(|it| it.incident.clone()).collect();
        let excerpts = if self.format.holds_several(opened.selection.is_folder) {
            opened.selection.into_all()?
        } else {
            vec![opened.into_main()]
        };
        if is_recording {
            // A recording is private, since names and marks can be.
            rustix::process::umask(rustix::fs::Mode::RWXG | rustix::fs::Mode::RWXO);
        }
        self.output.write(|out| self.format.write(excerpts, &incidents, weight, out))
    }
}
