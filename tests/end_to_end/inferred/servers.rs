//! Debian's servers, each already running when profmon comes.

use super::installed::{free_port, is_installed};
use super::postgres::Postgres;
use super::recorder::{NOBODY, Recorder, open_folder};
use crate::command::{PROFMON, profmon, report, succeed, wait_for};
use crate::deadline::InTime;
use crate::isolation::{as_user, isolated_as_root, skip};
use crate::program::Program;
use crate::pty::Pty;
use serde_json::Value;
use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::{Duration, Instant};

fn stalls_of_redis(profmon: Command, mut server: Command, evidence: &str) {
    let (port, folder) = (free_port(), open_folder());
    server.args(["--bind", "127.0.0.1", "--port", &port, "--save", "", "--logfile", "/dev/null"]);
    let server =
        Program::spawn(server.args(["--enable-debug-command", "local"]).current_dir(&folder));
    let redis = |words: &[&str]| {
        let output = Command::new("redis-cli").args(["-p", &port]).args(words).output_in_time();
        String::from_utf8(output.stdout).unwrap()
    };
    wait_for("redis", || redis(&["PING"]).starts_with("PONG").then_some(()));
    redis(&["DEBUG", "POPULATE", "1000000"]);
    let mut load = Command::new("redis-benchmark");
    let _load =
        Program::spawn(load.args(["-p", &port, "-c", "4", "-n", "1000000000", "--csv", "PING"]));
    let recorder = Recorder::start(profmon, &server.pid, &[]);
    let logged_ns = |words: &[&str]| {
        redis(words);
        // An entry is its number, its time, its microseconds, and then the command.
        let log = redis(&["SLOWLOG", "GET", "8"]);
        let lines: Vec<&str> = log.lines().collect();
        lines[lines.iter().position(|line| *line == words[0]).unwrap() - 1].parse::<u64>().unwrap()
            * 1000
    };
    let tick = recorder.find_stall(&["debugCommand"], || logged_ns(&["DEBUG", "SLEEP", "0.2"]));
    assert_eq!(tick["cause"]["detail"], "sleep");
    // The pattern matches nothing, so that the pass has no reply to send.
    recorder.find_stall(&["keysCommand"], || logged_ns(&["KEYS", "*?*?*none*"]));
    let lane = &recorder.report().unwrap()["ticks"][0];
    assert_eq!((&lane["inferred"], &lane["inferred_by"]), (&true.into(), &evidence.into()));
}

#[test]
fn root_finds_the_stalls_in_the_slow_log_of_redis() {
    if is_installed("redis-server") {
        isolated_as_root(|| {
            stalls_of_redis(Command::new(PROFMON), Command::new("redis-server"), "tracepoints")
        });
    }
}

#[test]
fn an_ordinary_user_finds_the_stalls_in_the_slow_log_of_redis() {
    let paranoid = fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap();
    if paranoid.trim().parse::<i32>().unwrap() > 2 {
        return skip("perf events for ordinary users");
    }
    if is_installed("redis-server") {
        isolated_as_root(|| {
            let mut server = Command::new("redis-server");
            server.uid(NOBODY).gid(NOBODY);
            stalls_of_redis(as_user(NOBODY, PROFMON), server, "breakpoints");
        });
    }
}

#[test]
fn a_worker_of_nginx_is_seen_to_block_on_a_path() {
    if !is_installed("/usr/sbin/nginx") {
        return;
    }
    // The namespace ends the worker along with the test.
    isolated_as_root(|| {
        let (port, folder) = (free_port(), open_folder());
        let (root, pipe) = (folder.path().display(), folder.path().join("passwords"));
        succeed(Command::new("mkfifo").args(["-m", "666"]).arg(&pipe));
        let folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
        let folders = folders.map(|kind| format!("{kind}_temp_path {root};")).concat();
        let settings = format!(
            "daemon off; pid {root}/pid; events {{}} http {{ access_log off; {folders} server {{
             listen 127.0.0.1:{port}; auth_basic any; auth_basic_user_file {root}/passwords; }} }}"
        );
        fs::write(folder.path().join("nginx.conf"), settings).unwrap();
        let mut nginx = Command::new("/usr/sbin/nginx");
        let master =
            Program::spawn(nginx.args(["-e", "/dev/null", "-c", &format!("{root}/nginx.conf")]));
        let children = format!("/proc/{0}/task/{0}/children", master.pid);
        let worker = wait_for("a worker", || {
            Some(fs::read_to_string(&children).ok()?.split_whitespace().next()?.to_owned())
        });
        let recorder = Recorder::start(Command::new(PROFMON), &worker, &[]);
        let request = || {
            let mut client = TcpStream::connect(format!("127.0.0.1:{port}")).unwrap();
            client.write_all(b"GET / HTTP/1.0\r\nAuthorization: Basic YTpi\r\n\r\n").unwrap();
            client
        };
        recorder.find_stall(&["openat", "/passwords"], || {
            let (mut client, started) = (request(), Instant::now());
            std::thread::sleep(Duration::from_millis(500));
            fs::write(&pipe, "").unwrap();
            client.read_to_end(&mut Vec::new()).unwrap();
            started.elapsed().as_nanos() as u64
        });

        // The server's name leads to the worker that hangs.
        let file = folder.path().join("all.pmon").display().to_string();
        let mut screen = Pty::profmon(&["attach", "nginx", "--record", &file]);
        wait_for("both processes", || {
            let output = profmon(&["report", &file, "--pid", &worker, "--json"]).output_in_time();
            String::from_utf8_lossy(&output.stdout).contains("\"inferred\": true").then_some(())
        });
        screen.shows("in 2 processes");
        let _client = request();
        screen.shows(&format!("nginx {worker}"));
        screen.shows("openat");
        let finding = wait_for("the recording", || {
            let findings = report(&file)["findings"].to_string();
            findings.contains("/passwords").then_some(findings)
        });
        assert!(finding.contains(&format!("In worker {worker}")), "{finding}");
    });
}

