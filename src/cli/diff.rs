use super::input::Opened;
use super::output::Output;
use crate::diff::Comparison;
use crate::report::json;
use crate::target::{Moment, TimeRange};
use anyhow::{Context, Result, bail};

/// Compare two runs, the biggest change first
///
/// A difference that chance could explain is shown as `~`. A count has changed only if both its
/// total and its rate have, so the runs may differ in length.
/// --pid, --from and --to hold for both runs, or are given twice: first for A, then for B.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  profmon diff main.pmon branch.pmon --from 5s\n  \
    profmon diff box box --from 01:00 --to 02:00 --from 03:00 --to 04:00")]
pub struct Diff {
    /// The earlier run: a pid, a process's name, a segment's path, a recording or the DIR of `watch`
    a: String,
    /// The later run
    b: String,
    /// The process to take from a recording or a DIR that holds several
    #[arg(long)]
    pid: Vec<u32>,
    /// Leave out what came before: `90s` after the start, `-5m` before the end, or a time such as `14:02:11`
    #[arg(long, value_name = "WHEN", allow_hyphen_values = true)]
    from: Vec<Moment>,
    /// Leave out what came after
    #[arg(long, value_name = "WHEN", allow_hyphen_values = true)]
    to: Vec<Moment>,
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

/// The value of an option for the run with this index.
fn for_run<T: Copy>(run: usize, option: &str, values: &[T]) -> Result<Option<T>> {
    match values {
        [] | [_] => Ok(values.first().copied()),
        [_, _] => Ok(Some(values[run])),
        _ => bail!("give {option} once for both runs, or twice: first for A, then for B"),
    }
}

impl Diff {
    pub fn run(self) -> Result<()> {
        let model = |run: usize, name: &str| {
            let range = TimeRange {
                from: for_run(run, "--from", &self.from)?,
                to: for_run(run, "--to", &self.to)?,
            };
            let model = Opened::new(name, for_run(run, "--pid", &self.pid)?, &range)?.into_model();
            model.and_then(|it| it.require_totals().map(|()| it)).with_context(|| name.to_owned())
        };
        let (a, b) = (model(0, &self.a)?, model(1, &self.b)?);
        let diff = Comparison::of([(&self.a, &a), (&self.b, &b)], self.threshold);
        self.output.print(&if self.json { json::pretty(&diff)? } else { diff.to_string() })
    }
}
