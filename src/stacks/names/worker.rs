//! The threads that read symbols and download debug files, for all processes.

use super::debuginfod::SERVERS;
use super::files::{self, SymbolFile};
use super::lines::{self, Job, Message};
use super::reader::{IDLE, Reader};
use profmon_proc::return_free_memory;
use profmon_update::{Address, Module, ModuleId, Stacks};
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

/// The build id of a file, and the request to answer again once the file is in the cache.
type Download = (Vec<u8>, Request);

static REQUESTS: LazyLock<Sender<Request>> = LazyLock::new(|| spawn("symbols", serve));
static DOWNLOADS: LazyLock<Sender<Download>> = LazyLock::new(|| spawn("debuginfod", download));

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
        let (mut reader, mut next) = (Reader::default(), Ok::<_, RecvTimeoutError>(first));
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
            let (file, missing) = best_file(&module, pid);
            downloads.extend(missing.map(|build_id| {
                let (modules, addresses) =
                    ([(id, module.clone())].into(), own.iter().copied().collect());
                (build_id, Request { modules, addresses, pid, reply: reply.clone() })
            }));
            if let Some(file) = file {
                named.frames.extend(reader.frames(&file, own.clone(), false));
                if !is_c_runtime(&module) {
                    with_lines.push((file, own));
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

/// The best file at hand, and the build id of a file that a server could add to it.
fn best_file(module: &Module, pid: Option<u32>) -> (Option<SymbolFile>, Option<Vec<u8>>) {
    let (mut file, mut missing) = (files::find(module, pid), None);
    let mut from_servers = |build_id: &Vec<u8>| {
        let cached = SERVERS.as_ref().filter(|_| !build_id.is_empty())?.cached(build_id);
        if cached.is_none() {
            missing.get_or_insert_with(|| build_id.clone());
        }
        cached
    };
    if file.as_ref().is_none_or(|file| !file.has_lines) {
        file = from_servers(&module.build_id).or(file);
    }
    if let Some(file) = file.as_mut().filter(|_| !is_c_runtime(module))
        && let Some((_, build_id)) = &file.alternate_link
    {
        file.alternate = file.find_alternate(pid).or_else(|| from_servers(build_id)).map(Box::new);
    }
    (file, missing)
}

/// Nobody looks for a fault on a line of these, and their debug information takes 20 MiB to read.
fn is_c_runtime(module: &Module) -> bool {
    ["libc.so", "ld-linux", "libm.so", "libpthread.so"]
        .iter()
        .any(|it| module.file_name().starts_with(it))
}

fn download(downloads: &Receiver<Download>) {
    let Some(servers) = SERVERS.as_ref() else { return };
    let mut failures: HashMap<Vec<u8>, Instant> = HashMap::new();
    for (build_id, request) in downloads {
        failures.retain(|_, time| time.elapsed() < RETRY_AFTER);
        if failures.contains_key(&build_id) {
            continue;
        }
        match servers.fetch(&build_id) {
            Some(_) => send(request),
            None => _ = failures.insert(build_id, Instant::now()),
        }
    }
}
