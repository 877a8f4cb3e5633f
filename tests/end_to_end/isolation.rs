//! Runs a test on a machine of its own: with its own `/dev/shm`, `/proc` and pids.

use crate::program::{PROGRAMS, path_of};
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

const INSIDE: &str = "PROFMON_TEST_IS_ISOLATED";

/// Runs the calling test again in new namespaces, where this function runs `test`.
pub fn isolated(test: impl FnOnce()) {
    if std::env::var_os(INSIDE).is_some() {
        run("mount -t tmpfs tmpfs /dev/shm");
        return test();
    }
    let unshare = || {
        let mut command = Command::new("unshare");
        command.args((!rustix::process::geteuid().is_root()).then_some("--map-root-user"));
        command.args(["--pid", "--kill-child", "--mount-proc"]);
        command
    };
    if !unshare().arg("true").output().is_ok_and(|output| output.status.success()) {
        return skip("mount and pid namespaces from `unshare`");
    }
    let output = unshare()
        .arg(std::env::current_exe().unwrap())
        .args(["--exact", "--nocapture", std::thread::current().name().unwrap()])
        .env(INSIDE, "1")
        .env(PROGRAMS, path_of(""))
        .output()
        .unwrap();
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    assert!(output.status.success() && stdout.contains("1 passed"), "{stdout}{stderr}");
}

/// As `isolated`, for a test that switches users.
pub fn isolated_as_root(test: impl FnOnce()) {
    if rustix::process::geteuid().is_root() { isolated(test) } else { skip("root") }
}

/// Runs `program` as a plain user, who need not be able to reach its folder.
pub fn as_user(user: u32, program: impl AsRef<Path>) -> Command {
    let reachable = Path::new("/dev/shm").join(program.as_ref().file_name().unwrap());
    if !reachable.exists() {
        std::fs::copy(program, &reachable).unwrap();
    }
    let mut command = Command::new(reachable);
    command.uid(user).gid(user).current_dir("/");
    command
}

/// With `PROFMON_TEST_SKIP=never`, a test that cannot run fails.
pub fn skip(needed: &str) {
    let message = format!("SKIPPED {}: it needs {needed}", std::thread::current().name().unwrap());
    assert!(std::env::var("PROFMON_TEST_SKIP").as_deref() != Ok("never"), "{message}");
    // Past the harness, which hides what a passing test prints.
    let _ = writeln!(std::io::stderr(), "{message}");
}

/// Runs a line of shell, which has to succeed.
pub fn run(line: &str) {
    assert!(Command::new("sh").args(["-c", line]).status().unwrap().success(), "{line}");
}
