//! What triggers an incident, and what is said of it.

use super::site::{Site, signal, stop};
use crate::cgroup::Cgroup;
use crate::command::{PROFMON, error_of, named, output_of, profmon, report, wait_for};
use crate::deadline::InTime;
use crate::isolation::skip;
use crate::program::{Program, segments_of};
use crate::pty::Pty;
use rustix::net::netlink::{self, SocketAddrNetlink};
use rustix::net::{AddressFamily, SocketType};
use rustix::process::Signal;
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

const QUICK: [&str; 4] = ["--before", "3s", "--after", "2s"];

#[track_caller]
fn has(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "{parts:?} in {text}");
}

fn kernel_tells_of_exits() -> bool {
    let (family, protocol) = (AddressFamily::NETLINK, Some(netlink::CONNECTOR));
    let socket = rustix::net::socket(family, SocketType::DGRAM, protocol).unwrap();
    let tells = std::fs::read_link("/proc/self/ns/pid").unwrap().as_os_str() == "pid:[4026531836]"
        && rustix::net::bind(&socket, &SocketAddrNetlink::new(0, libc::CN_IDX_PROC)).is_ok();
    if !tells {
        skip("the machine's own pid namespace, and the right to hear of each exec and exit");
    }
    tells
}

#[test]
fn each_event_of_a_night_is_one_incident_with_its_sentence() {
    let limits = [
        ("/sys/fs/cgroup/memory", "memory.limit_in_bytes", "128M"),
        ("/sys/fs/cgroup", "memory.max", "128M"),
    ];
    let Some(group) = Cgroup::with(limits) else {
        return skip("a cgroup with the memory controller");
    };
    let site = Site::new();
    let mut watch = site.watch(&["loop", "holder", "leaker"], &QUICK);
    let (control, mut holder, mut leaker) =
        (site.start("loop"), site.start("holder"), site.start("leaker"));
    group.add(&leaker.pid);
    for program in [&control, &holder, &leaker] {
        site.wait_for_history_of(program);
    }

    holder.step("hold");
    has(
        &watch.line(),
        &[" late: ", &control.pid, "control on", "$(reboot)", "file lock", &holder.pid],
    );
    holder.kill();
    has(&watch.line(), &[" death: ", &holder.pid, "killed by SIGKILL"]);
    let restarted = site.start("holder");
    // The watch has to find the new cgroup by itself.
    leaker.step("119");
    has(&watch.line(), &[" memory: ", &leaker.pid, "of 128 MiB", "fill_cache"]);
    leaker.tell("100");
    has(&watch.line(), &[" death: ", &leaker.pid, "killed by the OOM killer", "fill_cache"]);
    site.wait_for_history_of(&restarted);
    stop(watch);

    let night = site.report(&[]).unwrap();
    let triggers: Vec<_> =
        night["incidents"].as_array().unwrap().iter().map(|it| it["trigger"].clone()).collect();
    assert_eq!(triggers, ["death", "death", "memory", "late"]);
    assert_eq!(
        (night["processes"].as_array().unwrap().len(), &night["process"]["oom_killed"]),
        (4, &true.into())
    );
    // An incident is a whole recording of every process.
    let late = night["incidents"][3]["file"].as_str().unwrap();
    assert_eq!(
        named(&report(late)["ticks"], "control")["slowest"][0]["cause"]["wait"]["holder"]["pid"]
            .to_string(),
        holder.pid
    );
    has(&output_of(&["report", late, "--pid", &leaker.pid]), &["running"]);

    let mut screen = Pty::profmon(&["replay", &site.folder]);
    screen.shows("4 incidents");
    has(&screen.answers("jjj\r", "Ticks › control"), &["file lock"]);
    screen.answers("a", &format!("{} {}", site.name("leaker"), leaker.pid));
    screen.shows("! control");
    screen.answers("1\x1b", "4 incidents");
}

