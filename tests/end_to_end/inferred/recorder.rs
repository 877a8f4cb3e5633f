//! Records a process that is already running, and reads the recording while it grows.

use crate::command::{number, profmon, wait_for};
use crate::deadline::InTime;
use crate::program::Program;
use serde_json::Value;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};
use tempfile::TempDir;

pub const NOBODY: u32 = 65534;
/// On a busy machine the monitor can be kept from its CPU during a stall, and then knows less.
const ATTEMPTS: usize = 4;
/// A stall that is not in the recording after this many looks is planted again.
const LOOKS: usize = 50;
const PAUSE: std::time::Duration = std::time::Duration::from_millis(200);

/// A folder that any user may write to.
pub fn open_folder() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    std::fs::set_permissions(&folder, PermissionsExt::from_mode(0o777)).unwrap();
    folder
}

pub struct Recorder {
    _monitor: Program,
    path: String,
    _folder: TempDir,
}

impl Recorder {
    /// Returns once the recording has a lane. `profmon` is the command up to its own arguments.
    pub fn start(mut profmon: Command, pid: &str, options: &[&str]) -> Self {
        let folder = open_folder();
        let path = folder.path().join("inferred.pmon").display().to_string();
        profmon.args(["record", pid, "-o", &path]).args(options).stderr(Stdio::null());
        let recorder = Self { _monitor: Program::spawn(&mut profmon), path, _folder: folder };
        recorder.wait_for("a lane", |lane| Some(lane.clone()));
        recorder
    }

    pub fn report(&self) -> Option<Value> {
        serde_json::from_slice(&profmon(&["report", &self.path, "--json"]).output_in_time().stdout)
            .ok()
    }

    pub fn wait_for<T>(&self, what: &str, find: impl Fn(&Value) -> Option<T>) -> T {
        wait_for(what, || {
            std::thread::sleep(PAUSE);
            self.report()?["ticks"].as_array()?.iter().find_map(&find)
        })
    }

    /// Plants a stall, and returns its tick once that is within 10% of the duration that `plant`
    /// returns and its cause mentions all of `words`.
    pub fn find_stall(&self, words: &[&str], mut plant: impl FnMut() -> u64) -> Value {
        let mut seen = Value::Null;
        for _ in 0..ATTEMPTS {
            let lane = self.wait_for("the lane", |lane| Some(lane.clone()));
            let planted_ns = plant();
            let is_new = |tick: &&Value| {
                let known = lane["slowest"].as_array().unwrap();
                known.iter().all(|old| old["number"] != tick["number"])
                    && number(&tick["duration_ns"]) > planted_ns / 2
            };
            let find = |lane: &Value| lane["slowest"].as_array()?.iter().find(is_new).cloned();
            let look = |_| {
                std::thread::sleep(PAUSE);
                self.report()?["ticks"].as_array()?.iter().find_map(find)
            };
            let Some(found) = (0..LOOKS).find_map(look) else { continue };
            seen = found;
            // The names of a stack follow a little later.
            for _ in 0..10 {
                let cause = seen["cause"].to_string();
                if number(&seen["duration_ns"]).abs_diff(planted_ns) > planted_ns / 10 {
                    break;
                } else if words.iter().all(|word| cause.contains(word)) {
                    return seen;
                }
                seen = self.wait_for("the stall", find);
            }
        }
        panic!("no stall of the right length mentions {words:?}; the last was {seen:#}");
    }
}
