//! The monitor finds the segment that belongs to a process, and no other.

use crate::command::{PROFMON, error_of, output_of, report};
use crate::deadline::InTime;
use crate::host::{finds, host, total};
use crate::host_processes::plugin;
use crate::isolation::{as_user, isolated, isolated_as_root, isolated_with_users, run};
use crate::post_mortem::{dead_victim, listed};
use crate::program::{Program, path_of, segments_of};
use serde_json::Value;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

const OWNER: u32 = 1001;
const STRANGER: u32 = 1002;

fn started_by(user: u32, arguments: &[&str]) -> Program {
    let mut program = Program::spawn(as_user(user, path_of("host")).args(arguments));
    program.line();
    program
}

/// Runs `profmon` as `user`. Returns its stdout if it succeeds, and its stderr if it fails.
fn profmon_as(user: u32, arguments: &[&str]) -> Result<String, String> {
    let output = as_user(user, PROFMON).args(arguments).output_in_time();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

fn report_as(user: u32, pid: &str) -> Value {
    serde_json::from_str(&profmon_as(user, &["report", pid, "--json"]).unwrap()).unwrap()
}

/// Gives the segment of `donor` to `STRANGER`, readable by all, under the name of process `pid`.
fn plant(donor: &Program, pid: &str) -> PathBuf {
    let planted = PathBuf::from(format!("/dev/shm/profmon.{pid}.ffffffffffffffff"));
    std::fs::rename(&segments_of(&donor.pid)[0], &planted).unwrap();
    chown(&planted, Some(STRANGER), Some(STRANGER)).unwrap();
    std::fs::set_permissions(&planted, PermissionsExt::from_mode(0o644)).unwrap();
    planted
}

#[test]
fn a_name_longer_than_the_kernel_keeps_matches_living_and_dead() {
    isolated(|| {
        let (name, path) = ("perception_pipeline_node", "/dev/shm/perception_pipeline_node");
        symlink(path_of("victim"), path).unwrap();
        let mut node = Program::spawn(&mut Command::new(path));
        node.line();
        assert_eq!(report(name)["process"]["state"], "running");
        node.kill();
        assert_eq!(report(name)["process"]["state"], "died");
    });
}

#[test]
fn a_target_that_closes_its_file_and_all_descriptors_is_alive_and_kept() {
    isolated(|| {
        let host = Program::start("host", &["close-all"]);
        output_of(&["clean"]);
        assert_eq!(segments_of(&host.pid).len(), 1);
        assert_eq!(host.report()["process"]["state"], "running");
    });
}

#[test]
fn a_target_in_a_chroot_is_found() {
    isolated(|| {
        let folder = tempfile::tempdir().unwrap();
        let host = Program::start("host", &["chroot", folder.path().to_str().unwrap()]);
        assert_eq!(total(&host.report(), "jobs"), 1);
    });
}

#[test]
fn a_target_that_is_not_dumpable_is_found_by_its_user_with_a_note() {
    isolated_with_users(|| {
        let host = started_by(OWNER, &["undumpable"]);
        let report = report_as(OWNER, &host.pid);
        assert!(total(&report, "jobs") == 1 && report["memory"]["resident_bytes"].is_u64());
        assert!(finds(&report, "hides its memory map"), "{report}");
        assert!(!finds(&host.report(), "hides its memory map"));
    });
}

#[test]
fn root_reads_a_users_process_and_another_user_is_told_to_use_sudo() {
    isolated_with_users(|| {
        let host = started_by(OWNER, &["close-all"]);
        assert_eq!(segments_of(&host.pid)[0].metadata().unwrap().mode() & 0o777, 0o600);
        assert_eq!(total(&host.report(), "jobs"), 1);
        let message = profmon_as(STRANGER, &["report", &host.pid]).unwrap_err();
        assert!(message.contains("belongs to another user; try `sudo"), "{message}");
        let daemon = Program::start("host", &["drop-rights", &OWNER.to_string()]);
        assert_eq!(total(&daemon.report(), "jobs"), 1);
        assert!(profmon_as(OWNER, &["report", &daemon.pid]).unwrap_err().contains("sudo"));
    });
}

#[test]
fn another_users_dead_process_is_not_taken_for_one_that_never_was() {
    isolated_with_users(|| {
        let victim = dead_victim("kill");
        assert!(profmon_as(OWNER, &["report", &victim.pid]).unwrap_err().contains("sudo"));
    });
}

#[test]
fn a_deleted_segment_is_read_by_root_and_explained_to_its_user() {
    isolated_as_root(|| {
        std::fs::copy(plugin(), "/dev/shm/plugin.so").unwrap();
        let mut host = started_by(OWNER, &["plugin", "/dev/shm/plugin.so"]);
        std::fs::remove_file(&segments_of(&host.pid)[0]).unwrap();
        assert_eq!(total(&host.report(), "jobs"), 1);
        let message = profmon_as(OWNER, &["report", &host.pid]).unwrap_err();
        assert!(message.contains("was deleted from /dev/shm") && message.contains("sudo"));
        // The plugin's segment must not be taken for the whole process.
        host.step("");
        assert_eq!(total(&host.report(), "jobs"), 2);
        assert!(finds(&report_as(OWNER, &host.pid), "was deleted from /dev/shm"));
    });
}

#[test]
fn a_segment_that_a_stranger_plants_under_a_living_targets_name_is_ignored() {
    isolated_with_users(|| {
        for case in ["close-all", "undumpable"] {
            let (host, donor) = (started_by(OWNER, &[case]), Program::start("victim", &[]));
            plant(&donor, &host.pid);
            for report in [host.report(), report_as(OWNER, &host.pid)] {
                assert_eq!(report["counters"].as_array().unwrap().len(), 1);
                assert_eq!(total(&report, "jobs"), 1);
            }
        }
    });
}

#[test]
fn a_segment_that_a_stranger_plants_under_a_dead_targets_name_is_not_taken_for_it() {
    isolated_with_users(|| {
        let mut host = started_by(OWNER, &["close-all"]);
        host.kill();
        let planted = plant(&dead_victim("kill"), &host.pid);
        assert_eq!(report_as(OWNER, &host.pid)["process"]["name"], "host");
        assert!(!profmon_as(OWNER, &["ls"]).unwrap().contains("victim"));
        let message = error_of(&["report", &host.pid]);
        assert!(message.contains("several users") && message.contains(planted.to_str().unwrap()));
        profmon_as(OWNER, &["clean"]).unwrap();
        assert_eq!(segments_of(&host.pid), [planted]);
    });
}

#[test]
fn a_symlink_a_fifo_or_a_folder_under_a_targets_name_is_refused() {
    isolated(|| {
        let donor = Program::start("victim", &[]);
        let plain = Program::spawn(&mut Command::new("cat"));
        let name = |unique| format!("/dev/shm/profmon.{}.{unique}", plain.pid);
        symlink(&segments_of(&donor.pid)[0], name(1)).unwrap();
        run(&format!("mkfifo {}; mkdir {}", name(2), name(3)));
        assert_eq!(plain.report()["process"]["probe"], false);
        assert!(listed(&plain.pid).is_empty());
        assert!(error_of(&["report", &name(1)]).contains("is a symbolic link"));
        assert!(error_of(&["report", &name(2)]).contains("is not a regular file"));
        assert!(error_of(&["report", &name(3)]).contains("is not a regular file"));
        // There are enough files to make the next probe that starts remove old segments.
        run("for unique in $(seq 20); do mkfifo /dev/shm/profmon.99.$unique; done");
        assert_eq!(total(&Program::start("host", &["close-all"]).report(), "jobs"), 1);
        output_of(&["clean"]);
        assert_eq!(segments_of(&donor.pid).len(), 1);
    });
}

/// Starts a program as pid 1 of new namespaces, with its own `/dev/shm`. Also returns the pid that
/// it has outside them.
fn container(program: &Path, case: &str) -> (Program, String) {
    let mut unshare = Command::new("unshare");
    unshare.args(["--pid", "--kill-child", "--mount-proc", "sh", "-ec"]);
    unshare.arg("mount -t tmpfs tmpfs /dev/shm; exec \"$0\" \"$1\"").arg(program).arg(case);
    let mut outer = Program::spawn(&mut unshare);
    outer.line();
    let processes = procfs::process::all_processes().unwrap().flatten();
    let mut stats = processes.filter_map(|process| process.stat().ok());
    let inner = stats.find(|stat| stat.ppid.to_string() == outer.pid).unwrap();
    (outer, inner.pid.to_string())
}

#[test]
fn the_host_reaches_into_containers_and_keeps_their_equal_pids_apart() {
    isolated(|| {
        let (_first, victim) = container(&path_of("victim"), "0");
        let (_second, other) = container(&path_of("host"), "close-all");
        // This segment is in our own `/dev/shm`, with the same pid and inode number as the
        // container's.
        let donor = Program::start("crowd", &[]);
        std::fs::rename(&segments_of(&donor.pid)[0], "/dev/shm/profmon.1.1").unwrap();
        for (pid, name, counter) in [(&victim, "victim", "frames"), (&other, "host", "jobs")] {
            assert!(matches!(&listed(pid)[..], [row] if row.contains(name)));
            for report in [report(pid), report(name)] {
                assert_eq!(&report["process"]["pid"].to_string(), pid);
                assert!(
                    matches!(&report["counters"].as_array().unwrap()[..], [it] if it["name"] == counter)
                );
            }
        }
    });
}

#[test]
fn a_reused_pid_never_shows_the_data_of_the_process_before() {
    isolated(|| {
        let victim = dead_victim("kill");
        let with_its_pid = |command: &mut Command| {
            let before = victim.pid.parse::<u32>().unwrap() - 1;
            std::fs::write("/proc/sys/kernel/ns_last_pid", before.to_string()).unwrap();
            let program = Program::spawn(command);
            assert_eq!(program.pid, victim.pid);
            program
        };
        // The kernel gives a process's start in steps of 10 ms.
        std::thread::sleep(std::time::Duration::from_millis(20));
        let mut plain = with_its_pid(&mut Command::new("cat"));
        assert_eq!(plain.step("echo"), "echo");
        assert_eq!(plain.report()["process"]["probe"], false);
        assert_eq!(report("victim")["process"]["state"], "died");
        plain.kill();
        let mut probed = with_its_pid(&mut host(&["close-all"]));
        probed.line();
        let living = probed.report();
        probed.kill();
        for report in [living, probed.report()] {
            assert_eq!(report["process"]["name"], "host");
            assert_eq!(report["counters"].as_array().unwrap().len(), 1);
        }
    });
}

#[test]
fn a_recording_is_private_even_over_a_file_that_was_not() {
    let (victim, folder) = (Program::start("victim", &[]), tempfile::tempdir().unwrap());
    let file = folder.path().join("private.pmon");
    for _ in 0..2 {
        let arguments = ["--duration", "1ms", "--force", "-o", file.to_str().unwrap()];
        output_of(&[&["record", &victim.pid], &arguments[..]].concat());
        assert_eq!(file.metadata().unwrap().mode() & 0o777, 0o600);
        std::fs::set_permissions(&file, PermissionsExt::from_mode(0o644)).unwrap();
    }
}