#[test]
fn a_stop_is_one_incident_and_a_clean_end_is_none() {
    let site = Site::new();
    let (control, mut holder) = (site.start("loop"), site.start("holder"));
    let mut watch = site.watch(&["loop", "holder"], &["--after", "1s"]);
    signal(&control, Signal::STOP);
    has(&watch.line(), &[" hang: ", "stopped"]);
    signal(&control, Signal::CONT);
    assert!(holder.finish().success());
    signal(&control, Signal::TERM);
    wait_for("both ends", || {
        let runs = site.report(&[])?["processes"].take();
        runs.as_array()?.iter().all(|it| it["state"] != "running").then_some(())
    });
    stop(watch);
    assert_eq!(site.incidents().len(), 1, "{:#?}", site.incidents());
}

#[test]
fn a_rule_replaces_the_usual_triggers_and_a_signal_still_works() {
    let site = Site::new();
    let (control, mut holder) = (site.start("loop"), site.start("holder"));
    let rules =
        ["--trigger", "tick.control.max<800ms", "--trigger", "tick.contrl.max<1s", "--after", "0"];
    let mut watch = site.watch(&["loop"], &rules);
    site.wait_for_message("did you mean `control`");
    holder.step("hold");
    has(&watch.line(), &[" rule: ", &control.pid, "`tick.control.max<800ms` is broken"]);
    signal(&watch, Signal::USR1);
    has(&watch.line(), &[" manual: "]);
    stop(watch);
    assert_eq!(site.incidents().len(), 2);
}

#[test]
fn the_program_of_exec_gets_text_and_holds_nothing_up_and_metrics_count_causes() {
    let site = Site::new();
    let (hook, told) = (site.workshop.path("hook"), site.workshop.path("told"));
    // It goes on for as long as the watch does.
    let script = format!(
        "#!/bin/sh\nprintf '%s\\n' \"$@\" >> {told}\nwhile kill -0 $PPID; do sleep 0.1; done 2>/dev/null\n"
    );
    std::fs::write(&hook, script).unwrap();
    std::fs::set_permissions(&hook, PermissionsExt::from_mode(0o755)).unwrap();
    let (mut control, mut holder) = (site.start("loop"), site.start("holder"));
    let mut watch =
        site.watch(&["loop"], &[&QUICK[..], &["--exec", &hook, "--listen", "0"]].concat());
    site.wait_for_history_of(&control);
    holder.step("hold");
    watch.line();
    control.kill();
    watch.line();
    let told = wait_for("both runs", || {
        std::fs::read_to_string(&told).ok().filter(|it| it.lines().count() == 4)
    });
    for filed in site.incidents() {
        has(
            &told,
            &[&format!("{}\n{}\n", filed.path.display(), filed.incident.sentence), "$(reboot)"],
        );
    }
    let log = site.wait_for_message("http://");
    let address = log.split_once("http://").unwrap().1.split_once('/').unwrap().0;
    let (mut client, mut page) = (std::net::TcpStream::connect(address).unwrap(), String::new());
    client.write_all(b"GET /metrics HTTP/1.1\r\nHost: here\r\n\r\n").unwrap();
    client.read_to_string(&mut page).unwrap();
    let series = format!(
        "profmon_incidents_total{{trigger=\"death\",cause=\"SIGKILL\",process=\"{}\"}} 1",
        site.name("loop")
    );
    has(&page, &[&series, "trigger=\"late\""]);
    stop(watch);
}

#[test]
fn processes_that_crash_at_once_are_seen_with_their_name_and_their_signal() {
    if !kernel_tells_of_exits() {
        return;
    }
    let site = Site::new();
    let watch = site.watch(&["crash"], &["--before", "1s", "--after", "0.3"]);
    wait_for("a storm", || {
        Program::spawn(&mut site.command("crash")).finish();
        site.incidents().iter().any(|it| it.incident.count > 100).then_some(())
    });
    stop(watch);
    for filed in site.incidents() {
        has(filed.incident.sentence.raw(), &[&site.name("crash"), "killed by SIGSEGV"]);
    }
}

#[test]
fn a_forked_child_that_leaves_a_segment_is_a_death_only_if_it_crashed() {
    if !kernel_tells_of_exits() {
        return;
    }
    let site = Site::new();
    let mut parent = site.start("forks");
    let mut watch = site.watch(&["forks"], &["--after", "2s"]);
    let children = ["0", "1"].map(|aborts| (parent.step(aborts), parent.line()).0);
    has(&watch.line(), &[&format!("{}: It was killed by SIGABRT", children[1])]);
    stop(watch);
    assert_eq!(site.incidents().len(), 1, "{:#?}", site.incidents());
    for segment in children.iter().flat_map(|pid| segments_of(pid)) {
        let _ = std::fs::remove_file(segment);
    }
}

