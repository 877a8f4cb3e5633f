//! One stall of every kind gets its kind, function and culprit, at each level of privilege.

use super::session::{Session, compile};
use crate::command::{PROFMON, report};
use crate::compiler::Workshop;
use crate::isolation::{as_user, isolated_as_root, isolated_with_users, skip};
use crate::planted::{STALLS, Score, score};
use crate::program::Program;
use crate::turns::{alone, one_at_a_time};
use profmon_update::EvidenceKind::{self, Bpf, KernelPerf, Memory, Perf};
use std::fmt::Write;
use std::os::unix::fs::PermissionsExt;

const USER: u32 = 1000;
/// The observer gets a CPU in this time on any machine. The benchmark scores far shorter stalls.
const STALL_MICROS: &str = "150000";

/// `usual_micros` is the length of the other ticks, and `flag` is for the compiler.
fn check(user: u32, refused: &[EvidenceKind], usual_micros: &str, flag: &str) {
    // Root can put this test ahead of the others.
    let _ = rustix::process::setpriority_process(None, -15);
    let (workshop, folder) = (Workshop::new(), tempfile::tempdir_in("/var/tmp").unwrap());
    std::fs::set_permissions(&folder, PermissionsExt::from_mode(0o777)).unwrap();
    let mut program = as_user(user, compile(&workshop, "planted.c", &[flag]));
    let mut program = Program::spawn(program.args([usual_micros, STALL_MICROS]).arg(folder.path()));
    program.line();
    let calls = refused.iter().map(|kind| format!("{kind:?}").to_lowercase());
    let mut profmon = as_user(user, workshop.compile("refuse.c", &[""; 0]));
    profmon.arg(calls.collect::<Vec<_>>().join(",")).arg(as_user(user, PROFMON).get_program());
    let path = folder.path().join("planted.pmon");
    let mut session = Session::start_with(profmon, &program, path.to_str().unwrap());
    let mut planted = Vec::new();
    for (turn, (kind, ..)) in STALLS.iter().enumerate() {
        let order = format!("{kind} {}", turn % 5);
        let number = program.step(&order).parse::<u64>();
        let number = number.unwrap_or_else(|_| panic!("the machine disturbed every `{order}`"));
        writeln!(session.capture.planted, "{number} {order}").unwrap();
        planted.push((number, order));
    }

    let recorded = session.finish();
    let needed =
        [Memory, Perf].into_iter().chain([KernelPerf, Bpf].into_iter().filter(|_| user == 0));
    if !{ needed }.all(|kind| recorded.has(kind) || refused.contains(&kind)) {
        return skip("perf_event_paranoid at 2 or less, and no seccomp filter");
    }
    for (number, order) in planted {
        let (lane, tick) = recorded.tick(number);
        let (score, sentence) = score(&order, lane, tick, &recorded.model);
        assert_eq!(score, Score::Right, "{order}: {sentence}\n{tick:?}");
    }
    let findings = report(&recorded.path)["findings"].to_string();
    let is_missed = refused.iter().any(|kind| *kind != Bpf);
    assert_eq!(findings.matches("To get them: ").count(), usize::from(is_missed), "{findings}");
    let notes = report(&recorded.path)["observer_notes"].to_string();
    assert_eq!(
        notes.matches("Who ends a wait").count(),
        usize::from(!recorded.has(Bpf)),
        "{notes}"
    );
}

const WITH_FRAME_POINTERS: &str = "-fno-omit-frame-pointer";
const WITHOUT_FRAME_POINTERS: &str = "-fomit-frame-pointer";

#[test]
fn every_cause_as_root() {
    one_at_a_time(|| isolated_as_root(|| check(0, &[], "50", WITHOUT_FRAME_POINTERS)));
}

#[test]
fn every_cause_as_root_without_bpf() {
    one_at_a_time(|| isolated_as_root(|| check(0, &[Bpf], "50", WITHOUT_FRAME_POINTERS)));
}

#[test]
fn every_cause_as_an_ordinary_user() {
    alone(|| isolated_with_users(|| check(USER, &[], "5000", WITH_FRAME_POINTERS)));
}

#[test]
fn every_cause_without_perf_events() {
    alone(|| isolated_with_users(|| check(USER, &[Perf], "50", WITH_FRAME_POINTERS)));
}

#[test]
fn every_cause_without_the_targets_memory() {
    alone(|| isolated_with_users(|| check(USER, &[Memory], "50", WITHOUT_FRAME_POINTERS)));
}

#[test]
fn every_cause_without_either() {
    let refused = [Perf, Memory];
    alone(|| isolated_with_users(|| check(USER, &refused, "5000", WITHOUT_FRAME_POINTERS)));
}
