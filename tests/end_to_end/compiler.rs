//! Compiles the programs in `tests/programs/c` as a user would.

use crate::command::{PROFMON, output_of};
use crate::deadline::InTime;
use std::path::Path;
use std::process::Command;
use tempfile::TempDir;

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/c");

pub struct Workshop(pub TempDir);

/// Runs a command and returns its stdout. The command has to succeed and write nothing to stderr.
pub fn quietly(command: &mut Command) -> String {
    let output = command.output_in_time();
    let complaint = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && complaint.is_empty(), "{command:?}: {complaint}");
    String::from_utf8(output.stdout).unwrap()
}

impl Workshop {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().to_owned()
    }

    /// Writes the SDK, and returns what pkg-config says for these options.
    pub fn sdk(&self, options: &[&str]) -> Vec<String> {
        output_of(&["sdk", &self.path("sdk")]);
        let mut command = Command::new("pkg-config");
        command.env("PKG_CONFIG_PATH", self.path("sdk/lib/pkgconfig")).args(options).arg("profmon");
        quietly(&mut command).split_whitespace().map(str::to_owned).collect()
    }

    /// Compiles with optimisation and without frame pointers, and returns the path of the result.
    /// `source` is an absolute path, or a file in `tests/programs/c`.
    pub fn compile(&self, source: &str, flags: &[impl AsRef<std::ffi::OsStr>]) -> String {
        let (source, result) = (Path::new(SOURCES).join(source), self.result_of(source));
        let is_c = source.extension() == Some(Path::new("c").as_os_str());
        let (compiler, standard) = if is_c { ("cc", "-std=c11") } else { ("c++", "-std=c++17") };
        let mut command = Command::new(compiler);
        command.args([standard, "-Wall", "-Wextra", "-pedantic", "-O2", "-g", "-pthread"]);
        command.args(["-fomit-frame-pointer", "-o", &result]).arg(source).args(flags);
        command.args(std::env::var_os("PROFMON_TEST_CFLAGS"));
        quietly(&mut command);
        result
    }

    /// For a program that many tests need. What `compile` makes is kept until profmon or a C source changes.
    /// `variant` tells the builds of one source apart.
    pub fn compile_once(&self, source: &str, variant: &[&str], compile: impl FnOnce()) -> String {
        let flags = std::env::var("PROFMON_TEST_CFLAGS").unwrap_or_default() + &variant.concat();
        let kept = format!("{}/{source}{}", env!("CARGO_TARGET_TMPDIR"), flags.replace('/', ""));
        let changed_at = |path: &Path| path.metadata().and_then(|it| it.modified()).ok();
        let sources = std::fs::read_dir(SOURCES).unwrap().map(|it| it.unwrap().path());
        let mut inputs = sources.chain([PROFMON.into()]);
        let result = self.result_of(source);
        // A file that this process had open for writing could not be run while another thread forks.
        if inputs.all(|input| changed_at(&input) < changed_at(kept.as_ref())) {
            quietly(Command::new("cp").args([&kept, &result]));
        } else {
            compile();
            // Another test must not find half a file. Where nothing can be kept, each test compiles.
            let partial = format!("{kept}{}", self.0.path().file_name().unwrap().display());
            let keep = r#"cp "$0" "$1" && mv "$1" "$2""#;
            Command::new("sh").args(["-c", keep, &result, &partial, &kept]).output_in_time();
        }
        result
    }

    fn result_of(&self, source: &str) -> String {
        self.path(Path::new(source).file_stem().and_then(|it| it.to_str()).unwrap())
    }
}
