//! Starts a program with the probe preloaded, and stands in for it until it ends.

mod console;
mod library;
mod signals;
mod suitability;

pub use console::Console;
pub use signals::{end_like, is_ignored};

use crate::source::{Brood, Watch};
use anyhow::{Context, Result, anyhow};
use library::Preload;
use parking_lot::Mutex;
use rustix::process::{Pid, Resource, Rlimit, Signal, WaitId, WaitIdOptions};
use std::ffi::{OsStr, OsString};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A program that has been checked, and can be started.
pub struct Launch {
    command: Command,
    has_own_terminal: bool,
    preload: Preload,
}

impl Launch {
    pub fn prepare(program: &OsStr, arguments: &[OsString]) -> Result<Self> {
        let name = program.display();
        let path = which::which(program).map_err(|_| {
            if std::path::Path::new(program).is_file() {
                anyhow!("cannot run {name}: it is not executable, or needs ./ before it")
            } else {
                anyhow!("cannot run {name}: there is no such program")
            }
        })?;
        suitability::check(&path)?;
        let preload = Preload::install()?;
        // Ours comes first, so that it also counts on top of an allocator that the user preloads.
        let mut libraries = preload.path.clone().into_os_string();
        if let Some(own) = std::env::var_os("LD_PRELOAD").filter(|own| !own.is_empty()) {
            libraries.extend([":".as_ref(), own.as_os_str()]);
        }
        let mut command = Command::new(path);
        command.arg0(program).args(arguments).env("LD_PRELOAD", libraries);
        command.env("PROFMON_COLLECTOR", std::process::id().to_string()).env_remove("PROFMON");
        Ok(Self { command, has_own_terminal: false, preload })
    }

    pub fn give_own_terminal(&mut self) -> Result<Console> {
        self.has_own_terminal = true;
        Console::open(&mut self.command)
    }

    /// From here on, signals that are sent to this process go to the program.
    pub fn start(mut self) -> Result<Running> {
        let caught = signals::catch()?;
        let name = self.command.get_program().display().to_string();
        let child = self.command.spawn().with_context(|| format!("cannot run {name}"))?;
        let handle = Handle(Arc::new(Mutex::new(Some(Pid::from_child(&child)))));
        signals::pass_on(caught, handle.clone(), self.has_own_terminal)?;
        // Each process that is watched takes descriptors. The program keeps its own limit.
        let most = rustix::process::getrlimit(Resource::Nofile).maximum;
        let _ =
            rustix::process::setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });
        Ok(Running { child, handle, _preload: self.preload })
    }
}

/// The program's pid, for as long as it cannot be another's.
#[derive(Clone)]
pub struct Handle(Arc<Mutex<Option<Pid>>>);

impl Handle {
    /// As a terminal sends it. Only for a program with a terminal of its own, which leads a group.
    pub fn send_to_group(&self, signal: Signal) {
        if let Some(pid) = *self.0.lock() {
            let _ = rustix::process::kill_process_group(pid, signal);
        }
    }

    pub fn send(&self, signal: Signal) {
        if let Some(pid) = *self.0.lock() {
            let _ = rustix::process::kill_process(pid, signal);
        }
    }
}

pub struct Running {
    child: Child,
    pub handle: Handle,
    _preload: Preload,
}

impl Running {
    /// It leaves the process unreaped, so that its pid stays its own.
    fn await_end(&self, options: WaitIdOptions) -> bool {
        let options = options | WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        let wait = || rustix::process::waitid(WaitId::Pid(Pid::from_child(&self.child)), options);
        !matches!(rustix::io::retry_on_intr(wait), Ok(None))
    }

    pub fn has_ended(&self) -> bool {
        self.await_end(WaitIdOptions::NOHANG)
    }

    /// Waits for the first processes with a probe. Empty if the program, or `patience`, ends first.
    pub fn first_watches(&self, brood: &mut Brood, patience: Duration) -> Vec<Watch> {
        let (start, mut pause) = (Instant::now(), Duration::from_millis(1));
        loop {
            let (has_ended, watches) = (self.has_ended(), brood.newcomers());
            if has_ended || !watches.is_empty() || start.elapsed() > patience {
                return watches;
            }
            std::thread::sleep(pause);
            pause = (pause * 2).min(Duration::from_millis(100));
        }
    }

    pub fn wait(&mut self) -> Result<ExitStatus> {
        self.await_end(WaitIdOptions::empty());
        *self.handle.0.lock() = None;
        self.child.wait().context("cannot learn how the program ended")
    }
}
