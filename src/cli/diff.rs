use super::input::open_first;
use super::output::Output;
use crate::diff::Comparison;
use crate::report::json;
use crate::target::TimeRange;
use anyhow::{Context, Result};

/// Compare two runs, the biggest change first
///
/// A difference that chance could explain is shown as `~`. A count has changed only if both its
/// total and its rate have, so the runs may differ in length.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  profmon diff main.pmon branch.pmon --from 5s")]
pub struct Diff {
    /// The earlier run: a pid, a process's name, a segment's path or a recording
    a: String,
    /// The later run
    b: String,
    #[command(flatten)]
    time_range: TimeRange,
    /// The smallest difference that counts as a change
    #[arg(long, value_name = "PERCENT", default_value = "10", value_parser = share)]
    threshold: f64,
    /// Write JSON instead of text
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    output: Output,
}

fn share(text: &str) -> Result<f64> {
    let percent = text.trim_end_matches(['%', ' ']).parse::<f64>().ok();
    let percent = percent.filter(|it| (0.0..f64::INFINITY).contains(it));
    Ok(percent.context("expected a percentage such as 5 or 5%")? / 100.0)
}

impl Diff {
    pub fn run(self) -> Result<()> {
        let model = |name: &str| {
            let model = open_first(name)?.model(&self.time_range);
            model.and_then(|it| it.require_totals().map(|()| it)).with_context(|| name.to_owned())
        };
        let (a, b) = (model(&self.a)?, model(&self.b)?);
        let diff = Comparison::of([(&self.a, &a), (&self.b, &b)], self.threshold);
        self.output.print(&if self.json { json::pretty(&diff)? } else { diff.to_string() })
    }
}
