//! Checks the README and `docs/` against the product. Their Rust examples run as the probe's
//! doctests.

use crate::command::{output_of, wait_for};
use crate::compiler::Workshop;
use crate::program::Program;
use std::fs::{read_dir, read_to_string};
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
fn every_command_line_of_the_manual_is_accepted() {
    assert!(commands_in(&blocks_in("sh").concat()).len() > 20);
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
