//! `profmon run` on real programs, beside heaptrack: its cost, and whether both count the same.

use super::Row;
use crate::program::{Program::Monitor, output};
use crate::table::{Line, Spread, rounded, verdict};
use anyhow::{Context, Result, ensure};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Instant;
use tempfile::TempDir;

const CONTESTANTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/contestants");
const ROUNDS: usize = 60;
/// heaptrack runs only once in this many rounds. It is several times slower, so a few rounds show
/// that.
const HEAPTRACK_EVERY: usize = 12;

pub fn rows() -> Vec<Row> {
    vec![
        Row::new("run-python", || Bench::new()?.cost(&python("pymalloc"), 1.05)),
        Row::new("run-malloc-python", || Bench::new()?.cost(&python("malloc"), 1.10)),
        Row::new("run-c++", || Bench::new().and_then(|it| it.cost(&it.compiler()?, 1.05))),
        Row::new("run-counts", counts),
    ]
}

struct Work {
    words: Vec<String>,
    python_allocator: &'static str,
}

fn work(words: &[&str]) -> Work {
    Work {
        words: words.iter().map(|&word| word.to_owned()).collect(),
        python_allocator: "pymalloc",
    }
}

fn python(python_allocator: &'static str) -> Work {
    Work { python_allocator, ..work(&["/usr/bin/python3", &format!("{CONTESTANTS}/objects.py")]) }
}

/// A command to run in `folder`. It is the compiler itself and not its driver, because heaptrack does
/// not follow child processes.
pub fn compiler(folder: &std::path::Path) -> Result<Vec<String>> {
    let source = format!("{CONTESTANTS}/templates.cpp");
    output(Command::new("g++").current_dir(folder).args([
        "-std=c++17",
        "-E",
        &source,
        "-o",
        "templates.ii",
    ]))?;
    let path = output(Command::new("g++").arg("-print-prog-name=cc1plus"))?;
    let flags = ["-quiet", "-std=c++17", "-O2", "-fpreprocessed", "-o", "templates.s"];
    Ok(work(&[&[path.trim(), "templates.ii"][..], &flags].concat()).words)
}

#[derive(Clone, Copy, PartialEq)]
enum Tool {
    None,
    Profmon,
    Heaptrack,
}

struct Bench {
    monitor: PathBuf,
    folder: TempDir,
}

/// Returns the CPU time of all child processes that have been waited for.
fn children_cpu_seconds() -> Result<f64> {
    let stat = std::fs::read_to_string("/proc/self/stat")?;
    let fields = stat.rsplit_once(") ").context("/proc/self/stat has no name")?.1.split(' ');
    let ticks = fields.skip(13).take(2).map(str::parse::<f64>).sum::<Result<f64, _>>()?;
    Ok(ticks / rustix::param::clock_ticks_per_second() as f64)
}

impl Bench {
    fn new() -> Result<Self> {
        Ok(Self { monitor: Monitor.build()?, folder: tempfile::tempdir()? })
    }

    fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.folder.path());
        command
    }

    fn compiler(&self) -> Result<Work> {
        Ok(Work { words: compiler(self.folder.path())?, ..work(&[]) })
    }

    /// The wall time and CPU time of the whole command, in milliseconds.
    fn time(&self, tool: Tool, work: &Work) -> Result<[f64; 2]> {
        let monitor = self.monitor.to_str().context("the monitor's path is not text")?;
        let before: &[&str] = match tool {
            Tool::None => &[],
            Tool::Profmon => &[monitor, "run", "--force", "-o", "run.pmon", "--"],
            Tool::Heaptrack => &["heaptrack", "-o", "heaptrack"],
        };
        let mut words = before.iter().copied().chain(work.words.iter().map(String::as_str));
        let name = words.next().context("no program")?;
        let mut command = self.command(name);
        command.args(words).env("PYTHONMALLOC", work.python_allocator).env("PYTHONHASHSEED", "0");
        command.stdout(Stdio::null()).stderr(Stdio::null());
        let (cpu_before, start) = (children_cpu_seconds()?, Instant::now());
        let status = command.status().with_context(|| format!("is `{name}` installed?"))?;
        let seconds = start.elapsed().as_secs_f64();
        ensure!(status.success(), "{command:?} ended with {status}");
        Ok([seconds, children_cpu_seconds()? - cpu_before].map(|seconds| seconds * 1000.0))
    }

    fn cost(&self, work: &Work, goal: f64) -> Result<Vec<Line>> {
        let mut order = [Tool::None, Tool::Profmon, Tool::Heaptrack];
        let mut rounds = [[None; 3]; ROUNDS];
        self.time(Tool::Profmon, work)?;
        for (number, round) in rounds.iter_mut().enumerate() {
            fastrand::shuffle(&mut order);
            for tool in order {
                if tool != Tool::Heaptrack || number % HEAPTRACK_EVERY == 0 {
                    round[tool as usize] = Some(self.time(tool, work)?);
                }
            }
        }
        let line = |(tool, subject): (Tool, &str)| {
            let pairs = || rounds.iter().filter_map(|round| round[tool as usize].zip(round[0]));
            let ratio = Spread::of(pairs().map(|(own, bare)| own[0] / bare[0]));
            let goal = verdict(&format!("≤ {goal}×"), ratio.median <= goal);
            Line {
                subject: subject.to_owned(),
                result: Spread::of(pairs().map(|(own, _)| own[0])).show(" ms"),
                process_cpu: rounded(Spread::of(pairs().map(|(own, _)| own[1])).median) + " ms",
                ratio: if tool == Tool::None { String::new() } else { ratio.show("×") },
                goal: if tool == Tool::Profmon { goal } else { String::new() },
            }
        };
        let tools =
            [(Tool::None, "bare"), (Tool::Profmon, "profmon run"), (Tool::Heaptrack, "heaptrack")];
        Ok(tools.map(line).into())
    }

    /// The number of allocations by profmon, and by valgrind.
    fn counts(&self, work: &Work) -> Result<[f64; 2]> {
        let number_after = |text: &str, words: &str| -> Result<f64> {
            let rest = text.split_once(words).with_context(|| format!("no `{words}`"))?.1;
            Ok(rest.split_whitespace().next().unwrap_or_default().replace(',', "").parse()?)
        };
        self.time(Tool::Profmon, work)?;
        let report = output(self.command(&self.monitor).args(["report", "run.pmon", "--json"]))?;
        let valgrind = ["valgrind", "--undef-value-errors=no", "--log-file=valgrind.log"];
        let words = valgrind.map(str::to_owned).into_iter().chain(work.words.clone()).collect();
        self.time(Tool::None, &Work { words, ..*work })?;
        let log = std::fs::read_to_string(self.folder.path().join("valgrind.log"))?;
        Ok([number_after(&report, "\"allocations\":")?, number_after(&log, "total heap usage:")?])
    }
}

fn counts() -> Result<Vec<Line>> {
    let bench = Bench::new()?;
    let script = "for (let n = 0; n < 20000; n++) require('crypto').hash('sha1', 'text' + n)";
    let works = [
        (
            "python3",
            Work {
                python_allocator: "malloc",
                ..work(&["/usr/bin/python3", "-c", "import json, decimal"])
            },
        ),
        ("node", work(&["node", "--predictable", "-e", script])),
        ("cc1plus", bench.compiler()?),
        ("git", work(&["git", "-C", CONTESTANTS, "log", "--stat", "-n", "20"])),
        ("sort", work(&["sort", "templates.ii"])),
    ];
    let line = |(subject, work): &(&str, Work)| {
        let [own, valgrinds] = bench.counts(work)?;
        Ok(Line {
            subject: (*subject).to_owned(),
            result: format!("{own}, valgrind {valgrinds}"),
            ratio: format!("{:.4}×", own / valgrinds),
            goal: verdict("within 1%", (own / valgrinds - 1.0).abs() <= 0.01),
            ..Line::default()
        })
    };
    works.iter().map(line).collect()
}
