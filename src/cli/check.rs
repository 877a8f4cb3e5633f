use super::input::Input;
use super::output::Output;
use crate::check::{Outcome, parse_budget, parse_budgets};

use crate::report::{json, sentences};
use anyhow::{Context, Result, ensure};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

const LARGEST_FILE_BYTES: usize = 16 << 20;

/// Hold a process or a recording against budgets: status 1 if one is broken, 2 if one cannot be judged
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("limits").required(true).multiple(true))]
#[command(after_help = "Examples:
  profmon check run.pmon --budget 'scope.plan.p99<2ms' --budget 'heap.peak<200MiB'
  profmon check run.pmon --from 5s --budgets budgets.txt

Figures:
  tick.NAME.      count total mean min p50 p90 p99 p999 max, over_budget late_starts
                  missed_periods jitter, allocations allocated (the most in one tick)
  scope.NAME.     count total mean min p50 p90 p99 p999 max, self allocations allocated
  interval.NAME.  count total mean min p50 p90 p99 p999 max, elements cycles_per_1000_elements
  heap.           live peak allocations frees allocated
  memory.         resident resident_peak virtual virtual_peak
  process.        cpu wall
  counter.NAME, gauge.NAME, region.NAME, dropped")]
pub struct Check {
    #[command(flatten)]
    input: Input,
    /// A figure, one of < <= == >= >, and a limit
    #[arg(short, long, group = "limits")]
    budget: Vec<String>,
    /// A file with one budget on each line, and comments after #
    #[arg(long, value_name = "FILE", group = "limits")]
    budgets: Vec<PathBuf>,
    /// Write JSON instead of text
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    output: Output,
}

impl Check {
    pub fn run(self) -> Result<ExitCode> {
        let mut budgets: Vec<_> =
            self.budget.iter().map(|it| parse_budget(it)).collect::<Result<_>>()?;
        for path in &self.budgets {
            let more = read(path).and_then(|file| parse_budgets(&file));
            budgets.extend(more.with_context(|| path.display().to_string())?);
        }
        let opened = self.input.open()?;
        let outcome = if opened.selection.is_folder {
            let unwatched = opened.unwatched().next();
            let models =
                opened.selection.into_all()?.into_iter().map(|it| it.target.model(&it.range));
            Outcome::of_each(models, &budgets, unwatched.as_deref())?
        } else {
            let model = opened.into_model()?;
            sentences::caveats(&model).into_iter().for_each(super::say);
            Outcome::of(&model, &budgets)?
        };
        self.output.print(&if self.json {
            json::pretty(&outcome)?
        } else {
            outcome.to_string()
        })?;
        let doubts = outcome.doubts();
        ensure!(doubts.is_empty() || outcome.has_broken_budget(), doubts.join("\n"));
        doubts.into_iter().for_each(super::say);
        Ok(if outcome.passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

fn read(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)?.take(LARGEST_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    let most = LARGEST_FILE_BYTES >> 20;
    ensure!(bytes.len() <= LARGEST_FILE_BYTES, "a file of budgets has at most {most} MiB");
    Ok(bytes)
}
