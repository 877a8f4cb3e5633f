//! The host gives the same output and status whatever happens around its probe.

use crate::command::{profmon, wait_for};
use crate::deadline::{InTime, PATIENCE, within};
use crate::host::{finds, host, total};
use crate::isolation::{
    as_user, isolated, isolated_as_root, isolated_if_possible, isolated_with_users, run,
};
use crate::post_mortem::dead_victim;
use crate::program::{Program, path_of, segments_of};
use rustix::process::{Pid, Resource, Rlimit, Signal, kill_process, prlimit};
use serde_json::Value;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};

/// Runs a line of shell and then the case `work`. Returns at the program's first pause.
fn work_after(set_up: &str) -> Program {
    let mut shell = Command::new("sh");
    shell.args(["-ec", &format!("{set_up}; exec \"$0\" work")]).arg(path_of("host"));
    let mut work = Program::spawn(shell.stderr(Stdio::piped()));
    assert_eq!(work.line(), "started");
    work
}

/// Lets the program finish, and checks that it ends as it would without a probe. Returns its
/// stderr.
fn assert_runs_on(work: &mut Program) -> String {
    assert_eq!(work.step(""), (4 * 10 * 1999 * 1000).to_string());
    assert_eq!(work.finish().code(), Some(7));
    let stderr = work.child.stderr.take().unwrap();
    within(PATIENCE, "the end of stderr", || std::io::read_to_string(stderr)).unwrap()
}

fn report_after_running_on(mut work: Program) -> Value {
    assert_eq!(assert_runs_on(&mut work), "");
    work.report()
}

fn assert_start_fails(set_up: &str, message: &str) {
    let stderr = assert_runs_on(&mut work_after(set_up));
    assert!(stderr.contains(message), "{set_up}: {stderr}");
}

#[test]
fn switched_off_it_leaves_no_segment() {
    let mut work = work_after("export PROFMON=off");
    assert_eq!(assert_runs_on(&mut work), "");
    assert!(segments_of(&work.pid).is_empty());
}

#[test]
fn without_a_usable_dev_shm_the_start_fails_and_says_why() {
    isolated(|| {
        let full = "mount -t tmpfs -o size=64k tmpfs /dev/shm; fallocate -l 64k /dev/shm/filler";
        assert_start_fails(full, "/dev/shm is full");
        assert_eq!(std::fs::read_dir("/dev/shm").unwrap().count(), 1);
        assert_start_fails("mount -t tmpfs -o nr_inodes=1 tmpfs /dev/shm", "No space left");
        assert_start_fails("mount -t tmpfs -o ro tmpfs /dev/shm", "Read-only file system");
        run("mount -t tmpfs tmpfs /dev");
        let output = host(&["work"]).stdin(Stdio::piped()).output_in_time();
        assert_eq!(output.status.code(), Some(7));
        assert!(String::from_utf8_lossy(&output.stderr).contains("/dev/shm: No such file"));
    });
}

#[test]
fn a_dev_shm_that_fills_later_costs_only_events_and_they_are_counted() {
    isolated(|| {
        let work = work_after("mount -t tmpfs -o size=4m tmpfs /dev/shm");
        run("! cat /dev/zero >/dev/shm/filler 2>&-");
        let report = report_after_running_on(work);
        assert!(total(&report, "early") == 2 && finds(&report, "free /dev/shm"));
    });
}

#[test]
fn in_a_small_dev_shm_256_lanes_have_trees_and_a_thread_that_cannot_be_prepared_takes_nothing() {
    isolated(|| {
        run("mount -t tmpfs -o size=24m tmpfs /dev/shm");
        let mut lanes = Program::spawn(&mut host(&["lanes"]));
        assert_eq!(lanes.line(), "false");
        assert_eq!(lanes.report()["dropped"]["trees"], 0);
        run("fallocate -l 4m /dev/shm/other");
    });
}

#[test]
fn where_room_is_short_a_crash_loop_keeps_only_its_latest_remains() {
    isolated(|| {
        run("mount -t tmpfs -o size=24m tmpfs /dev/shm");
        let victims = ["kill"; 4].map(dead_victim);
        assert_eq!(victims.each_ref().map(|it| segments_of(&it.pid).len()), [0, 0, 1, 1]);
    });
}

