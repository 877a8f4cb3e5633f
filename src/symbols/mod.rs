//! Turns the addresses of call stacks into functions, files and lines.
//!
//! Reading debug information can take seconds, so one thread does it for all processes.

mod files;
mod names;
mod reader;

pub use files::SymbolFolders;

use crate::update::{Address, Module, ModuleId, Stacks};
use reader::Reader;
use std::collections::{BTreeMap, BTreeSet, HashSet, VecDeque};
use std::sync::LazyLock;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;

/// After this long without a request, the thread closes its files and frees their symbol tables.
const IDLE: Duration = Duration::from_secs(5);
/// If a file system hangs, the figures are reported without names after this time.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

struct Request {
    modules: BTreeMap<ModuleId, Module>,
    addresses: BTreeSet<Address>,
    /// The process that has loaded the modules, if it may still be running.
    pid: Option<u32>,
    /// Receives the frames at the addresses, and their modules.
    reply: Sender<Stacks>,
}

static REQUESTS: LazyLock<Sender<Request>> = LazyLock::new(|| {
    let (requests, received) = mpsc::channel();
    // Without the thread every request is dropped, and addresses stay unnamed.
    let _ = std::thread::Builder::new().name("symbols".into()).spawn(move || serve(&received));
    requests
});

fn serve(requests: &Receiver<Request>) {
    while let Ok(first) = requests.recv() {
        let (mut reader, mut next) = (Reader::new(), Ok::<_, RecvTimeoutError>(first));
        while let Ok(Request { modules, addresses, pid, reply }) = next {
            let mut named = Stacks::default();
            for (id, module) in modules {
                let own = addresses.iter().filter(|address| address.module == id);
                named.frames.extend(reader.frames(&module, pid, own.copied().collect()));
                named.modules.insert(id, module);
            }
            let _ = reply.send(named);
            next = requests.recv_timeout(IDLE);
        }
        drop(reader);
        return_free_memory();
    }
}

/// Without this call, glibc would keep the megabytes that the symbol tables took.
#[allow(unsafe_code)]
fn return_free_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it only touches memory that is free.
    let _ = unsafe { libc::malloc_trim(0) };
}

fn ask(
    modules: BTreeMap<ModuleId, Module>,
    addresses: BTreeSet<Address>,
    pid: Option<u32>,
) -> Receiver<Stacks> {
    let (reply, answer) = mpsc::channel();
    let _ = REQUESTS.send(Request { modules, addresses, pid, reply });
    answer
}

/// Names the call stacks of one process as they turn up.
#[derive(Default)]
pub struct Namer {
    asked: HashSet<Address>,
    answers: VecDeque<Receiver<Stacks>>,
}

impl Namer {
    /// Asks for the new addresses in `stacks`, and adds to it the answers that have come.
    pub fn name(&mut self, stacks: &mut Stacks, pid: Option<u32>, waits: bool) {
        let new: BTreeSet<_> = stacks.addresses().filter(|it| self.asked.insert(*it)).collect();
        if !new.is_empty() {
            self.answers.push_back(ask(stacks.modules.clone(), new, pid));
        }
        while let Some(answer) = self.answers.front() {
            match answer.recv_timeout(if waits { LONGEST_WAIT } else { Duration::ZERO }) {
                Ok(named) => stacks.extend(&named),
                Err(RecvTimeoutError::Timeout) => return,
                Err(RecvTimeoutError::Disconnected) => {}
            }
            self.answers.pop_front();
        }
    }
}

/// For a recording: names the addresses of the modules that `--symbols` has files for.
pub fn name_again(stacks: &mut Stacks) {
    let modules = stacks.modules.iter().filter(|(_, module)| files::given_for(module).is_some());
    let modules: BTreeMap<_, _> = modules.map(|(id, module)| (*id, module.clone())).collect();
    if !modules.is_empty() {
        let addresses = stacks.addresses().chain(stacks.frames.keys().copied()).collect();
        stacks
            .extend(&ask(modules, addresses, None).recv_timeout(LONGEST_WAIT).unwrap_or_default());
    }
}
