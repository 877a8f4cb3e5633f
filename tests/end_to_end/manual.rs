//! Checks the README and `docs/` against the product. Their Rust examples run as the probe's
//! doctests.

use crate::command::{PROFMON, output_of, profmon, wait_for};
use crate::compiler::{Workshop, quietly};
use crate::inferred::Recorder;
use crate::isolation::isolated;
use crate::program::{Program, path_of};
use crate::pty::{self, Pty};
use rustix::process::{Pid, Signal, kill_process};
use std::fs::{read_dir, read_to_string};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const REFERENCE: &str = include_str!("../../docs/reference.md");

fn pages() -> impl Iterator<Item = (PathBuf, String)> {
    let guides = read_dir(Path::new(ROOT).join("docs")).unwrap().map(|it| it.unwrap().path());
    let paths = guides.chain([Path::new(ROOT).join("README.md")]);
    paths.map(|path| (path.clone(), read_to_string(path).unwrap()))
}

fn blocks_in(language: &str) -> Vec<String> {
    let of_page = |(_, text): (_, String)| {
        let blocks =
            text.split("```").filter_map(|it| it.strip_prefix(language)?.strip_prefix('\n'));
        blocks.map(str::to_owned).collect::<Vec<_>>()
    };
    pages().flat_map(of_page).collect()
}

/// Parses each `profmon …` in some lines of shell with clap, and returns the names of the commands.
fn commands_in(text: &str) -> Vec<String> {
    let parse = |line: &str| {
        let words = shlex::split(line)?;
        let own = words.into_iter().skip_while(|word| word != "profmon");
        let own: Vec<_> = own.take_while(|it| !["|", ">", "&&"].contains(&&**it)).collect();
        own.first()?;
        let matches = profmon::cli::command().try_get_matches_from(own);
        let matches = matches.unwrap_or_else(|error| panic!("{line}: {error}"));
        matches.subcommand_name().map(str::to_owned)
    };
    text.lines().filter_map(parse).collect()
}

#[test]
fn the_manual_has_at_most_15_000_words() {
    let manual = pages().filter(|(path, _)| !path.ends_with("README.md"));
    assert!(manual.map(|(_, text)| text.split_whitespace().count()).sum::<usize>() <= 15_000);
}

/// A folder with all that the manual's commands refer to.
fn fill(folder: &Path, rover: &mut Program) {
    let shell = format!(
        "mkdir build && cp /bin/true page && cp {} rover && cp rover build && echo 'heap.peak < 1 GiB' >budgets.txt",
        path_of("rover").display()
    );
    quietly(Command::new("sh").args(["-c", &shell]).current_dir(folder));
    let manifest = "package = { name = 'rover' }\nlib = { path = 'lib.rs' }\nworkspace = {}";
    std::fs::write(folder.join("Cargo.toml"), manifest).unwrap();
    std::fs::write(folder.join("rover.c"), &blocks_in("c")[0]).unwrap();
    let mut recorder = Recorder::spawn(Command::new(PROFMON), &rover.pid, &[]);
    wait_for("samples", || {
        rover.step("again");
        recorder.report()?["functions"].get(0).map(drop)
    });
    recorder.finish();
    std::fs::copy(&recorder.path, folder.join("main.pmon")).unwrap();
    let mut watch = Program::spawn(
        profmon(&["watch", "rover", "--dir", "box", "--after", "0s"]).current_dir(folder),
    );
    let signal = |signal| kill_process(Pid::from_child(&watch.child), signal).unwrap();
    wait_for("the watch", || folder.join("box/incidents").exists().then_some(()));
    wait_for("its handler", || catches(&watch.pid, Signal::USR1).then_some(()));
    signal(Signal::USR1);
    watch.line();
    kill_process(Pid::from_child(&watch.child), Signal::TERM).unwrap();
    assert!(watch.finish().success());
}

fn catches(pid: &str, signal: Signal) -> bool {
    let status = read_to_string(format!("/proc/{pid}/status")).unwrap();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigCgt:\t")).unwrap();
    u64::from_str_radix(mask, 16).unwrap() >> (signal.as_raw() - 1) & 1 == 1
}

/// The same command, but it asks no server, listens on loopback and does not take its time.
fn local_and_quick(line: &str, pid: &str) -> String {
    let changes = [
        ("sudo ", ""),
        ("https://debuginfod.debian.net", ""),
        ("--git URL", concat!("--offline --path ", env!("CARGO_MANIFEST_DIR"), "/probe")),
        ("0.0.0.0:9464", "0"),
        ("9464", "0"),
        ("serve rover", "serve rover --listen 0"),
        ("4711", pid),
    ];
    let durations = [" 5s", " 10s", " 30s", " 1m"].map(|it| (it, " 1s"));
    changes
        .into_iter()
        .chain(durations)
        .fold(line.to_owned(), |line, (old, new)| line.replace(old, new))
}

