//! What the monitor itself costs, at five redraws a second.

use super::Row;
use crate::program::{Program, output};
use crate::table::{Line, Spread, line, plain, rounded};
use crate::terminal::Terminal;
use anyhow::{Context, Result, ensure};
use portable_pty::CommandBuilder;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use tempfile::TempDir;

/// After this long the one-minute charts are full, and so is the memory for recent ticks.
const WARM_UP: Duration = Duration::from_mins(1);
const TURN: Duration = Duration::from_secs(3);
const TURNS: usize = 7;
const UNOBSERVED: &[&str] = &["--no-observe"];
const KEY_PRESSES: usize = 100;

pub fn rows() -> Vec<Row> {
    vec![
        Row::new("monitor-demo", demo),
        Row::new("monitor-crowd", crowd),
        Row::new("monitor-week", week),
    ]
}

/// A program that has printed its first line. It ends when this is dropped.
pub struct Target(pub Child);

impl Target {
    pub fn start(program: &Path, argument: &str) -> Result<Self> {
        let mut command = Command::new(program);
        let mut child =
            command.arg(argument).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        BufReader::new(child.stdout.as_mut().context("no stdout")?).read_line(&mut String::new())?;
        Ok(Self(child))
    }

    fn attach(&self, monitor: &Path, options: &[&str]) -> Result<Terminal> {
        let mut attach = CommandBuilder::new(monitor);
        attach.args(["attach", &self.0.id().to_string()]);
        attach.args(options);
        Terminal::start(attach)
    }
}

impl Drop for Target {
    fn drop(&mut self) {
        let _ = self.0.wait();
    }
}

/// Returns each terminal's CPU load in each turn, in percent of a core. The terminals all run at
/// once.
fn loads(terminals: &mut [Terminal]) -> Result<Vec<Vec<f64>>> {
    let measure = |terminal: &mut Terminal| {
        let mut turn = |length: Duration| {
            let (start, before) = (Instant::now(), terminal.cpu_time()?);
            terminal.wait_for(|_| (start.elapsed() > length).then_some(()))?;
            anyhow::Ok(
                terminal.cpu_time()?.saturating_sub(before).div_duration_f64(start.elapsed())
                    * 100.0,
            )
        };
        turn(WARM_UP)?;
        (0..TURNS).map(|_| turn(TURN)).collect()
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> = terminals.iter_mut().map(|it| scope.spawn(|| measure(it))).collect();
        threads.into_iter().map(|thread| thread.join().expect("a measurement ends")).collect()
    })
}

fn beside(subject: &str, own: &[f64], other: &[f64], most: f64) -> Line {
    let ratio = Spread::of(own.iter().zip(other).map(|(own, other)| own / other));
    let result = Spread::of(other.iter().copied()).show(" %");
    Line {
        ratio: ratio.show("×"),
        ..line(subject, result, &format!("≤ {most}×"), ratio.median <= most)
    }
}

