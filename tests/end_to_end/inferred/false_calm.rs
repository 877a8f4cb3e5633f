//! Trouble that a monitor could overlook. None of it may end in the verdict `healthy`.

use super::habits::{self, observe};
use super::recorder::{LACKS_OF_CPU, NOBODY, Recorder, assert_calm, open_folder};
use crate::command::{PROFMON, error_of, number, profmon, wait_for};
use crate::compiler::Workshop;
use crate::deadline::InTime;
use crate::isolation::{as_user, isolated_as_root, isolated_with_users, skip};
use crate::program::Program;
use crate::toolchains::build_go;
use serde_json::Value;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};
use tempfile::TempDir;

fn has_untimed(report: &Value, words: &str) -> bool {
    report["untimed"].to_string().contains(words) && report["verdict"] != "healthy"
}

#[test]
fn a_loop_that_is_all_of_its_process_is_healthy() {
    observe(&["usual"], &[], |_program, mut recorder| {
        recorder.wait_for("ticks", |lane| (lane["count"].as_u64()? > 50).then_some(()));
        let report = recorder.finish();
        assert_calm(&report);
        let is_disturbed =
            LACKS_OF_CPU.iter().any(|it| report["findings"].to_string().contains(it))
                || has_untimed(&report, "got no CPU");
        assert!(report["verdict"] == "healthy" || is_disturbed, "{report:#}");
    });
}

#[test]
fn a_thread_for_each_request_is_not_timed() {
    let script = "import http.server, time
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self): time.sleep(0.3); self.send_response(200); self.end_headers()
    def log_message(self, *_): pass
server = http.server.ThreadingHTTPServer(('127.0.0.1', 0), Handler)
print(server.server_port); server.serve_forever()";
    isolated_with_users(|| {
        let mut server = Program::spawn(Command::new("/usr/bin/python3").args(["-uc", script]));
        let address = format!("127.0.0.1:{}", server.line());
        let mut recorder = Recorder::spawn(Command::new(PROFMON), &server.pid, &["--no-requests"]);
        recorder.until("the accept loop", |report| {
            let mut client = TcpStream::connect(&address).unwrap();
            client.write_all(b"GET / HTTP/1.0\r\n\r\n").unwrap();
            client.read_to_end(&mut Vec::new()).unwrap();
            report["ticks"][0].is_object()
        });
        let report = recorder.finish();
        assert!(has_untimed(&report, "is not timed, because no event loop"), "{report:#}");
        let lane = report["ticks"][0]["name"].as_str().unwrap();
        let error = error_of(&["check", &recorder.path, "-b", &format!("tick.{lane}.max<60s")]);
        assert!(error.contains("not all work was timed"), "{error}");
    });
}

/// The server prints its port. One request in ten is slow, for some seconds of the recording. All have
/// one route, since a route that is slow every time is so by design.
fn is_never_healthy(server: &mut Command) {
    let mut server = Program::spawn(server);
    let address = format!("127.0.0.1:{}", server.line());
    let mut recorder = Recorder::spawn(Command::new(PROFMON), &server.pid, &[]);
    let age_ns = |report: &Value| number(&report["process"]["wall_ns"]);
    let end_ns = age_ns(&recorder.until("a report", |_| true)) + 4_000_000_000;
    recorder.until("more of the recording", |report| {
        for path in ["/"; 9].into_iter().chain(["/?slow"]) {
            let (mut client, mut answer) = (TcpStream::connect(&address).unwrap(), String::new());
            client.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).unwrap();
            client.read_to_string(&mut answer).unwrap();
            assert!(answer.contains(" 200 "), "{answer}");
        }
        age_ns(report) > end_ns
    });
    let report = recorder.finish();
    assert!(["problem", "unmeasured"].contains(&report["verdict"].as_str().unwrap()), "{report:#}");
}

#[test]
fn a_go_server_with_slow_requests_is_not_healthy() {
    let workshop = Workshop::new();
    if let Some(path) = build_go(&workshop, "server", &[]) {
        is_never_healthy(&mut Command::new(path));
    }
}

#[test]
fn a_java_pool_with_slow_requests_is_not_healthy() {
    if which::which("javac").is_err() {
        return skip("a Java development kit");
    }
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/java/Pool.java");
    // Without this option, a JVM that is killed leaves a file in /tmp.
    is_never_healthy(Command::new("java").args(["-XX:-UsePerfData", source]));
}

