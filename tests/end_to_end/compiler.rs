//! Compiles the programs in `tests/programs/c` as a user would.

use crate::command::output_of;
use crate::deadline::InTime;
use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::TempDir;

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
        let source =
            PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/programs/c").join(source);
        let result = self.path(source.file_stem().and_then(|it| it.to_str()).unwrap());
        let is_c = source.extension() == Some(Path::new("c").as_os_str());
        let (compiler, standard) = if is_c { ("cc", "-std=c11") } else { ("c++", "-std=c++17") };
        let mut command = Command::new(compiler);
        command.args([standard, "-Wall", "-Wextra", "-pedantic", "-O2", "-g", "-pthread"]);
        command.args(["-fomit-frame-pointer", "-o", &result]).arg(source).args(flags);
        command.args(std::env::var_os("PROFMON_TEST_CFLAGS"));
        quietly(&mut command);
        result
    }
}
