//! Chooses which fields of a request are kept. They can hold secrets.

use crate::live::Trace;
use std::fmt;
use tracing_core::field::{Field, Visit};

/// Unless fields are chosen by name, one whose name has any of these in it is not kept.
const SECRETS: [&str; 9] =
    ["auth", "cookie", "credential", "header", "key", "passw", "secret", "session", "token"];

pub enum KeptFields {
    AllButSecrets,
    Named(Vec<String>),
}

impl KeptFields {
    /// `PROFMON_FIELDS` comes before the program's own choice.
    pub fn chosen(by_program: Option<&[&str]>) -> Self {
        let setting = std::env::var("PROFMON_FIELDS").unwrap_or_default();
        let named = |names: &mut dyn Iterator<Item = &str>| {
            Self::Named(names.map(|it| it.trim().to_owned()).collect())
        };
        match (setting.trim().to_ascii_lowercase().as_str(), by_program) {
            ("off" | "0" | "false" | "no", _) => Self::Named(Vec::new()),
            ("" | "on" | "1" | "true" | "yes", None) => Self::AllButSecrets,
            ("" | "on" | "1" | "true" | "yes", Some(names)) => named(&mut names.iter().copied()),
            _ => named(&mut setting.split(',')),
        }
    }

    fn include(&self, name: &str) -> bool {
        let has = |word: &str| {
            name.as_bytes().windows(word.len()).any(|it| it.eq_ignore_ascii_case(word.as_bytes()))
        };
        match self {
            Self::AllButSecrets => !SECRETS.into_iter().any(has),
            Self::Named(names) => names.iter().any(|it| it == name),
        }
    }

    pub fn visitor<'a>(&'a self, trace: &'a Trace) -> impl Visit {
        Keeper(self, trace)
    }
}

struct Keeper<'a>(&'a KeptFields, &'a Trace);

impl Visit for Keeper<'_> {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        if self.0.include(field.name()) {
            self.1.add_field(field.name(), format_args!("{value:?}"));
        }
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.record_debug(field, &format_args!("{value}"));
    }
}