#[test]
fn a_task_of_tokio_that_waits_for_a_lock_is_a_stall_or_not_timed() {
    let mut program = Program::start("workers", &[]);
    let mut recorder = Recorder::start(Command::new(PROFMON), &program.pid, &[]);
    program.step("go");
    let report = recorder.finish();
    let is_found = report["findings"].to_string().contains("waiting for a mutex");
    assert!(is_found || has_untimed(&report, "Threads take turns"), "{report:#}");
}

#[test]
fn a_thread_on_a_mutex_is_a_hang_although_another_ticks() {
    observe(&["stuck"], &[], |mut program, mut recorder| {
        let words = ["has stood still", "a mutex (tiles) in draw", "held by thread \"loader\""];
        recorder.finding_with(&words);
        program.tell("let go");
        recorder.finding_with(&["\" stood still", "held by thread \"loader\""]);
        assert_eq!(recorder.finish()["verdict"], "problem");
    });
}

/// `profmon` is the command up to its own arguments.
fn watch_habits(mut profmon: Command, folder: &TempDir) -> Program {
    profmon.args(["watch", "habits", "--after", "0s", "--dir"]);
    Program::spawn(profmon.arg(folder.path().join("box")).stderr(Stdio::null()))
}

/// Waits until the watch's report on this process has an item in `list` with all of `words`.
fn wait_for_item(folder: &TempDir, pid: &str, list: &str, words: &[&str]) {
    wait_for(list, || {
        let mut report = profmon(&["report", "--json", "--pid", pid]);
        let output = report.arg(folder.path().join("box")).output_in_time();
        let report: Value = serde_json::from_slice(&output.stdout).ok()?;
        let mut items = report[list].as_array()?.iter().map(Value::to_string);
        items.find(|item| words.iter().all(|word| item.contains(word)))
    });
}

#[test]
fn watch_saves_a_hang_that_began_before_it() {
    isolated_with_users(|| {
        let (program, folder) = (habits::start(&["stuck"]), open_folder());
        let _watch = watch_habits(profmon(&[]), &folder);
        wait_for_item(&folder, &program.pid, "incidents", &["in draw", "loader"]);
    });
}

fn stall_the_40th_process(profmon: Command) {
    let (mut command, folder) = (habits::command(&["usual"]), open_folder());
    let mut all: Vec<Program> = (0..40).map(|_| Program::spawn(&mut command)).collect();
    let (_watch, last) = (watch_habits(profmon, &folder), &mut all[39]);
    wait_for_item(&folder, &last.pid, "ticks", &["serve"]);
    super::recorder::put_ahead(&last.pid);
    last.tell("go");
    wait_for_item(&folder, &last.pid, "incidents", &[&format!("habits {}", last.pid), "more work"]);
}

#[test]
fn watch_sees_a_stall_of_its_40th_process() {
    isolated_with_users(|| stall_the_40th_process(profmon(&[])));
}

#[test]
fn a_plain_users_locked_memory_is_enough_to_time_40_processes() {
    isolated_with_users(|| stall_the_40th_process(as_user(NOBODY, PROFMON)));
}

#[test]
fn a_thread_that_spins_beside_its_event_queue_is_a_hang() {
    observe(&["spins"], &[], |_program, recorder| {
        recorder.finding_with(&["has not returned to its event loop", "running in spin"]);
    });
}

#[test]
fn a_worker_that_waits_where_its_siblings_do_not_is_found() {
    observe(&["laggard"], &[], |_program, recorder| {
        recorder.finding_with(&["has stood still", "waiting for a pipe", "in ask_backend"]);
    });
}

#[test]
fn many_waits_on_a_second_queue_are_one_stall() {
    observe(&["second_queue"], &[], |mut program, recorder| {
        recorder.find_stall(&["ask_again_and_again"], || program.step("go").parse().unwrap());
    });
}

#[test]
fn calls_that_are_too_many_to_time_say_what_share_was_timed() {
    observe(&["calls", "40000"], &["--tick", "step"], |_program, recorder| {
        let report = recorder.until("the share", |it| has_untimed(it, "% of the calls of step"));
        assert_eq!(report["ticks"][0]["sampled"], true);
    });
}

