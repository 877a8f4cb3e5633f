//! Writes the files of the folder, and keeps their size under the cap.

use super::history::{COARSER_STEPS, FINEST_STEP_NS, coarsened};
use super::storms::Closed;
use crate::recording::folder::{HISTORY, INCIDENTS, OwnFile, own_files};
use crate::recording::{Incident, Sealed, Tag, total_size};
use anyhow::{Context, Result, anyhow, ensure};
use profmon_units::{Bytes, MILLISECOND, Nanos, WallTime};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs::{DirBuilder, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

/// A file has this name until it is whole and on the disk.
const PARTIAL: &str = ".profmon-partial";
const TIME_IN_NAME: &str = "%Y-%m-%dT%H%M%S%.3fZ";

pub struct Store {
    folder: PathBuf,
    /// The lock on the folder lasts as long as this is open.
    _lock: File,
    keep_bytes: u64,
    began: WallTime,
    /// Both are oldest first. The last history file is the open one, if there is one.
    incidents: Vec<OwnFile>,
    history: Vec<OwnFile>,
    open: Option<File>,
    last_opened: WallTime,
}

fn bytes_of(files: &[OwnFile]) -> u64 {
    files.iter().map(|file| file.bytes).sum()
}

/// Only a file that still is what `watch` wrote is removed.
fn remove(file: &OwnFile) -> io::Result<()> {
    let is_own = Tag::of_file(&file.path).is_some_and(|tag| tag.file == file.tag.file);
    if is_own { std::fs::remove_file(&file.path) } else { Ok(()) }
}

/// The indexes of the first, the worst and the latest of some incidents.
fn essential<'a>(like: impl Iterator<Item = (usize, &'a Incident)> + Clone) -> [Option<usize>; 3] {
    let first = like.clone().min_by_key(|(_, it)| it.time_ns);
    let worst = like.clone().max_by_key(|(_, it)| (it.harm_ns, Reverse(it.time_ns)));
    [first, worst, like.max_by_key(|(_, it)| it.time_ns)].map(|it| Some(it?.0))
}

