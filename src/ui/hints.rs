//! What an empty panel says about how to fill it, in the language of the target.

use profmon_model::Model;

#[derive(Clone, Copy)]
enum Language {
    Rust,
    /// C or C++.
    C,
    /// The program has no probe, or has used no name yet.
    Unknown,
}

/// One text for each language, in the order of `Language`.
pub struct Hint([&'static str; 3]);

pub const TICKS: Hint = Hint([
    r#"None yet: put tick!("frame") at the top of a loop's body."#,
    r#"None yet: put PROFMON_TICK("frame", 0) at the top of a loop's body."#,
    "No event loop was found. With --tick FUNCTION, each call of it is a tick.",
]);
pub const SCOPES: Hint = Hint([
    r#"None yet: scope!("plan") times a block."#,
    r#"None yet: PROFMON_SCOPE("plan") times a block."#,
    "Scopes need a line in the program's source. 7 shows time by function.",
]);
pub const COUNTERS: Hint = Hint([
    r#"None yet: counter!("frames").add(1)"#,
    r#"None yet: PROFMON_COUNTER_ADD("frames", 1)"#,
    "Counters need a line in the program's source.",
]);
pub const MARKS: Hint = Hint([
    r#"None yet: mark!("loaded {map}") leaves a note."#,
    r#"None yet: PROFMON_MARK("loaded %s", map) leaves a note."#,
    "Marks need a line in the program's source.",
]);
pub const REGIONS: Hint = Hint([
    r#"None yet: MemoryRegion::start("load")"#,
    r#"None yet: PROFMON_REGION("load")"#,
    "Regions need a line in the program's source.",
]);
pub const HEAP: Hint = Hint([
    "No heap is counted: use profmon_probe::Allocator, or `profmon run`.",
    "No heap is counted: add PROFMON_COUNT_HEAP, or use `profmon run`.",
    "No heap is counted: start the program with `profmon run`.",
]);

impl Hint {
    pub fn of(&self, model: &Model) -> &'static str {
        self.0[language(model) as usize]
    }
}

/// The source file of a name tells. Only Rust gives names a module path.
fn language(model: &Model) -> Language {
    let known = model.names.values().find_map(|name| match &name.place {
        Some(place) if place.raw().contains(".rs:") => Some(Language::Rust),
        Some(_) => Some(Language::C),
        None => name.path.as_ref().map(|_| Language::Rust),
    });
    known.unwrap_or(Language::Unknown)
}
