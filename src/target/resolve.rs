//! Works out which process or file the user means.

use super::Target;
use super::processes::{Processes, most_stalled, workers};
use crate::recording::folder::is_watch_folder;
use crate::recording::{Player, Recording};
use crate::source::{self, Listing, ProcessReader, SegmentFile, is_segment};
use crate::spelling;
use anyhow::{Context, Result, bail};
use profmon_update::State;
use profmon_update::label::Label;
use std::os::unix::fs::{FileExt, MetadataExt};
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
            Err(_) if is_path && is_program(path) => Some(by_program(path)?),
            Err(_) if is_path => None,
            Err(_) => by_name(target)?,
        };
        match found {
            Some(reader) => Ok(Self::Process(Box::new(reader))),
            None if is_watch_folder(path) => {
                bail!("{target} is the folder of a watch; try `profmon replay {target}`")
            }
            None if is_segment(path) => Ok(Self::Process(Box::new(ProcessReader::of_files(
                vec![SegmentFile::open(path)?],
            )?))),
            None if !is_path && is_program(path) => bail!(not_running(path)),
            None if is_path || path.is_file() => Ok(Self::Recording(player_for(path, pid)?)),
            None if path.exists() => bail!("no process is called `{target}`{}", suggestion(target)),
            None => bail!("no process or file is called `{target}`{}", suggestion(target)),
        }
    }
}

/// For a command that needs processes, living or dead. One that is named twice comes once.
pub fn readers_for(targets: &[String]) -> Result<Vec<ProcessReader>> {
    let mut readers: Vec<ProcessReader> =
        targets.iter().map(|it| reader_for(it)).collect::<Result<_>>()?;
    let mut pids = std::collections::HashSet::new();
    readers.retain(|reader| pids.insert(reader.pid()));
    Ok(readers)
}

pub fn reader_for(target: &str) -> Result<ProcessReader> {
    match Target::open(target, None)? {
        Target::Process(reader) => Ok(*reader),
        Target::Recording(_) => bail!("{target} is a recording; try `profmon replay {target}`"),
    }
}

/// Without `pid`, the process of the recording's incident or else its first, as it was after its
/// last `exec`.
pub fn player_for(path: &Path, pid: Option<u32>) -> Result<Player> {
    let recording = Arc::new(Recording::open(path)?);
    let pids = recording.pids();
    let wanted = pid.or_else(|| Some(recording.incidents().next()?.pid)).unwrap_or(pids[0]);
    let stream = pids.iter().rposition(|&pid| pid == wanted).with_context(|| {
        let others = Processes::of(&recording).in_words();
        format!("{} holds no process {wanted}; its pids are {others}", path.display())
    })?;
    Ok(Player::new(recording, stream))
}

/// As `player_for`, but without `pid` it takes a process with far more heap, or a worker that stalled.
pub fn player_for_screen(path: &Path, pid: Option<u32>) -> Result<Player> {
    let player = player_for(path, pid)?;
    let recording = player.recording();
    if pid.is_some() || !recording.has_several_pids() || recording.is_of_watch() {
        return Ok(player);
    }
    let larger =
        Processes::of(player.recording()).far_larger_than(player.pid()).map(|it| it.stream);
    let larger = larger.or_else(|| {
        Some(most_stalled(&workers(&player, &super::TimeRange::default()), player.pid())?.0)
    });
    let recording = player.recording().clone();
    Ok(larger.map_or(player, |stream| Player::new(recording, stream)))
}

/// Whether the file is an executable or a script.
fn is_program(path: &Path) -> bool {
    let mut start = [0; 4];
    path.is_file()
        && std::fs::File::open(path).and_then(|file| file.read_exact_at(&mut start, 0)).is_ok()
        && matches!(&start, b"\x7fELF" | [b'#', b'!', ..])
}

fn not_running(program: &Path) -> String {
    let path = Path::new(".").join(program);
    let path = if program.components().count() > 1 { program } else { &path }.display();
    format!(
        "{} is a program, and no process runs it; start it first, or try `profmon run -- {path}`",
        program.display()
    )
}

/// The living process that runs this very file, or else what its name finds.
fn by_program(path: &Path) -> Result<ProcessReader> {
    let identity = |path: &Path| path.metadata().ok().map(|about| (about.dev(), about.ino()));
    let wanted = identity(path);
    let runs_it = |it: &Listing| identity(format!("/proc/{}/exe", it.pid).as_ref()) == wanted;
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let running: Vec<Listing> = source::all_processes().into_iter().filter(runs_it).collect();
    let found = if running.is_empty() { by_name(&name)? } else { the_only(&name, &running)? };
    found.with_context(|| not_running(path))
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
    the_only(name, &matches)
}

fn the_only(name: &str, matches: &[Listing]) -> Result<Option<ProcessReader>> {
    // A server and its workers go by one name, and the server stands for them all.
    let is_server = |server: &&Listing| {
        let workers = profmon_proc::workers_of(server.pid);
        let has_no_probe = server.segments.is_empty();
        has_no_probe && matches.iter().all(|it| it.pid == server.pid || workers.contains(&it.pid))
    };
    if let Some(server) = matches.iter().find(is_server) {
        return server.open().map(Some);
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
