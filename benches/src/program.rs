//! Builds the programs that are measured. Cargo makes that quick when nothing has changed.

use anyhow::{Context, Result, ensure};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

const HERE: &str = env!("CARGO_MANIFEST_DIR");

#[derive(Clone, Copy)]
pub enum Program {
    /// A binary of this crate, and the features that it is built with.
    Rust(&'static str, &'static str),
    /// Like `Rust`, but built from the checkout that `PROFMON_BENCH_BASE` names.
    Base(&'static str, &'static str),
    /// `contestants/scopes.c`, and the file of the probe's C library that it is linked with.
    C(&'static str),
    /// The program of the tests that plants stalls.
    Planted,
    /// The program of the tests that plants chains of waits.
    Chains,
    /// The `profmon` command.
    Monitor,
    BaseMonitor,
    /// It plays a large program: no optimisation, and full debug information for all its crates.
    MonitorWithDebugInfo,
}

/// Another checkout of profmon, to measure beside this one.
pub fn base() -> Option<PathBuf> {
    std::env::var_os("PROFMON_BENCH_BASE").map(PathBuf::from)
}

impl Program {
    pub fn build(self) -> Result<PathBuf> {
        let here = &match self {
            Self::Base(..) | Self::BaseMonitor => std::path::absolute(
                base().context("PROFMON_BENCH_BASE is not set")?.join("benches"),
            )?,
            _ => PathBuf::from(HERE),
        };
        match self {
            Self::Rust(name, features) | Self::Base(name, features) => {
                let built = cargo(here, &["--bin", name, "--features", features])?.join(name);
                // Keep a copy, because a build with other features would overwrite the binary.
                let kept = built.with_extension(format!("with.{features}"));
                // An earlier copy may still be running, and a running program cannot be
                // overwritten.
                let _ = std::fs::remove_file(&kept);
                std::fs::hard_link(built, &kept)?;
                Ok(kept)
            }
            Self::C(library) => with_probe("contestants/scopes.c", library),
            Self::Planted => with_probe("../tests/programs/c/planted.c", "libprofmon.a"),
            Self::Chains => {
                let arguments = ["--package", "profmon-test-programs", "--bin", "chains"];
                Ok(cargo(&here.join(".."), &arguments)?.join("chains"))
            }
            Self::MonitorWithDebugInfo => {
                let mut build = Command::new(env!("CARGO"));
                build.current_dir(here.join("..")).args([
                    "build",
                    "--quiet",
                    "--target-dir",
                    "target/debug-info",
                ]);
                build.args([
                    "--config",
                    "profile.dev.debug=2",
                    "--config",
                    r#"profile.dev.package."*".debug=2"#,
                ]);
                output(&mut build)?;
                Ok(here.join("../target/debug-info/debug/profmon"))
            }
            Self::Monitor | Self::BaseMonitor => {
                Ok(cargo(&here.join(".."), &["--bin", "profmon"])?.join("profmon"))
            }
        }
    }
}

/// Compiles a C program, and links it with this file of the probe's C library.
fn with_probe(source: &str, library: &str) -> Result<PathBuf> {
    let folder = cargo(HERE.as_ref(), &["--example", "profmon", "--features", "c"])?;
    let name = Path::new(source).file_stem().unwrap_or_default().display();
    let program = folder.join(format!("{name}.with.{library}.out"));
    let mut compile = Command::new("cc");
    compile.current_dir(HERE).args(["-std=c11", "-O2", "-g", "-Wall", "-Wextra", "-Werror"]);
    compile.args(["-I../probe/c", source, "-o"]).arg(&program);
    output(compile.arg(folder.join("examples").join(library)).args(["-lm", "-pthread"]))?;
    Ok(program)
}

/// Returns the folder that holds the results.
fn cargo(package: &Path, arguments: &[&str]) -> Result<PathBuf> {
    let mut build = Command::new(env!("CARGO"));
    build.current_dir(package).args(["build", "--release", "--quiet", "--target-dir", "target"]);
    output(build.args(arguments))?;
    Ok(package.join("target/release"))
}

/// What a command prints, if it succeeds.
pub fn output(command: &mut Command) -> Result<String> {
    let name = command.get_program().display().to_string();
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("cannot run `{name}`; is it installed?"))?;
    ensure!(output.status.success(), "`{name}` ended with {}", output.status);
    Ok(String::from_utf8(output.stdout)?)
}
