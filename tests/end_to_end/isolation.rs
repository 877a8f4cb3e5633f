//! Runs a test as if on a machine of its own: with its own `/dev/shm`, `/proc` and pids.
//!
//! Without root this takes a user namespace, which Docker's default profile and some distributions
//! refuse. A test that cannot run is then skipped, and says so.

use crate::command::PROFMON;
use crate::deadline::{InTime, PATIENCE, within};
use crate::program::{PROGRAMS, path_of};
use std::env;
use std::fs::File;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

const INSIDE: &str = "PROFMON_TEST_IS_ISOLATED";

/// Runs the calling test again in new namespaces, where this function runs `test`.
pub fn isolated(test: impl FnOnce()) {
    if try_isolated(&[], test).is_err() {
        skip("mount and pid namespaces from `unshare`");
    }
}

/// As `isolated`, for a test that also holds in the machine's own `/dev/shm`. It is never skipped.
pub fn isolated_if_possible(test: impl FnOnce()) {
    try_isolated(&[], test).unwrap_or_else(|test| test());
}

/// As `isolated`, for a test that switches users. A plain user's subordinate ids are enough.
pub fn isolated_with_users(test: impl FnOnce()) {
    if try_isolated(&["--map-auto"], test).is_err() {
        skip("namespaces from `unshare`, and root or else `newuidmap` and ids in /etc/subuid");
    }
}

/// As `isolated`, for a test that needs a capability that no user namespace can grant.
pub fn isolated_as_root(test: impl FnOnce()) {
    if is_root() { isolated(test) } else { skip("root") }
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// Gives `test` back if the namespaces are refused. A plain user adds `options` to `unshare`.
fn try_isolated<Test: FnOnce()>(options: &[&str], test: Test) -> Result<(), Test> {
    if env::var_os(INSIDE).is_some() {
        run("mount -t tmpfs tmpfs /dev/shm");
        test();
        return Ok(());
    }
    let unshare = || {
        let mut command = Command::new("unshare");
        if !is_root() {
            command.arg("--map-root-user").args(options);
        }
        command.args(["--pid", "--kill-child", "--mount-proc"]);
        command
    };
    if !unshare().arg("true").output_in_time().status.success() {
        return Err(test);
    }
    let (mut again, name) = (unshare(), test_name());
    again.arg(env::current_exe().unwrap()).args(["--exact", "--nocapture", &name]);
    again.env(INSIDE, "1").env(PROGRAMS, path_of("")).env("RUST_BACKTRACE", "0");
    // Each wait inside has a deadline of its own, which gives a better message.
    #[allow(clippy::disallowed_methods)]
    let output = within(10 * PATIENCE, &name, || again.output()).unwrap();
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    if !output.status.success() || !stdout.contains("1 passed") {
        // A second panic message and its backtrace would only bury the first.
        eprintln!("{stdout}{stderr}");
        std::panic::resume_unwind(Box::new(()));
    }
    stderr.lines().filter(|line| line.starts_with("SKIPPED ")).for_each(print_uncaptured);
    Ok(())
}

/// Runs `program` as a plain user, who need not be able to reach its folder. The test has to be isolated.
pub fn as_user(user: u32, program: impl AsRef<Path>) -> Command {
    let reachable = Path::new("/dev/shm").join(program.as_ref().file_name().unwrap());
    if !reachable.exists() && program.as_ref() == Path::new(PROFMON) {
        // It is too large to copy for each test.
        run(&format!("touch {0} && mount --bind '{PROFMON}' {0}", reachable.display()));
    } else if !reachable.exists() {
        std::fs::copy(program, &reachable).unwrap();
    }
    let mut command = Command::new(reachable);
    command.uid(user).gid(user).current_dir("/");
    command
}

/// The only way for a test to leave out what it cannot check. With `PROFMON_TEST_SKIP=never` the test
/// fails instead. `PROFMON_TEST_SKIP_LOG` names a file that gets a line for each skip.
pub fn skip(needed: &str) {
    let message = format!("SKIPPED {}: it needs {needed}", test_name());
    assert!(env::var("PROFMON_TEST_SKIP").as_deref() != Ok("never"), "{message}");
    if let Some(log) = env::var_os("PROFMON_TEST_SKIP_LOG") {
        let mut log = File::options().append(true).create(true).open(log).unwrap();
        // A single write keeps the lines of parallel tests whole.
        log.write_all(format!("{message}\n").as_bytes()).unwrap();
    }
    print_uncaptured(&message);
}

/// The harness hides what a passing test prints with `eprintln!`.
fn print_uncaptured(line: &str) {
    let _ = writeln!(std::io::stderr(), "{line}");
}

pub fn test_name() -> String {
    std::thread::current().name().unwrap().to_owned()
}

/// Runs a line of shell, which has to succeed.
pub fn run(line: &str) {
    assert!(Command::new("sh").args(["-c", line]).status_in_time().success(), "{line}");
}
