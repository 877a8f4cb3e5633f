//! Records a process that is already running, and reads the recording while it grows.

use crate::capture::Capture;
use crate::command::{number, profmon, wait_for};
use crate::deadline::InTime;
use crate::program::Program;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};
use tempfile::TempDir;

pub const NOBODY: u32 = 65534;
const PAUSE: std::time::Duration = std::time::Duration::from_millis(200);

/// A folder that any user may write to.
pub fn open_folder() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    std::fs::set_permissions(&folder, PermissionsExt::from_mode(0o777)).unwrap();
    folder
}

pub const LACKS_OF_CPU: [&str; 2] = ["waiting for a CPU", "the hypervisor"];

/// A busy machine really holds a program up, and the kernel vouches for that. Any other finding is false.
#[track_caller]
pub fn assert_calm(report: &Value) {
    let of_the_recording = ["To get them: ", "still being written", "No probe here"];
    let reasons = [&LACKS_OF_CPU[..], &of_the_recording].concat();
    let mut findings = report["findings"].as_array().unwrap().iter().map(Value::to_string);
    let is_true = |finding: String| reasons.iter().any(|it| finding.contains(it));
    assert!(findings.all(is_true), "{:#}", report["findings"]);
}

/// Beside a busy pool, every stall of a loop would truly be a wait for a CPU. Root can put the loop
/// ahead of the other tests.
pub fn put_ahead(pid: &str) {
    let _ = rustix::process::setpriority_process(Pid::from_raw(pid.parse().unwrap()), -15);
}

pub struct Recorder {
    monitor: Program,
    pub path: String,
    _capture: Capture,
    _folder: TempDir,
}

impl Recorder {
    /// `profmon` is the command up to its own arguments.
    pub fn spawn(mut profmon: Command, pid: &str, options: &[&str]) -> Self {
        let (folder, capture) = (open_folder(), Capture::if_kept(&mut profmon, pid));
        let path = folder.path().join("inferred.pmon").display().to_string();
        profmon.args(["record", pid, "-o", &path]).args(options).stderr(Stdio::null());
        let monitor = Program::spawn(&mut profmon);
        // A monitor that the other tests starve knows less, and says so. Root can put it ahead of them.
        put_ahead(&monitor.pid);
        Self { monitor, path, _capture: capture, _folder: folder }
    }

    /// As `spawn`, but it returns once the recording has a lane.
    pub fn start(profmon: Command, pid: &str, options: &[&str]) -> Self {
        let recorder = Self::spawn(profmon, pid, options);
        put_ahead(pid);
        recorder.wait_for("a lane", |lane| Some(lane.clone()));
        recorder
    }

    pub fn pid(&self) -> &str {
        &self.monitor.pid
    }

    pub fn report(&self) -> Option<Value> {
        serde_json::from_slice(&profmon(&["report", &self.path, "--json"]).output_in_time().stdout)
            .ok()
    }

    /// Returns the first report that `holds`.
    #[track_caller]
    pub fn until(&self, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        let mut shown = Value::Null;
        wait_for(what, || {
            std::thread::sleep(PAUSE);
            let report = self.report()?;
            // The harness shows this if the test fails.
            if std::mem::replace(&mut shown, report["findings"].clone()) != shown {
                println!("{shown}");
            }
            Some(report).filter(&holds)
        })
    }

    /// Returns the first finding that has all of `words`.
    #[track_caller]
    pub fn finding_with(&self, words: &[&str]) -> String {
        let find = |report: &Value| {
            let all = report["findings"].as_array()?.iter().filter_map(Value::as_str);
            { all }.find(|it| words.iter().all(|word| it.contains(word))).map(str::to_owned)
        };
        find(&self.until(&words.join(", "), |report| find(report).is_some())).unwrap()
    }

    /// Waits until the recording holds this much more of the process's life.
    pub fn go_on_for(&self, seconds: u64) -> Value {
        let age_ns = |report: &Value| number(&report["process"]["wall_ns"]);
        let end_ns = age_ns(&self.until("a report", |_| true)) + seconds * 1_000_000_000;
        self.until("more of the recording", |report| age_ns(report) > end_ns)
    }

    #[track_caller]
    pub fn wait_for<T>(&self, what: &str, find: impl Fn(&Value) -> Option<T>) -> T {
        let find = |report: &Value| report["ticks"].as_array()?.iter().find_map(&find);
        find(&self.until(what, |report| find(report).is_some())).unwrap()
    }

    /// The monitor gets no CPU while `work` runs.
    pub fn while_stopped<T>(&self, work: impl FnOnce() -> T) -> T {
        let monitor = Pid::from_child(&self.monitor.child);
        kill_process(monitor, Signal::STOP).unwrap();
        let result = work();
        kill_process(monitor, Signal::CONT).unwrap();
        result
    }

    /// Ends the recording, which then has all its names.
    pub fn finish(&mut self) -> Value {
        kill_process(Pid::from_child(&self.monitor.child), Signal::TERM).unwrap();
        assert!(self.monitor.finish().success());
        self.report().unwrap()
    }

    /// Plants one stall, and returns its tick once the cause mentions all of `words`. That tick has to
    /// be within 10% of the duration that `plant` returns, apart from its waits for a CPU.
    #[track_caller]
    pub fn find_stall(&self, words: &[&str], plant: impl FnOnce() -> u64) -> Value {
        let before = self.wait_for("the lane", |lane| lane["slowest"].as_array().cloned());
        let planted_ns = plant();
        let is_it = |tick: &&Value| {
            let cause = tick["cause"].to_string();
            before.iter().all(|old| old["number"] != tick["number"])
                && number(&tick["duration_ns"]) > planted_ns / 2
                && words.iter().all(|word| cause.contains(word))
        };
        let find = |lane: &Value| lane["slowest"].as_array()?.iter().find(is_it).cloned();
        let tick = self.wait_for(&format!("a stall with {words:?}"), find);
        let runnable_ns = tick["time_split"]["runnable_ns"].as_u64().unwrap();
        let expected = planted_ns * 9 / 10..planted_ns * 11 / 10 + runnable_ns;
        assert!(expected.contains(&number(&tick["duration_ns"])), "{planted_ns}: {tick:#}");
        tick
    }
}
