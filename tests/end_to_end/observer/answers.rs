//! Chains, deadlocks, hangs, late starts and quotas, as a report gives them.

use super::session::{Session, functions, play, scenes};
use crate::cgroup::Cgroup;
use crate::command::{named, number, output_of, report, wait_for};
use crate::compiler::Workshop;
use crate::isolation::skip;

#[test]
fn a_chain_of_holders_is_followed_to_its_end() {
    let workshop = Workshop::new();
    let mut program = scenes(&workshop, &[]);
    let session = Session::start(&program, &workshop);
    play(&mut program, "chain");
    let recorded = session.finish();
    if !recorded.is_complete() {
        return;
    }
    let report = report(&recorded.path);
    let tick = &named(&report["ticks"], "control")["slowest"][0];
    let (wait, split) = (&tick["cause"]["wait"], &tick["time_split"]);
    let (near, far) = (&wait["holder"], &wait["holder"]["wait"]["holder"]);
    assert_eq!(
        [&wait["on"], &near["thread"], &near["wait"]["on"], &far["thread"]],
        ["first", "near", "second", "far"]
    );
    assert!(functions(near).contains(&"hold_first_then_second") && functions(far).contains(&"nap"));
    assert_eq!(far["wait"]["call"], "clock_nanosleep");
    assert!(tick["cause"]["places"].to_string().contains("scenes.c:"));
    let parts = ["running_ns", "blocked_ns", "runnable_ns"].map(|part| number(&split[part]));
    assert!(
        split["exact"] == true && parts.iter().sum::<u64>() == number(&tick["duration_ns"]),
        "{split}"
    );
    assert!(
        output_of(&["report", &recorded.path])
            .contains("waiting for thread \"near\" in take_first")
    );
}

#[test]
fn the_finding_names_the_holder_although_most_late_ticks_were_before_the_attach() {
    let workshop = Workshop::new();
    let mut program = scenes(&workshop, &[]);
    for _ in 0..4 {
        play(&mut program, "chain");
    }
    let session = Session::start(&program, &workshop);
    play(&mut program, "chain");
    let recorded = session.finish();
    if recorded.is_complete() {
        let findings = report(&recorded.path)["findings"].to_string();
        assert!(findings.contains(r#"waiting for thread \"near\" in take_first"#), "{findings}");
    }
}

#[test]
fn one_report_on_a_deadlocked_program_says_so_first() {
    let workshop = Workshop::new();
    let mut program = scenes(&workshop, &[]);
    play(&mut program, "deadlock");
    let report = wait_for("a hang", || {
        Some(program.report()).filter(|it| !it["ticks"][0]["overdue"].is_null())
    });
    if named(&report["evidence"], "memory")["available"] == false {
        return skip("`process_vm_readv`");
    }
    let first = report["findings"][0].as_str().unwrap();
    assert!(
        first.starts_with(
            "Deadlock: thread \"scenes\" is waiting for a mutex (first) in take_first"
        ),
        "{first}"
    );
    assert!(
        first.contains("\"near\" is waiting for a mutex (second) in hold_first_then_second"),
        "{first}"
    );
    assert!(functions(&report["ticks"][0]["overdue"]).contains(&"take_first"));
}

#[test]
fn a_late_start_names_what_the_thread_did_instead() {
    let workshop = Workshop::new();
    let mut program = scenes(&workshop, &[]);
    let session = Session::start(&program, &workshop);
    play(&mut program, "overslept");
    let recorded = session.finish();
    if recorded.is_complete() {
        let report = report(&recorded.path);
        let cause = &named(&report["ticks"], "periodic")["worst_starts"][0]["start_cause"];
        assert!(cause["detail"] == "sleep" && functions(cause).contains(&"nap"), "{cause:#}");
    }
}

#[test]
fn a_cpu_quota_is_named() {
    let quotas = [
        ("/sys/fs/cgroup/cpu", "cpu.cfs_quota_us", "10000"),
        ("/sys/fs/cgroup", "cpu.max", "10000 100000"),
    ];
    let Some(group) = Cgroup::with(quotas) else {
        return skip("a cgroup of its own with the CPU controller");
    };
    let workshop = Workshop::new();
    let mut program = scenes(&workshop, &[]);
    group.add(&program.pid);
    let session = Session::start(&program, &workshop);
    let number = play(&mut program, "work");
    let cause = session.finish().cause(number);
    assert_eq!([&cause["kind"], &cause["detail"]], ["preempted", "throttled"], "{cause:#}");
}

#[test]
fn with_no_observe_there_is_no_evidence() {
    let workshop = Workshop::new();
    let (program, path) = (scenes(&workshop, &[]), workshop.path("plain.pmon"));
    let evidence = |flags: &[&str]| {
        output_of(
            &[&["record", &program.pid, "-o", &path, "--force", "--duration", "10ms"], flags]
                .concat(),
        );
        report(&path)["evidence"].as_array().unwrap().len()
    };
    assert_eq!([evidence(&[]), evidence(&["--no-observe"])], [7, 0]);
}
