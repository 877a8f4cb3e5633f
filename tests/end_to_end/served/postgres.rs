//! The statements of PostgreSQL, which has a process for each connection.

use super::client::{Took, starved_so_far};
use super::servers::SECRET;
use super::watcher::{
    assert_first_line, assert_healthy, assert_no_secret, assert_slowest, interval, isolated_ahead,
    record,
};
use crate::command::{PROFMON, profmon, wait_for};
use crate::deadline::InTime;
use crate::inferred::{Postgres, Recorder};
use crate::isolation::skip;
use crate::program::Program;
use serde_json::Value;
use std::fs;
use std::process::Command;
use std::time::Duration;

/// Waits for the end of a statement, after which `psql` prints as `Time: 1.234 ms`. `starved_before` is
/// from before the statement.
fn took(psql: &mut Program, starved_before: Duration) -> Took {
    let milliseconds: f64 = psql.line().split(' ').nth(1).unwrap().parse().unwrap();
    let starved = starved_so_far(&psql.pid).saturating_sub(starved_before);
    Took { time: Duration::from_secs_f64(milliseconds / 1000.0), starved }
}

#[test]
fn a_statement_is_followed_to_the_holder_of_its_row_lock_or_to_its_scan() {
    let Some(programs) = Postgres::programs() else { return skip("postgresql") };
    isolated_ahead(|| {
        let postgres = Postgres::start(programs);
        let [mut holder, mut waiter] = [(); 2].map(|()| postgres.client());
        let (server, mut local) = (&postgres.server, postgres.client_on_unix_socket());
        local.tell("set max_parallel_workers_per_gather = 0;");
        holder.step("create table stock as select 1 as count, '' as note; select 1;");
        local.step(
            "create unlogged table sales as select generate_series(1, 400000) as price; select 1;",
        );
        let [holders, waiters] =
            [&mut holder, &mut waiter].map(|it| it.step("select pg_backend_pid();"));
        waiter.tell("\\timing on");
        local.tell("\\timing on");
        let name = "UPDATE stock SET note = ?";
        let block = |holder: &mut Program, waiter: &mut Program| {
            holder.step("begin; update stock set count = 2; select 1;");
            waiter.tell(&format!("update stock set note = '{SECRET}';"));
            let title = format!("/proc/{waiters}/cmdline");
            wait_for("the wait", || {
                fs::read_to_string(&title).ok()?.contains("waiting").then_some(())
            });
        };

        for is_before_attach in [true, false] {
            if is_before_attach {
                block(&mut holder, &mut waiter);
            }
            let mut recorder = Recorder::spawn(Command::new(PROFMON), &server.pid, &[]);
            if !is_before_attach {
                let waiter = std::cell::RefCell::new(&mut waiter);
                recorder.until("the backend", |report| {
                    waiter.borrow_mut().step("commit;");
                    interval(report, "COMMIT").is_some()
                });
                block(&mut holder, &mut waiter.borrow_mut());
            }
            let held = format!("held by process {holders} \"postgres\"");
            recorder.finding_with(&[name, "has had no reply", "LockAcquire", &held]);
            // Only the kernel's programs see who ends the wait, and they are loaded in the background.
            wait_for("the programs", || {
                let output = profmon(&["report", &recorder.path, "--pid", &waiters, "--json"])
                    .output_in_time();
                let report: Value = serde_json::from_slice(&output.stdout).ok()?;
                report["evidence"].as_array()?.iter().find(|it| it["name"] == "sockets").map(drop)
            });
            let starved = starved_so_far(&waiter.pid);
            holder.step("commit; select 1;");
            let took = took(&mut waiter, starved);
            recorder.finding_with(&[name, " took "]);
            let report = recorder.finish();
            assert_first_line(&report, &[name, "LockAcquire", &held]);
            assert_slowest(&report, name, took);
            assert_no_secret(&recorder.path, &waiters, name);
        }

        let mut recorder = Recorder::spawn(Command::new(PROFMON), &server.pid, &[]);
        let local = std::cell::RefCell::new(local);
        recorder.until("the backend", |report| {
            local.borrow_mut().step("commit;");
            interval(report, "COMMIT").is_some()
        });
        let mut local = local.into_inner();
        let starved = starved_so_far(&local.pid);
        local.tell("select price from sales where md5(price::text) = to_char(price, '9') or price::numeric < 0;");
        let took = took(&mut local, starved);
        let name = "SELECT price FROM sales WHERE md5(price::text) = to_char(price, ?) OR price::numeric < ?";
        recorder.finding_with(&[name]);
        let report = recorder.finish();
        assert_first_line(&report, &[name, "more work on the CPU", "Scan"]);
        assert_slowest(&report, name, took);
    });
}

#[test]
fn the_statements_of_short_lived_backends_are_all_timed_and_explained() {
    let Some(programs) = Postgres::programs() else { return skip("postgresql") };
    isolated_ahead(|| {
        let postgres = Postgres::start(programs);
        let longest_ns = std::cell::Cell::new(0);
        let once = |statement: &str| {
            let (start, mut psql) = (std::time::Instant::now(), postgres.client());
            psql.step(statement);
            longest_ns.set(longest_ns.get().max(start.elapsed().as_nanos() as u64));
            assert!(psql.finish().success());
        };
        let recorder = record(&postgres.server.pid, "SELECT now()", || once("select now();"));
        (0..20).for_each(|_| once("select pi();"));
        let has_all = |it: &Value| interval(it, "SELECT pi()").is_some_and(|it| it["count"] == 20);
        recorder.until("all statements", has_all);
        let mut report = recorder.go_on_for(2);
        // On a busy machine, a client truly waits for its backend to be forked. Its own clock vouches for that.
        assert!(
            interval(&report, "(connect)").unwrap()["max_ns"].as_u64().unwrap() <= longest_ns.get()
        );
        let is_of_a_fork = |it: &str| it.starts_with("(connect) took") && it.contains("queued");
        report["findings"].as_array_mut().unwrap().retain(|it| !is_of_a_fork(it.as_str().unwrap()));
        assert_healthy(&report);
        assert!(has_all(&report));

        once("select 1 from pg_sleep(0.15);");
        recorder.finding_with(&[
            "SELECT ? FROM pg_sleep(?) took",
            "waiting for events",
            "› pg_sleep ›",
        ]);
    });
}

#[test]
fn among_more_backends_than_are_followed_the_one_that_hung_before_the_attach_is_found() {
    let Some(programs) = Postgres::programs() else { return skip("postgresql") };
    isolated_ahead(|| {
        let postgres = Postgres::start(programs);
        let mut clients: Vec<Program> = (0..30).map(|_| postgres.client()).collect();
        for client in &mut clients[1..] {
            client.step("select count(*) from generate_series(1, 50000);");
        }
        clients[1].step("select 1 from pg_advisory_lock(1);");
        let waiter = clients[0].step("select pg_backend_pid();");
        clients[0].tell("select pg_advisory_lock(1);");
        let title = format!("/proc/{waiter}/cmdline");
        wait_for("the wait", || fs::read_to_string(&title).ok()?.contains("waiting").then_some(()));
        let recorder = Recorder::spawn(Command::new(PROFMON), &postgres.server.pid, &[]);
        recorder.finding_with(&["SELECT pg_advisory_lock(?)", "has had no reply", "LockAcquire"]);
    });
}
