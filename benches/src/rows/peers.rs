//! The observer beside perf, samply and py-spy, on real programs that have no probe.

use super::Row;
use crate::program::Program::Monitor;
use crate::started::Started;
use crate::table::{Line, line, plain, rounded, verdict};
use crate::viewer::free_port;
use anyhow::{Context, Result};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};
use tempfile::TempDir;

/// The observer's usual rate, which the peers are given.
const HERTZ: u32 = 250;
const ROUNDS: usize = 24;
const WARM_UP: Duration = Duration::from_millis(900);
const TURN: Duration = Duration::from_millis(700);
const SAMPLING: Duration = Duration::from_secs(20);

#[derive(Clone, Copy, PartialEq)]
enum Tool {
    None,
    Profmon,
    Perf,
    Samply,
    PySpy,
}

#[derive(Clone, Copy, PartialEq)]
enum Work {
    /// `redis-benchmark` saturates it.
    Redis,
    Xz,
    Python,
}

pub fn rows() -> Vec<Row> {
    vec![
        Row::new("peers-redis", || Bench::new(Work::Redis)?.throughput()),
        Row::new("peers-xz", || Bench::new(Work::Xz)?.throughput()),
        Row::new("peers-sample", || {
            Bench::new(Work::Xz)?.cpu(&[(Tool::Perf, 0.5), (Tool::Samply, 1.0)])
        }),
        Row::new("peers-python", || Bench::new(Work::Python)?.cpu(&[(Tool::PySpy, 1.0)])),
        Row::new("peers-size", || Bench::new(Work::Redis)?.size()),
    ]
}

impl Tool {
    fn name(self) -> &'static str {
        ["bare", "profmon", "perf", "samply", "py-spy"][self as usize]
    }
}

struct Bench {
    target: Started,
    _load: Option<Started>,
    monitor: PathBuf,
    folder: TempDir,
}

fn start(words: &str) -> Result<Started> {
    let mut words = words.split(' ');
    Started::new(Command::new(words.next().context("no program")?).args(words))
}

impl Bench {
    fn new(work: Work) -> Result<Self> {
        let (monitor, port) = (Monitor.build()?, free_port()?);
        let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("contestants/endless.py");
        let target = match work {
            Work::Redis => Started::new(Command::new("redis-server").args([
                "--bind",
                "127.0.0.1",
                "--save",
                "",
                "--port",
                &port.to_string(),
            ])),
            Work::Xz => start("xz --threads=1 -1 --force --stdout /dev/urandom"),
            Work::Python => Started::new(Command::new("/usr/bin/python3").arg(script)),
        }?;
        sleep(WARM_UP);
        let load = format!(
            "redis-benchmark -p {port} -r 100000 -n 2000000000 -q SET key:__rand_int__ value"
        );
        let load = (work == Work::Redis).then(|| start(&load)).transpose()?;
        sleep(WARM_UP * 3);
        Ok(Self { target, _load: load, monitor, folder: TempDir::new()? })
    }

    fn file(&self, tool: Tool) -> PathBuf {
        self.folder.path().join(if tool == Tool::Samply { "samply.json.gz" } else { tool.name() })
    }

    fn attach(&self, tool: Tool) -> Result<Option<Started>> {
        let (program, options) = match tool {
            Tool::None => return Ok(None),
            Tool::Profmon => (&*self.monitor, "--force".to_owned()),
            Tool::Perf => {
                (Path::new("perf"), format!("-e cpu-clock --call-graph dwarf -F {HERTZ} -N -p"))
            }
            Tool::Samply => (
                Path::new("samply"),
                format!("--save-only --unstable-presymbolicate -r {HERTZ} -p"),
            ),
            Tool::PySpy => {
                (Path::new("py-spy"), format!("--nonblocking --format raw -r {HERTZ} -p"))
            }
        };
        let mut command = Command::new(program);
        command
            .args(["record", "-o"])
            .arg(self.file(tool))
            .args(options.split(' '))
            .arg(self.target.pid());
        Started::new(&mut command).map(Some)
    }

    /// How fast the target reads its input, which for these programs is how fast they work.
    fn speed(&self) -> Result<f64> {
        let bytes = || -> Result<f64> {
            let text = std::fs::read_to_string(format!("/proc/{}/io", self.target.pid()))?;
            Ok(text.split_whitespace().nth(1).context("no rchar")?.parse()?)
        };
        let (before, start) = (bytes()?, Instant::now());
        sleep(TURN);
        Ok((bytes()? - before) / start.elapsed().as_secs_f64())
    }

