//! Keeps what the observer saw in a live test, for the exact tests in `tests/captures`.

use crate::isolation::test_name;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use tempfile::TempDir;

/// The start of the path of each capture that is kept. `tests/captures/remake` sets it.
const KEEP: &str = "PROFMON_TEST_KEEP";

/// Dropping it keeps the capture under the test's name, if the test has passed so far.
pub struct Capture {
    folder: Option<TempDir>,
    pid: String,
    /// A line for each planted stall: the number of its tick, and the order that planted it.
    pub planted: String,
}

impl Capture {
    pub fn if_kept(monitor: &mut Command, pid: &str) -> Self {
        let folder = std::env::var_os(KEEP).map(|_| tempfile::tempdir().unwrap());
        if let Some(folder) = &folder {
            fs::set_permissions(folder, PermissionsExt::from_mode(0o777)).unwrap();
            monitor.env("PROFMON_CAPTURE", folder.path());
        }
        Self { folder, pid: pid.to_owned(), planted: String::new() }
    }
}

impl Drop for Capture {
    fn drop(&mut self) {
        let Some(folder) = self.folder.as_ref().filter(|_| !std::thread::panicking()) else {
            return;
        };
        let kept = std::env::var(KEEP).unwrap() + test_name().rsplit("::").next().unwrap();
        let bytes = fs::read(folder.path().join(format!("{}.capture", self.pid))).unwrap();
        // The monitor compresses quickly, and a file in the repository has to be small.
        let mut text = Vec::new();
        let _cut_short = zstd::stream::copy_decode(&bytes[..], &mut text);
        text.truncate(text.iter().rposition(|byte| *byte == b'\n').unwrap() + 1);
        fs::write(format!("{kept}.capture"), zstd::encode_all(&text[..], 15).unwrap()).unwrap();
        if !self.planted.is_empty() {
            fs::write(format!("{kept}.planted"), &self.planted).unwrap();
        }
    }
}
