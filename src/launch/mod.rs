//! Starts a program with the probe preloaded, and stands in for it until it ends.

mod console;
mod handle;
mod library;
mod signals;
mod suitability;

pub use console::Console;
pub use signals::{end_like, is_ignored};

use crate::source::{Children, ProcessReader};
use anyhow::{Context, Result, anyhow};
use handle::Handle;
use library::Preload;
use rustix::process::{Pid, Resource, Rlimit, WaitId, WaitIdOptions};
use signals::Relay;
use std::ffi::{OsStr, OsString};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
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
        let needs = suitability::check(&path)?;
        let preload = Preload::install()?;
        // Ours comes first, so that it also counts on top of an allocator that the user preloads.
        let mut libraries = preload.path.clone().into_os_string();
        if let Some(own) = std::env::var_os("LD_PRELOAD").filter(|own| !own.is_empty()) {
            libraries.extend([":".as_ref(), own.as_os_str()]);
        }
        let mut command = Command::new(path);
        command.arg0(program).args(arguments).env("LD_PRELOAD", libraries);
        command.env("PROFMON_COLLECTOR", std::process::id().to_string()).env_remove("PROFMON");
        if needs.address_sanitizer {
            // The preload library says this too, but a program's own default options hide that.
            let mut options = OsString::from("verify_asan_link_order=0:");
            options.extend(std::env::var_os("ASAN_OPTIONS"));
            command.env("ASAN_OPTIONS", options);
        }
        Ok(Self { command, has_own_terminal: false, preload })
    }

    pub fn give_own_terminal(&mut self) -> Result<Console> {
        self.has_own_terminal = true;
        Console::open(&mut self.command)
    }

    /// From here on, signals that are sent to this process go to the program.
    pub fn start(mut self) -> Result<Running> {
        let relay = Relay::start(self.has_own_terminal)?;
        signals::pass_state_on(&mut self.command);
        let name = self.command.get_program().display().to_string();
        let child = self.command.spawn().with_context(|| format!("cannot run {name}"))?;
        let handle = Handle::new(Pid::from_child(&child));
        relay.pass_on_to(handle.clone());
        // Each process that is watched takes descriptors. The program keeps its own limit.
        let most = rustix::process::getrlimit(Resource::Nofile).maximum;
        let _ =
            rustix::process::setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });
        Ok(Running { child, handle, _relay: relay, _preload: self.preload })
    }
}

pub struct Running {
    child: Child,
    pub handle: Handle,
    _relay: Relay,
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

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Waits for the first process with a probe. None if the program, or `patience`, ends first.
    pub fn first_reader(&self, children: &Children, patience: Duration) -> Option<ProcessReader> {
        let (start, mut pause) = (Instant::now(), Duration::from_millis(1));
        loop {
            let (has_ended, reader) = (self.has_ended(), children.newcomers().next());
            if has_ended || reader.is_some() || start.elapsed() > patience {
                return reader;
            }
            std::thread::sleep(pause);
            pause = (pause * 2).min(Duration::from_millis(100));
        }
    }

    pub fn wait(&mut self) -> Result<ExitStatus> {
        self.await_end(WaitIdOptions::empty());
        self.handle.expire();
        self.child.wait().context("cannot learn how the program ended")
    }
}
