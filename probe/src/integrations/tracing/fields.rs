//! Chooses which fields of a request or an event are kept. They can hold secrets.

use std::fmt;
use tracing_core::field::{Field, Visit};

/// Even a number is not kept by default if its field's name has any of these in it.
const SECRETS: [&str; 9] =
    ["auth", "cookie", "credential", "header", "key", "passw", "secret", "session", "token"];
/// The same for these as whole words, since they are also parts of harmless names.
const SECRET_WORDS: [&str; 8] = ["card", "cvc", "cvv", "nonce", "otp", "pin", "ssn", "totp"];
/// The last word in the names of fields that hold a route's pattern or a method, as in `http.route`.
const ROUTES: [&str; 2] = ["route", "method"];

pub enum KeptFields {
    /// Numbers, booleans and routes.
    Harmless,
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
            ("" | "on" | "1" | "true" | "yes", None) => Self::Harmless,
            ("" | "on" | "1" | "true" | "yes", Some(names)) => named(&mut names.iter().copied()),
            _ => named(&mut setting.split(',')),
        }
    }

    /// `keep` gets the name and the value of each field that is kept.
    pub fn visitor(&self, keep: impl FnMut(&str, fmt::Arguments<'_>)) -> impl Visit {
        Keeper(self, keep)
    }
}

fn words(name: &str) -> impl DoubleEndedIterator<Item = &str> {
    name.split(['.', '_', '-'])
}

fn is_among(word: &str, list: &[&str]) -> bool {
    list.iter().any(|it| it.eq_ignore_ascii_case(word))
}

fn suggests_a_secret(name: &str) -> bool {
    let has = |part: &str| {
        name.as_bytes().windows(part.len()).any(|it| it.eq_ignore_ascii_case(part.as_bytes()))
    };
    SECRETS.into_iter().any(has) || words(name).any(|word| is_among(word, &SECRET_WORDS))
}

fn is_route(name: &str) -> bool {
    name == "matched_path" || words(name).next_back().is_some_and(|word| is_among(word, &ROUTES))
}

/// Shows a route up to its query, in case the program has put a whole address into it.
struct WithoutQuery<'a>(&'a dyn fmt::Debug);

impl fmt::Display for WithoutQuery<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        struct Cutter<'a, 'b>(Option<&'a mut fmt::Formatter<'b>>);
        impl fmt::Write for Cutter<'_, '_> {
            fn write_str(&mut self, text: &str) -> fmt::Result {
                let Some(out) = &mut self.0 else { return Ok(()) };
                let route = text.split(['?', '#', ';']).next().unwrap_or_default();
                out.write_str(route)?;
                self.0.take_if(|_| route.len() < text.len());
                Ok(())
            }
        }
        fmt::write(&mut Cutter(Some(out)), format_args!("{:?}", self.0))
    }
}

struct Keeper<'a, F>(&'a KeptFields, F);

impl<F: FnMut(&str, fmt::Arguments<'_>)> Keeper<'_, F> {
    fn record(&mut self, field: &Field, value: &dyn fmt::Debug, is_text: bool) {
        let (Self(kept, keep), name) = (self, field.name());
        match kept {
            KeptFields::Named(names) if names.iter().any(|it| it == name) => {
                keep(name, format_args!("{value:?}"));
            }
            KeptFields::Harmless if (!is_text || is_route(name)) && !suggests_a_secret(name) => {
                keep(name, format_args!("{}", WithoutQuery(value)));
            }
            _ => {}
        }
    }
}

/// A number is known by its type. Digits in a string may be a one-time code.
macro_rules! record_numbers {
    ($($method:ident: $number:ty),+) => {$(
        fn $method(&mut self, field: &Field, value: $number) {
            self.record(field, &value, false);
        }
    )+};
}

impl<F: FnMut(&str, fmt::Arguments<'_>)> Visit for Keeper<'_, F> {
    record_numbers!(record_i64: i64, record_u64: u64, record_f64: f64, record_bool: bool);

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.record(field, value, true);
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.record(field, &format_args!("{value}"), true);
    }
}
