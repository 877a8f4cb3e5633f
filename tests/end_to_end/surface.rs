//! Everything that a release offered to programs and scripts is still there.
//!
//! `tests/fixtures/surface.txt` has one line for each thing. Adding a thing needs no change there.
//! After a release, `PROFMON_TEST_RELEASE=path/to/profmon cargo test --test end_to_end surface` adds
//! that binary's lines. `probe/tests/released_api.rs` holds the Rust API in the same way, and
//! `tests/programs/c/released*` the C and C++ API, with a copy of each released header.

use crate::command::{PROFMON, succeed, wait_for};
use crate::compiler::{Workshop, quietly};
use crate::deadline::{InTime, PATIENCE};
use crate::program::Program;
use profmon::recording::Recording;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use std::collections::BTreeSet;
use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

const SNAPSHOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/surface.txt");
const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");

/// Each variable with values that it takes.
const SETTINGS: [(&str, &[&str]); 6] = [
    ("PROFMON", &["on", "off", "1", "0"]),
    ("PROFMON_CAUSES", &["on", "off"]),
    ("PROFMON_CLOCK", &["monotonic"]),
    ("PROFMON_SAMPLE", &["off", "4KiB", "1GiB"]),
    ("PROFMON_SIZE", &["64KiB", "4GiB"]),
    ("PROFMON_SUMMARY", &["on", "off"]),
];

const MONITORS_VARIABLES: [&str; 5] = [
    "DEBUGINFOD_CACHE_PATH",
    "DEBUGINFOD_MAXSIZE",
    "DEBUGINFOD_TIMEOUT",
    "DEBUGINFOD_URLS",
    "PROFMON_TOKEN",
];

/// Finds out what a `profmon` binary offers, from the outside.
struct Surface {
    binary: String,
    lines: BTreeSet<String>,
}

impl Surface {
    fn of(binary: &str) -> BTreeSet<String> {
        let mut surface = Self { binary: binary.to_owned(), lines: BTreeSet::new() };
        let workshop = Workshop::new();
        surface.add_commands();
        surface.add_fixtures();
        surface.add_sdk(&workshop);
        let flags = ["-Isdk/include", "sdk/lib/libprofmon.a"]
            .map(|flag| flag.replace("sdk", &workshop.path("sdk")));
        let program = workshop.compile("released.cpp", &flags);
        surface.add_settings(&program);
        surface.add_choice_of_fields(&workshop.compile("released_requests.cpp", &flags));
        surface.add_monitors_variables();
        surface.add_server(&program);
        surface.add_watch(&program, &workshop);
        surface.lines
    }

    fn add(&mut self, kind: &str, things: impl IntoIterator<Item = impl AsRef<str>>) {
        self.lines.extend(things.into_iter().map(|it| format!("{kind} {}", it.as_ref())));
    }

    fn output(&self, arguments: &[&str]) -> String {
        String::from_utf8(succeed(Command::new(&self.binary).args(arguments)).stdout).unwrap()
    }

    fn add_commands(&mut self) {
        let help = self.output(&["--help"]);
        self.add("command", options_in(&help));
        let list = help.split_once("Commands:\n").unwrap().1.split_once("\n\n").unwrap().0;
        let names = list.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
        for name in names.filter(|name| !["", "help"].contains(name)) {
            let help = self.output(&[name, "--help"]);
            self.add("command", [name]);
            self.add(&format!("command {name}"), options_in(&help));
        }
    }

    /// A field shows only where an input gives it something to say, so every process is an input.
    fn add_fixtures(&mut self) {
        let folder = format!("{FIXTURES}/v2-watch/box");
        let report: Value =
            serde_json::from_str(&self.output(&["report", &folder, "--json"])).unwrap();
        let incidents = report["incidents"].as_array().unwrap().iter();
        let incidents = incidents.map(|it| it["file"].as_str().unwrap().to_owned());
        let recordings =
            ["v1", "v2", "v2-family"].map(|it| format!("{FIXTURES}/{it}/recording.pmon"));
        for file in incidents.chain(recordings) {
            for pid in Recording::open(file.as_ref()).unwrap().pids() {
                self.add_outputs(&file, &pid.to_string());
            }
        }
        self.add_outputs(&folder, &report["process"]["pid"].to_string());
    }

