//! The size of recordings, and the speed of `profmon replay`, at 1,000 ticks a second of 10 scopes.

use super::Row;
use crate::program::{Program, output};
use crate::table::{Line, Spread, line, rounded};
use crate::terminal::Terminal;
use anyhow::{Context, Result, ensure};
use portable_pty::CommandBuilder;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use tempfile::TempDir;

const SECONDS: u32 = 20;
/// Long enough that the first and the last checkpoint weigh little.
pub const BUSY_SECONDS: u32 = 120;
pub const SCOPES_PER_TICK: u32 = 10;
const OPENINGS: usize = 5;
/// Each seek goes back by a twentieth of the recording.
const SEEKS: usize = 19;

pub fn rows() -> Vec<Row> {
    vec![Row::new("record-busy", busy), Row::new("record-idle", idle), Row::new("replay", replay)]
}

/// Records `contestants/steady.rs` as it ticks for `seconds`, and then idles during `meanwhile`.
pub fn record<T>(file: &Path, seconds: u32, meanwhile: impl FnOnce() -> Result<T>) -> Result<T> {
    let (steady, monitor) = (Program::Rust("steady", "probe").build()?, Program::Monitor.build()?);
    let mut target = Command::new(steady);
    target.arg(seconds.to_string()).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut target = target.spawn()?;
    let mut said = BufReader::new(target.stdout.take().context("no stdout")?).lines();
    said.next();
    let mut record = Command::new(monitor);
    record.args(["record", &target.id().to_string(), "-o"]).arg(file).stderr(Stdio::null());
    let mut recorder = record.spawn()?;
    while !file.exists() {
        ensure!(recorder.try_wait()?.is_none(), "`profmon record` has failed");
        std::thread::sleep(Duration::from_millis(10));
    }
    writeln!(target.stdin.as_mut().context("no stdin")?)?;
    said.next();
    let result = meanwhile();
    ensure!(target.wait()?.success() && recorder.wait()?.success(), "the recording has failed");
    result
}

fn busy() -> Result<Vec<Line>> {
    let folder = TempDir::new()?;
    let file = folder.path().join("busy.pmon");
    record(&file, BUSY_SECONDS, || Ok(()))?;
    let mut export = Command::new(Program::Monitor.build()?);
    let table = output(export.args(["export", "--format", "csv"]).arg(&file))?;
    let (found, run) =
        (table.matches(",\"scope\",").count(), BUSY_SECONDS * 1000 * SCOPES_PER_TICK);
    let bytes = file.metadata()?.len() as f64 / f64::from(run);
    Ok(vec![
        line("scopes in the file", format!("{found} of {run}"), "all", found == run as usize),
        line("size of a scope", format!("{} bytes", rounded(bytes)), "≤ 6 bytes", bytes <= 6.0),
    ])
}

fn idle() -> Result<Vec<Line>> {
    let folder = TempDir::new()?;
    let file = folder.path().join("idle.pmon");
    let size_after = |seconds: u32| {
        std::thread::sleep(Duration::from_secs(seconds.into()));
        anyhow::Ok(file.metadata()?.len() as f64)
    };
    let [before, after] = record(&file, 2, || Ok([size_after(5)?, size_after(SECONDS)?]))?;
    let megabytes = (after - before) * 3600.0 / f64::from(SECONDS) / 1e6;
    Ok(vec![line(
        "growth in an hour",
        format!("{} MB", rounded(megabytes)),
        "< 2 MB",
        megabytes < 2.0,
    )])
}

fn replay() -> Result<Vec<Line>> {
    let (folder, lengthen) = (TempDir::new()?, Program::Rust("lengthen", "monitor").build()?);
    let short = folder.path().join("short.pmon");
    record(&short, SECONDS / 2, || Ok(()))?;
    let measure = |hours: &str| {
        let long = folder.path().join(hours);
        output(Command::new(&lengthen).arg(&short).arg(&long).arg(hours))?;
        std::fs::File::open(&long)?.sync_all()?;
        look_through(&long)
    };
    let (hour, ten_hours) = (measure("1")?, measure("10")?);
    let figures = [
        ("first screen", " ms", "< 1 s", 1000.0, 10.0),
        ("seek", " ms", "< 0.1 s", 100.0, 10.0),
        ("peak memory", " MiB", "< 100 MiB", 100.0, 2.0),
    ];
    let mut lines = Vec::new();
    for (index, (subject, unit, goal, limit, factor)) in figures.into_iter().enumerate() {
        let (one, ten) = (hour[index], ten_hours[index]);
        let (ratio, longer_goal) = (ten.median / one.median, format!("≤ {factor}×"));
        lines.push(line(&format!("{subject}, 1 hour"), one.show(unit), goal, one.high < limit));
        let longer =
            line(&format!("{subject}, 10 hours"), ten.show(unit), &longer_goal, ratio <= factor);
        lines.push(Line { ratio: format!("{}×", rounded(ratio)), ..longer });
    }
    Ok(lines)
}

/// Milliseconds to the first screen, milliseconds for a seek, and peak MiB.
fn look_through(file: &Path) -> Result<[Spread; 3]> {
    let position =
        |screen: &str| Some(screen.split_once("replay ")?.1.split_once(" of ")?.0.to_owned());
    let millis = |start: Instant| start.elapsed().as_secs_f64() * 1000.0;
    let mut replay = CommandBuilder::new(Program::Monitor.build()?);
    replay.args(["replay".as_ref(), file.as_os_str()]);
    let [mut firsts, mut seeks, mut peaks] = [const { Vec::new() }; 3];
    for _ in 0..OPENINGS {
        let start = Instant::now();
        let mut terminal = Terminal::start(replay.clone())?;
        let mut shown = terminal.wait_for(position)?;
        firsts.push(millis(start));
        for _ in 0..SEEKS {
            let start = Instant::now();
            terminal.press("[")?;
            shown = terminal.wait_for(|screen| position(screen).filter(|now| *now != shown))?;
            seeks.push(millis(start));
        }
        peaks.push(terminal.mib("VmHWM:")?);
    }
    Ok([firsts, seeks, peaks].map(Spread::of))
}