#[test]
fn a_deadlock_among_300_idle_threads() {
    observe(&["deadlock"], &[], |_program, recorder| {
        recorder.finding_with(&["Deadlock: ", "(tiles) in draw", "(routes) in main"]);
    });
}

#[test]
fn a_thread_that_joins_the_waiter_for_its_mutex_is_deadlocked() {
    observe(&["join"], &[], |_program, recorder| {
        recorder.finding_with(&["Deadlock: ", "a thread to end", "(tiles) in draw"]);
    });
}

#[test]
fn a_join_is_part_of_a_deadlock_on_glibc_2_28_too() {
    let Ok(root) = std::env::var("PROFMON_TEST_OLD_GLIBC") else {
        return skip("the sysroot of glibc 2.28 in PROFMON_TEST_OLD_GLIBC");
    };
    let flags = [
        format!("--sysroot={root}"),
        format!("-B{root}/usr/lib64"),
        format!("-Wl,--dynamic-linker={root}/lib64/ld-2.28.so,-rpath,{root}/lib64"),
        "-fno-builtin".to_owned(),
    ];
    let workshop = Workshop::new();
    let mut program =
        Program::spawn(Command::new(workshop.compile("habits.c", &flags)).arg("join"));
    program.line();
    let maps = std::fs::read_to_string(format!("/proc/{}/maps", program.pid)).unwrap();
    assert!(maps.contains("libpthread-2.28.so"), "{maps}");
    let recorder = Recorder::spawn(Command::new(PROFMON), &program.pid, &[]);
    recorder.finding_with(&["Deadlock: ", "a thread to end", "(tiles) in draw"]);
}

fn with_refused(calls: &str, test: impl FnOnce(Program, Recorder)) {
    isolated_with_users(|| {
        let program = habits::start(&["usual"]);
        let mut profmon = as_user(NOBODY, Workshop::new().compile("refuse.c", &[""; 0]));
        profmon.arg(calls).arg(as_user(NOBODY, PROFMON).get_program());
        let recorder = Recorder::start(profmon, &program.pid, &[]);
        test(program, recorder);
    });
}

#[test]
fn a_loop_is_timed_without_the_targets_memory() {
    with_refused("memory", |mut program, recorder| {
        recorder.find_stall(&["crunch"], || program.step("go").parse().unwrap());
    });
}

#[test]
fn a_loop_that_is_only_polled_is_not_called_healthy() {
    with_refused("perf", |_program, recorder| {
        recorder.until("the word", |report| has_untimed(report, "only polled"));
    });
}

#[test]
fn root_gets_samples_with_little_locked_memory() {
    isolated_as_root(|| {
        let mut program = habits::start(&["usual"]);
        let mut profmon = Command::new("prlimit");
        profmon.args(["--memlock=65536", "setpriv", "--bounding-set=-ipc_lock", PROFMON]);
        let recorder = Recorder::start(profmon, &program.pid, &[]);
        recorder.find_stall(&["crunch"], || program.step("go").parse().unwrap());
        assert!(!recorder.report().unwrap()["observer_notes"].to_string().contains("ulimit"));
    });
}

#[test]
fn a_stall_that_ends_while_a_program_is_being_attached_is_kept() {
    isolated_as_root(|| {
        let (mut program, workshop) = (habits::start(&["usual"]), Workshop::new());
        let mut profmon = Command::new(PROFMON);
        profmon.env("LD_PRELOAD", workshop.compile("slow_attach.c", &["-shared", "-fPIC", "-ldl"]));
        let recorder = Recorder::start(profmon, &program.pid, &[]);
        recorder
            .until("the kernel's programs", |it| it["evidence"].to_string().contains("sockets"));
        recorder.go_on_for(1);
        recorder.find_stall(&["crunch"], || program.step("go").parse().unwrap());
    });
}

#[test]
fn memory_that_doubles_steadily_is_a_finding() {
    observe(&["grows"], &[], |_program, recorder| {
        recorder.finding_with(&["Memory grew by ", "remember"]);
        let report = recorder.report().unwrap();
        assert!(number(&report["memory"]["resident_bytes"]) < 80 << 20);
    });
}
