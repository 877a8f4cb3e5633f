//! Stalls of every kind, planted in random functions, get their kind, function and culprit.

use super::session::{Session, compile, functions};
use crate::command::{PROFMON, report};
use crate::compiler::Workshop;
use crate::isolation::{as_user, isolated_as_root, isolated_with_users, skip};
use crate::program::Program;
use profmon::update::EvidenceKind::{self, KernelPerf, Memory, Perf};
use serde_json::Value;
use std::os::unix::fs::PermissionsExt;
use std::sync::Mutex;

const USER: u32 = 1000;

/// What is planted, its `kind` and `detail`, the thread that is behind it, and a part of what it is on.
type Stall = (&'static str, &'static str, Option<&'static str>, Option<&'static str>, &'static str);

#[rustfmt::skip]
const STALLS: [Stall; 14] = [
    ("work",         "work",      None,                None,           ""),
    ("minor_faults", "faults",    None,                None,           ""),
    ("sleep",        "blocked",   Some("sleep"),       None,           ""),
    ("mutex",        "blocked",   Some("lock"),        Some("helper"), "tiles"),
    ("rwlock",       "blocked",   Some("lock"),        Some("helper"), "index_lock"),
    ("condition",    "blocked",   Some("condition"),   Some("helper"), "loaded"),
    ("disk",         "blocked",   Some("disk"),        None,           "/data"),
    ("socket",       "blocked",   Some("network"),     None,           "tcp 127.0.0.1:"),
    ("pipe",         "blocked",   Some("pipe"),        None,           "pipe:"),
    ("flock",        "blocked",   Some("lock"),        Some("other"),  "/lock"),
    ("child",        "blocked",   Some("child"),       Some("child"),  ""),
    ("major_fault",  "faults",    Some("disk"),        None,           ""),
    ("competition",  "preempted", Some("competition"), Some("helper"), ""),
    ("stop",         "preempted", Some("stopped"),     None,           ""),
];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Verdict {
    Right,
    /// Something that this level of privilege should give is missing, but nothing is wrong.
    Incomplete,
    Wrong,
    /// The machine preempted every attempt, and the cause says so.
    Disturbed,
}

fn judge(cause: &Value, stall: usize, place: u64, refused: &[EvidenceKind]) -> Verdict {
    let (planted, kind, detail, culprit, on) = STALLS[stall];
    let is_wait = detail.is_some() && kind != "preempted";
    // A fast disk answers a page fault sooner than `/proc` can be read, so its stack takes samples.
    let needs_samples = !is_wait || planted == "major_fault";
    let lacks = |evidence, is_needed: bool| is_needed && refused.contains(&evidence);
    let has_stack = kind != "preempted" && !lacks(Memory, is_wait) && !lacks(Perf, needs_samples);
    let stack = functions(cause);
    let named_place = stack.iter().find_map(|name| name.strip_prefix("place_"));
    let holder = &cause["wait"]["holder"];
    let named_culprit = holder["thread"].as_str().or(cause["competitors"][0]["name"].as_str());
    // Without the stack, a condition variable is a lock like any other.
    let is_vague = planted == "condition" && !has_stack && cause["detail"] == "lock";
    let is_detail =
        cause["detail"].as_str() == detail || is_vague || !is_wait && cause["detail"] == "kernel";
    if cause["kind"] != kind && cause["kind"] != "unknown"
        || !is_detail && !cause["detail"].is_null()
        || named_place.is_some_and(|named| named != place.to_string())
        || named_culprit.is_some_and(|named| Some(named) != culprit)
    {
        return Verdict::Wrong;
    }
    let has_holders_stack = !is_wait
        || culprit.is_none()
        || planted == "child"
        || functions(holder).contains(&"hold_up");
    let is_on_it = cause["wait"]["on"].as_str().unwrap_or_default().contains(on);
    let is_whole = !has_stack || named_place.is_some() && has_holders_stack && is_on_it;
    let has_culprit = named_culprit == culprit || is_wait && !has_stack;
    if cause["kind"] == kind && is_detail && is_whole && has_culprit {
        Verdict::Right
    } else {
        Verdict::Incomplete
    }
}

/// An observer without a CPU sees no brief wait, and a virtual machine can lose its CPUs at any
/// moment. So a run that misses the goal is repeated, up to this many runs.
const RUNS: usize = 4;

fn check(user: u32, refused: &[EvidenceKind]) {
    // Root can put this test ahead of the others.
    let _ = rustix::process::setpriority_process(None, -15);
    assert!((0..RUNS).any(|_| meets_the_goal(user, refused)));
}

/// Plants 100 stalls: half in a lane of 50 µs without frame pointers, half in one of 5 ms with them.
fn meets_the_goal(user: u32, refused: &[EvidenceKind]) -> bool {
    let (workshop, mut verdicts, mut dice) = (Workshop::new(), Vec::new(), 1_u64);
    let launcher = workshop.compile("refuse.c", &[""; 0]);
    let calls = refused.iter().map(|kind| if *kind == Perf { "perf" } else { "memory" });
    let calls = calls.collect::<Vec<_>>().join(",");
    let reachable_profmon = as_user(user, PROFMON).get_program().to_owned();
    for (micros, flag) in [("50", "-fomit-frame-pointer"), ("5000", "-fno-omit-frame-pointer")] {
        let folder = tempfile::tempdir_in("/var/tmp").unwrap();
        std::fs::set_permissions(&folder, PermissionsExt::from_mode(0o777)).unwrap();
        let path = format!("{}-{micros}", workshop.path("planted"));
        std::fs::rename(compile(&workshop, "planted.c", &[flag]), &path).unwrap();
        let mut program = Program::spawn(as_user(user, path).arg(micros).arg(folder.path()));
        program.line();
        let mut profmon = as_user(user, &launcher);
        profmon.arg(&calls).arg(&reachable_profmon);
        let session = Session::start_with(
            profmon,
            &program,
            folder.path().join("planted.pmon").to_str().unwrap(),
        );
        let plant = |turn: usize| {
            dice = dice.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            let (stall, place) = ((turn + verdicts.len()) % STALLS.len(), (dice >> 33) % 5);
            (stall, place, program.step(&format!("{} {place}", STALLS[stall].0)))
        };
        let planted: Vec<(usize, u64, String)> = (0..50).map(plant).collect();

        let recorded = session.finish();
        let needed = [Memory, Perf].into_iter().chain((user == 0).then_some(KernelPerf));
        if !{ needed }.all(|kind| recorded.has(kind) || refused.contains(&kind)) {
            skip("perf_event_paranoid at 2 or less, and no seccomp filter");
            return true;
        }
        for (stall, place, answer) in planted {
            let cause = recorded.cause(answer.trim_end_matches(" disturbed").parse().unwrap());
            // The scheduler says that a busy machine has added a stall of its own, so that is true too.
            let is_preempted = answer.ends_with(" disturbed") && cause["kind"] == "preempted";
            verdicts.push(if is_preempted {
                Verdict::Disturbed
            } else {
                judge(&cause, stall, place, refused)
            });
            if verdicts.last() != Some(&Verdict::Right) {
                println!(
                    "{:?}: {} in place_{place}: {} {:?}",
                    verdicts.last(),
                    STALLS[stall].0,
                    cause["sentence"],
                    functions(&cause)
                );
            }
        }
        let findings = report(&recorded.path)["findings"].to_string();
        assert_eq!(findings.matches("To get them: ").count(), refused.len().min(1), "{findings}");
    }
    let count = |verdict| verdicts.iter().filter(|it| **it == verdict).count();
    let [right, disturbed, wrong] = [Verdict::Right, Verdict::Disturbed, Verdict::Wrong].map(count);
    let summary = format!("{right} of 100 right, {disturbed} disturbed, {wrong} wrong");
    eprintln!("user {user}, refused {refused:?}: {summary}");
    right + disturbed >= 95 && wrong <= 1
}

/// Side by side, two runs would disturb each other.
fn one_at_a_time(test: impl FnOnce()) {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock();
    test();
}

#[test]
fn an_ordinary_user_gets_95_of_100_right_and_at_most_1_wrong() {
    one_at_a_time(|| isolated_with_users(|| check(USER, &[])));
}

#[test]
fn root_does_too() {
    one_at_a_time(|| isolated_as_root(|| check(0, &[])));
}

#[test]
fn without_perf_events_all_but_the_stacks_of_work_remain() {
    one_at_a_time(|| isolated_with_users(|| check(USER, &[Perf])));
}

#[test]
fn without_the_targets_memory_all_but_the_stacks_and_holders_of_waits_remain() {
    one_at_a_time(|| isolated_with_users(|| check(USER, &[Memory])));
}

#[test]
fn without_either_the_kinds_and_the_competitors_remain() {
    one_at_a_time(|| isolated_with_users(|| check(USER, &[Perf, Memory])));
}
