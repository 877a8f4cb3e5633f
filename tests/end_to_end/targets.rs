//! A command takes the process that the user means, and says so when that is in doubt.

use crate::command::{PROFMON, error_of, profmon, report, succeed};
use crate::compiler::Workshop;
use crate::deadline::InTime;
use crate::isolation::isolated;
use crate::post_mortem::dead_victim;
use crate::program::{Program, path_of, segments_of};
use crate::pty::{self, Pty};
use crate::run::NO_FLAGS;
use serde_json::Value;

#[test]
fn a_programs_name_or_path_means_its_living_process_then_its_dead_one() {
    isolated(|| {
        let record = |target: &str| {
            let file = "/dev/shm/out.pmon";
            let mut command =
                profmon(&["record", target, "-o", file, "--force", "--duration", "0"]);
            let output = command.current_dir(path_of("")).output_in_time();
            let pid = output.status.success().then(|| report(file)["process"]["pid"].to_string());
            (pid, String::from_utf8(output.stderr).unwrap())
        };
        let targets = ["rover", "./rover"];
        for (pid, message) in targets.map(record) {
            let has_remedy = message.contains("`profmon run -- ./rover`");
            assert!(
                pid.is_none() && message.contains("no process runs it") && has_remedy,
                "{message}"
            );
        }
        let mut dead = Program::start("rover", &[]);
        dead.kill();
        for (pid, message) in targets.map(record) {
            assert_eq!(pid.as_ref(), Some(&dead.pid));
            assert!(message.contains("has ended") && !message.contains("Ctrl-C"), "{message}");
        }
        let living = Program::start("rover", &[]);
        for (pid, message) in targets.map(record) {
            assert!(pid.as_ref() == Some(&living.pid) && message.contains("Ctrl-C"), "{message}");
        }
    });
}

#[test]
fn clean_removes_what_it_can_and_names_what_is_missing() {
    isolated(|| {
        let [first, second] = ["kill", "panic"].map(dead_victim);
        let message = error_of(&["clean", "999998", &first.pid, "999999"]);
        for part in ["removed 1 dead segment", "process 999998;", "process 999999;"] {
            assert!(message.contains(part), "{message}");
        }
        assert_eq!([first, second].map(|it| segments_of(&it.pid).len()), [0, 1]);
    });
}

fn pipeline(workshop: &Workshop) -> String {
    let [stage, producer, consumer] = [
        workshop.compile("stage.c", NO_FLAGS),
        workshop.path("producer"),
        workshop.path("consumer"),
    ];
    for name in [&producer, &consumer] {
        std::fs::hard_link(&stage, name).unwrap();
    }
    format!("{producer} 2 | {consumer} 40")
}

fn header_of(screen: &str) -> &str {
    screen.lines().next().unwrap_or_default()
}

#[test]
fn the_report_of_a_pipeline_names_the_others_and_its_replay_opens_on_the_largest_heap() {
    let workshop = Workshop::new();
    let script = pipeline(&workshop);
    succeed(workshop.run(&["sh", "-c", &script]).stdin(std::process::Stdio::null()));
    let file = workshop.path("run.pmon");
    let output = succeed(&mut profmon(&["report", &file, "--json"]));
    let message = String::from_utf8(output.stderr).unwrap();
    let place = |words| message.find(words).unwrap_or_else(|| panic!("{message}"));
    assert!(place("(consumer: peak heap 40.0 MiB)") < place("(producer: peak heap 2.0"));
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(report["process"]["name"], "sh");
    assert!(report["findings"].to_string().contains("(consumer: peak heap 40.0 MiB) has far more"));

    assert!(header_of(&Pty::profmon(&["replay", &file]).shows("replay")).contains("consumer"));
    let shell = report["process"]["pid"].to_string();
    let screen = Pty::profmon(&["replay", &file, "--pid", &shell]).shows("replay");
    assert!(header_of(&screen).contains(&shell), "{screen}");
}

#[test]
fn the_screen_of_a_pipeline_shows_the_largest_heap_and_lists_the_others() {
    let workshop = Workshop::new();
    let mut command = pty::command(PROFMON, &["run", "--", "sh", "-c", &pipeline(&workshop)]);
    command.env("XDG_CACHE_HOME", workshop.path("cache"));
    let mut terminal = Pty::spawn(command, 100, 30);
    crate::command::wait_for("the consumer", || {
        header_of(&terminal.text()).contains("consumer").then_some(())
    });
    terminal.answers("p", "producer");
    terminal.answers("q", "still runs");
    terminal.send("\x04");
    assert_eq!(terminal.exit_status(), 0);
}