/// The script says when it is ready. For each line it stalls, and then prints the nanoseconds.
fn stall_of_script(interpreter: &str, arguments: &[&str], words: &[&str]) {
    if is_installed(interpreter) {
        isolated_as_root(|| {
            let mut script = Program::spawn(Command::new(interpreter).args(arguments));
            script.line();
            let recorder = Recorder::start(Command::new(PROFMON), &script.pid, &[]);
            recorder.find_stall(words, || script.step("stall").parse().unwrap());
        });
    }
}

#[test]
fn a_synchronous_loop_is_a_stall_of_node() {
    let script = "console.log('ready'); process.stdin.on('data', function crunch() {
        const start = process.hrtime.bigint();
        while (process.hrtime.bigint() - start < 400000000n);
        console.log(String(process.hrtime.bigint() - start)); })";
    stall_of_script("node", &["-e", script], &["crunch"]);
}

#[test]
fn a_handler_that_sleeps_is_a_stall_of_asyncio() {
    let script = "import asyncio, sys, time
def handler():
    sys.stdin.readline(); start = time.monotonic_ns()
    time.sleep(0.4)
    print(time.monotonic_ns() - start)
loop = asyncio.new_event_loop(); loop.add_reader(0, handler); print('ready'); loop.run_forever()";
    stall_of_script("/usr/bin/python3", &["-uc", script], &["sleeping in handler (<string>:4)"]);
}

#[test]
fn a_loop_is_the_same_at_any_depth_if_it_waits_on_the_same_queue() {
    let script = "import select, sys, time
queue = select.epoll(); queue.register(0); print('ready')
def wait(depth): return list(map(wait, [depth - 1])) if depth else queue.poll()
for depth in range(100):
    wait(depth); sys.stdin.readline(); start = time.monotonic_ns()
    time.sleep(0.4); print(time.monotonic_ns() - start)";
    stall_of_script("/usr/bin/python3", &["-uc", script], &["sleeping in <module>"]);
}

#[test]
fn a_backend_of_postgres_is_seen_to_wait_for_a_row_lock() {
    let Some(programs) = Postgres::programs() else { return skip("postgresql") };
    isolated_as_root(|| {
        let postgres = Postgres::start(programs);
        let [mut holder, mut waiter] = [(); 2].map(|()| postgres.client());
        holder.step("create table stock as select 1 as count; select 1;");
        let backend = waiter.step("select pg_backend_pid();");
        holder.step("begin; update stock set count = 2; select 1;");
        waiter.tell("update stock set count = 3;");
        let title = format!("/proc/{backend}/cmdline");
        wait_for("the wait", || fs::read_to_string(&title).ok()?.contains("waiting").then_some(()));
        let of_server =
            Recorder::spawn(Command::new(PROFMON), &postgres.server.pid, &["--no-requests"]);
        of_server.finding_with(&[&format!("In worker {backend}"), "stood still", "LockAcquire"]);
        assert_eq!(of_server.report().unwrap()["verdict"], "problem");
        drop(of_server);

        // The backend's real loop shows only once that wait is over.
        let recorder = Recorder::spawn(Command::new(PROFMON), &backend, &[]);
        recorder.finding_with(&["waiting for a lock"]);
        assert_eq!(recorder.go_on_for(1)["ticks"][0], Value::Null);
        holder.step("commit; select 1;");
        waiter.step("select 1;");
        let idle = recorder.go_on_for(3);
        assert!(!idle["findings"].to_string().contains("still running"), "{:#}", idle["findings"]);
        holder.step("begin; update stock set count = 4; select 1;");
        waiter.tell("update stock set count = 5;");
        recorder.wait_for("the wait for the lock", |lane| {
            lane["overdue"]["stack"].to_string().contains("XactLockTableWait").then_some(())
        });
    });
}
