//! Times the same work in several contestants. They take short turns, so that changes in the
//! machine's speed affect them all alike.

use crate::program::Program;
use crate::table::{Line, Spread, rounded, verdict};
use crate::viewer::{self, Recorder};
use anyhow::{Context, Result, ensure};
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};

/// Each heat starts new processes, because memory layout can move a result by several percent.
const HEATS: usize = 8;
const ROUNDS: usize = 30;
const TURN_NS: f64 = 4e6;
/// A `slow` entry takes its turn only once in this many rounds.
const ROUNDS_PER_SLOW_TURN: usize = 5;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Viewer {
    None,
    Tracy,
    Monitor,
}

#[derive(Clone, Copy)]
pub struct Entry {
    pub label: &'static str,
    pub program: Program,
    pub environment: &'static [(&'static str, &'static str)],
    pub viewer: Viewer,
    /// The work that this entry does, if it differs from the race's.
    pub work: Option<&'static str>,
    /// The longest that this entry should take, as a multiple of the first entry's time.
    pub goal: Option<f64>,
    /// Whether each turn ends with a wait for the contestant's background thread.
    pub slow: bool,
}

impl Entry {
    pub const fn new(label: &'static str, program: Program) -> Self {
        let (environment, viewer) = (&[], Viewer::None);
        Self { label, program, environment, viewer, work: None, goal: None, slow: false }
    }

    pub const fn goal(self, ratio: f64) -> Self {
        Self { goal: Some(ratio), ..self }
    }
}

/// Nanoseconds for doing the work once.
#[derive(Clone, Copy)]
struct Turn {
    thread: f64,
    process_cpu: f64,
}

/// Returns a line for each entry. A ratio compares a turn with the first entry's in the same round.
pub fn run(work: &str, threads: usize, entries: &[Entry]) -> Result<Vec<Line>> {
    let programs = entries.iter().map(|entry| entry.program.build()).collect::<Result<Vec<_>>>()?;
    let mut turns = vec![Vec::new(); entries.len()];
    let mut order: Vec<usize> = (0..entries.len()).collect();
    for _ in 0..HEATS {
        let start = |(entry, program): (&Entry, &PathBuf)| {
            Runner::start(entry, program, entry.work.unwrap_or(work), threads)
        };
        let mut runners = entries.iter().zip(&programs).map(start).collect::<Result<Vec<_>>>()?;
        for round in 0..ROUNDS {
            fastrand::shuffle(&mut order);
            for &index in &order {
                let takes_part = !entries[index].slow || round % ROUNDS_PER_SLOW_TURN == 0;
                turns[index].push(takes_part.then(|| runners[index].turn()).transpose()?);
            }
        }
        runners.into_iter().try_for_each(Runner::finish)?;
    }
    let mut lines: Vec<Line> =
        entries.iter().zip(&turns).map(|(entry, own)| line(entry, own, &turns[0])).collect();
    lines[0].ratio.clear();
    Ok(lines)
}

fn line(entry: &Entry, rounds: &[Option<Turn>], baseline: &[Option<Turn>]) -> Line {
    let pairs = rounds.iter().zip(baseline).filter_map(|(own, base)| own.zip(*base));
    let ratio = Spread::of(pairs.map(|(own, base)| own.thread / base.thread));
    let turns = || rounds.iter().flatten();
    let goal = entry.goal.map(|goal| verdict(&format!("≤ {goal}×"), ratio.median <= goal));
    Line {
        subject: entry.label.to_owned(),
        result: Spread::of(turns().map(|turn| turn.thread)).show(" ns"),
        process_cpu: rounded(Spread::of(turns().map(|turn| turn.process_cpu)).median) + " ns",
        ratio: ratio.show("×"),
        goal: goal.unwrap_or_default(),
    }
}

/// A running contestant. It ends when its stdin closes.
struct Runner {
    label: &'static str,
    process: Child,
    answers: BufReader<ChildStdout>,
    recorder: Option<Recorder>,
    request: String,
    times: u64,
}

impl Runner {
    fn start(entry: &Entry, program: &Path, work: &str, threads: usize) -> Result<Self> {
        let mut command = Command::new(program);
        // Clear the environment, so that only the entry's variables configure the contestant.
        command.env_clear().envs(entry.environment.iter().copied());
        let port = (entry.viewer == Viewer::Tracy).then(viewer::free_port).transpose()?;
        command.envs(port.map(|port| ("TRACY_PORT", port.to_string())));
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        port.map(viewer::drain_tracy).transpose()?;
        let answers = BufReader::new(process.stdout.take().context("no pipe")?);
        let (label, request) = (entry.label, format!("{work} {threads}"));
        let mut runner = Self { label, process, answers, recorder: None, request, times: 2000 };
        for _warm_up in 0..2 {
            runner.times = (TURN_NS / runner.turn()?.thread).ceil() as u64;
        }
        if entry.viewer == Viewer::Monitor {
            runner.recorder = Some(Recorder::attach(runner.process.id())?);
        }
        Ok(runner)
    }

    fn turn(&mut self) -> Result<Turn> {
        let requests = self.process.stdin.as_mut().context("no pipe")?;
        requests.write_all(format!("{} {}\n", self.request, self.times).as_bytes())?;
        let mut answer = String::new();
        self.answers.read_line(&mut answer)?;
        let (thread, cpu) =
            answer.trim().split_once(' ').with_context(|| format!("{} has stopped", self.label))?;
        Ok(Turn { thread: thread.parse()?, process_cpu: cpu.parse()? })
    }

    fn finish(mut self) -> Result<()> {
        let status = self.process.wait()?;
        ensure!(status.success(), "{} ended with {status}", self.label);
        self.recorder.map_or(Ok(()), Recorder::finish)
    }
}
