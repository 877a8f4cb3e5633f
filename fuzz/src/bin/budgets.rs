//! The input is a file of budgets.
#![no_main]

use profmon_fuzz::{SEGMENT, readers::read_budgets};
use profmon_model::Model;
use std::sync::LazyLock;

static MODEL: LazyLock<Model> = LazyLock::new(|| SEGMENT.read_with(&[]).unwrap());

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let _ = read_budgets(file, &MODEL);
});
