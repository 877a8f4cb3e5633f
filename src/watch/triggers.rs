//! What `--trigger` asks for: kinds of event, and rules as `profmon check` takes them.

use crate::check::{Budget, parse_budget};
use crate::recording::Trigger;
use anyhow::{Context, Result};

const KINDS: [Trigger; 6] = [
    Trigger::Late,
    Trigger::Stall,
    Trigger::Hang,
    Trigger::Deadlock,
    Trigger::Death,
    Trigger::Memory,
];

#[derive(Clone, Default)]
pub struct Triggers {
    kinds: Vec<Trigger>,
    pub(super) rules: Vec<Budget>,
}

impl Triggers {
    /// With no text, every kind of event triggers.
    pub fn parse(texts: &[String]) -> Result<Self> {
        let mut all = Self {
            kinds: if texts.is_empty() { KINDS.into() } else { Vec::new() },
            rules: Vec::new(),
        };
        for text in texts {
            match KINDS.into_iter().find(|kind| kind.word().eq_ignore_ascii_case(text.trim())) {
                Some(kind) => all.kinds.push(kind),
                None => all.rules.push(parse_budget(text).with_context(|| {
                    format!(
                        "--trigger takes a budget, or one of {}",
                        KINDS.map(Trigger::word).join(", ")
                    )
                })?),
            }
        }
        Ok(all)
    }

    pub(super) fn include(&self, kind: Trigger) -> bool {
        !KINDS.contains(&kind) || self.kinds.contains(&kind)
    }
}
