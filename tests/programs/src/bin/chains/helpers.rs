//! The threads that keep the main thread waiting, and the bystanders.
#![allow(unsafe_code)]

use crate::other::{CHANNELS, Other};
use crate::{STALL, hold_up};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Condvar, Mutex, RwLock};
use std::thread;
use std::time::Duration;

const BYSTANDERS: u64 = 200;
const IN_CONVOY: u32 = 7;

static MUTEX: Mutex<()> = Mutex::new(());
static RWLOCK: RwLock<()> = RwLock::new(());
static PARKING_LOT: parking_lot::Mutex<()> = parking_lot::Mutex::new(());
static IS_DONE: (Mutex<bool>, Condvar) = (Mutex::new(false), Condvar::new());
/// How many threads of a convoy have had their turn.
static TURNS: AtomicU32 = AtomicU32::new(0);
static IS_TIMING_OUT: AtomicBool = AtomicBool::new(false);

type Job = Box<dyn FnOnce() + Send>;

/// A semaphore's functions may be called from any thread.
#[derive(Clone, Copy)]
struct Semaphore(usize);

pub struct Helpers {
    other: &'static Other,
    /// The first is called `helper`, and the rest `worker`.
    threads: Vec<Sender<Job>>,
    /// A thread says here that it has its lock, and that its job is done.
    ready: (Sender<()>, Receiver<()>),
    done: (Sender<()>, Receiver<()>),
    jobs: usize,
    results: (Sender<()>, Receiver<()>),
    semaphore: Semaphore,
    sleeps: bool,
    has_missed_turns: bool,
}

fn spawn(name: &str, run: impl FnOnce() + Send + 'static) {
    thread::Builder::new().name(name.into()).stack_size(256 << 10).spawn(run).unwrap();
}

fn holding<Guard>(_held: Guard, work: impl FnOnce()) {
    work();
}

fn stand_by(index: u64) {
    let (lock, condition) = (Mutex::new(()), Condvar::new());
    loop {
        drop(condition.wait_timeout(lock.lock().unwrap(), Duration::from_millis(20 + index)));
    }
}

/// The timer of a timeout often interrupts this thread in the very system call that wakes others.
fn wake_nobody() {
    let word = AtomicU32::new(0);
    while IS_TIMING_OUT.load(SeqCst) {
        rustix::thread::futex::wake(&word, rustix::thread::futex::Flags::PRIVATE, 1).unwrap();
    }
}

impl Helpers {
    pub fn start(other: Other) -> Self {
        (0..BYSTANDERS).for_each(|index| spawn("bystander", move || stand_by(index)));
        let thread = |index| {
            let (sender, jobs) = channel::<Job>();
            spawn(if index == 0 { "helper" } else { "worker" }, || {
                for job in jobs {
                    job();
                }
            });
            sender
        };
        let semaphore = Box::leak(Box::<libc::sem_t>::new_uninit()).as_mut_ptr();
        // SAFETY: the memory has the size of a semaphore, and is never freed.
        unsafe { libc::sem_init(semaphore, 0, 0) };
        Self {
            other: Box::leak(Box::new(other)),
            threads: (0..=IN_CONVOY).map(thread).collect(),
            ready: channel(),
            done: channel(),
            jobs: 0,
            results: channel(),
            semaphore: Semaphore(semaphore.expose_provenance()),
            sleeps: false,
            has_missed_turns: false,
        }
    }

    /// It returns once the job has called its argument.
    fn run(&mut self, thread: usize, job: impl FnOnce(&dyn Fn()) + Send + 'static) {
        let (ready, done) = (self.ready.0.clone(), self.done.0.clone());
        let job = move || {
            job(&|| ready.send(()).unwrap());
            done.send(()).unwrap();
        };
        self.threads[thread].send(Box::new(job)).unwrap();
        self.jobs += 1;
        self.ready.1.recv().unwrap();
    }