    fn add_outputs(&mut self, input: &str, pid: &str) {
        let binary = self.binary.clone();
        // A process may have nothing for a command or a format, which then refuses.
        let output = |arguments: &[&str]| {
            let output =
                Command::new(&binary).args(arguments).args([input, "--pid", pid]).output_in_time();
            Some(String::from_utf8(output.stdout).unwrap()).filter(|text| !text.is_empty())
        };
        for (name, arguments) in [
            ("report", &["report", "--json"][..]),
            ("diff", &["diff", input, "--json"]),
            ("check", &["check", "--budget", "tick.control.count > 0", "--json"]),
            ("chrome", &["export", "--format", "chrome"]),
        ] {
            if let Some(text) = output(arguments) {
                self.add_fields(name, &serde_json::from_str(&text).unwrap());
            }
        }
        let table = output(&["export", "--format", "csv"]).unwrap_or_default();
        let columns = table.lines().take(1).flat_map(|line| line.split(',').enumerate());
        self.add("csv", columns.map(|(index, name)| format!("{index} {name}")));
        self.add_metrics(&output(&["export", "--format", "openmetrics"]).unwrap_or_default());
    }

    /// Adds each field, and its type unless it is null.
    fn add_fields(&mut self, path: &str, value: &Value) {
        self.add("json", [path]);
        match value {
            Value::Object(fields) => {
                fields.iter().for_each(|(name, it)| self.add_fields(&format!("{path}.{name}"), it));
            }
            Value::Array(items) => {
                for item in items {
                    self.add_fields(&format!("{path}[]"), item);
                }
            }
            Value::Bool(_) => self.add("json", [format!("{path} is a boolean")]),
            Value::Number(_) => self.add("json", [format!("{path} is a number")]),
            Value::String(_) => self.add("json", [format!("{path} is a string")]),
            Value::Null => {}
        }
    }

    fn add_metrics(&mut self, page: &str) {
        self.add("metric", page.lines().filter_map(|line| line.strip_prefix("# TYPE ")));
        let samples = page.lines().filter(|line| line.starts_with("profmon_"));
        for (name, labels) in samples.filter_map(|line| line.split_once('{')) {
            let keys = labels.split("\",").filter_map(|label| Some(label.split_once("=\"")?.0));
            self.add("metric", keys.map(|key| format!("{name} has {key}")));
        }
    }

    fn add_sdk(&mut self, workshop: &Workshop) {
        let sdk = workshop.path("sdk");
        self.output(&["sdk", &sdk]);
        let files = walkdir::WalkDir::new(&sdk).into_iter().map(|it| it.unwrap().into_path());
        let files = files.filter(|path| path.is_file());
        self.add("sdk", files.map(|path| path.strip_prefix(&sdk).unwrap().display().to_string()));

        // The private symbols count too, because the header's macros call them.
        let mut nm = Command::new("nm");
        nm.args(["--dynamic", "--defined-only", "--format=just-symbols"]);
        self.add("c-symbol", quietly(nm.arg(format!("{sdk}/lib/libprofmon.so"))).lines());

        let (header, prototypes) =
            (format!("{sdk}/include/profmon.h"), workshop.path("prototypes"));
        quietly(Command::new("gcc").args(["-fsyntax-only", "-aux-info", &prototypes, &header]));
        let prototypes = fs::read_to_string(prototypes).unwrap();
        let own = prototypes.lines().filter(|line| line.contains("/profmon.h:"));
        self.add("c-function", own.filter_map(|line| Some(line.split_once(" extern ")?.1)));

        for (kind, flag) in [("c-macro", "-UPROFMON_DISABLE"), ("c-macro-off", "-DPROFMON_DISABLE")]
        {
            let macros = quietly(Command::new("gcc").args(["-E", "-dM", flag, &header]));
            let heads = macros.lines().filter_map(|line| line.split(' ').nth(1));
            let is_public = |head: &&str| !head.split('(').next().unwrap().ends_with('_');
            self.add(kind, heads.filter(|head| head.starts_with("PROFMON_")).filter(is_public));
        }
    }

    /// A variable is read if the probe refuses a value that makes no sense.
    fn add_settings(&mut self, program: &str) {
        for (name, values) in SETTINGS {
            let start = |value| Program::spawn(Command::new(program).env(name, value)).line();
            if start("nonsense").contains(name) {
                let taken = values.iter().filter(|value| start(value) == "started");
                self.add("environment", taken.map(|value| format!("{name}={value}")));
            }
        }
    }

    /// A list of names needs the layer for `tracing`, which is no part of the binary. `requests.rs` has that.
    fn add_choice_of_fields(&mut self, program: &str) {
        let keeps_label = |value: &str| {
            let mut target = Program::spawn(Command::new(program).env("PROFMON_FIELDS", value));
            target.line();
            self.output(&["report", &target.pid, "--json"]).contains("\"seven\"")
        };
        let values = [("on", true), ("off", false)].into_iter();
        let taken: Vec<_> = values.filter(|(value, keeps)| keeps_label(value) == *keeps).collect();
        self.add("environment", taken.iter().map(|(value, _)| format!("PROFMON_FIELDS={value}")));
    }

