//! Holds a report against budgets. A budget that cannot be judged is an error, never a pass.

mod budget;
mod figure;

pub use budget::{Budget, parse_budget, parse_budgets};

use crate::label::Label;
use crate::report::Report;
use crate::report::table::table;
use crate::units::{Bytes, Grouped, Nanos, counted, without_unit};
use anyhow::{Context, Result, bail, ensure};
use figure::Dimension;
use serde::Serialize;
use serde_json::{Number, Value};
use std::fmt::{self, Display, Formatter};

#[derive(Serialize)]
pub struct Outcome {
    schema: u32,
    pub passed: bool,
    /// Those that broke come first.
    budgets: Vec<Verdict>,
}

/// A budget on ticks has one for each lane of that name.
#[derive(Serialize)]
struct Verdict {
    budget: Label,
    thread: Option<Label>,
    limit: f64,
    value: Number,
    passed: bool,
    #[serde(skip)]
    shown: String,
}

impl Outcome {
    pub fn of(report: &Report, budgets: &[Budget]) -> Result<Self> {
        let dropped = report.dropped.values().fold(0, |sum, count| count.saturating_add(sum));
        let mut report = serde_json::to_value(report)?;
        report["dropped"]["total"] = dropped.into();
        let (mut verdicts, mut problems) = (Vec::new(), Vec::new());
        for budget in budgets {
            match judge(budget, &report[budget.kind.part]) {
                Ok(more) => verdicts.extend(more),
                Err(error) => problems.push(format!("budget `{}`: {error}", budget.text)),
            }
        }
        ensure!(problems.is_empty(), problems.join("\n"));
        verdicts.sort_by_key(|verdict| verdict.passed);
        Ok(Self {
            schema: 1,
            passed: verdicts.iter().all(|verdict| verdict.passed),
            budgets: verdicts,
        })
    }
}

fn judge(budget: &Budget, part: &Value) -> Result<Vec<Verdict>> {
    let Some(items) = part.as_array() else { return Ok(vec![verdict(budget, part)?]) };
    // A name is typed as a report shows it.
    let name = |item: &Value| Label::from(item["name"].as_str().unwrap_or("")).to_string();
    let wanted = Label::from(&*budget.name).to_string();
    let mut matches: Vec<_> = items.iter().filter(|item| name(item).trim() == wanted).collect();
    // A thread that was idle does not keep the others of its pool from being judged.
    if matches.iter().any(|item| item["count"] != 0) {
        matches.retain(|item| item["count"] != 0);
    }
    let verdicts: Vec<_> =
        matches.into_iter().map(|item| verdict(budget, item)).collect::<Result<_>>()?;
    if verdicts.is_empty() {
        let names: Vec<String> = items.iter().map(name).collect();
        let advice = figure::advice(&wanted, names.iter().map(String::as_str));
        bail!("the target has no {} `{wanted}`{advice}", budget.kind.word);
    }
    Ok(verdicts)
}

fn verdict(budget: &Budget, item: &Value) -> Result<Verdict> {
    let needed: &[&str] = match budget.field {
        "over_budget" => &["budget_ns", "period_ns"],
        "late_starts" | "missed_periods" => &["period_ns"],
        _ => &[],
    };
    ensure!(
        needed.is_empty() || needed.iter().any(|field| !item[field].is_null()),
        "this could never break; give the tick a `{} = …` in the program, or limit its `max`",
        without_unit(needed[0])
    );
    let value = item[budget.field].as_number().with_context(|| why_unknown(budget, item))?;
    let dimension = match item["unit"].as_str() {
        Some("bytes") => Dimension::Bytes,
        Some("busy_nanos") => Dimension::Time,
        Some(_) => Dimension::Any,
        None => budget.kind.dimension(budget.field),
    };
    ensure!(
        !matches!(
            (dimension, budget.unit),
            (Dimension::Bytes, Dimension::Time) | (Dimension::Time, Dimension::Bytes)
        ),
        "the limit's unit does not fit this {}; write it as in {}",
        budget.kind.word,
        dimension.example()
    );
    let whole = value.as_i128().map_or_else(|| value.to_string(), |it| Grouped(it).to_string());
    // Three digits could make a figure look equal to the limit that it broke.
    let is_close = value.as_f64().is_some_and(|it| (it / budget.limit - 1.0).abs() < 0.01);
    let shown = match (dimension, value.as_u64()) {
        (Dimension::Time, _) if is_close => whole + " ns",
        (Dimension::Bytes, _) if is_close => whole + " B",
        (Dimension::Time, Some(ns)) => Nanos(ns).to_string(),
        (Dimension::Bytes, Some(bytes)) => Bytes(bytes).to_string(),
        _ => whole,
    };
    Ok(Verdict {
        budget: budget.text.clone(),
        thread: item["thread"].as_str().map(Label::from),
        limit: budget.limit,
        value: value.clone(),
        passed: value.as_f64().is_some_and(|value| budget.comparison.holds(value, budget.limit)),
        shown,
    })
}

fn why_unknown(budget: &Budget, item: &Value) -> String {
    let reason = match budget.kind.word {
        _ if item["count"] == 0 => "it never ran in this range",
        _ if budget.field.contains("allocat") && !item["count"].is_null() => {
            "its scopes count no heap; make profmon_probe::Allocator its allocator"
        }
        _ if item.is_null() => {
            "it counts no heap; make profmon_probe::Allocator its allocator, or use `profmon run`"
        }
        "gauge" => "it is not finite, or the range was not recorded",
        "memory" | "process" => {
            "it was not read while the process lived, or the range was not recorded"
        }
        _ => "it has too few events, or the range was not recorded",
    };
    format!("the target does not give this figure: {reason}")
}

impl Display for Outcome {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let rows = self.budgets.iter().map(|it| {
            let thread = it.thread.as_ref().map(|thread| format!("on {thread}"));
            let word = if it.passed { "ok" } else { "BROKEN" };
            [word.to_owned(), it.budget.to_string(), it.shown.clone(), thread.unwrap_or_default()]
        });
        let broken = self.budgets.iter().filter(|verdict| !verdict.passed).count();
        let all = counted(self.budgets.len() as u64, "budget");
        writeln!(out, "{}\n{broken} of {all} broken", table(["", "budget", ">measured", ""], rows))
    }
}
