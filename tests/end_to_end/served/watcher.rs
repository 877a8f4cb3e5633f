//! Records a server, and holds what the recording says against what its clients have measured.

use super::client::Took;
use super::servers::SECRET;
use crate::command::{PROFMON, named, number, profmon, succeed};
use crate::inferred::{Recorder, assert_calm};
use crate::isolation::isolated_as_root;
use serde_json::Value;
use std::process::Command;
use std::time::Duration;

/// Runs the test ahead of the others, with its servers and clients. A request that other tests starve
/// is truly slow, and for another reason than the planted one.
pub fn isolated_ahead(test: impl FnOnce()) {
    isolated_as_root(|| {
        rustix::process::setpriority_process(None, -14).unwrap();
        test();
    });
}

pub fn interval<'a>(report: &'a Value, name: &str) -> Option<&'a Value> {
    report["intervals"].as_array()?.iter().find(|it| it["name"] == name)
}

/// Returns once a request that `ask` has made is in the recording under this name.
pub fn record(pid: &str, name: &str, ask: impl Fn()) -> Recorder {
    let recorder = Recorder::spawn(Command::new(PROFMON), pid, &[]);
    recorder.until(name, |report| {
        ask();
        interval(report, name).is_some()
    });
    recorder
}

/// The report's first line, which has to have all of `words`.
#[track_caller]
pub fn assert_first_line(report: &Value, words: &[&str]) -> String {
    let first = report["findings"][0].as_str().unwrap_or_default();
    assert!(words.iter().all(|word| first.contains(word)), "{words:?} in {:#}", report["findings"]);
    assert_eq!(report["verdict"], "problem");
    first.to_owned()
}

/// Returns the slowest request of this name, which has to be within 5% or 2 ms of the client's time.
#[track_caller]
pub fn assert_slowest<'a>(report: &'a Value, name: &str, took: Took) -> &'a Value {
    let request = &named(&report["intervals"], name)["slowest"][0];
    let error = (took.time / 20).max(Duration::from_millis(2));
    let expected = took.time.saturating_sub(took.starved + error)..=took.time + error;
    assert!(
        expected.contains(&Duration::from_nanos(number(&request["duration_ns"]))),
        "{took:?}: {request:#}"
    );
    request
}

/// Searches the recording, unpacked, and all that can be made of it.
pub fn assert_no_secret(recording: &str, pid: &str, name: &str) {
    let exports = ["chrome", "csv", "hdr", "openmetrics"].map(|it| vec!["export", "--format", it]);
    for command in [vec!["report"], vec!["report", "--json"]].into_iter().chain(exports) {
        let output = succeed(profmon(&command).args([recording, "--pid", pid]));
        let text = [output.stdout, output.stderr]
            .map(|it| String::from_utf8_lossy(&it).into_owned())
            .concat();
        assert!(!text.contains(SECRET), "{command:?}: {text}");
        let has_names = command[0] == "report" || command.contains(&"openmetrics");
        assert!(!has_names || text.contains(name), "{command:?} lacks {name}");
    }
    let (bytes, mut unpacked) = (std::fs::read(recording).unwrap(), Vec::new());
    for start in memchr::memmem::find_iter(&bytes, &zstd::zstd_safe::MAGICNUMBER.to_le_bytes()) {
        let _ends_with_its_frame = zstd::stream::copy_decode(&bytes[start..], &mut unpacked);
    }
    let text = String::from_utf8_lossy(&[bytes, unpacked].concat()).into_owned();
    assert!(text.contains(name) && !text.contains(SECRET));
}

/// A busy machine may really have held a request up. Nothing else may keep the server from being healthy.
#[track_caller]
pub fn assert_healthy(report: &Value) {
    assert_calm(report);
    assert_eq!(report["untimed"], Value::Array(Vec::new()));
    assert!(report["verdict"] == "healthy" || report["findings"].to_string().contains("for a CPU"));
}
