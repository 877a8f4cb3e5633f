//! The input is a list of edits to a real segment.
#![no_main]

libfuzzer_sys::fuzz_target!(|edits: &[u8]| {
    let _ = profmon_fuzz::SEGMENT.read_with(edits);
});