    /// Outside the tick, so that the wait is all there is in it.
    pub fn prepare(&mut self, kind: &str, sleeps: bool) {
        let (results, other, semaphore) = (self.results.0.clone(), self.other, self.semaphore);
        let hold = move |ready: &dyn Fn()| {
            ready();
            hold_up(*STALL, sleeps);
        };
        self.sleeps = sleeps;
        *IS_DONE.0.lock().unwrap() = false;
        match kind {
            "mutex" => self.run(0, move |ready| holding(MUTEX.lock(), || hold(ready))),
            "rwlock" => self.run(0, move |ready| holding(RWLOCK.write(), || hold(ready))),
            "parking_lot" => self.run(0, move |ready| holding(PARKING_LOT.lock(), || hold(ready))),
            "channel" => self.run(0, move |ready| {
                hold(ready);
                results.send(()).unwrap();
            }),
            "condition" => self.run(0, move |ready| {
                hold(ready);
                *IS_DONE.0.lock().unwrap() = true;
                IS_DONE.1.notify_one();
            }),
            "semaphore" => self.run(0, move |ready| {
                hold(ready);
                // SAFETY: the semaphore was initialised, and is never freed.
                unsafe { libc::sem_post(std::ptr::with_exposed_provenance_mut(semaphore.0)) };
            }),
            "lock_and_pipe" => self.run(0, move |ready| {
                let _held = MUTEX.lock();
                ready();
                other.ask(0, sleeps);
            }),
            "dispatcher" => {
                let (to_helper, from_worker) = channel();
                self.run(0, move |ready| {
                    ready();
                    from_worker.recv().unwrap();
                    results.send(()).unwrap();
                });
                self.run(1, move |ready| {
                    hold(ready);
                    to_helper.send(()).unwrap();
                });
            }
            "convoy" => self.form_convoy(sleeps),
            "timeout" => {
                IS_TIMING_OUT.store(true, SeqCst);
                self.run(1, |ready| {
                    ready();
                    wake_nobody();
                });
            }
            _ => {}
        }
    }

    /// The first thread keeps the lock until the others have queued for it.
    fn form_convoy(&mut self, sleeps: bool) {
        let turn = move || {
            hold_up(*STALL / 4, sleeps);
            TURNS.fetch_add(1, SeqCst);
        };
        let (go, are_queued) = channel();
        self.run(1, move |ready| {
            let _held = MUTEX.lock();
            ready();
            are_queued.recv().unwrap();
            turn();
        });
        for thread in 2..=IN_CONVOY as usize {
            self.run(thread, move |ready| {
                ready();
                holding(MUTEX.lock(), turn);
            });
        }
        thread::sleep(Duration::from_millis(2));
        go.send(()).unwrap();
    }

    pub fn wait(&mut self, kind: &str) {
        match kind {
            "mutex" | "lock_and_pipe" => drop(MUTEX.lock()),
            "convoy" => {
                let (before, _held) = (TURNS.load(SeqCst), MUTEX.lock());
                self.has_missed_turns = TURNS.load(SeqCst) - before < IN_CONVOY;
            }
            "rwlock" => drop(RWLOCK.read()),
            "parking_lot" => drop(PARKING_LOT.lock()),
            "channel" | "dispatcher" => self.results.1.recv().unwrap(),
            "condition" => drop(IS_DONE.1.wait_while(IS_DONE.0.lock().unwrap(), |it| !*it)),
            "timeout" => drop(IS_DONE.1.wait_timeout(IS_DONE.0.lock().unwrap(), *STALL)),
            "semaphore" => {
                // SAFETY: the semaphore was initialised, and is never freed.
                unsafe { libc::sem_wait(std::ptr::with_exposed_provenance_mut(self.semaphore.0)) };
            }
            _ => self.other.ask(CHANNELS.iter().position(|it| *it == kind).unwrap(), self.sleeps),
        }
    }

    /// Waits for the jobs. Returns false if the main thread did not wait for the whole convoy.
    pub fn finish(&mut self) -> bool {
        IS_TIMING_OUT.store(false, SeqCst);
        (0..std::mem::take(&mut self.jobs)).for_each(|_| self.done.1.recv().unwrap());
        !std::mem::take(&mut self.has_missed_turns)
    }
}
