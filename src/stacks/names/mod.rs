//! Turns the addresses of call stacks into functions, files and lines.
//!
//! Reading debug information can take seconds, so threads of their own do it for all processes.

mod debug_info;
mod debuginfod;
mod files;
mod functions;
mod lines;
mod mapped_pages;
mod reader;
mod spelling;
mod worker;

pub use files::SymbolFolders;
pub use functions::functions_of;
pub use spelling::demangled;
pub use worker::hurry;

use profmon_units::Time;
use profmon_update::{Address, Frame, Module, ModuleId, Stacks, Update};
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

/// If a file system hangs, the figures are reported without names after this time.
const LONGEST_WAIT: Duration = Duration::from_secs(60);
/// A screen shows a stall at once, and would put it down to an outer function that has its name.
const LONGEST_WAIT_FOR_A_STALL: Duration = Duration::from_millis(200);
const HURRY_EVERY: Duration = Duration::from_millis(20);
/// How long the last update waits for debuginfod.
const LONGEST_WAIT_FOR_DOWNLOADS: Duration = Duration::from_secs(15);

/// It guards no other data, so relaxed ordering is enough.
static WAITS_FOR_DOWNLOADS: AtomicBool = AtomicBool::new(true);

/// For the screen, which has to show a process's last update at once.
pub fn never_wait_for_downloads() {
    WAITS_FOR_DOWNLOADS.store(false, Ordering::Relaxed);
}

/// Whether no file has the module's symbol table, and no server can be asked for one.
pub fn lacks_symbols(module: &Module, pid: u32) -> bool {
    debuginfod::SERVERS.is_none()
        && files::find(module, Some(pid)).is_some_and(|it| !it.has_symbols)
}

/// The first answer has the functions at the addresses, and the second their lines and inlined calls.
pub fn ask(
    modules: BTreeMap<ModuleId, Module>,
    addresses: BTreeSet<Address>,
    pid: Option<u32>,
) -> Receiver<Stacks> {
    let (reply, answer) = mpsc::channel();
    worker::send(worker::Request { modules, addresses, pid, reply });
    answer
}

/// Waits until `end`, and meanwhile keeps the thread that reads lines from resting.
fn next_answer(answer: &Receiver<Stacks>, end: Instant) -> Result<Stacks, RecvTimeoutError> {
    loop {
        let left = end.saturating_duration_since(Instant::now());
        match answer.recv_timeout(left.min(HURRY_EVERY)) {
            Err(RecvTimeoutError::Timeout) if !left.is_zero() => worker::hurry(),
            result => return result,
        }
    }
}

/// The frames with their lines, from the files at hand.
fn ask_and_wait(
    modules: BTreeMap<ModuleId, Module>,
    addresses: BTreeSet<Address>,
    pid: Option<u32>,
) -> Stacks {
    let (answer, end, mut named) =
        (ask(modules, addresses, pid), Instant::now() + LONGEST_WAIT, Stacks::default());
    (0..2).map_while(|_| next_answer(&answer, end).ok()).for_each(|more| named.extend(&more));
    named
}

/// A request that lacks some of its two answers.
struct Unanswered {
    answer: Receiver<Stacks>,
    left: u8,
    /// The time of its update.
    at_ns: Time,
    addresses: BTreeSet<Address>,
}

/// Names the call stacks of one process as they turn up.
#[derive(Default)]
pub struct Namer {
    asked: HashSet<Address>,
    unanswered: Vec<Unanswered>,
    /// The addresses of those, as they were last told.
    awaited: Vec<Address>,
    /// The time of the latest update.
    now_ns: Time,
    /// Requests that a download may bring better names for.
    answered: Vec<Receiver<Stacks>>,
}

impl Namer {
    /// Asks for the new addresses in `stacks`, and adds to it the answers that have come.
    pub fn name(&mut self, stacks: &mut Stacks, pid: Option<u32>, waits: bool) {
        self.name_within(Duration::ZERO, stacks, pid, waits);
    }