    /// The monitor ignores a value that makes no sense, so only the names in its file tell of these.
    fn add_monitors_variables(&mut self) {
        let text = quietly(Command::new("grep").args([
            "-aoF",
            &MONITORS_VARIABLES.join("\n"),
            &self.binary,
        ]));
        self.add("environment", text.lines());
    }

    fn add_server(&mut self, program: &str) {
        let mut target = Program::spawn(&mut Command::new(program));
        assert_eq!(target.line(), "started");
        let (_server, address) = self.listening(&["serve", &target.pid]);
        self.add_pages("route", &address, "name=\"guard\"");
    }

    fn add_watch(&mut self, program: &str, workshop: &Workshop) {
        let name = format!("surface{}", std::process::id());
        let (link, folder) = (workshop.path(&name), workshop.path("box"));
        fs::hard_link(program, &link).unwrap();
        let mut target = Program::spawn(&mut Command::new(link));
        target.line();
        let (mut watch, address) =
            self.listening(&["watch", &name, "--dir", &folder, "--after", "0"]);
        wait_for("the start", || watch.line().contains("watching for").then_some(()));
        kill_process(Pid::from_child(&watch.child), Signal::USR1).unwrap();
        wait_for("the incident", || watch.line().contains(" manual: ").then_some(()));
        self.add_pages("watch-route", &address, "profmon_incidents_total");
        let files = walkdir::WalkDir::new(&folder).into_iter().map(|it| it.unwrap().into_path());
        let files = files.filter(|path| path.extension().is_some_and(|it| it == "pmon"));
        let files = files.map(|path| path.strip_prefix(&folder).unwrap().display().to_string());
        let pattern =
            |file: String| file.replace(&name, "NAME").replace(|it: char| it.is_ascii_digit(), "0");
        self.add("watch-file", files.map(pattern));
    }

    /// Starts a command with `--listen`, and returns it with its address.
    fn listening(&self, arguments: &[&str]) -> (Program, String) {
        let script = r#"exec "$0" "$@" --listen 0 2>&1"#;
        let mut server =
            Program::spawn(Command::new("sh").args(["-c", script, &self.binary]).args(arguments));
        let address = wait_for("the address", || {
            Some(server.line().split_once("http://")?.1.split_once('/')?.0.to_owned())
        });
        (server, address)
    }

    /// It waits until the metrics have the `awaited` text.
    fn add_pages(&mut self, kind: &str, address: &str, awaited: &str) {
        let get = |route: &str| {
            let (mut stream, mut answer) = (TcpStream::connect(address).unwrap(), String::new());
            stream.set_read_timeout(Some(PATIENCE)).unwrap();
            write!(stream, "GET {route} HTTP/1.0\r\nHost: localhost\r\n\r\n").unwrap();
            stream.read_to_string(&mut answer).unwrap();
            Some(answer).filter(|answer| answer.split(' ').nth(1) == Some("200"))
        };
        self.add_metrics(&wait_for("metrics", || {
            get("/metrics").filter(|page| page.contains(awaited))
        }));
        self.add(kind, ["/", "/metrics", "/report.json"].iter().filter(|it| get(it).is_some()));
    }
}

/// Each option in a command's help, as `-f`, `--format` and `--format chrome`.
fn options_in(help: &str) -> Vec<String> {
    let (mut found, mut option) = (Vec::new(), "");
    for line in help.lines().map(str::trim_start) {
        if let Some((value, _)) = line.strip_prefix("- ").and_then(|rest| rest.split_once(':')) {
            found.push(format!("{option} {value}"));
        } else if line.starts_with('-') {
            for word in line.split(' ').take_while(|word| word.starts_with('-')) {
                option = word.trim_end_matches([',', '.']);
                found.push(option.to_owned());
            }
        }
    }
    found
}

#[test]
fn nothing_that_was_released_is_gone() {
    let mut released: BTreeSet<_> =
        fs::read_to_string(SNAPSHOT).unwrap().lines().map(str::to_owned).collect();
    if let Ok(binary) = std::env::var("PROFMON_TEST_RELEASE") {
        released.extend(Surface::of(&binary));
        fs::write(SNAPSHOT, Vec::from_iter(released.clone()).join("\n") + "\n").unwrap();
    }
    assert!(released.contains("command export --format chrome"), "the snapshot is incomplete");
    let now = Surface::of(PROFMON);
    let gone: Vec<_> = released.difference(&now).collect();
    assert!(gone.is_empty(), "programs and scripts may rely on these: {gone:#?}");
}
