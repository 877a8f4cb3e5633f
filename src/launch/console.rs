//! A terminal of its own for a program that runs behind the screen.
//!
//! The program still sees a terminal, so it buffers and colours as always, and `/dev/tty` leads
//! there too. What it writes is held while the screen is up, and passed on before and after.

use super::handle::Handle;
use anyhow::{Context, Result};
use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::process::Signal;
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, OptionalActions};
use std::fs::File;
use std::io::{self, IsTerminal, Read, Seek, Write, stderr, stdin, stdout};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Arc;
use std::sync::mpsc::{self, TryRecvError};
use std::thread::JoinHandle;
use std::time::Duration;
use tempfile::SpooledTempFile;

const HELD_IN_MEMORY: usize = 1 << 20;
/// Far more than a terminal buffers, so only a daemon that keeps writing is cut off.
const READS_AFTER_THE_END: usize = 256;
const PATIENCE: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };

/// None while output is passed on.
type Held = Arc<Mutex<Option<SpooledTempFile>>>;

pub struct Console {
    master: Arc<File>,
    held: Held,
    output: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
    is_raw: bool,
}

impl Console {
    /// Streams that do not lead to the terminal stay as they are.
    #[allow(unsafe_code)]
    pub fn open(command: &mut Command) -> Result<Self> {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let master =
            pty::openpt(flags).context("cannot open a terminal for the program; try -o")?;
        pty::unlockpt(&master)?;
        let own = pty::ioctl_tiocgptpeer(&master, flags)?;
        termios::tcsetattr(&own, OptionalActions::Now, &termios::tcgetattr(stdout())?)?;
        termios::tcsetwinsize(&master, termios::tcgetwinsize(stdout())?)?;
        command.stdout(own.try_clone()?);
        if stdin().is_terminal() {
            command.stdin(own.try_clone()?);
        }
        if stderr().is_terminal() {
            command.stderr(own);
        }
        let take_terminal = || {
            rustix::process::setsid()?;
            Ok(rustix::process::ioctl_tiocsctty(rustix::stdio::stdout())?)
        };
        // SAFETY: both are plain system calls, which neither allocate nor lock.
        unsafe { command.pre_exec(take_terminal) };

        let (master, held) = (Arc::new(File::from(master)), Held::default());
        let (goes_on, asked) = mpsc::channel();
        let (source, sink) = (master.clone(), held.clone());
        let work = move || pass_output_on(&source, &sink, &asked);
        let thread = std::thread::Builder::new().name("output".into()).spawn(work)?;
        Ok(Self { master, held, output: Some((goes_on, thread)), is_raw: false })
    }

    pub fn hold_output(&self) {
        *self.held.lock() = Some(SpooledTempFile::new(HELD_IN_MEMORY));
    }

    pub fn release_output(&self) {
        let mut held = self.held.lock();
        if let Some(mut file) = held.take() {
            // It fails only if the terminal is gone.
            let _ = file.rewind().and_then(|()| io::copy(&mut file, &mut stdout()));
            let _ = stdout().flush();
        }
    }

    /// From here on every key goes to the program's terminal, which echoes and edits lines.
    pub fn pass_keys_on(&mut self, program: Handle) -> Result<()> {
        if !stdout().is_terminal() {
            program.send(Signal::HUP);
        } else if stdin().is_terminal() {
            crossterm::terminal::enable_raw_mode()?;
            self.is_raw = true;
            let master = self.master.clone();
            std::thread::Builder::new().name("input".into()).spawn(move || {
                let mut keys = [0; 1024];
                while let Ok(count @ 1..) = stdin().read(&mut keys) {
                    let _ = (&*master).write_all(&keys[..count]);
                }
                program.send(Signal::HUP);
            })?;
        }
        Ok(())
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        self.release_output();
        if let Some((goes_on, thread)) = self.output.take() {
            drop(goes_on);
            let _ = thread.join();
        }
        if self.is_raw {
            let _ = crossterm::terminal::disable_raw_mode();
        }
    }
}

fn pass_output_on(mut master: &File, held: &Held, goes_on: &mpsc::Receiver<()>) {
    let (mut bytes, mut reads_left) = ([0; 4096], READS_AFTER_THE_END);
    while reads_left > 0 {
        // The kernel tells the program only of a real change.
        let _ = termios::tcgetwinsize(stdout()).map(|size| termios::tcsetwinsize(master, size));
        let is_over = goes_on.try_recv() == Err(TryRecvError::Disconnected);
        reads_left -= usize::from(is_over);
        match rustix::event::poll(&mut [PollFd::new(master, PollFlags::IN)], Some(&PATIENCE)) {
            Ok(0) if is_over => return,
            Ok(0) | Err(_) => {}
            Ok(_) => match master.read(&mut bytes) {
                Ok(count @ 1..) => keep_or_show(&bytes[..count], held),
                _ if is_over => return,
                // Nobody has the terminal open now, but the program may open `/dev/tty` again.
                _ => _ = goes_on.recv_timeout(Duration::from_millis(100)),
            },
        }
    }
}

/// On a full disk the program has to wait until the screen is closed, and nothing is lost.
fn keep_or_show(mut bytes: &[u8], held: &Held) {
    while !bytes.is_empty() {
        let mut guard = held.lock();
        let Some(file) = &mut *guard else {
            let _ = stdout().write_all(bytes).and_then(|()| stdout().flush());
            return;
        };
        let written = file.write(bytes).unwrap_or(0);
        drop(guard);
        bytes = &bytes[written..];
        if written == 0 {
            std::thread::sleep(Duration::from_millis(100));
        }
    }
}