fn demo() -> Result<Vec<Line>> {
    let (monitor, home) = (Program::Monitor.build()?, TempDir::new()?);
    std::fs::create_dir(home.path().join("btop"))?;
    std::fs::write(
        home.path().join("btop/btop.conf"),
        "#? Config file for btop\nupdate_ms = 200\n",
    )?;
    let peer = |arguments: &[&str]| {
        let mut command = CommandBuilder::from_argv(arguments.iter().map(Into::into).collect());
        command.env("XDG_CONFIG_HOME", home.path());
        Terminal::start(command)
    };
    let rover = Target::start(&monitor, "demo-target")?;
    let mut terminals = [
        rover.attach(&monitor, &[])?,
        peer(&["htop", "--delay=2"])?,
        peer(&["btop"])?,
        rover.attach(&monitor, UNOBSERVED)?,
    ];
    let loads = loads(&mut terminals)?;
    let unobserved = Spread::of(loads[3].iter().copied());
    let (own, terminal) = (Spread::of(loads[0].iter().copied()), &mut terminals[0]);
    let mut resident = || {
        let start = Instant::now();
        terminal.wait_for(|_| (start.elapsed() > TURN).then_some(()))?;
        terminal.mib("VmRSS:")
    };
    let resident = Spread::of((0..TURNS).map(|_| resident()).collect::<Result<Vec<_>>>()?);
    let peak = terminal.mib("VmHWM:")?;
    let views =
        [("2", "outside the heap"), ("3", "by cause"), ("5", "wall time"), ("1", "allocs/s")];
    let press = |(key, word): (&str, &str)| {
        let start = Instant::now();
        terminal.press(key)?;
        terminal.wait_for(|text| text.contains(word).then(|| start.elapsed().as_secs_f64() * 1e3))
    };
    let key = Spread::of(
        views.into_iter().cycle().take(KEY_PRESSES).map(press).collect::<Result<Vec<_>>>()?,
    );
    Ok(vec![
        plain("CPU of profmon", own.show(" %")),
        beside("CPU of htop", &loads[0], &loads[1], 1.0),
        beside("CPU of btop", &loads[0], &loads[2], 1.0),
        plain("CPU with --no-observe", unobserved.show(" %")),
        beside("CPU of htop", &loads[3], &loads[1], 0.5),
        plain("resident memory", resident.show(" MiB")),
        plain("peak, naming call sites", format!("{} MiB", rounded(peak))),
        line("from a key to its view", key.show(" ms"), "< 16 ms", key.high < 16.0),
    ])
}

fn crowd() -> Result<Vec<Line>> {
    let (monitor, crowd) = (Program::Monitor.build()?, Program::Rust("crowd", "probe").build()?);
    let targets = [Target::start(&crowd, "256")?, Target::start(&crowd, "26")?];
    let mut terminals = [
        targets[0].attach(&monitor, &[])?,
        targets[1].attach(&monitor, &[])?,
        targets[0].attach(&monitor, UNOBSERVED)?,
    ];
    let loads = loads(&mut terminals)?;
    let mut lines = vec![beside("CPU, 26 threads", &loads[0], &loads[1], 10.0)];
    for (index, name) in [(0, "256 threads"), (2, "--no-observe")] {
        let (load, mib) =
            (Spread::of(loads[index].iter().copied()), terminals[index].mib("VmHWM:")?);
        lines.push(line(&format!("CPU, {name}"), load.show(" %"), "< 3 %", load.median < 3.0));
        lines.push(line(
            &format!("peak memory, {name}"),
            format!("{} MiB", rounded(mib)),
            "< 60 MiB",
            mib < 60.0,
        ));
    }
    Ok(lines)
}

fn week() -> Result<Vec<Line>> {
    let (monitor, week) = (Program::Monitor.build()?, Program::Rust("week", "monitor").build()?);
    let (rover, folder) = (Target::start(&monitor, "demo-target")?, TempDir::new()?);
    let (short, mut record) = (folder.path().join("short.pmon"), Command::new(&monitor));
    record.args(["record", &rover.0.id().to_string(), "--duration", "20s", "-o"]).arg(&short);
    ensure!(record.output()?.status.success(), "`profmon record` has failed");
    drop(rover);
    let kib = output(Command::new(week).arg(short))?;
    let mib =
        kib.lines().map(|kib| Ok(kib.parse::<f64>()? / 1024.0)).collect::<Result<Vec<_>>>()?;
    let line = |(subject, now): (&str, &f64)| Line {
        ratio: format!("{}×", rounded(now / mib[0])),
        ..line(subject, format!("{} MiB", rounded(*now)), "≤ 1.1×", now / mib[0] <= 1.1)
    };
    let mut lines: Vec<Line> =
        ["after an hour", "after a day", "after a week"].into_iter().zip(&mib).map(line).collect();
    (lines[0].ratio, lines[0].goal) = Default::default();
    Ok(lines)
}
