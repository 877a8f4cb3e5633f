//! The thread that writes to the folder, so that a slow or full disk never holds up the reading.

use super::announcer::{Announcer, Notice};
use super::store::Store;
use super::storms::Closed;
use crate::recording::{Sealed, total_size};
use anyhow::Result;
use profmon_units::{WallTime, counted};
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

/// Of jobs that wait for the thread, and again of incidents that wait for room on the disk.
const MOST_WAITING_BYTES: u64 = 128 << 20;
const RETRY_EVERY: Duration = Duration::from_secs(2);

pub enum Job {
    BeginHistory(WallTime, Vec<Sealed>),
    AppendHistory(Vec<Sealed>),
    AddIncident(Box<Closed>),
}

impl Job {
    /// It is never zero, so that the keeper is not idle while any job waits.
    fn bytes(&self) -> u64 {
        let blocks = match self {
            Self::BeginHistory(_, blocks) | Self::AppendHistory(blocks) => total_size(blocks),
            Self::AddIncident(closed) => total_size(&closed.blocks),
        };
        blocks + size_of::<Self>() as u64
    }
}

/// Relaxed is enough for both, since they guard no other memory.
#[derive(Default)]
struct Shared {
    waiting_bytes: AtomicU64,
    lacks_history_file: AtomicBool,
}

pub struct Keeper {
    jobs: Sender<Job>,
    shared: Arc<Shared>,
    thread: JoinHandle<u64>,
    announcer: Announcer,
    lost_incidents: u64,
}

impl Keeper {
    pub fn start(store: Store, announcer: Announcer) -> Result<Self> {
        let ((jobs, received), shared) = (mpsc::channel(), Arc::<Shared>::default());
        let writer = Writer {
            store,
            announcer: announcer.clone(),
            shared: shared.clone(),
            unwritten: VecDeque::new(),
            has_failed: false,
            lost_incidents: 0,
        };
        let thread = std::thread::Builder::new()
            .name("keeper".into())
            .spawn(move || writer.run(&received))?;
        Ok(Self { jobs, shared, thread, announcer, lost_incidents: 0 })
    }

    /// It never waits. When too much is waiting, the job is lost.
    pub fn send(&mut self, job: Job) {
        if self.shared.waiting_bytes.load(Relaxed) < MOST_WAITING_BYTES {
            self.shared.waiting_bytes.fetch_add(job.bytes(), Relaxed);
            let _ = self.jobs.send(job);
        } else if let Job::AddIncident(closed) = job {
            self.lost_incidents += 1;
            self.announcer.warn(format!(
                "the disk does not keep up, so this is lost: {}",
                closed.incident.sentence
            ));
        } else {
            self.shared.lacks_history_file.store(true, Relaxed);
        }
    }

    /// Whether some history could not be written, so that it has to begin anew.
    pub fn take_history_failure(&self) -> bool {
        self.shared.lacks_history_file.swap(false, Relaxed)
    }

    pub fn is_idle(&self) -> bool {
        self.shared.waiting_bytes.load(Relaxed) == 0
    }

    /// Waits until all is written.
    pub fn finish(self) -> Result<()> {
        drop(self.jobs);
        let lost = self.lost_incidents
            + self.thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        anyhow::ensure!(
            lost == 0,
            "{} could not be written; make room, or choose another --dir",
            counted(lost, "incident")
        );
        Ok(())
    }
}

struct Writer {
    store: Store,
    announcer: Announcer,
    shared: Arc<Shared>,
    unwritten: VecDeque<Closed>,
    has_failed: bool,
    lost_incidents: u64,
}

impl Writer {
    /// Returns how many incidents were lost.
    fn run(mut self, jobs: &Receiver<Job>) -> u64 {
        loop {
            let patience = if self.unwritten.is_empty() { Duration::MAX } else { RETRY_EVERY };
            let job = jobs.recv_timeout(patience);
            let (bytes, is_over) = (
                job.as_ref().map_or(0, Job::bytes),
                matches!(job, Err(RecvTimeoutError::Disconnected)),
            );
            match job {
                Ok(Job::BeginHistory(now, blocks)) => {
                    let result = self.store.begin_history(now, &blocks);
                    self.after_history(result);
                }
                Ok(Job::AppendHistory(blocks)) if self.store.has_open_history() => {
                    let result = self.store.append_history(&blocks);
                    self.after_history(result);
                }
                Ok(Job::AddIncident(closed)) => self.unwritten.push_back(*closed),
                _ => {}
            }
            self.write_incidents();
            self.shared.waiting_bytes.fetch_sub(bytes, Relaxed);
            if is_over {
                (0..self.unwritten.len()).for_each(|_| self.give_up(0));
                return self.lost_incidents;
            }
        }
    }

    fn after_history(&mut self, result: Result<()>) {
        if !self.store.has_open_history() {
            self.shared.lacks_history_file.store(true, Relaxed);
        }
        if result.is_err() || self.unwritten.is_empty() {
            self.tell(result);
        }
    }

    fn write_incidents(&mut self) {
        while let Some(closed) = self.unwritten.front() {
            match self.store.add_incident(closed) {
                Ok(path) => {
                    self.announcer.send(Notice::Incident(Box::new(closed.incident.clone()), path));
                    self.unwritten.pop_front();
                }
                // Only a failure of the disk can pass.
                Err(error) if !error.is::<std::io::Error>() => {
                    self.announcer.warn(format!("{error:#}"));
                    self.give_up(0);
                }
                Err(error) => {
                    self.tell(Err(error));
                    break;
                }
            }
        }
        // The first and the latest stay.
        while self.unwritten.len() > 2
            && total_size(self.unwritten.iter().flat_map(|it| &it.blocks)) > MOST_WAITING_BYTES
        {
            self.give_up(1);
        }
    }

    fn give_up(&mut self, index: usize) {
        if let Some(closed) = self.unwritten.remove(index) {
            self.lost_incidents += 1;
            self.announcer.warn(format!("this incident is lost: {}", closed.incident.sentence));
        }
    }

    /// A failure that goes on is told once, and so is its end.
    fn tell(&mut self, result: Result<()>) {
        let folder = self.store.folder().display();
        match (std::mem::replace(&mut self.has_failed, result.is_err()), result) {
            (false, Err(error)) => self.announcer.warn(format!(
                "cannot write to {folder}: {error:#}; incidents wait in memory until that is mended"
            )),
            (true, Ok(())) => self.announcer.warn(format!("writing to {folder} again")),
            _ => {}
        }
    }
}
