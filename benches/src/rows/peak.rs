//! What filled the heap at its peak, by profmon's samples and by heaptrack's exact count.

use super::Row;
use super::run::compiler;
use crate::program::{Program::Monitor, output};
use crate::started::Started;
use crate::table::{Line, line, rounded};
use anyhow::{Context, Result};
use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use tempfile::TempDir;

const MIB: f64 = (1 << 20) as f64;

pub fn rows() -> Vec<Row> {
    let job = |folder: &Path| {
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/programs/c/peak.c");
        output(Command::new("cc").current_dir(folder).args(["-O2", "-g", "-o", "job", source]))?;
        Ok(vec!["./job".to_owned()])
    };
    vec![Row::new("peak-job", move || compare(job)), Row::new("peak-c++", || compare(compiler))]
}

/// The tools write names differently, so a site is known by its innermost function's bare name.
fn key(function: &str) -> String {
    function.split(['(', '<', '+']).next().unwrap_or_default().trim().to_owned()
}

fn heaptracks(words: &[String], folder: &Path) -> Result<BTreeMap<String, f64>> {
    Started::new(Command::new("heaptrack").current_dir(folder).args(["-o", "exact"]).args(words))?
        .wait()?;
    let file = ["exact.zst", "exact.gz"]
        .into_iter()
        .find(|it| folder.join(it).exists())
        .context("no file")?;
    let options =
        ["--flamegraph-cost-type", "peak", "--print-flamegraph", "peak.txt", "--file", file];
    output(Command::new("heaptrack_print").current_dir(folder).args(options))?;
    let mut sites = BTreeMap::new();
    for row in std::fs::read_to_string(folder.join("peak.txt"))?.lines() {
        let (stack, bytes) = row.rsplit_once(' ').context("no bytes")?;
        let innermost = stack.trim_end_matches(';').rsplit(';').next().unwrap_or_default();
        *sites.entry(key(innermost)).or_default() += bytes.parse::<f64>()?;
    }
    Ok(sites)
}

fn compare(prepare: impl Fn(&Path) -> Result<Vec<String>>) -> Result<Vec<Line>> {
    let (monitor, folder) = (Monitor.build()?, TempDir::new()?);
    let words = prepare(folder.path())?;
    let exact = heaptracks(&words, folder.path())?;
    let (peak, mut lines) = (exact.values().sum::<f64>(), Vec::new());
    for interval in ["512KiB", "32KiB"] {
        let mut run = Command::new(&monitor);
        run.current_dir(&folder)
            .env("PROFMON_SAMPLE", interval)
            .args(["run", "--force", "-o", "run.pmon", "--"]);
        Started::new(run.args(&words))?.wait()?;
        let report = output(
            Command::new(&monitor).current_dir(&folder).args(["report", "run.pmon", "--json"]),
        )?;
        let report: serde_json::Value = serde_json::from_str(&report)?;
        let sites = report["heap"]["sites"].as_array().context("no sites")?;
        for (name, &exact) in exact.iter().filter(|(_, bytes)| **bytes > peak / 10.0) {
            let own = sites
                .iter()
                .filter(|site| site["stack"][0].as_str().map(key).as_ref() == Some(name));
            let figures =
                |field: &'static str| own.clone().filter_map(move |site| site[field].as_f64());
            let bytes: f64 = figures("at_peak_bytes").sum();
            let held = figures("at_peak_error_bytes")
                .zip(figures("at_peak_bytes"))
                .filter(|it| it.1 > 0.0);
            let error = held.map(|(error, _)| error * error).sum::<f64>().sqrt();
            let (goal, most) = if interval == "32KiB" {
                ("within 10%", exact / 10.0)
            } else {
                ("within the error", error)
            };
            let [own, error, exact_mib] = [bytes, error, exact].map(|it| rounded(it / MIB));
            let result = format!("{own} ± {error} MiB, heaptrack {exact_mib}");
            lines.push(line(
                &format!("{name}, {interval}"),
                result,
                goal,
                (bytes - exact).abs() <= most,
            ));
        }
    }
    Ok(lines)
}
