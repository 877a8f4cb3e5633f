//! The Python interpreters that the tests observe.

pub const SYSTEM_PYTHON: &str = "/usr/bin/python3";

/// `PROFMON_TEST_PYTHONS` lists further interpreters, with spaces between them.
pub fn interpreters() -> Vec<String> {
    let more = std::env::var("PROFMON_TEST_PYTHONS").unwrap_or_default();
    more.split_whitespace().chain([SYSTEM_PYTHON]).map(str::to_owned).collect()
}
