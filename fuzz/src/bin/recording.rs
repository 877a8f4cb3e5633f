//! The input is a recording without its checksums and compression.
#![no_main]

libfuzzer_sys::fuzz_target!(|unsealed: &[u8]| {
    let _ = profmon_fuzz::readers::read_recording(unsealed);
});
