//! Which code made the process grow. This is where memory was first touched, and not the live heap.

use super::Model;
use super::stack::{NO_STACK, Step};
use profmon_update::label::Label;
use profmon_update::{Profile, Spent};
use std::collections::BTreeMap;

#[derive(Clone, Debug)]
pub struct Growth {
    pub bytes: u64,
    /// Innermost first. It is empty if no stack was seen.
    pub stack: Vec<Label>,
    /// As `stack`, but only the program's own functions, if it has any.
    pub own: Vec<Label>,
    /// The part of `bytes` whose pages are known to still hold what this stack wrote there.
    pub kept_bytes: u64,
    /// The innermost of the program's own functions, with its line.
    pub line: Option<String>,
}

impl Growth {
    /// The largest first.
    pub fn all(model: &Model, profile: &Profile) -> Vec<Self> {
        let mut by_stack: BTreeMap<Vec<Label>, Self> = BTreeMap::new();
        for (key, &bytes) in profile.0.iter().filter(|(key, _)| key.spent == Spent::Growth) {
            let steps = key.stack.map(|id| model.stack(id)).unwrap_or_default();
            let stack: Vec<Label> = steps.iter().map(Step::short_function).collect();
            let own = steps.iter().skip_while(|step| !is_own(step) || is_allocator(step));
            let line = own.clone().next().map(Step::short_function_and_line);
            let own: Vec<Label> =
                own.filter(|step| is_own(step)).map(Step::short_function).collect();
            let own = if own.is_empty() { stack.clone() } else { own };
            let sum = by_stack.entry(own.clone()).or_insert(Self {
                bytes: 0,
                kept_bytes: 0,
                stack,
                own,
                line,
            });
            sum.bytes = sum.bytes.saturating_add(bytes);
            if key.stack.is_some_and(|id| model.observed.keepers.contains(&id)) {
                sum.kept_bytes = sum.kept_bytes.saturating_add(bytes);
            }
        }
        let mut all: Vec<Self> = by_stack.into_values().collect();
        all.sort_by_key(|it| std::cmp::Reverse(it.bytes));
        all
    }

    pub fn total_bytes(all: &[Self]) -> u64 {
        all.iter().fold(0, |sum, it| sum.saturating_add(it.bytes))
    }

    /// Its innermost functions, as `load › parse`.
    pub fn headline(&self, most: usize) -> String {
        call_path(&self.own[..self.own.len().min(most)])
    }

    /// The line that has touched most of the growth first, if its pages still hold what it wrote.
    pub fn main_line(all: &[Self]) -> Option<&str> {
        let line = all.first()?.line.as_deref()?;
        let kept = all.iter().filter(|it| it.line.as_deref() == Some(line));
        let kept = kept.fold(0, |sum: u64, it| sum.saturating_add(it.kept_bytes));
        (kept > Self::total_bytes(all) / 2).then_some(line)
    }

    /// The innermost call that most of the growth went through, with its bytes. Where there is no
    /// such call, it is the innermost call of the largest stack. None where first touch may mislead:
    /// a leak takes over the pages that short-lived blocks have touched first.
    pub fn main_call(all: &[Self]) -> Option<(String, u64)> {
        let largest =
            all.iter().find(|it| !it.own.is_empty()).filter(|it| it.kept_bytes > it.bytes / 2)?;
        let length = largest.own.len().min(2);
        let with_bytes = |call: &[Label]| {
            let through = all.iter().filter(|it| it.own.windows(length).any(|other| other == call));
            (call_path(call), through.fold(0, |sum: u64, it| sum.saturating_add(it.bytes)))
        };
        let (mut calls, half) =
            (largest.own.windows(length).map(with_bytes), Self::total_bytes(all) / 2);
        calls.clone().find(|(_, bytes)| *bytes > half).or_else(|| calls.next())
    }
}

fn call_path(innermost_first: &[Label]) -> String {
    let names: Vec<String> = innermost_first.iter().rev().map(Label::to_string).collect();
    if names.is_empty() { NO_STACK.to_owned() } else { names.join(" › ") }
}

fn is_own(step: &Step<'_>) -> bool {
    step.frame.is_some() && !step.is_system() && step.name() != "_start"
}

fn is_allocator(step: &Step<'_>) -> bool {
    let names = [step.module.file_name(), step.name()];
    ["malloc", "calloc", "realloc"].iter().any(|part| names.iter().any(|name| name.contains(part)))
}
