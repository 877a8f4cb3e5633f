//! How many of 300 planted stalls get the right answer, in one run for each line.

use super::Row;
use crate::program::Program::{self, Chains, Planted, Rust};
use crate::program::output;
use crate::started::Started;
use crate::table::{Line, line};
use anyhow::{Result, bail};
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

const NOBODY: u32 = 65534;

pub fn rows() -> Vec<Row> {
    vec![Row::new("planted", planted)]
}

fn planted() -> Result<Vec<Line>> {
    // SAFETY: the call has no arguments, and cannot fail.
    let own = unsafe { libc::geteuid() };
    // Each with the fewest answers that have to be right.
    let cases = match own {
        0 => vec![
            ("root", 0, Planted, 285),
            ("user", NOBODY, Planted, 285),
            ("chains", 0, Chains, 294),
        ],
        _ => vec![("user", own, Planted, 285)],
    };
    let mut lines = Vec::new();
    for (load, hogs) in [("idle", 0), ("busy", std::thread::available_parallelism()?.get())] {
        for &(name, user, program, fewest) in &cases {
            let [right, unknown, wrong, missed, unplanted] = counts(program, user, hogs)?;
            let result = format!(
                "{right} right, {unknown} unknown, {wrong} wrong, {missed} missed, {unplanted} not planted"
            );
            let is_met = right >= fewest && wrong <= 3;
            let goal = format!("≥ {fewest} right, ≤ 3 wrong");
            lines.push(line(&format!("{name}, {load}"), result, &goal, is_met));
        }
    }
    Ok(lines)
}

/// `hogs` is the number of busy loops beside the run.
fn counts(program: Program, user: u32, hogs: usize) -> Result<[u32; 5]> {
    // The stalls of the disk need a real one, and another user has to reach the programs.
    let folder = tempfile::tempdir_in("/var/tmp")?;
    fs::set_permissions(&folder, Permissions::from_mode(0o777))?;
    let [scorer, target] = ["scorer", "planted"].map(|name| folder.path().join(name));
    fs::copy(Rust("planted", "monitor").build()?, &scorer)?;
    fs::copy(program.build()?, &target)?;
    let hog = |_| Started::new(Command::new("sh").args(["-c", "while :; do :; done"]));
    let _hogs = (0..hogs).map(hog).collect::<Result<Vec<_>>>()?;
    let mut scorer = Command::new(scorer);
    scorer.arg(target).args(matches!(program, Planted).then(|| folder.path()));
    let text = output(scorer.uid(user).current_dir("/"))?;
    let counts = text.lines().map(str::parse).collect::<Result<Vec<u32>, _>>()?;
    let Ok(counts) = counts.try_into() else { bail!("the scorer printed {text:?}") };
    Ok(counts)
}
