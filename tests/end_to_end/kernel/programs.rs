//! Chains in programs that know nothing of profmon.

use super::record;
use crate::command::wait_for;
use crate::compiler::Workshop;
use crate::inferred::Postgres;
use crate::isolation::{isolated_as_root, skip};
use crate::program::Program;
use crate::pythons::interpreters;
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
