//! `profmon run` on work that starts many short processes: its time, and what it holds meanwhile.

use super::Row;
use crate::program::{Program::Monitor, output};
use crate::table::{Line, Spread, line, rounded};
use anyhow::{Context, Result, ensure};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

const ROUNDS: usize = 3;

pub fn rows() -> Vec<Row> {
    vec![Row::new("run-short-processes", short_processes), Row::new("run-make", make)]
}

/// One run of a command. All but its time are zero for a bare one.
#[derive(Clone, Copy, Default)]
struct Outcome {
    seconds: f64,
    programs: u64,
    most_shared_bytes: u64,
    most_descriptors: usize,
}

fn shared_bytes_of(run: u32) -> u64 {
    let suffix = format!(".run{run}");
    let files = fs::read_dir("/dev/shm").into_iter().flatten().flatten();
    let own = files.filter(|file| file.file_name().to_string_lossy().ends_with(&suffix));
    own.filter_map(|file| Some(file.metadata().ok()?.blocks() * 512)).sum()
}

/// Runs a line of shell in `folder`, under `monitor` if there is one.
fn measure(monitor: Option<&Path>, script: &str, folder: &Path) -> Result<Outcome> {
    let mut command = Command::new(monitor.unwrap_or("env".as_ref()));
    command.args(monitor.map_or(&[][..], |_| &["run", "--force", "-o", "run.pmon", "--"]));
    command.args(["sh", "-c", script]).current_dir(folder).stdout(Stdio::null());
    let start = Instant::now();
    let mut child = command.stderr(fs::File::create(folder.join("stderr"))?).spawn()?;
    let mut outcome = Outcome::default();
    let status = loop {
        if let Some(status) = child.try_wait()? {
            break status;
        }
        let descriptors =
            fs::read_dir(format!("/proc/{}/fd", child.id())).map_or(0, Iterator::count);
        outcome.most_descriptors = outcome.most_descriptors.max(descriptors);
        outcome.most_shared_bytes = outcome.most_shared_bytes.max(shared_bytes_of(child.id()));
        std::thread::sleep(Duration::from_millis(13));
    };
    outcome.seconds = start.elapsed().as_secs_f64();
    let messages = fs::read_to_string(folder.join("stderr"))?;
    ensure!(status.success(), "`{script}` ended with {status}: {messages}");
    if monitor.is_some() {
        let count = messages.split_once("followed ").and_then(|(_, rest)| rest.split(' ').next());
        outcome.programs = count.context("`run` gave no summary")?.replace(',', "").parse()?;
    }
    Ok(outcome)
}

/// Each round is a bare run and one under `profmon run`.
fn rounds(script: &str, folder: &Path) -> Result<Vec<[Outcome; 2]>> {
    let monitor = Monitor.build()?;
    let round = |_| Ok([measure(None, script, folder)?, measure(Some(&monitor), script, folder)?]);
    (0..ROUNDS).map(round).collect()
}

fn short_processes() -> Result<Vec<Line>> {
    let (folder, mut lines) = (tempfile::tempdir()?, Vec::new());
    for count in [1000, 10_000_u32] {
        let script = format!("n=0; while [ $n -lt {count} ]; do /bin/true; n=$((n + 1)); done");
        let rounds = rounds(&script, folder.path())?;
        let each =
            |[bare, own]: &[Outcome; 2]| (own.seconds - bare.seconds) * 1000.0 / f64::from(count);
        let more = Spread::of(rounds.iter().map(each));
        let own = || rounds.iter().map(|[_, own]| own);
        let fewest = own().map(|it| it.programs).min().unwrap_or(0);
        let shared =
            own().map(|it| it.most_shared_bytes).max().unwrap_or(0) as f64 / f64::from(1 << 20);
        let descriptors = own().map(|it| it.most_descriptors).max().unwrap_or(0);
        lines.extend([
            line(
                &format!("{count}: more for each"),
                more.show(" ms"),
                "≤ 1 ms",
                more.median <= 1.0,
            ),
            line(&format!("{count}: followed"), fewest.to_string(), "all", fewest > count.into()),
            line(
                &format!("{count}: shared memory"),
                rounded(shared) + " MiB",
                "≤ 16 MiB",
                shared <= 16.0,
            ),
            line(
                &format!("{count}: descriptors"),
                descriptors.to_string(),
                "≤ 64",
                descriptors <= 64,
            ),
        ]);
    }
    Ok(lines)
}

/// zstd's C source, which Cargo has fetched for the monitor.
fn zstd_source() -> Result<PathBuf> {
    let mut metadata = Command::new(env!("CARGO"));
    metadata.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.."));
    let packages = output(metadata.args(["metadata", "--format-version", "1"]))?;
    let is_manifest = |text: &&str| text.contains("/zstd-sys-") && text.ends_with("/Cargo.toml");
    let manifest = packages.split('"').find(is_manifest).context("zstd-sys is no dependency")?;
    Ok(Path::new(manifest).with_file_name("zstd/lib"))
}

fn make() -> Result<Vec<Line>> {
    let folder = tempfile::tempdir()?;
    // The crate has the library's sources without their Makefile.
    let makefile = format!(
        "VPATH = {0}/common {0}/compress {0}/decompress {0}/dictBuilder\n\
         CFLAGS = -O0 -w\n\
         libzstd.a: $(notdir $(patsubst %.c,%.o,$(wildcard $(VPATH:=/*.c))))\n\
         \t$(AR) rcs $@ $^\n",
        zstd_source()?.display()
    );
    fs::write(folder.path().join("Makefile"), makefile)?;
    let rounds = rounds("make -j2 --always-make", folder.path())?;
    let seconds =
        |index: usize| Spread::of(rounds.iter().map(|round| round[index].seconds)).show(" s");
    let ratio = Spread::of(rounds.iter().map(|[bare, own]| own.seconds / bare.seconds));
    let subject = format!("profmon run, {} programs", rounds[0][1].programs);
    Ok(vec![
        Line { subject: "bare".into(), result: seconds(0), ..Line::default() },
        Line { subject, result: seconds(1), ratio: ratio.show("×"), ..Line::default() },
    ])
}