    /// As `name`, but it waits briefly if the update has a stall.
    pub fn name_update(&mut self, update: &mut Update, pid: Option<u32>, waits: bool) {
        self.now_ns = update.at_ns;
        self.receive(&mut update.stacks, Duration::ZERO);
        // If the threads that read symbols are behind, a brief wait would be in vain.
        let is_urgent = explains_a_stall(update) && self.unanswered.is_empty();
        let brief = if is_urgent { LONGEST_WAIT_FOR_A_STALL } else { Duration::ZERO };
        self.name_within(brief, &mut update.stacks, pid, waits);
    }

    /// The time of the oldest update whose stacks still wait for names or lines.
    pub fn unnamed_since(&self) -> Option<Time> {
        self.unanswered.first().map(|it| it.at_ns)
    }

    fn name_within(&mut self, brief: Duration, stacks: &mut Stacks, pid: Option<u32>, waits: bool) {
        let mut new: BTreeSet<_> = stacks.addresses().filter(|it| self.asked.insert(*it)).collect();
        new.retain(|address| {
            let frame = stacks.modules.get(&address.module).and_then(|it| own_frame(it, *address));
            frame.map(|frame| stacks.frames.insert(*address, [frame].into())).is_none()
        });
        if !new.is_empty() {
            let answer = ask(stacks.modules.clone(), new.clone(), pid);
            self.unanswered.push(Unanswered {
                answer,
                left: 2,
                at_ns: self.now_ns,
                addresses: new,
            });
        }
        self.receive(stacks, if waits { LONGEST_WAIT } else { brief });
        self.add_downloaded(stacks, waits && WAITS_FOR_DOWNLOADS.load(Ordering::Relaxed));
        let mut awaited: Vec<Address> =
            self.unanswered.iter().flat_map(|it| &it.addresses).copied().collect();
        awaited.sort_unstable();
        if awaited != self.awaited {
            (stacks.awaited, self.awaited) = (Some(awaited.clone()), awaited);
        }
    }

    fn receive(&mut self, stacks: &mut Stacks, patience: Duration) {
        let end = Instant::now() + patience;
        for Unanswered { answer, left, .. } in &mut self.unanswered {
            while *left > 0 {
                match next_answer(answer, end) {
                    Ok(named) => stacks.extend(&named),
                    Err(RecvTimeoutError::Timeout) => break,
                    Err(RecvTimeoutError::Disconnected) => {}
                }
                *left -= 1;
            }
        }
        self.answered.extend(self.unanswered.extract_if(.., |it| it.left == 0).map(|it| it.answer));
    }

    fn add_downloaded(&mut self, stacks: &mut Stacks, waits: bool) {
        let end = Instant::now() + if waits { LONGEST_WAIT_FOR_DOWNLOADS } else { Duration::ZERO };
        self.answered.retain(|answer| {
            loop {
                match next_answer(answer, end) {
                    Ok(named) => stacks.extend(&named),
                    Err(error) => return error == RecvTimeoutError::Timeout,
                }
            }
        });
        // Servers that were too slow for one process are not waited for again for the next.
        if waits && !self.answered.is_empty() {
            never_wait_for_downloads();
        }
    }
}

fn explains_a_stall(update: &Update) -> bool {
    let ticks = update.ticks.values().flat_map(|ticks| &ticks.0);
    let mut observations = ticks.flat_map(|tick| tick.observed.iter().chain(&tick.observed_start));
    observations.any(|observation| !observation.is_baseline)
        || update
            .observed
            .as_ref()
            .is_some_and(|it| !it.overdue.is_empty() || !it.deadlocks.is_empty())
}

/// The function of a script or a JIT compiler needs no symbols.
fn own_frame(module: &Module, address: Address) -> Option<Frame> {
    Some(Frame {
        function: module.function.clone()?,
        file: Some(module.path.clone()).filter(|path| path.raw() != Module::JIT),
        line: u32::try_from(address.offset).ok().filter(|line| *line > 0),
    })
}

/// For a recording: names the addresses of the modules that `--symbols` has files for.
pub fn name_again(stacks: &mut Stacks) {
    let modules = stacks.modules.iter().filter(|(_, module)| files::is_given(module));
    let modules: BTreeMap<_, _> = modules.map(|(id, module)| (*id, module.clone())).collect();
    if !modules.is_empty() {
        let addresses = stacks.addresses().chain(stacks.frames.keys().copied()).collect();
        stacks.extend(&ask_and_wait(modules, addresses, None));
    }
}
