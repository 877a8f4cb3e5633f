//! Holds a model's report against budgets. A budget that cannot be judged never passes.

mod budget;
mod doubt;
mod figure;

pub use budget::{Budget, parse_budget, parse_budgets};

use crate::report::Report;
use crate::report::table::table;
use anyhow::{Context, Result, bail, ensure};
use figure::Dimension;
use profmon_model::Model;
use profmon_units::{Bytes, Grouped, Nanos, counted, without_unit};
use profmon_update::label::Label;
use profmon_update::{Kind, SeriesId};
use serde::Serialize;
use serde_json::{Number, Value};
use std::fmt::{self, Display, Formatter};

#[derive(Serialize)]
pub struct Outcome {
    schema: u32,
    pub passed: bool,
    /// Those that broke come first, and then those in doubt.
    budgets: Vec<Verdict>,
}

/// A budget on ticks has one for each lane of that name.
#[derive(Serialize)]
struct Verdict {
    budget: Label,
    /// Set where several processes are judged.
    pid: Option<u32>,
    thread: Option<Label>,
    limit: f64,
    value: Number,
    passed: bool,
    /// Why missing data could change the verdict. The budget has then neither passed nor broken.
    doubt: Option<String>,
    #[serde(skip)]
    shown: String,
}

impl Verdict {
    fn is_broken(&self) -> bool {
        !self.passed && self.doubt.is_none()
    }
}

impl Outcome {
    pub fn has_broken_budget(&self) -> bool {
        self.budgets.iter().any(Verdict::is_broken)
    }

    /// What was measured for the first budget that is broken, as `31.2 ms on main`.
    pub fn broken_figure(&self) -> Option<String> {
        let verdict = self.budgets.iter().find(|verdict| verdict.is_broken())?;
        let thread = verdict.thread.as_ref().map(|thread| format!(" on {thread}"));
        Some(format!("{}{}", verdict.shown, thread.unwrap_or_default()))
    }

    /// A line for each budget that missing data leaves in doubt.
    pub fn doubts(&self) -> Vec<String> {
        let line = |it: &Verdict| {
            Some(format!("budget `{}` cannot be judged: {}", it.budget, it.doubt.as_ref()?))
        };
        let mut lines: Vec<String> = self.budgets.iter().filter_map(line).collect();
        lines.dedup();
        lines
    }

    pub fn of(model: &Model, budgets: &[Budget]) -> Result<Self> {
        Self::of_results(budgets, judge_all(model, budgets)?)
    }

    /// Each process is judged by itself, and one that lacks a budget's figure is passed over.
    /// `unwatched` tells of a time in which any of them may have broken a budget.
    pub fn of_each(
        models: impl Iterator<Item = Result<Model>>,
        budgets: &[Budget],
        unwatched: Option<&str>,
    ) -> Result<Self> {
        let mut all: Vec<Option<Result<Vec<Verdict>>>> = budgets.iter().map(|_| None).collect();
        let mut unreadable = None;
        for model in models {
            let model = model?;
            let pid = model.process.pid;
            if !model.has_totals() || model.part.as_ref().is_some_and(|part| part.has_gap_at_edge) {
                unreadable =
                    Some(format!("nobody was reading process {pid} at an end of the range"));
            }
            for (sum, mut result) in all.iter_mut().zip(judge_all(&model, budgets)?) {
                result.iter_mut().flatten().for_each(|verdict| verdict.pid = Some(pid));
                match (sum, result) {
                    (Some(Ok(sum)), result) => sum.extend(result.into_iter().flatten()),
                    (sum, result) if sum.is_none() || result.is_ok() => *sum = Some(result),
                    _ => {}
                }
            }
        }
        let mut all: Vec<_> = all.into_iter().flatten().collect();
        if let Some(doubt) = unwatched.map(str::to_owned).or(unreadable) {
            for verdict in all.iter_mut().flatten().flatten().filter(|verdict| verdict.passed) {
                (verdict.passed, verdict.doubt) = (false, Some(doubt.clone()));
            }
        }
        Self::of_results(budgets, all)
    }

    fn of_results(budgets: &[Budget], results: Vec<Result<Vec<Verdict>>>) -> Result<Self> {
        let (mut verdicts, mut problems) = (Vec::new(), Vec::new());
        for (budget, result) in budgets.iter().zip(results) {
            match result {
                Ok(more) => verdicts.extend(more),
                Err(error) => problems.push(format!("budget `{}`: {error}", budget.text)),
            }
        }
        ensure!(problems.is_empty(), problems.join("\n"));
        verdicts.sort_by_key(|verdict| (verdict.passed, !verdict.is_broken()));
        Ok(Self {
            schema: 1,
            passed: verdicts.iter().all(|verdict| verdict.passed),
            budgets: verdicts,
        })
    }
}

