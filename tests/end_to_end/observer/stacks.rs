//! Stacks have the frames that are sure, and never an invented one.

use super::session::{Session, functions, play, scenes};
use crate::compiler::Workshop;
use crate::isolation::skip;

const OWN: [&str; 12] = [
    "nap",
    "descend",
    "handler",
    "raiser",
    "with_alloca",
    "spawn",
    "coroutine",
    "switch_stacks",
    "run_generated_code",
    "read_the_clock",
    "play",
    "main",
];

#[test]
fn an_awkward_stack_is_whole_or_is_marked_as_cut() {
    if !cfg!(target_arch = "x86_64") {
        return skip("x86-64, where a blocked thread's return address is on its stack");
    }
    let expected: [(&str, &[&str], bool); 6] = [
        ("deep", &["nap", "descend"], true),
        ("signal", &["nap", "handler", "raiser", "play", "main"], false),
        ("alloca", &["with_alloca", "play", "main"], false),
        ("vfork", &["spawn", "play", "main"], false),
        ("coroutine", &["nap", "coroutine"], true),
        ("generated", &["nap"], true),
    ];
    let workshop = Workshop::new();
    let mut program = scenes(&workshop, &[]);
    let session = Session::start(&program, &workshop);
    let numbers = expected.map(|(scene, ..)| play(&mut program, scene));
    let in_vdso = play(&mut program, "vdso");
    let recorded = session.finish();
    if !recorded.is_complete() {
        return;
    }
    for ((scene, own, is_cut), number) in expected.into_iter().zip(numbers) {
        let cause = recorded.cause(number);
        let mut found = functions(&cause);
        found.retain(|name| OWN.contains(name));
        found.dedup();
        // `vfork` keeps its return address in a register, which `/proc` does not show.
        let is_honest = scene == "vfork" && found.is_empty() && cause["stack_is_cut"] == true;
        assert!(is_honest || found == own && cause["stack_is_cut"] == is_cut, "{scene}: {cause:#}");
    }
    assert!(
        recorded.share_of(in_vdso, "read_the_clock") > 0.9
            && recorded.share_of(in_vdso, "main") > 0.9
    );
}

#[test]
fn a_library_at_the_addresses_of_an_unloaded_one_has_its_own_names() {
    let workshop = Workshop::new();
    let names = ["in_a", "in_b"];
    let libraries = names.map(|name| {
        let built = workshop.compile("spinner.c", &["-shared", "-fPIC", &format!("-DNAME={name}")]);
        std::fs::rename(built, workshop.path(name)).unwrap();
        workshop.path(name)
    });
    let mut program = scenes(&workshop, &libraries);
    let session = Session::start(&program, &workshop);
    let numbers = ["library_a", "library_b"].repeat(2).into_iter().map(|it| play(&mut program, it));
    let numbers: Vec<u64> = numbers.collect();
    let recorded = session.finish();
    if recorded.is_complete() {
        for (turn, number) in numbers.into_iter().enumerate() {
            let [own, other] = [turn, turn + 1].map(|it| recorded.share_of(number, names[it % 2]));
            assert!(own > 0.5 && other == 0.0, "turn {turn}: {own} and {other}");
        }
    }
}

#[test]
fn a_loop_in_step_with_the_sampling_still_gets_its_shares() {
    let workshop = Workshop::new();
    let mut program = scenes(&workshop, &[]);
    let session = Session::start(&program, &workshop);
    let number = play(&mut program, "in_step");
    let recorded = session.finish();
    if recorded.is_complete() {
        let share = recorded.share_of(number, "quarter");
        assert!((0.15..0.35).contains(&share), "{share}");
    }
}
