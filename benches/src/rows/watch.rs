//! What `profmon watch` costs, on idle servers and on a target that ticks 1,000 times a second with 10 scopes.

use super::Row;
use super::monitor::Target;
use super::recording::record;
use crate::program::{Program, output};
use crate::started::Started;
use crate::table::{Line, Spread, line, plain, rounded};
use crate::terminal::Terminal;
use crate::viewer::free_port;
use anyhow::{Context, Result};
use portable_pty::CommandBuilder;
use std::io::Write;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};
use tempfile::TempDir;

/// After this long the detail in memory has its full size.
const WARM_UP: Duration = Duration::from_secs(50);
const TURN: Duration = Duration::from_secs(5);
const TURNS: usize = 6;

pub fn rows() -> Vec<Row> {
    vec![
        Row::new("watch-cost", cost),
        Row::new("watch-idle", idle),
        Row::new("watch-week", week),
        Row::new("watch-replay", replay),
    ]
}

fn cost() -> Result<Vec<Line>> {
    let (monitor, steady) = (Program::Monitor.build()?, Program::Rust("steady", "probe").build()?);
    let (folder, seconds) = (TempDir::new()?, (WARM_UP + TURN * TURNS as u32).as_secs() + 2);
    let mut target = Target::start(&steady, &seconds.to_string())?;
    writeln!(target.0.stdin.as_mut().context("no stdin")?)?;
    let start = |(name, options): (&str, &[&str])| {
        let mut watch = CommandBuilder::new(&monitor);
        watch.args([
            "watch".as_ref(),
            steady.as_os_str(),
            "--dir".as_ref(),
            folder.path().join(name).as_os_str(),
        ]);
        watch.args(options);
        Terminal::start(watch)
    };
    let kinds = [("observer on", &[][..]), ("--no-observe", &["--no-observe"])];
    let watches = kinds.into_iter().map(start).collect::<Result<Vec<_>>>()?;
    std::thread::sleep(WARM_UP);
    let times = || watches.iter().map(Terminal::cpu_time).collect::<Result<Vec<_>>>();
    let mut turns = vec![times()?];
    for _ in 0..TURNS {
        std::thread::sleep(TURN);
        turns.push(times()?);
    }
    let mut lines = Vec::new();
    for (index, (name, _)) in kinds.into_iter().enumerate() {
        let load = |pair: &[Vec<Duration>]| {
            pair[1][index].saturating_sub(pair[0][index]).div_duration_f64(TURN) * 100.0
        };
        let (load, mib) = (Spread::of(turns.windows(2).map(load)), watches[index].mib("VmHWM:")?);
        lines.push(line(&format!("CPU, {name}"), load.show(" %"), "< 0.3 %", load.median < 0.3));
        lines.push(line(
            &format!("peak memory, {name}"),
            format!("{} MiB", rounded(mib)),
            "< 30 MiB",
            mib < 30.0,
        ));
    }
    Ok(lines)
}

fn idle() -> Result<Vec<Line>> {
    let monitor = Program::Monitor.build()?;
    let measure = |(count, most): (usize, f64)| {
        let (folder, mut watch) = (TempDir::new()?, Command::new(&monitor));
        // `watch` finds its targets by name, and must not find the machine's own redis.
        let server = folder.path().join("idle-server");
        std::fs::copy(output(Command::new("which").arg("redis-server"))?.trim(), &server)?;
        let start = |_| {
            let options =
                ["--bind", "127.0.0.1", "--save", "", "--port", &free_port()?.to_string()];
            Started::new(Command::new(&server).args(options))
        };
        let _servers = (0..count).map(start).collect::<Result<Vec<_>>>()?;
        let watch = Started::new(
            watch.arg("watch").arg(&server).arg("--dir").arg(folder.path().join("box")),
        )?;
        std::thread::sleep(3 * TURN);
        let before = watch.cpu_time();
        std::thread::sleep(2 * TURN);
        let load = 100.0 * watch.cpu_time().saturating_sub(before).div_duration_f64(2 * TURN);
        Ok(line(
            &format!("{count} × redis"),
            format!("{} %", rounded(load)),
            &format!("< {most} %"),
            load < most,
        ))
    };
    [(1, 0.3), (30, 1.0)].into_iter().map(measure).collect()
}

/// Runs `contestants/watched.rs`, and returns what it prints.
fn simulate(folder: &Path, arguments: &[&str]) -> Result<String> {
    let (watched, short) =
        (Program::Rust("watched", "monitor").build()?, folder.join("short.pmon"));
    record(&short, 10, || Ok(()))?;
    output(Command::new(watched).arg(short).arg(folder.join("box")).args(arguments))
}

fn week() -> Result<Vec<Line>> {
    let printed = simulate(TempDir::new()?.path(), &["168"])?;
    let figures = |hours: &str| {
        let words = printed
            .lines()
            .find_map(|it| it.strip_prefix(hours)?.strip_prefix(' ')?.split_once(' '));
        let (kib, bytes) = words.context("the simulation ended early")?;
        anyhow::Ok((kib.parse::<f64>()? / 1024.0, bytes.parse::<f64>()? / 1e6))
    };
    let ((day_mib, day_folder), (week_mib, week_folder)) = (figures("24")?, figures("168")?);
    Ok(vec![
        plain("memory after a day", format!("{} MiB", rounded(day_mib))),
        Line {
            ratio: format!("{}×", rounded(week_mib / day_mib)),
            ..line(
                "memory after a week",
                format!("{} MiB", rounded(week_mib)),
                "≤ 1.1×",
                week_mib <= day_mib * 1.1,
            )
        },
        line(
            "the folder after a day",
            format!("{} MB", rounded(day_folder)),
            "< 20 MB",
            day_folder < 20.0,
        ),
        plain("the folder after a week", format!("{} MB", rounded(week_folder))),
    ])
}

fn replay() -> Result<Vec<Line>> {
    let folder = TempDir::new()?;
    simulate(folder.path(), &["1", "storm"])?;
    let full = folder.path().join("box");
    let size = output(Command::new("du").arg("-sb").arg(&full))?;
    let megabytes = size.split('\t').next().unwrap_or_default().parse::<f64>()? / 1e6;
    let mut replay = CommandBuilder::new(Program::Monitor.build()?);
    replay.args(["replay".as_ref(), full.as_os_str()]);
    let first_screen = |_| {
        let start = Instant::now();
        Terminal::start(replay.clone())?
            .wait_for(|screen| screen.contains("by hand").then_some(()))?;
        Ok(start.elapsed().as_secs_f64() * 1000.0)
    };
    let millis = Spread::of((0..5).map(first_screen).collect::<Result<Vec<_>>>()?);
    Ok(vec![line(
        &format!("first screen, {} MB", rounded(megabytes)),
        millis.show(" ms"),
        "< 1 s",
        millis.high < 1000.0,
    )])
}
