//! The exports `folded` and `pprof`.

use crate::command::{error_of, output_of, profmon};
use crate::deadline::InTime;
use crate::program::Program;
use crate::sites::{known_amounts, through};
use std::io::Read;

#[test]
fn folded_stacks_run_from_the_outside_in_and_agree_with_the_report() {
    let program = known_amounts();
    let report = program.report();
    for weight in ["live", "peak", "allocated"] {
        let text = output_of(&["export", &program.pid, "--format", "folded", "--weight", weight]);
        let lines = text.lines().map(|line| line.rsplit_once(' ').unwrap());
        let own: Vec<_> =
            lines.filter(|(stack, _)| stack.contains(";hoarder::large_blocks")).collect();
        assert!(own[0].0.find("hoarder::main").unwrap() < own[0].0.find("large_blocks").unwrap());
        let bytes: u64 = own.iter().map(|(_, bytes)| bytes.parse::<u64>().unwrap()).sum();
        assert_eq!(bytes, through(&report, "hoarder::large_blocks", &format!("{weight}_bytes")));
    }
}

fn varint(bytes: &mut &[u8]) -> u64 {
    prost::encoding::decode_varint(bytes).unwrap()
}

/// The values of one field of a protobuf message: each a number, or a length and that many bytes.
fn field(mut message: &[u8], wanted: u64) -> Vec<(u64, &[u8])> {
    let mut found = Vec::new();
    while !message.is_empty() {
        let (key, value) = (varint(&mut message), varint(&mut message));
        let bytes = message.split_off(..if key & 7 == 2 { value as usize } else { 0 }).unwrap();
        found.extend((key >> 3 == wanted).then_some((value, bytes)));
    }
    found
}

fn packed(message: &[u8], wanted: u64) -> Vec<u64> {
    let mut bytes = field(message, wanted)[0].1;
    std::iter::from_fn(|| (!bytes.is_empty()).then(|| varint(&mut bytes))).collect()
}

#[test]
fn a_pprof_profile_read_by_its_field_numbers_agrees_with_the_report() {
    let program = known_amounts();
    let output = profmon(&["export", &program.pid, "--format", "pprof"]).output_in_time();
    let mut profile = Vec::new();
    flate2::read::GzDecoder::new(&*output.stdout).read_to_end(&mut profile).unwrap();
    let [types, samples, locations, functions, strings] =
        [1, 2, 4, 5, 6].map(|it| field(&profile, it));
    let number = |message, wanted| field(message, wanted)[0].0;
    let text = |message, wanted| strings[number(message, wanted) as usize].1;
    let by_id = |list: &[(u64, &'_ [u8])], id| {
        list.iter().position(|(_, item)| field(item, 1)[0].0 == id).unwrap()
    };
    let is_large_blocks = |location: u64| {
        field(locations[by_id(&locations, location)].1, 4).iter().any(|(_, line)| {
            text(functions[by_id(&functions, number(line, 1))].1, 2) == b"hoarder::large_blocks"
        })
    };
    let in_use = types.iter().position(|(_, it)| text(it, 1) == b"inuse_space").unwrap();
    let own = samples.iter().filter(|(_, it)| packed(it, 1).into_iter().any(is_large_blocks));
    let bytes: u64 = own.map(|(_, sample)| packed(sample, 2)[in_use]).sum();
    assert_eq!(bytes, through(&program.report(), "hoarder::large_blocks", "live_bytes"));
    assert!(strings[0].1.is_empty());
}

#[test]
fn a_target_without_samples_says_how_to_get_some() {
    let mut command = std::process::Command::new(crate::program::path_of("hoarder"));
    let mut program = Program::spawn(command.arg("amounts").env("PROFMON_SAMPLE", "off"));
    program.line();
    for format in ["folded", "pprof"] {
        assert!(error_of(&["export", &program.pid, "--format", format]).contains("PROFMON_SAMPLE"));
    }
}
