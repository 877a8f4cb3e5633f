//! Runs `profmon`.

use crate::deadline::{InTime, PATIENCE};
use serde_json::Value;
use std::collections::BTreeMap;
use std::process::{Command, Output};
use std::time::{Duration, Instant};

pub const PROFMON: &str = env!("CARGO_BIN_EXE_profmon");

pub fn profmon(arguments: &[&str]) -> Command {
    let mut command = Command::new(PROFMON);
    command.args(arguments).env_remove("PROFMON");
    command
}

#[track_caller]
pub fn succeed(command: &mut Command) -> Output {
    let output = command.output_in_time();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output
}

/// The stdout of a command that has to succeed.
pub fn output_of(arguments: &[&str]) -> String {
    let output = profmon(arguments).output_in_time();
    assert!(output.status.success(), "{arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// The stderr of a command that has to fail with status 2.
pub fn error_of(arguments: &[&str]) -> String {
    let output = profmon(arguments).output_in_time();
    let message = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(2), "{arguments:?}: {message}");
    message
}

pub fn report(target: &str) -> Value {
    serde_json::from_str(&output_of(&["report", target, "--json"])).unwrap()
}

/// The rows of a `csv` export.
pub fn table(target: &str, more: &[&str]) -> Vec<BTreeMap<String, String>> {
    let text = output_of(&[&["export", target, "--format", "csv"], more].concat());
    csv::Reader::from_reader(text.as_bytes()).deserialize().map(Result::unwrap).collect()
}

/// The item of a report's list that has this name.
pub fn named<'a>(list: &'a Value, name: &str) -> &'a Value {
    let found = list.as_array().unwrap().iter().find(|item| item["name"] == name);
    found.unwrap_or_else(|| panic!("no {name} in {list:#}"))
}

pub fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or_else(|| panic!("{value} is no whole number"))
}

/// Repeats `attempt` until it gives a result. The deadline is only there so that a broken test ends.
#[track_caller]
pub fn wait_for<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        let attempt_start = Instant::now();
        if let Some(result) = attempt() {
            return result;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        // An attempt that runs `profmon` is costly, and has to leave the CPU to what it waits for.
        let pause = 3 * attempt_start.elapsed();
        std::thread::sleep(pause.clamp(Duration::from_millis(10), Duration::from_millis(200)));
    }
}
