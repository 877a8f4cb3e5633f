//! Builds and starts the programs in Go, Java and JavaScript. `.ci/deep` picks other versions with
//! `PROFMON_TEST_GO`, `PROFMON_TEST_JAVA` and `PROFMON_TEST_NODE`.

use crate::compiler::Workshop;
use crate::deadline::{PATIENCE, within};
use crate::isolation::skip;
use std::path::PathBuf;
use std::process::Command;

const PROGRAMS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs");

/// None if the test has to be skipped.
pub fn find(program: &str) -> Option<PathBuf> {
    let chosen = std::env::var_os(format!("PROFMON_TEST_{}", program.to_uppercase()));
    let found = chosen.map(PathBuf::from).or_else(|| which::which(program).ok());
    let found = found.filter(|_| cfg!(target_arch = "x86_64"));
    if found.is_none() {
        skip(&format!("{program} on x86-64"));
    }
    found
}

fn build(command: &mut Command) {
    // The first build in Go also compiles its standard library.
    #[allow(clippy::disallowed_methods)]
    let status = within(10 * PATIENCE, "a build", || command.status());
    assert!(status.unwrap().success());
}

/// Returns the program's path.
pub fn build_go(workshop: &Workshop, name: &str, flags: &[&str]) -> Option<String> {
    let (mut go, path) = (Command::new(find("go")?), workshop.path(name));
    go.arg("build").args(flags).args(["-o", &path, &format!("{PROGRAMS}/go/{name}.go")]);
    go.env("GOCACHE", concat!(env!("CARGO_TARGET_TMPDIR"), "/go")).env("CC", "cc");
    build(go.env("CGO_ENABLED", if name == "calls_c" { "1" } else { "0" }));
    Some(path)
}

/// Compiles a class, and returns the command that runs it.
pub fn java(workshop: &Workshop, class: &str) -> Option<Command> {
    let (java, folder) = (find("java")?, workshop.path(""));
    let mut compiler = Command::new(java.with_file_name("javac"));
    build(compiler.args([
        "-J-XX:TieredStopAtLevel=1",
        "-d",
        &folder,
        &format!("{PROGRAMS}/java/{class}.java"),
    ]));
    let mut command = Command::new(java);
    // Without this option, a JVM that is killed leaves a file in /tmp. It still keeps its counters.
    command.args(["-XX:+PerfDisableSharedMem", "-cp", &folder, class]);
    Some(command)
}

pub fn node(script: &str) -> Option<Command> {
    let mut command = Command::new(find("node")?);
    command.arg(format!("{PROGRAMS}/node/{script}.js"));
    Some(command)
}