/// Ends a command that goes on by itself, as a user would. Returns its output if it fails.
fn failure_of(line: &str, folder: &Path) -> Option<String> {
    let tools = Path::new(PROFMON).parent().unwrap().display();
    let mut shell = pty::command("sh", &["-c", &format!("PATH={tools}:$PATH; exec env {line}")]);
    shell.cwd(folder);
    let mut pty = Pty::spawn(shell, 100, 30);
    let goes_on = ["q quit", "Overview", "Ctrl-C ends it", "watching for", "/metrics", "round"];
    wait_for(line, || {
        (pty.has_exited() || goes_on.iter().any(|it| pty.text().contains(it))).then_some(())
    });
    if line.contains(" run ") {
        // It ends with its program, which reads a line.
        if pty.text().contains("Overview") {
            pty.answers("q", "round");
        }
        pty.send("\n");
    } else if !pty.has_exited() && !line.contains("--duration") {
        pty.signal(Signal::TERM);
    }
    (pty.exit_status() != 0).then(|| format!("{line}:\n{}", pty.text()))
}

#[test]
fn every_command_of_the_manual_runs() {
    isolated(|| {
        let (workshop, mut rover) = (Workshop::new(), Program::start("rover", &[]));
        let folder = workshop.0.path();
        let named = |name| Program::spawn(Command::new("cat").arg0(name));
        let _others = ["camera", "gunicorn", "redis-server"].map(named);
        fill(folder, &mut rover);
        let blocks = blocks_in("sh").concat();
        let lines: Vec<&str> =
            blocks.lines().map(|line| line.split(" #").next().unwrap().trim()).collect();
        assert!(lines.len() > 30);
        let failures = lines.into_iter().filter_map(|line| {
            let _ = std::fs::remove_file(folder.join("rover.pmon"));
            if !line.contains("-o rover.pmon") {
                std::fs::copy(folder.join("main.pmon"), folder.join("rover.pmon")).unwrap();
            }
            failure_of(&local_and_quick(line, &rover.pid), folder)
        });
        assert_eq!(failures.collect::<Vec<_>>(), [""; 0]);
    });
}

#[test]
fn every_command_has_an_example_a_row_in_the_reference_and_its_options_in_the_man_page() {
    let (profmon, man_page) = (profmon::cli::command(), output_of(&["completions", "man"]));
    for command in profmon.get_subcommands().filter(|it| !it.is_hide_set()) {
        let name = command.get_name();
        let help = output_of(&[name, "--help"]);
        let examples = help.split_once("\nExample").unwrap_or_else(|| panic!("{help}")).1;
        assert!(commands_in(examples).iter().any(|it| it == name), "{name}");
        assert!(REFERENCE.contains(&format!("\n| `{name}")), "{name}");
        for option in command.get_arguments().filter_map(|it| it.get_long()) {
            assert!(man_page.contains(&option.replace('-', "\\-")), "{name} --{option}");
        }
    }
}

#[test]
fn no_systemd_unit_of_the_manual_lets_its_segments_be_removed() {
    let units: Vec<_> =
        blocks_in("ini").into_iter().filter(|it| it.contains("[Service]")).collect();
    assert!(!units.is_empty());
    for unit in units {
        let value = |key: &str| unit.lines().rev().find_map(|line| line.strip_prefix(key));
        // `DynamicUser=yes` overrides `RemoveIPC=no`.
        assert!(value("DynamicUser=").is_none() && value("RemoveIPC=") == Some("no"), "{unit}");
    }
}

#[test]
fn the_reference_lists_every_key() {
    for binding in profmon::ui::keys::ALL {
        let row = format!("| `{}` | {} |", binding.label, binding.help);
        assert!(REFERENCE.contains(&row), "docs/reference.md lacks {row}");
    }
}

#[test]
fn the_c_and_cpp_examples_compile_cleanly_and_record() {
    let workshop = Workshop::new();
    let flags = workshop.sdk(&["--cflags", "--libs"]);
    for language in ["c", "cpp"] {
        let examples = blocks_in(language);
        assert!(!examples.is_empty());
        for example in examples {
            let source = workshop.path(&format!("example.{language}"));
            std::fs::write(&source, example).unwrap();
            let mut program = Program::spawn(&mut Command::new(workshop.compile(&source, &flags)));
            wait_for("the example's tick or request", || {
                let report = program.report();
                let (tick, job) = (&report["ticks"][0], &report["intervals"][0]["slowest"][0]);
                let has_tick = tick["name"] == "control" && tick["budget_ns"] == 10_000_000;
                (has_tick || job["fields"]["label"] == "GET /orders/7").then_some(())
            });
            assert!(program.finish().success());
        }
    }
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    for (page, text) in pages() {
        for link in text.split("](").skip(1).map(|rest| rest.split(')').next().unwrap()) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let path = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            assert!(link.starts_with("https:") || path.exists(), "{page:?}: {link}");
            let is_it = |line: &str| {
                let words = line.replace(|c: char| c.is_ascii_punctuation() && c != '-', "");
                line.starts_with('#') && words.trim().to_lowercase().replace(' ', "-") == anchor
            };
            let has_heading = || read_to_string(&path).unwrap().lines().any(is_it);
            assert!(anchor.is_empty() || has_heading(), "{page:?}: {link}");
        }
    }
}
