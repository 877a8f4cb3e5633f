//! Debian's `redis-server`, which has no probe: how soon the first named
//! stack comes, and how far the shares of its functions are from those that `perf` gives.

use super::Row;
use crate::program::{Program::Monitor, output};
use crate::started::Started;
use crate::table::{Line, Spread, line, rounded};
use anyhow::{Context, Result};
use std::collections::BTreeMap;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

const PROFILE_SECONDS: &str = "20";
const KERNEL: &str = "(kernel)";

pub fn rows() -> Vec<Row> {
    vec![Row::new("unprobed", unprobed)]
}

struct Redis {
    port: String,
    pid: String,
    monitor: PathBuf,
}

fn unprobed() -> Result<Vec<Line>> {
    let (monitor, folder) = (Monitor.build()?, tempfile::tempdir()?);
    let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port().to_string();
    let mut server = Command::new("redis-server");
    let server = Started::new(server.args(["--bind", "127.0.0.1", "--port", &port, "--save", ""]))?;
    let redis = Redis { port, pid: server.pid(), monitor };
    std::thread::sleep(Duration::from_millis(500));

    let _load = Started::new(&mut redis.load(&["-n", "1000000000", "-P", "16"]))?;
    let seconds: Vec<f64> = (0..5).map(|_| redis.seconds_to_a_name()).collect::<Result<_>>()?;
    let (name, points) = redis.largest_difference(&folder.path().join("perf.data"))?;
    let seconds = Spread::of(seconds);
    let difference = format!("{} points, {name}", rounded(points));
    Ok(vec![
        line("to the first named stack", seconds.show(" s"), "< 1 s", seconds.median < 1.0),
        line("furthest from perf", difference, "≤ 3 points", points <= 3.0),
    ])
}

impl Redis {
    fn load(&self, options: &[&str]) -> Command {
        let mut load = Command::new("redis-benchmark");
        load.args(["-p", &self.port, "-r", "1000000", "--csv"]).args(options);
        load.args(["SET", "key:__rand_int__", "value"]);
        load
    }

    /// The self time of each function, in a report over this long.
    fn self_times(&self, duration: &str) -> Result<Vec<(String, f64)>> {
        let mut report = Command::new(&self.monitor);
        let text = output(report.args(["report", &self.pid, "--json", "--duration", duration]))?;
        let report: serde_json::Value = serde_json::from_str(&text)?;
        let functions = report["functions"].as_array().context("the report has no functions")?;
        let row =
            |it: &serde_json::Value| Some((it["name"].as_str()?.into(), it["self_ns"].as_f64()?));
        Ok(functions.iter().filter_map(row).collect())
    }

    /// The time of the shortest `report` that has a stack through the server's own loop.
    fn seconds_to_a_name(&self) -> Result<f64> {
        for milliseconds in (100..3000).step_by(100) {
            let start = Instant::now();
            if self.self_times(&format!("{milliseconds}ms"))?.iter().any(|it| it.0 == "aeMain") {
                return Ok(start.elapsed().as_secs_f64());
            }
        }
        anyhow::bail!("no stack got a name")
    }

    /// Both sample at the same time. All the kernel's time counts as one function.
    fn largest_difference(&self, file: &Path) -> Result<(String, f64)> {
        let mut perf = Command::new("perf");
        perf.args(["record", "-e", "cpu-clock", "-F", "997", "-p", &self.pid, "-o"]).arg(file);
        let perf = Started::new(perf.args(["--", "sleep", PROFILE_SECONDS]))?;
        let own = shares(self.self_times(&format!("{PROFILE_SECONDS}s"))?);
        perf.wait()?;
        let mut report = Command::new("perf");
        report.args(["report", "--stdio", "--quiet", "--sort", "symbol", "-i"]).arg(file);
        let row = |row: &str| {
            let [percent, side, name, ..] = row.split_whitespace().collect::<Vec<_>>()[..] else {
                return None;
            };
            let name = if side == "[k]" { KERNEL } else { name };
            Some((name.to_owned(), percent.trim_end_matches('%').parse().ok()?))
        };
        let perfs = shares(output(&mut report)?.lines().filter_map(row).collect());
        // Each tool has its own way to write code without a name, and the C library's aliases.
        let common = own
            .iter()
            .filter_map(|(name, own)| Some((name.clone(), (own - perfs.get(name)?).abs())));
        common.max_by(|a, b| a.1.total_cmp(&b.1)).context("the tools have no function in common")
    }
}

/// In percent.
fn shares(times: Vec<(String, f64)>) -> BTreeMap<String, f64> {
    let (sum, mut shares) = (times.iter().map(|it| it.1).sum::<f64>(), BTreeMap::new());
    for (name, time) in times {
        let name = if name.starts_with(KERNEL) { KERNEL.to_owned() } else { name };
        *shares.entry(name).or_default() += time / sum * 100.0;
    }
    shares
}
