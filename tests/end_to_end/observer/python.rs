//! The stalls of a `CPython` process are named by their Python functions and lines.

use super::session::{Recorded, Session, functions};
use crate::command::output_of;
use crate::compiler::Workshop;
use crate::isolation::skip;
use crate::program::Program;
use crate::pythons::{SYSTEM_PYTHON, interpreters};
use profmon_update::EvidenceKind::{Memory, Perf};
use std::collections::BTreeMap;
use std::process::Command;

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/python/stalls.py");

/// Records one slow tick for each of the script's functions, and returns their numbers.
fn record<const COUNT: usize>(
    python: &str,
    workshop: &Workshop,
    stalls: [&str; COUNT],
) -> Option<(Recorded, [u64; COUNT])> {
    workshop.sdk(&["--libs"]);
    let library = workshop.path("sdk/lib/libprofmon.so");
    let mut program = Program::spawn(Command::new(python).args([SCRIPT, &library]));
    program.line();
    let session = Session::start(&program, workshop);
    let numbers = stalls.map(|stall| program.step(stall).parse().unwrap());
    let recorded = session.finish();
    if !recorded.has(Memory) || !recorded.has(Perf) {
        skip("perf events, and the right to read another process's memory");
        return None;
    }
    Some((recorded, numbers))
}

/// The place of the line that ends with this comment.
fn marked(comment: &str) -> String {
    let source = std::fs::read_to_string(SCRIPT).unwrap();
    let index = source.lines().position(|line| line.ends_with(&format!("# {comment}")));
    format!("{SCRIPT}:{}", index.unwrap() + 1)
}

#[test]
fn blocked_and_running_threads_show_their_function_and_line() {
    for python in interpreters() {
        let (workshop, stalls) = (Workshop::new(), ["sleep", "compute", "compress", "coroutine"]);
        let Some((recorded, numbers)) = record(&python, &workshop, stalls) else { return };
        for (number, function) in numbers.into_iter().zip(["sleep", "compute", "compress", "größe"])
        {
            // One line has many stacks, which differ in their native frames.
            let mut by_line = BTreeMap::new();
            for portion in &recorded.tick(number).1.observed.as_ref().unwrap().portions {
                let stack = portion.stack.map(|id| recorded.model.stack(id)).unwrap_or_default();
                let own = stack.iter().position(|step| step.function().raw() == function);
                let Some(outwards) = own.map(|own| &stack[own..]) else { continue };
                assert!(outwards.iter().any(|step| step.function().raw() == "loop"), "{python}");
                // A line may be unknown, but the one with the most time has to be right.
                if outwards[0].frame.unwrap().line.is_none() {
                    continue;
                }
                *by_line.entry(outwards[0].place().unwrap()).or_insert(0) += portion.duration_ns.0;
            }
            let longest =
                by_line.iter().max_by_key(|(_, ns)| **ns).map(|(line, _)| line.to_string());
            assert_eq!(longest, Some(marked(function)), "{python}: {by_line:?}");
        }
        // Native frames are on both sides of Python's.
        let (_, tick) = recorded.tick(numbers[0]);
        let stacks = recorded.model.stacks.stacks.keys().map(|id| recorded.model.stack(*id));
        let is_in_zlib = |steps: &Vec<profmon_model::Step<'_>>| {
            let own = steps.iter().position(|step| step.function().raw() == "compress");
            own.is_some_and(|own| {
                steps[..own].iter().any(|step| step.module.file_name().starts_with("libz"))
                    && steps[own..].iter().any(|step| step.module.file_name().starts_with("libc."))
            })
        };
        assert!(tick.observed.is_some() && { stacks }.any(|steps| is_in_zlib(&steps)), "{python}");
        let text = output_of(&["report", &recorded.path]);
        assert!(text.contains(" (stalls.py:"), "{python}: {text}");
    }
}

#[test]
fn frames_that_change_while_they_are_read_never_give_a_call_that_was_not_made() {
    for python in interpreters() {
        let workshop = Workshop::new();
        let Some((recorded, [number])) = record(&python, &workshop, ["churn"]) else { return };
        assert!(recorded.share_of(number, "churn") > 0.3, "{python}");
        for id in recorded.model.stacks.stacks.keys() {
            let steps = recorded.model.stack(*id);
            for pair in steps.windows(2) {
                let [callee, caller] = [0, 1].map(|index| pair[index].function().to_string());
                let expected = match callee.as_str() {
                    "left" | "right" => "churn",
                    "left_leaf" => "left",
                    "right_leaf" => "right",
                    _ => continue,
                };
                assert_eq!(caller, expected, "{python}: the caller of {callee}");
            }
        }
    }
}

#[test]
fn an_unknown_version_gives_native_frames_and_says_so() {
    let (workshop, mut bytes) = (Workshop::new(), std::fs::read(SYSTEM_PYTHON).unwrap());
    let elf = elf::ElfBytes::<elf::endian::AnyEndian>::minimal_parse(&bytes).unwrap();
    let (symbols, names) = elf.dynamic_symbol_table().unwrap().unwrap();
    let version = symbols.iter().find(|it| names.get(it.st_name as usize).unwrap() == "Py_Version");
    let Some(version) = version.filter(|symbol| !symbol.is_undefined()) else {
        return skip("a /usr/bin/python3 of 3.11 or later that has the interpreter linked in");
    };
    let section = elf.section_headers().unwrap().get(version.st_shndx.into()).unwrap();
    // The third byte is the minor version.
    bytes[(version.st_value - section.sh_addr + section.sh_offset) as usize + 2] = 99;
    let future = workshop.path("python3");
    std::fs::write(workshop.path("patched"), bytes).unwrap();
    // A file that this process has just written could still be open in another test's fork.
    crate::isolation::run(&format!("install {} {future}", workshop.path("patched")));

    let Some((recorded, [number])) = record(&future, &workshop, ["sleep"]) else { return };
    let cause = recorded.cause(number);
    assert!(functions(&cause).contains(&"_PyEval_EvalFrameDefault"), "{cause:#}");
    let text = output_of(&["report", &recorded.path]);
    assert!(text.contains("This Python 3.99 shows native frames only."), "{text}");
}
