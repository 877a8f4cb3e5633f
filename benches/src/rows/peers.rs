//! The observer's own CPU time and the size of its file, beside perf, samply and py-spy.

use super::Row;
use crate::started::Started;
use crate::table::{Line, line, plain, rounded};
use crate::tools::{HERTZ, Tool, Tools};
use crate::viewer::free_port;
use anyhow::{Context, Result};
use std::path::Path;
use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

const WARM_UP: Duration = Duration::from_millis(900);
const SAMPLING: Duration = Duration::from_secs(20);

#[derive(Clone, Copy, PartialEq)]
enum Work {
    /// `redis-benchmark` saturates it.
    Redis,
    Xz,
    Python,
}

pub fn rows() -> Vec<Row> {
    vec![
        Row::new("peers-sample", || {
            Bench::new(Work::Xz)?.cpu(&[(Tool::Perf, 0.5), (Tool::Samply, 0.8)])
        }),
        Row::new("peers-python", || Bench::new(Work::Python)?.cpu(&[(Tool::PySpy, 1.0)])),
        Row::new("peers-size", || Bench::new(Work::Redis)?.size()),
    ]
}

struct Bench {
    target: Started,
    _load: Option<Started>,
    tools: Tools,
}

fn start(words: &str) -> Result<Started> {
    let mut words = words.split(' ');
    Started::new(Command::new(words.next().context("no program")?).args(words))
}

impl Bench {
    fn new(work: Work) -> Result<Self> {
        let (tools, port) = (Tools::new()?, free_port()?);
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
        Ok(Self { target, _load: load, tools })
    }

    /// All tools sample the target at the same time. Returns their CPU seconds, with the naming of the stacks.
    fn record(&self, peers: &[(Tool, f64)], length: Duration) -> Result<Vec<f64>> {
        let tools: Vec<Tool> =
            [Tool::Profmon].into_iter().chain(peers.iter().map(|it| it.0)).collect();
        let running = tools
            .iter()
            .filter_map(|&tool| self.tools.attach(tool, &self.target.pid()).transpose())
            .collect::<Result<Vec<_>>>()?;
        sleep(length);
        let recorded =
            running.into_iter().map(|it| Ok(it.interrupt()?.cpu)).collect::<Result<Vec<_>>>()?;
        let with_names = |(tool, cpu): (Tool, Duration)| {
            let mut script = Command::new("perf");
            script.args(["script", "-i"]).arg(self.tools.file(tool));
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
        let kilobytes = |tool| Ok(self.tools.file(tool).metadata()?.len() as f64 / 1000.0);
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
