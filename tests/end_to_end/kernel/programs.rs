//! Chains in programs that know nothing of profmon.

use super::{record, record_with};
use crate::command::{PROFMON, number, wait_for};
use crate::compiler::Workshop;
use crate::inferred::Postgres;
use crate::isolation::{isolated_as_root, skip};
use crate::program::Program;
use crate::pythons::{SYSTEM_PYTHON, interpreters};
use serde_json::Value;
use std::fs;
use std::process::{Command, Stdio};

#[test]
fn the_consumer_of_a_pipeline_names_the_function_of_its_producer() {
    isolated_as_root(|| {
        let (workshop, (reader, writer)) = (Workshop::new(), std::io::pipe().unwrap());
        let mut producer = Command::new(workshop.compile("producer.c", &[""; 0]));
        // Both end with the test's pid namespace.
        let producer = producer.stdout(writer).spawn().unwrap().id();
        let consumer =
            Command::new("cat").stdin(reader).stdout(Stdio::null()).spawn().unwrap().id();
        let Some(recorder) = record(&consumer.to_string()) else { return };
        let who = format!("until woken by process {producer} \"producer\"");
        recorder.finding_with(&[
            "Thread \"cat\" spends",
            "waiting for a pipe",
            &who,
            "in make_item (producer.c:",
        ]);
    });
}

#[test]
fn a_python_thread_names_the_function_that_held_the_global_lock() {
    isolated_as_root(|| {
        for python in interpreters() {
            let script =
                concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/python/global_lock.py");
            let mut program = Program::spawn(Command::new(python).arg(script));
            program.line();
            let Some(recorder) = record(&program.pid) else { return };
            let holder = "in add_up (global_lock.py:7)";
            recorder.finding_with(&[
                "waiting for the interpreter's global lock",
                "held by thread",
                holder,
            ]);
        }
    });
}

#[test]
fn a_row_lock_of_postgres_names_the_backend_that_held_it() {
    let Some(programs) = Postgres::programs() else { return skip("postgresql") };
    isolated_as_root(|| {
        let postgres = Postgres::start(programs);
        let [mut holder, mut waiter] = [(); 2].map(|()| postgres.client());
        holder.step("create table stock as select 1 as count; select 1;");
        let [holders, backend] =
            [&mut holder, &mut waiter].map(|it| it.step("select pg_backend_pid();"));
        let Some(recorder) = record(&backend) else { return };
        recorder.wait_for("the backend's loop", |_| Some(()));
        holder.step("begin; update stock set count = 2; select 1;");
        waiter.tell("update stock set count = 3;");
        let title = format!("/proc/{backend}/cmdline");
        wait_for("the wait", || fs::read_to_string(&title).ok()?.contains("waiting").then_some(()));
        holder.step("select pg_sleep(0.3); commit;");
        let stall = recorder.wait_for("the stall", |lane| {
            let cause = &lane["slowest"][0]["cause"];
            cause["stack"].to_string().contains("XactLockTableWait").then(|| cause.clone())
        });
        let named = &stall["wait"]["holder"];
        assert_eq!(
            (named["pid"].to_string(), &named["process"]),
            (holders, &"postgres".into()),
            "{stall:#}"
        );
    });
}

#[test]
fn the_samples_of_the_programs_get_the_frames_of_a_busy_python_thread() {
    isolated_as_root(|| {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/python/frames.py");
        let mut program = Program::spawn(Command::new(SYSTEM_PYTHON).args([script, "reuse"]));
        program.line();
        let workshop = Workshop::new();
        let mut without_perf = Command::new(workshop.compile("refuse.c", &[""; 0]));
        without_perf.args(["perf", PROFMON]);
        let Some(mut recorder) = record_with(without_perf, &program.pid) else { return };
        let total_ns = |report: &Value, name: &str| {
            let mut all = report["functions"].as_array().unwrap().iter();
            all.find(|it| it["name"] == name).map_or(0, |it| number(&it["total_ns"]))
        };
        recorder.until("samples", |report| total_ns(report, "reuse") > 1_500_000_000);
        let report = recorder.finish();
        let all = report["functions"].as_array().unwrap().iter();
        let sampled_ns =
            all.map(|it| number(&it["self_ns"])).sum::<u64>() - total_ns(&report, "(no stack)");
        assert!(total_ns(&report, "reuse") * 5 > sampled_ns * 4, "{:#}", report["functions"]);
    });
}