#[test]
fn any_room_at_all_in_dev_shm_or_in_the_segment_is_safe() {
    isolated(|| {
        for kibibytes in [4, 8, 12, 16, 24, 64, 100, 128, 256, 1024] {
            let mount = format!("mount -t tmpfs -o size={kibibytes}k tmpfs /dev/shm");
            let mut work = work_after(&mount);
            let stderr = assert_runs_on(&mut work);
            assert!(stderr.contains("is full") || finds(&work.report(), "PROFMON_SIZE"));
        }
        for size in ["64KiB", "200KiB", "1MiB"] {
            let report =
                report_after_running_on(work_after(&format!("export PROFMON_SIZE={size}")));
            assert!(total(&report, "early") == 2 && finds(&report, "raise PROFMON_SIZE"));
        }
    });
}

#[test]
fn a_limit_on_files_or_a_wrong_setting_gives_an_error_or_a_smaller_segment() {
    isolated_if_possible(|| {
        assert_start_fails("ulimit -f 100", "raise `ulimit -f`");
        assert_start_fails("ulimit -n 4", "Too many open files");
        assert_start_fails("export PROFMON_SIZE=lots", "PROFMON_SIZE must be a size");
        let work = work_after("ulimit -f 1000");
        assert_eq!(segments_of(&work.pid)[0].metadata().unwrap().len(), 1000 * 512);
        assert_eq!(total(&report_after_running_on(work), "early"), 2);
    });
}

#[test]
fn its_file_may_be_deleted_under_it() {
    let mut work = work_after("true");
    std::fs::remove_file(&segments_of(&work.pid)[0]).unwrap();
    assert_eq!(assert_runs_on(&mut work), "");
}

/// This is a documented limit. Only a signal handler could catch the fault, and the probe installs
/// none.
#[test]
fn its_owner_can_end_it_by_truncating_its_file() {
    let mut work = work_after("true");
    std::fs::write(&segments_of(&work.pid)[0], "").unwrap();
    assert_eq!(work.finish().signal(), Some(Signal::BUS.as_raw()));
}

#[test]
fn viewers_that_are_stopped_or_killed_at_any_moment_do_not_hold_it_up() {
    let (busy, folder) = (Program::start("busy", &[]), tempfile::tempdir().unwrap());
    let mut viewers = Vec::new();
    for index in 0..12 {
        let file = folder.path().join(index.to_string()).display().to_string();
        let mut record = profmon(&["record", &busy.pid, "-o", &file]);
        let viewer = Program::spawn(record.stderr(Stdio::null()));
        std::thread::sleep(std::time::Duration::from_millis(index * index));
        let signal = if index % 2 == 0 { Signal::STOP } else { Signal::KILL };
        kill_process(Pid::from_child(&viewer.child), signal).unwrap();
        viewers.push(viewer);
    }
    let before = total(&busy.report(), "ticks");
    wait_for("the rings to go round", || {
        (total(&busy.report(), "ticks") > before + 10_000).then_some(())
    });
}

#[test]
fn output_to_a_closed_stdout_does_not_land_in_the_segment() {
    isolated_if_possible(|| {
        let mut host = Program::spawn(&mut host(&["closed-stdout"]));
        assert_eq!(host.finish().code(), Some(7));
        assert_eq!(total(&host.report(), "jobs"), 1);
    });
}

#[test]
fn locking_all_memory_works_before_and_after_the_start_and_makes_the_segment_resident() {
    isolated_as_root(|| {
        for case in ["lock-before", "lock-after"] {
            let mut host = Program::spawn(&mut host(&[case]));
            assert_eq!(host.line(), "locked true, started true");
            let report = host.report();
            assert_eq!(total(&report, "jobs"), 1);
            assert!(report["memory"]["shared_bytes"].as_u64() >= Some(32 << 20));
        }
    });
}

#[test]
fn under_a_small_limit_on_locked_memory_whichever_comes_second_fails_cleanly() {
    isolated_with_users(|| {
        let limit = Some(8 << 20);
        prlimit(None, Resource::Memlock, Rlimit { current: limit, maximum: limit }).unwrap();
        let outcome = |case| {
            let mut host = Program::spawn(as_user(1001, path_of("host")).arg(case));
            let line = host.line();
            assert!(host.finish().success());
            line
        };
        assert_eq!(outcome("lock-before"), "locked true, started false");
        assert_eq!(outcome("lock-after"), "locked false, started true");
    });
}
