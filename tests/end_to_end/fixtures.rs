//! What any release wrote still opens, whole, and its report has all that it had.

use crate::command::report;
use serde_json::Value;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

/// Wording may improve.
const PROSE: [&str; 3] = ["findings", "sentence", "headline"];

fn versions() -> Vec<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures");
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.is_dir()).collect()
}

/// `now` may have more fields.
fn assert_keeps(then: &Value, now: &Value, path: &str, may_differ: &[&str]) {
    match then {
        Value::Object(fields) => {
            for (name, value) in fields.iter().filter(|it| !may_differ.contains(&&**it.0)) {
                assert_keeps(value, &now[name], &format!("{path}.{name}"), may_differ);
            }
        }
        Value::Array(items) => {
            assert_eq!(now.as_array().map(Vec::len), Some(items.len()), "{path}");
            for (index, item) in items.iter().enumerate() {
                assert_keeps(item, &now[index], &format!("{path}[{index}]"), may_differ);
            }
        }
        _ => assert_eq!(then, now, "{path}"),
    }
}

fn assert_reports_as_before(target: &Path, stored: &Path, may_differ: &[&str]) {
    let then: Value = serde_json::from_reader(File::open(stored).unwrap()).unwrap();
    assert_eq!(then["counters"][0]["total"], 700, "not a report of the specimen");
    let now = report(target.to_str().unwrap());
    assert_keeps(&then, &now, stored.to_str().unwrap(), may_differ);
    // The specimen itself is on no machine, so its frames are named alike everywhere.
    assert_eq!(then["heap"]["sites"][0]["stack"][0], now["heap"]["sites"][0]["stack"][0]);
}

#[test]
fn a_recording_of_each_version_opens() {
    let mut newest = 0;
    for folder in versions() {
        let recording = folder.join("recording.pmon");
        assert_reports_as_before(&recording, &folder.join("recording.json"), &PROSE);
        newest = newest.max(fs::read(recording).unwrap()[12]);
    }
    assert_eq!(newest, profmon::recording::VERSION, "run tests/fixtures/add");
}

#[test]
fn a_segment_of_each_version_opens() {
    let mut newest = 0;
    for folder in versions() {
        let mut segment = tempfile::NamedTempFile::new().unwrap();
        let packed = File::open(folder.join("segment.gz")).unwrap();
        std::io::copy(&mut flate2::read::GzDecoder::new(packed), &mut segment).unwrap();
        // A segment's stacks are named from the libraries that this machine has.
        let may_differ = [&PROSE[..], &["stack", "places"]].concat();
        assert_reports_as_before(segment.path(), &folder.join("segment.json"), &may_differ);
        newest = newest.max(fs::read(segment.path()).unwrap()[8]);
    }
    assert_eq!(u64::from(newest), profmon_probe::segment::VERSION, "run tests/fixtures/add");
}