#[test]
fn children_are_followed_and_their_exit_status_is_no_incident() {
    let site = Site::new();
    let parent = site.workshop.path(&site.name("sh"));
    std::fs::copy("/bin/sh", &parent).unwrap();
    let mut watch = site.watch(&["sh"], &["--after", "0"]);
    let script = "sh -c 'echo $$; read x; exit 1'; sh -c 'echo $$; read x; kill -ABRT $$'; read x";
    let mut shell = Program::spawn(Command::new(parent).args(["-c", script]));
    let follow = |shell: &mut Program| {
        let child = shell.line();
        wait_for("the child", || site.report(&["--pid", &child]));
        shell.tell("go");
        child
    };
    let (_, second) = (follow(&mut shell), follow(&mut shell));
    has(&watch.line(), &[&format!("sh {second}: It was killed by SIGABRT")]);
    stop(watch);
    assert_eq!(site.incidents().len(), 1);
}

#[test]
fn the_systemd_unit_is_valid_and_its_capabilities_give_all_evidence() {
    if !rustix::process::geteuid().is_root() || which::which("systemd-analyze").is_err() {
        return skip("root and systemd-analyze");
    }
    let (site, unit) = (Site::new(), include_str!("../../../packaging/profmon-watch.service"));
    let copy = site.workshop.path("profmon-watch.service");
    std::fs::write(&copy, unit.replace("ExecStart=profmon", &format!("ExecStart={PROFMON}")))
        .unwrap();
    let verified =
        Command::new("systemd-analyze").args(["verify", "--man=no", &copy]).output_in_time();
    assert!(
        verified.status.success() && !String::from_utf8_lossy(&verified.stderr).contains("profmon"),
        "{verified:?}"
    );

    let granted = unit.lines().find_map(|line| line.strip_prefix("AmbientCapabilities=")).unwrap();
    // No kernel here asks for these two, but Debian's and those before Linux 6.6 do.
    has(granted, &["CAP_SYS_ADMIN", "CAP_NET_ADMIN"]);
    has(unit, &[&format!("CapabilityBoundingSet={granted}\n")]);
    let granted = granted.replace("CAP_", "+").replace(' ', ",").to_lowercase();
    std::fs::create_dir(&site.folder).unwrap();
    std::os::unix::fs::chown(&site.folder, Some(65534), None).unwrap();
    let mut service = Command::new("setpriv");
    service.args(["--reuid=65534", "--regid=65534", "--clear-groups", "--no-new-privs"]);
    service.args(["--inh-caps", &granted, "--ambient-caps", &granted, PROFMON]);
    let (control, mut holder) = (site.start("loop"), site.start("holder"));
    let mut watch = site.watch_with(service, &["loop"], &QUICK);
    site.wait_for_history_of(&control);
    holder.step("hold");
    has(&watch.line(), &["append_to_journal", &holder.pid]);
    stop(watch);
    let evidence = site.report(&[]).unwrap()["evidence"].take();
    assert_eq!(
        evidence.as_array().unwrap().iter().filter(|it| it["available"] == true).count(),
        7,
        "{evidence:#}"
    );
}

#[test]
fn what_is_typed_wrongly_is_refused_with_its_remedy() {
    let folder = tempfile::tempdir().unwrap();
    let refusal = |more: &[&str]| {
        error_of(&[&["watch", "--dir", folder.path().to_str().unwrap()], more].concat())
    };
    has(&refusal(&["4711"]), &["give the process's name"]);
    has(&refusal(&["rover", "--keep", "5"]), &["at least 1MB"]);
    has(&refusal(&["rover", "--trigger", "crash"]), &["deadlock, death, memory"]);
    has(&refusal(&["rover", "--exec", "logger -t x"]), &["put those in a script"]);
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 0);
    let output = profmon(&["watch", "rover", "--dir", "/proc/box"]).output_in_time();
    has(&String::from_utf8_lossy(&output.stderr), &["choose another --dir"]);
}
