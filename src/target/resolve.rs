//! Works out which process or file the user means.

use super::Target;
use crate::label::Label;
use crate::recording::{Player, Recording};
use crate::source::{self, Listing, ProcessReader, SegmentFile, is_segment};
use crate::spelling;
use crate::update::State;
use anyhow::{Context, Result, bail};
use std::path::Path;
use std::sync::Arc;

impl Target {
    /// `pid` chooses among the processes of a recording.
    pub fn open(target: &str, pid: Option<u32>) -> Result<Self> {
        let path = Path::new(target);
        let is_path = target.contains('/') || path.extension().is_some_and(|it| it == "pmon");
        // A name comes before a file, since the program itself may lie in the current folder.
        let found = match target.parse::<u32>() {
            Ok(pid) => Some(by_pid(pid)?),
            Err(_) if is_path => None,
            Err(_) => by_name(target)?,
        };
        match found {
            Some(reader) => Ok(Self::Process(Box::new(reader))),
            None if is_segment(path) => Ok(Self::Process(Box::new(ProcessReader::of_files(
                vec![SegmentFile::open(path)?],
            )?))),
            None if is_path || path.exists() => Ok(Self::Recording(player_for(path, pid)?)),
            None => bail!("no process or file is called `{target}`{}", suggestion(target)),
        }
    }
}

/// For a command that needs a process, living or dead.
pub fn reader_for(target: &str) -> Result<ProcessReader> {
    match Target::open(target, None)? {
        Target::Process(reader) => Ok(*reader),
        Target::Recording(_) => bail!("{target} is a recording; try `profmon replay {target}`"),
    }
}

/// Without `pid`, the process that the recording began with, as it was after its last `exec`.
pub fn player_for(path: &Path, pid: Option<u32>) -> Result<Player> {
    let recording = Recording::open(path)?;
    let pids = recording.pids();
    let wanted = pid.unwrap_or(pids[0]);
    let stream = pids.iter().rposition(|&pid| pid == wanted).with_context(|| {
        let others = recording.pids_in_words();
        format!("{} holds no process {wanted}; its pids are {others}", path.display())
    })?;
    Ok(Player::new(Arc::new(recording), stream))
}

fn by_pid(pid: u32) -> Result<ProcessReader> {
    if let Some(reader) = ProcessReader::of_process(pid)? {
        return Ok(reader);
    }
    let dead = source::probed_processes().into_iter().filter(|listing| listing.pid == pid);
    match source::latest_of(dead.collect())? {
        Some(listing) => listing.open(),
        None if source::has_foreign_segment(pid) => {
            bail!("process {pid} has ended, and its segment belongs to another user; try sudo")
        }
        None => bail!(
            "there is no process {pid}, and none left a segment; `profmon ls` lists what there is"
        ),
    }
}

/// The living with a probe come first, then those without, then the dead.
fn by_name(name: &str) -> Result<Option<ProcessReader>> {
    let is_it = |listing: &Listing| listing.names.contains(&Label::from(name));
    let probed = source::probed_processes().into_iter().filter(is_it);
    let (mut matches, dead): (Vec<_>, Vec<_>) = probed.partition(|it| it.state == State::Running);
    if matches.is_empty() {
        matches = source::all_processes().into_iter().filter(is_it).collect();
    }
    if matches.is_empty() {
        // After a crash loop the latest is the one to look at.
        matches.extend(source::latest_of(dead)?);
    }
    if matches.len() > 1 {
        let pids: Vec<String> = matches.iter().map(|listing| listing.pid.to_string()).collect();
        bail!("several processes are called `{name}`; give one of their pids: {}", pids.join(", "));
    }
    matches.first().map(Listing::open).transpose()
}

fn suggestion(name: &str) -> String {
    let names = source::probed_processes().into_iter().flat_map(|listing| listing.names);
    let names: Vec<String> = names.map(|known| known.to_string()).collect();
    spelling::question(name, &spelling::nearest(name, names.iter().map(String::as_str)))
        .unwrap_or_else(|| "; `profmon ls` lists the processes with a probe".to_owned())
}
