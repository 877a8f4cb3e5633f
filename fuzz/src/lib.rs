//! What the targets share.

#[path = "../../tests/end_to_end/any_input/readers.rs"]
pub mod readers;

use std::sync::LazyLock;

/// `PROFMON_FUZZ_SEGMENT` names its file.
pub static SEGMENT: LazyLock<readers::Segment> = LazyLock::new(|| {
    let path = std::env::var_os("PROFMON_FUZZ_SEGMENT").expect("run this through `.ci/deep fuzz`");
    readers::Segment::new(std::fs::read(path).unwrap())
});
