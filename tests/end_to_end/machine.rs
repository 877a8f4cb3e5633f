//! From bare `profmon` to the cause, in at most six keys. Each test sees only its own processes.

use crate::cgroup::Cgroup;
use crate::command::{PROFMON, profmon, wait_for};
use crate::compiler::Workshop;
use crate::deadline::InTime;
use crate::inferred::{NOBODY, Postgres};
use crate::isolation::{as_user, isolated, isolated_as_root, skip};
use crate::program::Program;
use crate::pty::{Pty, command};
use crate::pythons::SYSTEM_PYTHON;
use crate::served::{Client, Shop, isolated_ahead};
use std::process::Command;

/// It is wide enough for each sentence to stay on one line.
fn screen(arguments: &[&str]) -> Pty {
    Pty::spawn(command(PROFMON, arguments), 300, 40)
}

fn script(workshop: &Workshop, name: &str, text: &str) -> Program {
    std::fs::write(workshop.path(name), text).unwrap();
    Program::spawn(Command::new(SYSTEM_PYTHON).arg(workshop.path(name)))
}

/// Returns the first line that has all of `words`. `meanwhile` runs before each look.
#[track_caller]
fn line_with(pty: &mut Pty, words: &[&str], mut meanwhile: impl FnMut()) -> String {
    let mut shown = String::new();
    wait_for(&words.join(", "), || {
        meanwhile();
        let text = pty.text();
        let top: String = text.lines().take(6).flat_map(|line| [line.trim_end(), "\n"]).collect();
        // The harness shows this if the test fails.
        if std::mem::replace(&mut shown, top) != shown {
            println!("{shown}");
        }
        text.lines().find(|line| words.iter().all(|it| line.contains(it))).map(str::to_owned)
    })
}

#[test]
fn a_backup_makes_the_database_wait_for_the_disk() {
    let Some(programs) = Postgres::programs() else { return skip("postgresql") };
    isolated_ahead(|| {
        let (postgres, workshop) = (Postgres::start(programs), Workshop::new());
        let mut client = postgres.client();
        client.step(
            "alter system set fsync = on; create table log (at int); select pg_reload_conf();",
        );
        client.tell("\\o /dev/null\ninsert into log values (1) \\watch 0.001");
        let copy = "import os
file = os.open(__file__ + '.copy', os.O_WRONLY | os.O_CREAT | os.O_DSYNC)
while True: os.pwrite(file, bytes(8 << 20), 0)";
        let _backup = script(&workshop, "backup.py", copy);
        let mut pty = screen(&[]);
        line_with(&mut pty, &["postgres waits for the disk", "backup.py writes"], || {});
        line_with(&mut pty, &["▸postgres, ", " workers"], || {});
    });
}

#[test]
fn a_flask_route_is_slow_because_of_redis() {
    if !Shop::is_installed() {
        return;
    }
    isolated_ahead(|| {
        let (mut shop, mut pty) = (Shop::start(), screen(&[]));
        let mut client = Client::to(&shop.port);
        line_with(&mut pty, &["gunicorn, 1 worker", "Python", &shop.port], || {});
        pty.send("/gu\r\r");
        line_with(&mut pty, &["GET /search", "/s"], || _ = client.get("/search"));
        shop.search_behind_keys(&mut client);
        line_with(&mut pty, &["GET /search took", "redis-server", "KEYS"], || {});
        pty.answers("\x1b", "Processes");
    });
}

#[test]
fn a_jvm_pauses_for_its_collector() {
    isolated_as_root(|| {
        let workshop = Workshop::new();
        let Some(mut java) = crate::toolchains::java(&workshop, "Bank") else { return };
        let mut server = Program::spawn(java.arg("6000000"));
        let (port, mut pty) = (server.line(), screen(&[]));
        line_with(&mut pty, &["Java", &port], || {});
        pty.send("/ja\r\r");
        line_with(&mut pty, &["a full garbage collection, "], || {
            crate::runtimes::get(&port, &["/tidy"])
        });
    });
}

#[test]
fn a_service_has_been_leaking() {
    isolated(|| {
        let leak = "import time
sessions = []
while True:
    sessions.append({'page': b'x' * 40_000})
    time.sleep(0.01)";
        let workshop = Workshop::new();
        let (_service, mut pty) = (script(&workshop, "service.py", leak), screen(&[]));
        line_with(&mut pty, &["service.py has grown steadily"], || {});
        line_with(&mut pty, &["▸python3 service.py", "↗"], || {});
        pty.send("\r");
        line_with(&mut pty, &["is held by `sessions` (service.py)"], || {});
    });
}

#[test]
fn a_cgroup_is_throttled_by_its_quota_and_a_plain_user_sees_that() {
    isolated_as_root(|| {
        let quotas = [
            ("/sys/fs/cgroup/cpu", "cpu.cfs_quota_us", "5000"),
            ("/sys/fs/cgroup", "cpu.max", "5000 100000"),
        ];
        let Some(group) = Cgroup::with(quotas) else {
            return skip("a cgroup of its own with the CPU controller");
        };
        let workshop = Workshop::new();
        let encoder = script(&workshop, "encode.py", "while True: pass");
        group.add(&encoder.pid);
        let (user, profmon) = (NOBODY.to_string(), as_user(NOBODY, PROFMON));
        let arguments = ["--reuid", &user, profmon.get_program().to_str().unwrap()];
        let mut pty = Pty::spawn(command("setpriv", &arguments), 120, 24);
        line_with(&mut pty, &["encode.py is throttled", "may use only 5% of a CPU"], || {});
        pty.shows("not root");
    });
}

#[test]
fn a_program_with_the_probe_has_missed_a_deadline() {
    isolated(|| {
        let rover = Program::start("rover", &[]);
        let mut pty = screen(&[]);
        line_with(&mut pty, &["rover: ", "control", "late"], || {});
        line_with(&mut pty, &["▸◆ rover", &rover.pid], || {});
        pty.answers("\r", &format!("rover {}", rover.pid));
        pty.answers("\r", "load_map");
        rustix::process::kill_process(
            rustix::process::Pid::from_child(&rover.child),
            rustix::process::Signal::KILL,
        )
        .unwrap();
        line_with(&mut screen(&["attach"]), &["rover was killed or crashed"], || {});
    });
}

#[test]
fn without_a_terminal_it_prints_its_usage() {
    let output = profmon(&[]).output_in_time();
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stderr).contains("Usage: profmon"));
}

#[test]
fn the_demo_of_a_server_leads_through_a_lock_into_its_backend() {
    isolated_ahead(|| {
        let mut pty = screen(&["demo", "server"]);
        line_with(&mut pty, &["▸ ▲ GET /search took", "stock", "count_all_stock"], || {});
        pty.answers("\r", "refresher");
        pty.send("q");
        assert_eq!(pty.exit_status(), 0);
        assert_eq!(profmon_proc::task::children(1), [0_u32; 0]);
    });
}
