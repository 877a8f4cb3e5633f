//! Time by function adds up to the process's CPU time, however its threads come and go.

use super::habits::observe;
use crate::command::{number, output_of};
use crate::turns::with_whole_machine;
use serde_json::Value;
use std::sync::Mutex;

/// With this many seconds of CPU time, 3 points are over four standard errors of a share.
const FOR_A_POOL: u64 = 16;
const FOR_BRIEF_THREADS: u64 = 6;

/// Each pool takes as much of the machine as all the other tests together.
static TURN: Mutex<()> = Mutex::new(());

fn shares_are(arguments: &[&str], seconds: u64, expected: [(&str, f64); 2]) {
    observe(arguments, &[], |program, mut recorder| {
        let total_ns = |report: &Value| -> u64 {
            report["functions"].as_array().unwrap().iter().map(|it| number(&it["self_ns"])).sum()
        };
        let first = recorder.until("samples", |report| total_ns(report) > 0);
        for second in (2..=seconds).step_by(2) {
            recorder.until("more samples", |report| total_ns(report) > second * 1_000_000_000);
        }
        let report = recorder.finish();
        drop(program);
        let folded =
            output_of(&["export", &recorder.path, "--format", "folded", "--weight", "cpu"]);
        let sum = |part: &str| -> f64 {
            let lines = folded.lines().filter(|line| line.contains(part));
            lines.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
        };
        for (name, share) in expected {
            // The known shares leave out the kernel's work to start a thread.
            let found = sum(&format!(";{name}")) / (sum("") - sum("(kernel)"));
            assert!((found - share).abs() < 0.03, "{name} has {found}:\n{folded}");
        }
        // The process's clock and the table are read at different moments of an update.
        let cpu_ns = |report: &Value| number(&report["process"]["cpu_ns"]) as f64;
        let (least, most) = (cpu_ns(&report) - cpu_ns(&first), cpu_ns(&report));
        assert!((least * 0.97..most * 1.03).contains(&sum("")), "{least} {most} {}", sum(""));
    });
}

#[test]
fn threads_that_live_30_ms_get_their_share() {
    let _turn = TURN.lock();
    shares_are(&["jobs"], FOR_BRIEF_THREADS, [("accept_one", 0.25), ("answer", 0.75)]);
}

#[test]
fn a_pool_of_24_gets_its_shares() {
    let _turn = TURN.lock();
    shares_are(&["busy", "24"], FOR_A_POOL, [("parse", 0.75), ("render", 0.25)]);
}

#[test]
fn a_pool_of_500_gets_its_shares() {
    let _turn = TURN.lock();
    // Beside this crowd, any thread of another test would wait seconds for a CPU.
    with_whole_machine(|| {
        shares_are(&["busy", "500"], FOR_A_POOL, [("parse", 0.75), ("render", 0.25)]);
    });
}
