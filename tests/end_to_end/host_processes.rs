//! Hosts that fork, exec, turn into daemons and load plugins.

use crate::command::{named, output_of, report, wait_for};
use crate::deadline::InTime;
use crate::exactness::watch;
use crate::host::{count, host, total};
use crate::isolation::{isolated, isolated_if_possible};
use crate::post_mortem::listed;
use crate::program::{Program, path_of, segments_of};
use profmon_update::State;

#[test]
fn children_of_a_threaded_program_get_segments_of_their_own() {
    isolated(|| {
        let mut parent = Program::spawn(&mut host(&["fork"]));
        let child = report(&parent.line());
        assert_eq!([total(&child, "child"), count(&child, "ticks", "job")], [1, 1]);
        assert_eq!(child["counters"].as_array().unwrap().len(), 1);
        let report = parent.report();
        assert_eq!(count(&report, "scopes", "fork"), 50);
        assert_eq!(count(&report, "ticks", "job"), total(&report, "thread"));
        assert_eq!(report["counters"].as_array().unwrap().len(), 1);
        assert!(parent.finish().success());
        assert_eq!(std::fs::read_dir("/dev/shm").unwrap().count(), 0);
    });
}

#[test]
fn a_fork_in_the_middle_of_another_threads_start_leaves_the_child_able_to_start() {
    isolated(|| assert!(host(&["fork-during-start"]).status_in_time().success()));
}

#[test]
fn a_child_made_without_fork_handlers_leaves_its_parents_segment_alone() {
    assert_eq!(total(&Program::start("host", &["raw-fork"]).report(), "jobs"), 1);
}

#[test]
fn after_exec_the_pid_means_the_new_program_and_the_old_one_is_replaced() {
    isolated_if_possible(|| {
        let mut host = Program::start("host", &["exec", path_of("crowd").to_str().unwrap()]);
        let (mut before, segment) = (watch(&host.pid), segments_of(&host.pid).remove(0));
        assert_eq!(host.step(""), "done");
        assert_eq!(before.read().unwrap().process.unwrap().state, State::Replaced);
        let report = host.report();
        assert_eq!(report["process"]["name"], "crowd");
        assert_eq!(report["counters"].as_array().unwrap().len(), 1);
        let rows = listed(&host.pid);
        assert!(rows[0].contains("running") && rows[1].contains("dead"), "{rows:?}");
        assert!(output_of(&["report", segment.to_str().unwrap()]).contains("before exec"));
    });
}

#[test]
fn a_child_that_only_prepares_an_exec_leaves_no_segment() {
    isolated(|| {
        assert!(host(&["fork-exec"]).status_in_time().success());
        assert_eq!(std::fs::read_dir("/dev/shm").unwrap().count(), 0);
    });
}

#[test]
fn a_daemon_that_closes_and_reuses_every_descriptor_is_alive_and_its_files_untouched() {
    isolated(|| {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("pid").display().to_string();
        assert!(host(&["daemon", &file]).status_in_time().success());
        let written = || std::fs::read_to_string(&file).ok().filter(|text| text.ends_with('\n'));
        let pid = wait_for("the daemon", written).trim().parse::<u32>().unwrap().to_string();
        output_of(&["clean"]);
        assert_eq!(total(&report(&pid), "jobs"), 2);
        assert_eq!(output_of(&["ls"]).lines().count(), 2);
    });
}

#[test]
fn a_killed_target_is_dead_while_its_forked_child_lives() {
    isolated(|| {
        let mut parent = Program::spawn(&mut host(&["parent"]));
        let child = parent.line();
        parent.kill();
        let states = [parent.report(), report(&child)].map(|it| it["process"]["state"].clone());
        assert_eq!(states, ["died", "running"]);
    });
}

pub fn plugin() -> String {
    path_of("examples/libplugin.so").display().to_string()
}

#[test]
fn a_binary_and_its_plugin_are_shown_together_living_and_dead() {
    isolated_if_possible(|| {
        let mut host = Program::start("host", &["plugin", &plugin()]);
        let mut from_before = watch(&host.pid);
        host.step("");
        wait_for("the plugin's ticks", || from_before.read().unwrap().ticks.pop_first());
        let living = host.report();
        host.kill();
        for report in [living, host.report()] {
            assert_eq!([total(&report, "jobs"), total(&report, "host")], [2, 1]);
            assert_eq!(named(&report["scopes"], "plugin scope")["count"], 1);
        }
        assert_eq!(listed(&host.pid).len(), 1);
    });
}

#[test]
fn a_plugin_that_is_unloaded_a_hundred_times_leaves_nothing_to_trip_over() {
    isolated(|| {
        let mut host = Program::start("host", &["reload", &plugin()]);
        assert_eq!(total(&host.report(), "host"), 100);
        assert!(host.finish().success());
        assert_eq!(std::fs::read_dir("/dev/shm").unwrap().count(), 0);
    });
}
