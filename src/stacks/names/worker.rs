//! The threads that read symbols and download debug files, for all processes.

use super::debuginfod::SERVERS;
use super::files::{self, SymbolFile};
use super::lines::{self, Job, Message};
use super::reader::{IDLE, Reader, return_free_memory};
use crate::update::{Address, Module, ModuleId, Stacks};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::LazyLock;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

/// A download that has failed is not tried again for this long.
const RETRY_AFTER: Duration = Duration::from_secs(600);

pub struct Request {
    pub modules: BTreeMap<ModuleId, Module>,
    pub addresses: BTreeSet<Address>,
    /// The process that has loaded the modules, if it may still be running.
    pub pid: Option<u32>,
    /// Receives the frames at the addresses and their modules: first from the symbol tables, then
    /// from the debug information at hand, and then twice more for each file that is downloaded. Later
    /// frames replace earlier ones. It is dropped when no more will come.
    pub reply: Sender<Stacks>,
}

static REQUESTS: LazyLock<Sender<Request>> = LazyLock::new(|| spawn("symbols", serve));
static DOWNLOADS: LazyLock<Sender<Request>> = LazyLock::new(|| spawn("debuginfod", download));

static LINES: LazyLock<Sender<Message>> = LazyLock::new(|| spawn("lines", lines::serve));

/// Asks for the lines of all requests that have had their first answer, without delay.
pub fn hurry() {
    let _ = LINES.send(Message::Hurry);
}

pub fn send(request: Request) {
    let _ = REQUESTS.send(request);
}

fn spawn<T: Send + 'static>(name: &str, work: fn(&Receiver<T>)) -> Sender<T> {
    let (requests, received) = mpsc::channel();
    // Without the thread every request is dropped, and addresses stay unnamed.
    let _ = std::thread::Builder::new().name(name.into()).spawn(move || work(&received));
    requests
}

fn serve(requests: &Receiver<Request>) {
    while let Ok(first) = requests.recv() {
        let (mut reader, mut next) = (Reader::new(), Ok::<_, RecvTimeoutError>(first));
        while let Ok(request) = next {
            answer(&mut reader, request);
            next = requests.recv_timeout(IDLE);
        }
        drop(reader);
        return_free_memory();
    }
}

fn answer(reader: &mut Reader, Request { modules, addresses, pid, reply }: Request) {
    let (mut named, mut downloads, mut with_lines) = (Stacks::default(), Vec::new(), Vec::new());
    for (id, module) in modules {
        let own: Vec<_> = addresses.iter().filter(|it| it.module == id).copied().collect();
        if !own.is_empty() {
            let mut file = files::find(&module, pid);
            if let Some(servers) = SERVERS.as_ref().filter(|_| !module.build_id.is_empty())
                && file.as_ref().is_none_or(files::lacks_lines)
            {
                match servers.cached(&module) {
                    Some(path) => file = Some(SymbolFile::at(path)),
                    None => downloads.push(Request {
                        modules: [(id, module.clone())].into(),
                        addresses: own.iter().copied().collect(),
                        pid,
                        reply: reply.clone(),
                    }),
                }
            }
            if let Some(file) = file {
                named.frames.extend(reader.frames(&file, own.clone(), false));
                if !is_c_runtime(&module) {
                    with_lines.push((file, module.build_id.clone(), own));
                }
            }
        }
        named.modules.insert(id, module);
    }
    let answer = Stacks { modules: named.modules.clone(), ..Stacks::default() };
    // The better names have to arrive last, because they replace these.
    let _ = reply.send(named);
    let then = Box::new(|| downloads.into_iter().for_each(|request| _ = DOWNLOADS.send(request)));
    let _ = LINES.send(Message::Job(Job { files: with_lines, answer, reply, then }));
}

/// Nobody looks for a fault on a line of these, and their debug information takes 20 MiB to read.
fn is_c_runtime(module: &Module) -> bool {
    ["libc.so", "ld-linux", "libm.so", "libpthread.so"]
        .iter()
        .any(|it| module.file_name().starts_with(it))
}

/// Each request has one module. It goes back to be answered again once its file is in the cache.
fn download(requests: &Receiver<Request>) {
    let Some(servers) = SERVERS.as_ref() else { return };
    let mut failures: HashMap<Vec<u8>, Instant> = HashMap::new();
    for request in requests {
        failures.retain(|_, time| time.elapsed() < RETRY_AFTER);
        let module = request.modules.values().find(|it| !failures.contains_key(&it.build_id));
        let Some(module) = module else { continue };
        match servers.fetch(module) {
            Some(_) => send(request),
            None => _ = failures.insert(module.build_id.clone(), Instant::now()),
        }
    }
}
