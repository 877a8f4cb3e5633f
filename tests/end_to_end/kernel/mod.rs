//! What only programs in the kernel can see, and that they do no harm.

mod budget;
mod crashes;
mod harmless;
mod loops;
mod programs;

use crate::command::PROFMON;
use crate::inferred::Recorder;
use crate::isolation::skip;
use serde_json::Value;
use std::process::Command;

fn has_bpf(report: &Value) -> Option<bool> {
    report["evidence"].as_array()?.iter().find(|it| it["name"] == "bpf")?["available"].as_bool()
}

/// Returns once the observer runs. None, and the test is skipped, if the system refuses the programs.
fn record(pid: &str) -> Option<Recorder> {
    record_with(Command::new(PROFMON), pid)
}

fn record_with(profmon: Command, pid: &str) -> Option<Recorder> {
    let recorder = Recorder::spawn(profmon, pid, &[]);
    if has_bpf(&recorder.until("the observer", |report| has_bpf(report).is_some())) == Some(false) {
        skip("programs in the kernel");
        return None;
    }
    Some(recorder)
}
