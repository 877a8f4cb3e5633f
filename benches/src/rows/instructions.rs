//! The instructions, loads and stores that the probe adds, as callgrind counts them. Unlike times,
//! they are the same on every x86-64 machine.

use super::Row;
use crate::program::{Program, base};
use crate::table::{Line, plain};
use anyhow::{Context, Result, ensure};
use std::io::Write;
use std::process::{Command, Stdio};

/// The difference of two runs leaves out the start.
const TIMES: [u32; 2] = [100_000, 300_000];

pub fn rows() -> Vec<Row> {
    vec![Row::new("instructions", instructions)]
}

fn count(program: Program, work: &str) -> Result<[f64; 3]> {
    let (program, file) = (program.build()?, tempfile::NamedTempFile::new()?);
    let run = |times: u32| -> Result<Vec<f64>> {
        let mut valgrind = Command::new("valgrind");
        valgrind.args(["--quiet", "--tool=callgrind", "--cache-sim=yes"]);
        valgrind.arg(format!("--callgrind-out-file={}", file.path().display())).arg(&program);
        let mut child =
            valgrind.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        writeln!(child.stdin.take().context("no stdin")?, "{work} 1 {times}")?;
        ensure!(child.wait()?.success(), "callgrind has failed");
        let text = std::fs::read_to_string(file.path())?;
        let summary =
            text.lines().find_map(|line| line.strip_prefix("summary: ")).context("no summary")?;
        summary.split(' ').take(3).map(|count| Ok(count.parse()?)).collect()
    };
    let (few, many) = (run(TIMES[0])?, run(TIMES[1])?);
    Ok([0, 1, 2].map(|kind| (many[kind] - few[kind]) / f64::from(TIMES[1] - TIMES[0])))
}

fn instructions() -> Result<Vec<Line>> {
    let mut lines = Vec::new();
    for (subject, work, features) in
        [("a scope", "scope-flat-1", "probe"), ("malloc and free", "heap-cached", "probe,heap")]
    {
        let bare = count(Program::Rust("bare", ""), work)?;
        let of_base = base().map(|_| (", base", Program::Base("probe", features)));
        for (suffix, program) in [("", Program::Rust("probe", features))].into_iter().chain(of_base)
        {
            let own = count(program, work)?;
            let [all, loads, stores] = [0, 1, 2].map(|kind| own[kind] - bare[kind]);
            let result = format!("{all:.0}, with {loads:.0} loads and {stores:.0} stores");
            lines.push(plain(&format!("{subject}{suffix}"), result));
        }
    }
    Ok(lines)
}
