//! The owners in C, C++, Rust and Go, and heaps that give no answer.

use super::leaker::{Leaker, is_near, native_leaks};
use crate::command::{number, profmon};
use crate::compiler::Workshop;
use crate::isolation::{isolated_with_users, skip};
use crate::program::path_of;
use rustix::process::{Pid, Signal, kill_process};
use std::process::Command;
use std::time::Duration;

#[test]
fn a_map_that_eight_threads_have_filled_is_named_with_its_class() {
    isolated_with_users(|| {
        let held = Leaker::native("map", 16_000).is_held_by("shop::orders");
        assert_eq!(held["type"], "shop::Order");
        assert!(is_near(number(&held["count"]), 16_000), "{held:#}");
    });
}

#[test]
fn a_static_map_in_rust_is_named() {
    isolated_with_users(|| {
        Leaker::start(&mut Command::new(path_of("static_map"))).is_held_by("static_map::CACHE");
    });
}

#[test]
fn blocks_whose_pointers_were_lost_are_reached_by_nothing() {
    isolated_with_users(|| {
        let held = Leaker::native("lost", 10_000).is_held_by("(nothing reaches it)");
        assert_eq!(held["type"], "block of 1000 bytes");
    });
}

/// The list then grows through blocks that the census has seen in another use. `PROFMON_TEST_CENSUSES` repeats it.
#[test]
fn a_list_keeps_its_owner_while_the_monitor_is_stopped_again_and_again() {
    isolated_with_users(|| {
        let count = std::env::var("PROFMON_TEST_CENSUSES").map_or(10, |it| it.parse().unwrap());
        for _ in 0..count {
            let leaker = Leaker::native("list", 2000);
            let mut command =
                profmon(&["report", &leaker.program.pid, "--held", "--json", "--no-observe"]);
            let report = tempfile::NamedTempFile::new().unwrap();
            let mut monitor = command.stdout(report.reopen().unwrap()).spawn().unwrap();
            while monitor.try_wait().unwrap().is_none() {
                for (signal, milliseconds) in [(Signal::STOP, 12), (Signal::CONT, 2)] {
                    kill_process(Pid::from_child(&monitor), signal).unwrap();
                    std::thread::sleep(Duration::from_millis(milliseconds));
                }
            }
            let report: serde_json::Value = serde_json::from_reader(report).unwrap();
            assert_eq!(report["memory"]["held"][0]["owner"], "newest", "{:#}", report["memory"]);
        }
    });
}

#[test]
fn a_list_whose_head_is_newer_than_the_census_keeps_its_owner() {
    isolated_with_users(|| {
        let memory = Leaker::native("list", 10_000).census();
        assert_eq!(memory["held"][0]["owner"], "newest");
        assert!(number(&memory["held"][0]["count"]) >= 10_000, "{memory:#}");
    });
}

#[test]
fn a_heap_that_is_damaged_or_rewritten_at_full_speed_gives_no_wrong_owner() {
    isolated_with_users(|| {
        for way in ["damaged", "restless"] {
            let mut leaker = Leaker::native(way, 10_000);
            if way == "damaged" {
                leaker.program.line();
            }
            let memory = leaker.census();
            let held = memory["held"].as_array().unwrap();
            assert!(
                held[0]["owner"] == "newest" && is_near(number(&held[0]["bytes"]), leaker.bytes),
                "{memory:#}"
            );
            for large in held[1..].iter().filter(|it| number(&it["bytes"]) > leaker.bytes / 20) {
                assert!(large["owner"] == "scratch" || large["kind"] == "unknown", "{memory:#}");
            }
            assert!(memory["census"]["explained_share"].as_f64().unwrap() < 1.0);
        }
    });
}

#[test]
fn a_word_that_looks_like_a_size_makes_up_no_block() {
    isolated_with_users(|| {
        let leaker = Leaker::native("cursors", 12_000);
        leaker.is_held_by("newest");
        let census = &leaker.census()["census"];
        assert!(is_near(number(&census["live_bytes"]), leaker.bytes), "{census:#}");
    });
}

#[test]
fn another_allocator_gets_resident_memory_by_kind_and_a_word() {
    let jemalloc = format!("/usr/lib/{}-linux-gnu/libjemalloc.so.2", std::env::consts::ARCH);
    if !std::path::Path::new(&jemalloc).exists() {
        return skip("jemalloc");
    }
    isolated_with_users(|| {
        let workshop = Workshop::new();
        let mut command = Command::new(native_leaks(&workshop));
        let leaker = Leaker::start(command.args(["lost", "20000"]).env("LD_PRELOAD", &jemalloc));
        let memory = leaker.census();
        let census = &memory["census"];
        assert!(
            census["note"].as_str().unwrap().starts_with("There is no census of "),
            "{census:#}"
        );
        assert!(number(&census["other_bytes"]) >= leaker.bytes, "{census:#}");
        assert!(number(&census["file_bytes"]) > 0 && number(&census["stack_bytes"]) > 0);
        assert!(memory["held"].as_array().unwrap().iter().all(|it| it["kind"] == "unknown"));
    });
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_stripped_go_servers_growing_map_is_found_in_its_own_heap_profile() {
    isolated_with_users(|| {
        let workshop = crate::compiler::Workshop::new();
        let Some(program) = crate::toolchains::build_go(&workshop, "growing", &["-ldflags=-s -w"])
        else {
            return;
        };
        let held = Leaker::start(&mut Command::new(program)).is_held_by("main.remember");
        assert_eq!([&held["kind"], &held["place"]], ["site", "growing.go:21"]);
    });
}
