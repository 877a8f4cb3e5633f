//! A library that has a probe of its own is unloaded.

use crate::command::wait_for;
use crate::compiler::Workshop;
use crate::program::{Program, path_of};
use profmon::target::reader_for;
use profmon_update::State;
use std::process::Command;

/// Returns a host for each kind of plugin: one in C, and one in Rust.
fn hosts(workshop: &Workshop) -> [Program; 2] {
    let (include, archive) =
        (workshop.sdk(&["--cflags"]).remove(0), workshop.path("sdk/lib/libprofmon.a"));
    let in_c =
        workshop.compile("counting_plugin.c", &["-shared", "-fPIC", &include, &archive, "-lm"]);
    let host = workshop.compile("reloads.c", &["-ldl"]);
    [in_c.into(), path_of("examples/libplugin.so")].map(|plugin| {
        let mut host = Program::spawn(Command::new(&host).arg(plugin));
        host.line();
        host
    })
}

#[test]
fn an_unloaded_plugin_leaves_no_memory_behind() {
    for mut host in hosts(&Workshop::new()) {
        let pages: Vec<String> =
            (0..20).map(|_| (host.step("load"), host.step("unload")).1).collect();
        assert!(pages.iter().all(|it| *it == pages[0]), "{pages:?}");
        let maps = std::fs::read_to_string(format!("/proc/{}/maps", host.pid)).unwrap();
        assert!(!maps.contains("/dev/shm/profmon"), "{maps}");
        host.step("load");
        assert!(host.finish().success());
    }
}

#[test]
fn a_monitor_follows_a_process_beyond_the_unloading_of_its_only_probe() {
    for mut host in hosts(&Workshop::new()) {
        host.step("load");
        let mut reader = reader_for(&host.pid).unwrap();
        assert!(reader.read().unwrap().process.unwrap().has_probe);
        host.step("unload");
        reader.read().unwrap();
        assert!(!reader.has_ended());
        host.child.kill().unwrap();
        let end =
            wait_for("the end", || reader.read().unwrap().process.filter(|_| reader.has_ended()));
        assert_eq!(end.state, State::Died);
    }
}
