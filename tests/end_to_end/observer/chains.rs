//! With programs in the kernel, every kind of wait is followed to the thread that ended it.

use super::session::{Session, compile};
use crate::chains::{CHAINS, INTRODUCTION, score};
use crate::command::{output_of, profmon, wait_for};
use crate::compiler::Workshop;
use crate::deadline::InTime;
use crate::isolation::{isolated_as_root, skip};
use crate::planted::Score;
use crate::program::Program;
use crate::turns::one_at_a_time;
use profmon_model::describe_wait;
use profmon_update::EvidenceKind::Bpf;
use serde_json::Value;
use std::collections::BTreeSet;
use std::fmt::Write;
use std::process::Command;

/// Each arrow of a Chrome trace begins inside a hop, and ends inside the hop or the stall above it.
fn arrows(path: &str) -> usize {
    let trace: Value =
        serde_json::from_str(&output_of(&["export", path, "--format", "chrome"])).unwrap();
    let events = trace["traceEvents"].as_array().unwrap();
    let ends: Vec<&Value> = events.iter().filter(|it| it["cat"] == "wakeup").collect();
    for end in &ends {
        let holds_it = |slice: &&Value| {
            let (start, at) = (slice["ts"].as_f64().unwrap(), end["ts"].as_f64().unwrap());
            slice["tid"] == end["tid"]
                && (start..=start + slice["dur"].as_f64().unwrap_or(-1.0)).contains(&at)
        };
        let kind = &events.iter().find(holds_it).unwrap()["cat"];
        assert!(kind == "hop" || kind == "stall" && end["ph"] == "f", "{end}");
        assert_eq!(ends.iter().filter(|other| other["id"] == end["id"]).count(), 2);
    }
    ends.len() / 2
}

#[test]
fn every_chain_among_200_bystanders() {
    one_at_a_time(|| {
        isolated_as_root(|| {
            // Root can put this test ahead of the others.
            let _ = rustix::process::setpriority_process(None, -15);
            let (workshop, mut program) = (Workshop::new(), Program::start("chains", &["150000"]));
            let mut session = Session::start(&program, &workshop);
            program.step(INTRODUCTION);
            let path = workshop.path("observed.pmon");
            let report = wait_for("the first stall", || {
                let output = profmon(&["report", &path]).output_in_time().stdout;
                Some(String::from_utf8(output).unwrap()).filter(|it| it.contains("was late"))
            });
            let has_sockets = !report.contains("A chain of waits ends at a TCP socket");
            let mut planted = Vec::new();
            for (turn, (kind, ..)) in
                CHAINS.iter().enumerate().filter(|it| has_sockets || it.1.0 != "tcp")
            {
                let order = format!("{kind} {}", turn % 5);
                let number = program.step(&order).parse::<u64>();
                let number =
                    number.unwrap_or_else(|_| panic!("the machine disturbed every `{order}`"));
                writeln!(session.capture.planted, "{number} {order}").unwrap();
                planted.push((number, order));
            }
            let recorded = session.finish();
            if !recorded.has(Bpf) {
                return skip("programs in the kernel");
            }
            for (number, order) in &planted {
                let (lane, tick) = recorded.tick(*number);
                let (score, sentence) = score(order, lane, tick, &recorded.model);
                let notes: BTreeSet<_> = recorded.notes.iter().collect();
                assert_eq!(score, Score::Right, "{order}: {sentence}\n{tick:?}\n{notes:?}");
            }
            assert!(arrows(&path) > planted.len());
        });
    });
}

#[test]
fn a_wait_for_the_disk_names_the_process_that_kept_it_busy() {
    one_at_a_time(|| {
        isolated_as_root(|| {
            let (workshop, folder) = (Workshop::new(), tempfile::tempdir_in("/var/tmp").unwrap());
            let mut command = Command::new(compile(&workshop, "planted.c", &[]));
            let mut program = Program::spawn(command.args(["50", "300000"]).arg(folder.path()));
            program.line();
            let (session, backup) =
                (Session::start(&program, &workshop), folder.path().join("backup"));
            let again = r#"while dd if=/dev/zero of="$0" bs=32M count=8 oflag=direct,dsync conv=notrunc status=none; do :; done"#;
            let _copy = Program::spawn(Command::new("sh").args(["-c", again]).arg(&backup));
            wait_for("the copy", || (backup.metadata().ok()?.len() > 0).then_some(()));
            let number = program.step("disk 0").parse().unwrap();
            let recorded = session.finish();
            if !recorded.has(Bpf) {
                return skip("programs in the kernel");
            }
            let portions = &recorded.tick(number).1.observed.as_ref().unwrap().portions;
            let longest_wait = portions.iter().find(|it| it.wait.is_some()).unwrap();
            let words = describe_wait(longest_wait, &recorded.model);
            assert!(
                words.contains("\"dd\" (") && words.ends_with("kept that disk busy"),
                "{words}"
            );
        });
    });
}
