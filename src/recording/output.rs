//! A recording's file. A thread of its own writes it, so that a slow disk or a pipe that nobody
//! reads holds up neither the screen nor the reading of processes.

use crate::source::is_segment;
use anyhow::{Error, Result, anyhow, bail, ensure};
use parking_lot::{Condvar, Mutex};
use profmon_units::Bytes;
use std::fs::{File, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

/// The recording stops when more than this waits in memory to be written.
const MOST_WAITING_BYTES: u64 = 64 << 20;
/// Small enough that a slow reader is seen to make progress.
const CHUNK_BYTES: usize = 16 << 10;
/// A file that takes nothing for this long is reported as stuck.
const STUCK_AFTER: Duration = Duration::from_secs(1);
/// A busy disk can pause for many seconds and still take everything, so it always gets this long.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

pub struct Output {
    path: PathBuf,
    is_pipe: bool,
    /// The file, until the thread takes it. A FIFO has none, since opening it waits for its reader.
    file: Option<File>,
    /// None until the first block starts the thread. By then `run` has set the signal mask, which
    /// every thread has to inherit.
    blocks: Option<mpsc::Sender<Arc<[u8]>>>,
    progress: Arc<(Mutex<Progress>, Condvar)>,
}

struct Progress {
    sent_bytes: u64,
    written_bytes: u64,
    has_whole_block: bool,
    /// When the file last took something, or when there last began to be something to write.
    moved: Instant,
    error: Option<io::Error>,
}

impl Progress {
    fn waiting_bytes(&self) -> u64 {
        self.sent_bytes - self.written_bytes
    }
}

impl Output {
    /// The file is private, since names and marks can be.
    pub fn create(path: &Path, overwrite: bool) -> Result<Self> {
        let is_pipe = overwrite && path.metadata().is_ok_and(|about| about.file_type().is_fifo());

        let file = if is_pipe { None } else { Some(create_file(path, overwrite)?) };
        let progress = Progress {
            sent_bytes: 0,
            written_bytes: 0,
            has_whole_block: false,
            moved: Instant::now(),
            error: None,
        };
        let progress = Arc::new((Mutex::new(progress), Condvar::new()));
        Ok(Self { path: path.to_owned(), is_pipe, file, blocks: None, progress })
    }

    fn start_thread(&mut self) -> Result<mpsc::Sender<Arc<[u8]>>> {
        let (blocks, received) = mpsc::channel();
        let (file, pipe, shared) = (self.file.take(), self.path.clone(), self.progress.clone());
        std::thread::Builder::new().name("writer".into()).spawn(move || {
            let file = file.map_or_else(|| OpenOptions::new().write(true).open(pipe), Ok);
            let result = file.and_then(|file| write_blocks(file, &received, &shared));
            shared.0.lock().error = result.err();
            shared.1.notify_all();
        })?;
        Ok(blocks)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn written_bytes(&self) -> u64 {
        self.progress.0.lock().written_bytes
    }

    /// It never waits. It fails if an earlier block could not be written.
    pub fn append(&mut self, block: Arc<[u8]>) -> Result<()> {
        if self.blocks.is_none() {
            self.blocks = Some(self.start_thread()?);
        }
        let mut progress = self.progress.0.lock();
        self.check(&progress)?;
        match progress.waiting_bytes() {
            0 => progress.moved = Instant::now(),
            1..=MOST_WAITING_BYTES => {}
            _ => return Err(self.given_up(&progress)),
        }
        progress.sent_bytes += block.len() as u64;
        // If the thread has just ended, it has left an error for the next call.
        let _ = self.blocks.as_ref().map(|blocks| blocks.send(block));
        Ok(())
    }

    /// Says so if the file has stopped taking what is written.
    pub fn why_stuck(&self) -> Option<String> {
        let progress = self.progress.0.lock();
        let is_stuck = progress.error.is_none()
            && progress.waiting_bytes() > 0
            && progress.moved.elapsed() >= STUCK_AFTER;
        let waiting = Bytes(progress.waiting_bytes());
        is_stuck.then(|| format!("{}; {waiting} is waiting to be written", self.obstacle()))
    }

    /// Waits until all is written. It gives up on a pipe that has taken nothing for as long as
    /// `patience` says, which is asked again and again.
    pub fn flush(&self, patience: impl Fn() -> Duration) -> Result<()> {
        let (start, mut progress) = (Instant::now(), self.progress.0.lock());
        while self.check(&progress).map(|()| progress.waiting_bytes())? > 0 {
            let patience = if self.is_pipe { patience().min(LONGEST_WAIT) } else { LONGEST_WAIT };
            if progress.moved.max(start).elapsed() >= patience {
                return Err(self.given_up(&progress));
            }
            self.progress.1.wait_for(&mut progress, Duration::from_millis(100));
        }
        Ok(())
    }

    fn check(&self, progress: &Progress) -> Result<()> {
        let Some(error) = &progress.error else { return Ok(()) };
        let path = self.path.display();
        let remedy = match error.kind() {
            ErrorKind::BrokenPipe => bail!("cannot write {path}: its reader has closed it"),
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
                "; make room, or record to another disk"
            }
            ErrorKind::FileTooLarge => "; raise `ulimit -f`, or record to another disk",
            _ => "",
        };
        let kept = if progress.has_whole_block {
            "what it holds so far can be opened"
        } else {
            "nothing was recorded"
        };
        bail!("cannot write {path} ({kept}): {error}{remedy}")
    }

    fn obstacle(&self) -> String {
        let path = self.path.display();
        if self.is_pipe {
            format!("nobody reads {path}")
        } else {
            format!("the disk of {path} does not keep up")
        }
    }

    fn given_up(&self, progress: &Progress) -> Error {
        let waiting = Bytes(progress.waiting_bytes());
        let remedy =
            if self.is_pipe { "start a reader, or record to a file" } else { "try another" };
        anyhow!("{}, so the last {waiting} of the recording is lost; {remedy}", self.obstacle())
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        if self.is_pipe && self.blocks.is_none() {
            // Nothing was recorded. A reader that waits for the FIFO gets its end.
            let _ = OpenOptions::new().write(true).custom_flags(libc::O_NONBLOCK).open(&self.path);
        }
    }
}

fn write_blocks(
    mut file: File,
    blocks: &mpsc::Receiver<Arc<[u8]>>,
    (progress, changed): &(Mutex<Progress>, Condvar),
) -> io::Result<()> {
    for block in blocks {
        for chunk in block.chunks(CHUNK_BYTES) {
            file.write_all(chunk)?;
            let mut progress = progress.lock();
            progress.written_bytes += chunk.len() as u64;
            progress.moved = Instant::now();
        }
        progress.lock().has_whole_block = true;
        changed.notify_all();
    }
    Ok(())
}

fn create_file(path: &Path, overwrite: bool) -> Result<File> {
    if overwrite && path.is_file() {
        ensure!(!is_segment(path), "{} is a segment; choose another name", path.display());
    }
    if overwrite && path.symlink_metadata().is_ok_and(|about| about.is_file()) {
        // A new file is private whatever the old one was, and has no other writer.
        let _ = std::fs::remove_file(path);
    }
    let mut options = OpenOptions::new();
    options.write(true).mode(0o600).create(true).truncate(true).create_new(!overwrite);
    let file = options.open(path).map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists => {
            anyhow!("{} exists; choose another name, or overwrite it with --force", path.display())
        }
        _ => anyhow!(error).context(format!("cannot create {}", path.display())),
    })?;
    let about = file.metadata()?;
    if about.is_file() && about.mode() & 0o077 != 0 {
        // It was there before. Some file systems have no modes, and refuse.
        let _ = file.set_permissions(PermissionsExt::from_mode(0o600));
    }
    Ok(file)
}
