//! Gives a reader for each program under this `profmon run`, however short its life.

use super::inbox::{Inbox, Key, left_for_us};
use super::reader::ProcessReader;
use super::segment::Segment;
use super::segment_file::SegmentFile;
use anyhow::Result;
use parking_lot::Mutex;
use profmon_probe::segment::file;
use profmon_proc::Proc;
use profmon_update::label::Label;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

/// At 10,000 processes a second, the segments of this long take about 3 MiB.
const EMPTY_EVERY: Duration = Duration::from_millis(10);
/// If other programs keep very many files in `/dev/shm`, listing it takes at most this part of a core.
const LISTING_SHARE: u32 = 10;
/// On a busy machine, getting the lock back from the follower can take a whole time slice.
const COPIES_PER_LOCK: usize = 64;

/// A thread empties `/dev/shm` for as long as this exists.
pub struct Children {
    inbox: Arc<Mutex<Inbox>>,
    emptier: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
}

impl Children {
    pub fn of(first_pid: u32) -> Result<Self> {
        let inbox = Arc::new(Mutex::new(Inbox::default()));
        inbox.lock().first_pid = Some(first_pid);
        let ((goes_on, stopped), shared) = (mpsc::channel(), inbox.clone());
        let work = move || {
            let mut pause = EMPTY_EVERY;
            while stopped.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                let (keys, listing_time) = {
                    let (mut inbox, start) = (shared.lock(), thread_cpu_time());
                    (inbox.list(), thread_cpu_time().saturating_sub(start))
                };
                let start = Instant::now();
                for batch in keys.chunks(COPIES_PER_LOCK) {
                    let mut inbox = shared.lock();
                    for key in batch {
                        inbox.copy_if_ended(*key);
                    }
                }
                pause =
                    EMPTY_EVERY.max(listing_time * LISTING_SHARE).saturating_sub(start.elapsed());
            }
        };
        let thread = std::thread::Builder::new().name("children".into()).spawn(work)?;
        Ok(Self { inbox, emptier: Some((goes_on, thread)) })
    }

    /// The programs that have started by now and have no reader yet, oldest first. A reader holds
    /// descriptors, so each is made only when it is asked for.
    pub fn newcomers(&self) -> impl Iterator<Item = ProcessReader> + Send + use<> {
        let inbox = self.inbox.clone();
        let keys: Vec<Key> = {
            let mut inbox = inbox.lock();
            inbox.list();
            inbox.waiting().collect()
        };
        keys.into_iter().filter_map(move |key| follow(&inbox, key))
    }

    /// How many processes could not make a segment, by the reason that they gave.
    pub fn unrecorded(&self) -> Vec<(Label, u64)> {
        let mut inbox = self.inbox.lock();
        inbox.list();
        inbox.unrecorded.clone().into_iter().collect()
    }
}

fn thread_cpu_time() -> Duration {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime);
    Duration::try_from(time).unwrap_or_default()
}

/// A segment that is not complete yet stays in the inbox, and is tried again later.
fn follow(shared: &Arc<Mutex<Inbox>>, key: Key) -> Option<ProcessReader> {
    let mut inbox = shared.lock();
    let Some(file) = inbox.open(key) else {
        if inbox.is_gone(key) {
            inbox.remove(key);
        }
        return None;
    };
    let segment = file.is_complete().then(|| Segment::open(file).ok())??;
    let about = segment.about();
    // The reader of a process takes in the probe that its program links.
    let is_followed = |other: &Key| inbox.entries[other].reader == Some(about.run);
    let has_reader = !about.starts_with_program && inbox.keys_of(key.0).iter().any(is_followed);
    inbox.assign(key, about.run);
    drop(inbox);
    let reader = (!has_reader).then(|| ProcessReader::of_segments(vec![segment]).ok())??;
    Some(reader.under_run(shared.clone(), key))
}

impl Drop for Children {
    fn drop(&mut self) {
        if let Some((goes_on, thread)) = self.emptier.take() {
            drop(goes_on);
            let _ = thread.join();
        }
        for (name, path) in left_for_us() {
            // A process may be killed before it has finished its segment.
            let is_over = SegmentFile::open(&path).is_ok_and(|it| {
                file::is_dead(&it.file)
                    || !it.is_complete() && matches!(Proc::open(name.pid), Ok(None))
            });
            if is_over || path.is_symlink() {
                let _ = std::fs::remove_file(path);
            }
        }
    }
}