impl Store {
    pub fn open(folder: &Path, keep_bytes: u64) -> Result<Self> {
        let (name, folder) = (folder.display(), std::path::absolute(folder)?);
        for part in [INCIDENTS, HISTORY] {
            let made = DirBuilder::new().recursive(true).mode(0o700).create(folder.join(part));
            made.and_then(|()| {
                Ok(rustix::fs::access(folder.join(part), rustix::fs::Access::WRITE_OK)?)
            })
            .with_context(|| format!("cannot write to {name}; choose another --dir"))?;
        }
        let lock = File::open(&folder).with_context(|| format!("cannot open {name}"))?;
        rustix::fs::flock(&lock, rustix::fs::FlockOperation::NonBlockingLockExclusive).map_err(
            |errno| match errno {
                rustix::io::Errno::WOULDBLOCK => {
                    anyhow!("another `profmon watch` uses {name}; stop it, or choose another --dir")
                }
                _ => anyhow!("cannot lock {name}: {errno}; choose a --dir on a local disk"),
            },
        )?;
        for part in [INCIDENTS, HISTORY] {
            let _ = std::fs::remove_file(folder.join(part).join(PARTIAL));
        }
        let [incidents, history] = [INCIDENTS, HISTORY].map(|part| own_files(&folder, part));
        let (began, last_opened) = (WallTime::now(), WallTime::EPOCH);
        Ok(Self {
            folder,
            _lock: lock,
            keep_bytes,
            began,
            incidents,
            history,
            open: None,
            last_opened,
        })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn incidents(&self) -> impl Iterator<Item = (usize, &Incident)> + Clone {
        self.incidents
            .iter()
            .enumerate()
            .filter_map(|(index, it)| Some((index, it.tag.incident.as_ref()?)))
    }

    pub fn add_incident(&mut self, closed: &Closed) -> Result<PathBuf> {
        let incident = &closed.incident;
        // The name comes from a target, so only its plain letters go into a path.
        let letters =
            incident.process.raw().chars().filter(|it| it.is_ascii_alphanumeric() || *it == '_');
        let about =
            format!("-{}-{}", incident.trigger.word(), letters.take(32).collect::<String>());
        let file = self.free_name(INCIDENTS, incident.time(), &about);
        let tag =
            Tag { file, watch: self.began.0, incident: Some(incident.clone()), ..Tag::default() };
        self.make_room(total_size(&closed.blocks) + tag.seal()?.size())?;
        let (own, _) = self.write(INCIDENTS, tag, &closed.blocks)?;
        let path = own.path.clone();
        self.incidents.push(own);
        let storm = self.incidents().filter(|(_, it)| it.is_in_storm_of(incident));
        let kept = essential(storm.clone());
        let others: Vec<usize> =
            storm.map(|(index, _)| index).filter(|it| !kept.contains(&Some(*it))).collect();
        for index in others.into_iter().rev() {
            remove(&self.incidents.remove(index))?;
        }
        Ok(path)
    }

    /// `blocks` start every living process anew.
    pub fn begin_history(&mut self, now: WallTime, blocks: &[Sealed]) -> Result<()> {
        if let Some(earlier) = self.open.take() {
            earlier.sync_data()?;
        }
        // The names give the files' order, even if the wall clock is set back.
        self.last_opened = now.max(self.last_opened + MILLISECOND);
        let file = self.free_name(HISTORY, self.last_opened, "");
        let tag = Tag { file, watch: self.began.0, step_ns: FINEST_STEP_NS, incident: None };
        self.make_room(total_size(blocks) + tag.seal()?.size())?;
        let (own, open) = self.write(HISTORY, tag, blocks)?;
        self.history.push(own);
        self.open = Some(open);
        self.coarsen_by_age(now)
    }

    pub fn has_open_history(&self) -> bool {
        self.open.is_some()
    }

    /// After a failure, the history needs a new file.
    pub fn append_history(&mut self, blocks: &[Sealed]) -> Result<()> {
        let has_room = self.make_room(total_size(blocks));
        let (Some(mut open), Some(own)) = (self.open.take(), self.history.last_mut()) else {
            return Ok(());
        };
        has_room?;
        // Someone may have emptied the folder.
        ensure!(own.path.exists(), "{} was removed", own.path.display());
        if let Err(error) = blocks.iter().try_for_each(|block| open.write_all(&block.bytes)) {
            let _ = open.set_len(own.bytes);
            return Err(error.into());
        }
        own.bytes += total_size(blocks);
        self.open = Some(open);
        Ok(())
    }

    fn free_name(&self, part: &str, time: WallTime, about: &str) -> String {
        let name = |later: u64| {
            format!(
                "{}{about}.pmon",
                (time + later * MILLISECOND).timestamp().strftime(TIME_IN_NAME)
            )
        };
        let is_free = |name: &String| self.folder.join(part).join(name).symlink_metadata().is_err();
        (0..u64::MAX).map(name).find(is_free).unwrap_or_default()
    }

    /// The file appears under its name only once all of it is on the disk.
    fn write(&self, part: &str, tag: Tag, blocks: &[Sealed]) -> Result<(OwnFile, File)> {
        let (folder, first) = (self.folder.join(part), tag.seal()?);
        let (partial, path) = (folder.join(PARTIAL), folder.join(&tag.file));
        let write = || {
            DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
            let mut file =
                OpenOptions::new().write(true).create_new(true).mode(0o600).open(&partial)?;
            [&first]
                .into_iter()
                .chain(blocks)
                .try_for_each(|block| file.write_all(&block.bytes))?;
            file.sync_all()?;
            std::fs::rename(&partial, &path)?;
            File::open(&folder)?.sync_all()?;
            io::Result::Ok(file)
        };
        let file = write().inspect_err(|_| _ = std::fs::remove_file(&partial))?;
        Ok((OwnFile { path, bytes: first.size() + total_size(blocks), tag }, file))
    }

    fn closed_history(&self) -> &[OwnFile] {
        &self.history[..self.history.len() - usize::from(self.open.is_some())]
    }

    fn coarsen_by_age(&mut self, now: WallTime) -> Result<()> {
        for (step_ns, age_ns) in COARSER_STEPS.into_iter().rev() {
            let newest_name = (now - age_ns).timestamp().strftime(TIME_IN_NAME).to_string();
            let is_due = |it: &OwnFile| it.tag.file < newest_name && it.tag.step_ns < step_ns;
            while let Some(index) = self.closed_history().iter().position(is_due) {
                self.coarsen(index, step_ns)?;
            }
        }
        Ok(())
    }

    fn coarsen(&mut self, index: usize, step_ns: Nanos) -> Result<()> {
        // Whatever happens, the file is not tried again for this step.
        self.history[index].tag.step_ns = step_ns;
        let old = &self.history[index];
        if Tag::of_file(&old.path).is_some_and(|tag| tag.file == old.tag.file)
            && let Ok(blocks) = coarsened(&old.path, step_ns)
            && total_size(&blocks) < old.bytes
            && self.bytes() + total_size(&blocks) < self.keep_bytes
        {
            self.history[index] = self.write(HISTORY, old.tag.clone(), &blocks)?.0;
        }
        Ok(())
    }

    fn bytes(&self) -> u64 {
        bytes_of(&self.incidents) + bytes_of(&self.history)
    }

    /// History gives way while it has more than half of the room, and incidents otherwise.
    fn make_room(&mut self, bytes: u64) -> Result<()> {
        // The rest is for the copy of a file that is being made coarser.
        let room = self.keep_bytes - self.keep_bytes / 16;
        ensure!(bytes <= room / 2, "{} at once is too much for --keep; raise it", Bytes(bytes));
        while self.bytes() + bytes > room {
            let has_old_history = !self.closed_history().is_empty();
            if has_old_history && (bytes_of(&self.history) > room / 2 || self.incidents.is_empty())
            {
                self.shrink_history()?;
            } else {
                let index =
                    self.least_needed_incident().context("--keep is too small; raise it")?;
                remove(&self.incidents.remove(index))?;
            }
        }
        Ok(())
    }

    /// The oldest file goes only once the older half of all files has the longest step.
    fn shrink_history(&mut self) -> Result<()> {
        let closed = self.closed_history();
        let older_half = closed[..closed.len().div_ceil(2)].iter().enumerate();
        let mut coarser = older_half.filter_map(|(index, file)| {
            let (step_ns, _) =
                COARSER_STEPS.into_iter().find(|(step_ns, _)| *step_ns > file.tag.step_ns)?;
            Some((index, step_ns))
        });
        match coarser.next() {
            Some((index, step_ns)) => self.coarsen(index, step_ns),
            None => Ok(remove(&self.history.remove(0))?),
        }
    }

    /// The oldest that is neither the first, the worst nor the latest of its likeness, or else the mildest.
    fn least_needed_incident(&self) -> Option<usize> {
        let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
        self.incidents().for_each(|it| groups.entry(&it.1.likeness).or_default().push(it));
        let spare = groups.values().flat_map(|like| {
            let kept = essential(like.iter().copied());
            like.iter().map(|(index, _)| *index).filter(move |index| !kept.contains(&Some(*index)))
        });
        let mildest = || self.incidents().min_by_key(|(_, it)| (it.badness(), it.time_ns));
        spare.min().or_else(|| Some(mildest()?.0))
    }
}