    /// Each turn is compared with the bare turns just before and after it. A turn without any tool shows the noise.
    fn throughput(&self) -> Result<Vec<Line>> {
        let tools = [Tool::None, Tool::Profmon, Tool::Perf, Tool::Samply];
        let (mut order, mut ratios, mut before) = (tools, tools.map(|_| Vec::new()), self.speed()?);
        for _ in 0..ROUNDS {
            fastrand::shuffle(&mut order);
            for tool in order {
                let running = self.attach(tool)?;
                sleep(WARM_UP);
                let speed = self.speed()?;
                running.map(Started::interrupt).transpose().context(tool.name())?;
                let after = self.speed()?;
                ratios[tool as usize]
                    .push(speed / std::mem::replace(&mut before, after).midpoint(after));
            }
        }
        let means = ratios.map(|all| mean_and_error(&all));
        let own = means[Tool::Profmon as usize].0;
        let line = |(tool, (mean, error)): (Tool, (f64, f64))| Line {
            subject: tool.name().to_owned(),
            result: format!("{mean:.3}× ± {error:.3}"),
            goal: match tool {
                Tool::None => String::new(),
                Tool::Profmon => verdict("≥ 0.99×", own >= 0.99),
                _ => verdict("no worse", own >= mean),
            },
            ..Line::default()
        };
        Ok(tools.into_iter().zip(means).map(line).collect())
    }

    /// All tools sample the target at the same time. Returns their CPU seconds, with the naming of the stacks.
    fn record(&self, peers: &[(Tool, f64)], length: Duration) -> Result<Vec<f64>> {
        let tools: Vec<Tool> =
            [Tool::Profmon].into_iter().chain(peers.iter().map(|it| it.0)).collect();
        let running = tools
            .iter()
            .filter_map(|&tool| self.attach(tool).transpose())
            .collect::<Result<Vec<_>>>()?;
        sleep(length);
        let recorded =
            running.into_iter().map(|it| Ok(it.interrupt()?.cpu)).collect::<Result<Vec<_>>>()?;
        let with_names = |(tool, cpu): (Tool, Duration)| {
            let mut script = Command::new("perf");
            script.args(["script", "-i"]).arg(self.file(tool));
            let naming = if tool == Tool::Perf {
                Started::new(&mut script)?.wait()?.cpu
            } else {
                Duration::ZERO
            };
            Ok((cpu + naming).as_secs_f64())
        };
        tools.into_iter().zip(recorded).map(with_names).collect()
    }

    fn cpu(&self, peers: &[(Tool, f64)]) -> Result<Vec<Line>> {
        let samples = SAMPLING.as_secs_f64() * f64::from(HERTZ);
        let micros: Vec<f64> =
            self.record(peers, SAMPLING)?.iter().map(|it| it * 1e6 / samples).collect();
        Ok(beside(&micros, "µs a sample", peers))
    }

    fn size(&self) -> Result<Vec<Line>> {
        let peers = [(Tool::Perf, 0.01), (Tool::Samply, 1.0)];
        self.record(&peers, Duration::from_mins(1))?;
        let kilobytes = |tool| Ok(self.file(tool).metadata()?.len() as f64 / 1000.0);
        let sizes = [Tool::Profmon, Tool::Perf, Tool::Samply]
            .into_iter()
            .map(kilobytes)
            .collect::<Result<Vec<_>>>()?;
        Ok(beside(&sizes, "kB", &peers))
    }
}

/// The first figure is profmon's. Each peer comes with the largest share of its figure that profmon should take.
fn beside(figures: &[f64], unit: &str, peers: &[(Tool, f64)]) -> Vec<Line> {
    let result = |figure| format!("{} {unit}", rounded(figure));
    let peer = |(&(tool, most), &figure): (&(Tool, f64), &f64)| Line {
        ratio: format!("{:.3}×", figures[0] / figure),
        ..line(tool.name(), result(figure), &format!("≤ {most}×"), figures[0] <= most * figure)
    };
    let own = plain("profmon", result(figures[0]));
    [own].into_iter().chain(peers.iter().zip(&figures[1..]).map(peer)).collect()
}

/// The error is two standard errors of the mean.
fn mean_and_error(figures: &[f64]) -> (f64, f64) {
    let count = figures.len() as f64;
    let mean = figures.iter().sum::<f64>() / count;
    let variance = figures.iter().map(|it| (it - mean).powi(2)).sum::<f64>() / (count - 1.0);
    (mean, 2.0 * (variance / count).sqrt())
}
