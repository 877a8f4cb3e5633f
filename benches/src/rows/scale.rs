//! The monitor on large targets, and how its cost grows with their size.

use super::Row;
use super::monitor::Target;
use crate::program::{Program, output};
use crate::started::{Cost, Started};
use crate::table::{Line, Spread, line, plain, rounded};
use crate::terminal::Terminal;
use anyhow::{Context, Result};
use portable_pty::CommandBuilder;
use std::io::Write;
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};
use tempfile::TempDir;

const LENGTH: Duration = Duration::from_secs(15);

pub fn rows() -> Vec<Row> {
    vec![
        Row::new("scale-debug-info", debug_info),
        Row::new("scale-rapid", rapid),
        Row::new("scale-stacks", stacks),
        Row::new("scale-processes", processes),
    ]
}

fn debug_info() -> Result<Vec<Line>> {
    let (monitor, large) = (Program::Monitor.build()?, Program::MonitorWithDebugInfo.build()?);
    let sections = output(Command::new("size").arg("-A").arg(&large))?;
    let sizes = sections.lines().filter(|it| it.starts_with(".debug_"));
    let bytes: f64 = sizes.filter_map(|it| it.split_whitespace().nth(1)?.parse::<f64>().ok()).sum();
    let target = Target::start(&large, "demo-target")?;
    let mut attach = CommandBuilder::new(monitor);
    attach.args(["attach", &target.0.id().to_string()]);
    let until = |keys: &str, text: &str| -> Result<(f64, Terminal)> {
        let (start, mut terminal) = (Instant::now(), Terminal::start(attach.clone())?);
        terminal.wait_for(|screen| screen.contains("Overview").then_some(()))?;
        terminal.press(keys)?;
        let seconds = terminal
            .wait_for(|screen| screen.contains(text).then(|| start.elapsed().as_secs_f64()))?;
        Ok((seconds, terminal))
    };
    let times =
        |text| (0..5).map(|_| Ok(until("7", text)?.0)).collect::<Result<Vec<_>>>().map(Spread::of);
    let (functions, lines) = (times("rover::")?, times("rover.rs:")?);
    let (start, mut terminal) = (Instant::now(), until("2", "Call sites")?.1);
    terminal.wait_for(|_| (start.elapsed() > 2 * LENGTH).then_some(()))?;
    let peak = terminal.mib("VmHWM:")?;
    Ok(vec![
        plain("debug information", format!("{} MB", rounded(bytes / 1e6))),
        line("to named functions", functions.show(" s"), "< 1 s", functions.median < 1.0),
        plain("to lines", lines.show(" s")),
        line("peak memory", format!("{} MiB", rounded(peak)), "< 100 MiB", peak < 100.0),
    ])
}

fn rapid() -> Result<Vec<Line>> {
    let (monitor, rapid) = (Program::Monitor.build()?, Program::Rust("rapid", "probe").build()?);
    let lost_percent = |is_sudden: bool| -> Result<f64> {
        let (mut target, folder) = (Target::start(&rapid, "")?, TempDir::new()?);
        let (file, pid) = (folder.path().join("rapid.pmon"), target.0.id().to_string());
        let mut go = || anyhow::Ok(writeln!(target.0.stdin.as_mut().context("no stdin")?)?);
        if !is_sudden {
            go()?;
        }
        let recorder =
            Started::new(Command::new(&monitor).args(["record", &pid, "-o"]).arg(&file))?;
        if is_sudden {
            sleep(Duration::from_secs(1));
            go()?;
        }
        recorder.wait()?;
        let report = output(Command::new(&monitor).args(["report", "--json"]).arg(&file))?;
        let report: serde_json::Value = serde_json::from_str(&report)?;
        let [lost, all] = [&report["dropped"]["overwritten_ticks"], &report["ticks"][0]["count"]];
        Ok(100.0 * lost.as_f64().context("no losses")? / all.as_f64().context("no count")?)
    };
    let measure = |(subject, is_sudden)| {
        let lost = Spread::of((0..5).map(|_| lost_percent(is_sudden)).collect::<Result<Vec<_>>>()?);
        Ok(line(subject, lost.show(" %"), "none", lost.high == 0.0))
    };
    [("trees lost", false), ("from a standstill", true)].into_iter().map(measure).collect()
}

/// `start` gets the size, and returns the monitor and what has to live while it is measured.
fn tenfold<T>(
    unit: &str,
    small: usize,
    start: impl Fn(usize) -> Result<(Started, T)>,
) -> Result<Vec<Line>> {
    let cost = |size| -> Result<Cost> {
        let (monitor, _targets) = start(size)?;
        sleep(LENGTH);
        monitor.interrupt()
    };
    let costs = [cost(small)?, cost(10 * small)?];
    let compared = |what: &str, [few, many]: [f64; 2], sign: &str| Line {
        ratio: format!("{}×", rounded(many / few)),
        ..line(
            &format!("{what}, {small} and {} {unit}", 10 * small),
            format!("{} and {} {sign}", rounded(few), rounded(many)),
            "≤ 10×",
            many <= 10.0 * few,
        )
    };
    Ok(vec![
        compared("CPU", costs.map(|it| it.cpu.div_duration_f64(LENGTH) * 100.0), "%"),
        compared("memory", costs.map(|it| it.peak_mib), "MiB"),
    ])
}

fn stacks() -> Result<Vec<Line>> {
    let (monitor, stacks) = (Program::Monitor.build()?, Program::Rust("stacks", "probe").build()?);
    tenfold("stacks", 1000, |count| {
        let (target, folder) = (Target::start(&stacks, &count.to_string())?, TempDir::new()?);
        let mut record = Command::new(&monitor);
        record
            .args(["record", &target.0.id().to_string(), "-o"])
            .arg(folder.path().join("run.pmon"));
        Ok((Started::new(&mut record)?, (target, folder)))
    })
}

fn processes() -> Result<Vec<Line>> {
    let (monitor, crowd) = (Program::Monitor.build()?, Program::Rust("crowd", "probe").build()?);
    tenfold("processes", 3, |count| {
        let targets = (0..count).map(|_| Target::start(&crowd, "1")).collect::<Result<Vec<_>>>()?;
        let (mut watch, folder) = (Command::new(&monitor), TempDir::new()?);
        watch.arg("watch").arg(&crowd).arg("--dir").arg(folder.path());
        Ok((Started::new(&mut watch)?, (targets, folder)))
    })
}
