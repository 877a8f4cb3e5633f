//! The folder: what is safe in it, and what the other commands make of it.

use super::site::{Site, signal, stop};
use crate::command::{error_of, named, number, output_of, profmon, report, table, wait_for};
use crate::deadline::InTime;
use crate::isolation::{isolated, run};
use profmon::recording::Recording;
use rustix::process::Signal;
use serde_json::Value;
use std::fs;
use std::time::Duration;

#[test]
fn a_hundred_kills_leave_every_incident_whole() {
    let site = Site::new();
    let (control, mut seed) = (site.start("loop"), 1_u64);
    for _ in 0..100 {
        let mut watch = site.watch(&["loop"], &["--after", "0", "--no-observe"]);
        signal(&watch, Signal::USR1);
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        // The time of the kill is the test's input. The incident is written after about half a second.
        std::thread::sleep(Duration::from_millis(
            if seed >> 62 == 0 { 490 } else { 0 } + (seed >> 33) % 40,
        ));
        watch.kill();
    }
    let mut watch = site.watch(&["loop"], &["--after", "0"]);
    signal(&watch, Signal::USR1);
    watch.line();
    site.wait_for_history_of(&control);
    stop(watch);
    for file in fs::read_dir(format!("{}/incidents", site.folder)).unwrap() {
        let path = file.unwrap().path();
        assert_eq!(Recording::open(&path).unwrap().damaged_parts(), 0);
        let findings = report(path.to_str().unwrap())["findings"].to_string();
        assert!(!findings.contains("not closed"), "{path:?}: {findings}");
    }
    assert_eq!(
        site.report(&[]).unwrap()["incidents"].as_array().unwrap().len(),
        site.incidents().len()
    );
}

#[test]
fn only_its_own_files_are_removed_and_a_second_watch_is_refused() {
    let site = Site::new();
    let _control = site.start("loop");
    let mut watch = site.watch(&["loop"], &["--after", "0", "--keep", "1MB"]);
    assert!(
        error_of(&["watch", "other", "--dir", &site.folder])
            .contains("another `profmon watch` uses")
    );
    let mut by_hand = || {
        signal(&watch, Signal::USR1);
        watch.line()
    };
    by_hand();
    let first = site.incidents().remove(0).path;
    let own = ["incidents/2001-01-01T000000.000Z-kept.pmon", "history/0.pmon", "notes.txt"];
    let own = own.map(|name| format!("{}/{name}", site.folder));
    let own_bytes: u64 = own.iter().map(|path| fs::copy(&first, path).unwrap()).sum();
    let mut written = 0;
    while written < 1_500_000 {
        written += fs::metadata(by_hand().rsplit(' ').next().unwrap()).unwrap().len();
        assert!(site.bytes() - own_bytes <= 1_000_000);
    }
    assert!(!first.exists() && own.iter().all(|path| fs::metadata(path).is_ok()));
    stop(watch);
}

#[test]
fn it_goes_on_when_a_full_disk_has_room_again() {
    isolated(|| {
        let site = Site::new();
        let folder = &site.folder;
        run(&format!("mkdir {folder} && mount -t tmpfs -o size=4m tmpfs {folder}"));
        let control = site.start("loop");
        let mut watch = site.watch(&["loop"], &["--after", "0"]);
        site.wait_for_history_of(&control);
        run(&format!("cat /dev/zero > {folder}/filler 2>/dev/null; true"));
        signal(&watch, Signal::USR1);
        site.wait_for_message("No space left");
        assert!(site.incidents().is_empty());
        fs::remove_file(format!("{folder}/filler")).unwrap();
        assert!(watch.line().contains("manual"));
        let restarted = site.start("loop");
        site.wait_for_history_of(&restarted);
        stop(watch);
        assert_eq!(site.report(&[]).unwrap()["dropped"]["damaged_blocks"], Value::Null);
        run(&format!("umount {folder}"));
    });
}

#[test]
fn the_commands_read_a_folder_across_a_restart_while_the_watch_writes() {
    let site = Site::new();
    let folder = site.folder.as_str();
    let mut watch = site.watch(&["loop"], &["--before", "3s", "--after", "2s"]);
    let (first, mut holder) = (site.start("loop"), site.start("holder"));
    site.wait_for_history_of(&first);
    holder.step("hold");
    watch.line();
    signal(&first, Signal::TERM);
    let second = site.start("loop");
    site.wait_for_history_of(&second);

    let check = |more: &[&str]| {
        let output = profmon(&["check", folder, "-b", "tick.control.max<800ms", "--json"])
            .args(more)
            .output_in_time();
        (
            output.status.code(),
            serde_json::from_slice::<Value>(&output.stdout).unwrap()["budgets"].take(),
        )
    };
    let (status, budgets) = check(&[]);
    assert_eq!(
        (status, budgets[0]["pid"].to_string(), &budgets[1]["passed"]),
        (Some(1), first.pid.clone(), &true.into())
    );
    assert_eq!(check(&["--pid", &second.pid]).0, Some(0));
    assert_eq!(check(&["--from", "-1s"]).0, Some(0));

    let diff =
        output_of(&["diff", folder, folder, "--pid", &first.pid, "--pid", &second.pid, "--json"]);
    assert_eq!(serde_json::from_str::<Value>(&diff).unwrap()["b"]["pid"].to_string(), second.pid);
    let rows = table(folder, &[]);
    assert!([&first, &second].iter().all(|it| rows.iter().any(|row| row["pid"] == it.pid)));

    // A range inside an incident has every tick, and so has the recording that is cut from it.
    let incident = site.incidents().remove(0).incident;
    let [from, to] = [-1, 2].map(|seconds| {
        (incident.time().timestamp() + jiff::SignedDuration::from_secs(seconds)).to_string()
    });
    let cut = site.workshop.path("cut.pmon");
    output_of(&["export", folder, "--format", "pmon", "--from", &from, "--to", &to, "-o", &cut]);
    let ticks: Vec<u64> = table(&cut, &[])
        .iter()
        .filter(|row| row["kind"] == "tick")
        .map(|row| row["tick"].parse().unwrap())
        .collect();
    assert!(ticks.len() > 20 && ticks.windows(2).all(|pair| pair[1] == pair[0] + 1), "{ticks:?}");
    assert_eq!(report(&cut)["incidents"][0]["sentence"], incident.sentence.raw());

    // The totals of the coarse history are exact.
    let mut second = second;
    second.kill();
    let counted = number(&named(&second.report()["ticks"], "control")["count"]);
    let ended = wait_for("the end", || {
        site.report(&["--pid", &second.pid]).filter(|it| it["process"]["state"] == "died")
    });
    assert_eq!(number(&named(&ended["ticks"], "control")["count"]), counted);
    stop(watch);
}
