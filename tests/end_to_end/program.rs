//! Runs one of `tests/programs` as the target.

use crate::command::{PROFMON, report};
use crate::deadline::{PATIENCE, end_of, within};
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, ExitStatus, Stdio};
use std::sync::Once;

/// Names a folder with the programs built already, perhaps for another CPU.
pub const PROGRAMS: &str = "PROFMON_TEST_PROGRAMS";

/// Builds the programs at first use.
pub fn path_of(name: &str) -> PathBuf {
    static BUILD: Once = Once::new();
    if let Some(folder) = std::env::var_os(PROGRAMS) {
        return Path::new(&folder).join(name);
    }
    let folder = Path::new(PROFMON).parent().unwrap();
    BUILD.call_once(|| {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args([
            "build",
            "--quiet",
            "--bins",
            "--examples",
            "--package",
            "profmon-test-programs",
        ]);
        cargo.args(folder.ends_with("release").then_some("--release"));
        cargo.current_dir(env!("CARGO_MANIFEST_DIR"));
        #[allow(clippy::disallowed_methods)]
        let status = within(10 * PATIENCE, "the build of the test programs", || cargo.status());
        assert!(status.unwrap().success());
    });
    folder.join(name)
}

/// The files in `/dev/shm` that are named for this pid.
pub fn segments_of(pid: &str) -> Vec<PathBuf> {
    let paths = std::fs::read_dir("/dev/shm").unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.to_string_lossy().contains(&format!("/profmon.{pid}."))).collect()
}

/// Dropping it kills the process and removes its segments.
pub struct Program {
    pub pid: String,
    pub child: Child,
    stdout: BufReader<ChildStdout>,
}

impl Program {
    /// Returns at the program's first pause.
    pub fn start(name: &str, arguments: &[&str]) -> Self {
        let mut program = Self::spawn(Command::new(path_of(name)).args(arguments));
        program.line();
        program
    }

    pub fn spawn(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let stdout = BufReader::new(child.stdout.take().unwrap());
        Self { pid: child.id().to_string(), child, stdout }
    }

    /// Returns the next line that the program prints.
    #[track_caller]
    pub fn line(&mut self) -> String {
        let mut line = String::new();
        let length = within(PATIENCE, "a line of output", || self.stdout.read_line(&mut line));
        assert_ne!(length.unwrap(), 0, "the program has ended");
        line.trim_end().to_owned()
    }

    /// Sends the program a line, which ends its pause.
    pub fn tell(&mut self, line: &str) {
        writeln!(self.child.stdin.as_mut().unwrap(), "{line}").unwrap();
    }

    /// Lets the program run to its next pause, and returns the line that it prints there.
    pub fn step(&mut self, line: &str) -> String {
        self.tell(line);
        self.line()
    }

    /// Closes its stdin, and waits for its end.
    #[track_caller]
    pub fn finish(&mut self) -> ExitStatus {
        end_of(&mut self.child)
    }

    pub fn kill(&mut self) {
        self.child.kill().unwrap();
        self.finish();
    }

    pub fn report(&self) -> serde_json::Value {
        report(&self.pid)
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        self.kill();
        for path in segments_of(&self.pid) {
            let _ = std::fs::remove_file(path);
        }
    }
}