/// A result for each budget.
fn judge_all(model: &Model, budgets: &[Budget]) -> Result<Vec<Result<Vec<Verdict>>>> {
    let report = Report::of(model);
    let dropped = report.dropped.values().fold(0, |sum, count| count.saturating_add(sum));
    let mut report = serde_json::to_value(report)?;
    report["dropped"]["total"] = dropped.into();
    let judged = |budget: &Budget| {
        let kind =
            [Kind::Scope, Kind::Interval].into_iter().find(|it| it.word() == budget.kind.word);
        match kind.and_then(|kind| model.with_one_series(kind, &budget.name)) {
            Some(model) => {
                judge(budget, &serde_json::to_value(Report::of(&model))?[budget.kind.part], &model)
            }
            None => judge(budget, &report[budget.kind.part], model),
        }
    };
    Ok(budgets.iter().map(judged).collect())
}

fn judge(budget: &Budget, part: &Value, model: &Model) -> Result<Vec<Verdict>> {
    let Some(items) = part.as_array() else { return Ok(vec![verdict(budget, part, model)?]) };
    // A name is typed as a report shows it.
    let name = |item: &Value| Label::from(item["name"].as_str().unwrap_or("")).to_string();
    let wanted = Label::from(&*budget.name).to_string();
    let mut matches: Vec<_> = items.iter().filter(|item| name(item).trim() == wanted).collect();
    // A thread that was idle does not keep the others of its pool from being judged.
    if matches.iter().any(|item| item["count"] != 0) {
        matches.retain(|item| item["count"] != 0);
    }
    let verdicts: Vec<_> =
        matches.into_iter().map(|item| verdict(budget, item, model)).collect::<Result<_>>()?;
    if verdicts.is_empty() {
        let names: Vec<String> = items.iter().map(name).collect();
        let advice = figure::advice(&wanted, names.iter().map(String::as_str));
        bail!("the target has no {} `{wanted}`{advice}", budget.kind.word);
    }
    Ok(verdicts)
}

/// Usually one. Threads that share a name have a lane each.
fn series_of(budget: &Budget, item: &Value, model: &Model) -> Vec<SeriesId> {
    let kinds = [Kind::Tick, Kind::Scope, Kind::Interval].into_iter();
    let all =
        kinds.filter(|kind| kind.word() == budget.kind.word).flat_map(|kind| model.series_of(kind));
    let is_item = |id: &SeriesId| {
        item["name"] == model.name(id.name).raw()
            && (id.kind != Kind::Tick || item["thread"] == model.thread_name(id.thread).raw())
    };
    all.map(|(id, _)| id).filter(is_item).collect()
}

fn verdict(budget: &Budget, item: &Value, model: &Model) -> Result<Verdict> {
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
    let value = item[budget.field].as_number().with_context(|| why_unknown(budget, item, model))?;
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
    let (number, series) = (value.as_f64().unwrap_or(f64::NAN), series_of(budget, item, model));
    let doubt = doubt::Figure { budget, value: number, series, model }.doubt();
    Ok(Verdict {
        budget: budget.text.clone(),
        pid: None,
        thread: item["thread"].as_str().map(Label::from),
        limit: budget.limit,
        value: value.clone(),
        passed: doubt.is_none() && budget.comparison.holds(number, budget.limit),
        doubt,
        shown,
    })
}

fn why_unknown(budget: &Budget, item: &Value, model: &Model) -> String {
    let reason = match budget.kind.word {
        _ if model.part.as_ref().is_some_and(|part| part.has_gap_at_edge && !part.has_totals) => {
            "nobody was reading during this range"
        }
        _ if model.part.as_ref().is_some_and(|part| part.has_gap_at_edge) => {
            "the range begins or ends while nobody was reading"
        }
        _ if item["count"] == 0 => "it never ran in this range",
        _ if budget.field.starts_with("late_by") && item["period_ns"].is_null() => {
            "its ticks have no period, so none is ever due; give tick! a `period`"
        }
        "counter" => "it has reached its top, or the range was not recorded",
        _ if budget.field.contains("allocat") && !item["count"].is_null() => {
            "its scopes count no heap; make profmon_probe::Allocator its allocator"
        }
        _ if item.is_null() && !model.process.heap_flaws.is_empty() => {
            "its heap cannot be counted, and `profmon report` says why"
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
            let place: Vec<String> =
                thread.into_iter().chain(it.pid.map(|pid| format!("in process {pid}"))).collect();
            let word = match it.passed {
                true => "ok",
                false if it.is_broken() => "BROKEN",
                false => "UNSURE",
            };
            [word.to_owned(), it.budget.to_string(), it.shown.clone(), place.join(" ")]
        });
        let broken = self.budgets.iter().filter(|verdict| verdict.is_broken()).count();
        let unsure = match self.budgets.iter().filter(|verdict| verdict.doubt.is_some()).count() {
            0 => String::new(),
            count => format!(", {count} unsure"),
        };
        let all = counted(self.budgets.len() as u64, "budget");
        writeln!(
            out,
            "{}\n{broken} of {all} broken{unsure}",
            table(["", "budget", ">measured", ""], rows)
        )
    }
}
