//! Runs a command in a real pseudo-terminal, and reads its screen.

use crate::command::{PROFMON, wait_for};
use crate::deadline::PATIENCE;
use portable_pty::{Child, CommandBuilder, MasterPty, PtySize};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::process::{Pid, Signal};
use rustix::termios::LocalModes;
use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

/// A command that runs in a pseudo-terminal. Dropping it kills the command.
pub struct Pty {
    master: Option<Box<dyn MasterPty + Send>>,
    child: Box<dyn Child + Send + Sync>,
    pub parser: vt100::Parser,
    /// Everything that the command has written.
    pub bytes: Vec<u8>,
}

pub fn command(program: &str, arguments: &[&str]) -> CommandBuilder {
    let mut command = CommandBuilder::new(program);
    command.args(arguments);
    command.env("TERM", "xterm-256color");
    command.env_remove("NO_COLOR");
    command
}

fn side(cells: u16) -> std::num::NonZero<u16> {
    cells.try_into().unwrap()
}

impl Pty {
    pub fn profmon(arguments: &[&str]) -> Self {
        Self::spawn(command(PROFMON, arguments), 100, 30)
    }

    pub fn spawn(command: CommandBuilder, cols: u16, rows: u16) -> Self {
        let size = PtySize { rows, cols, ..PtySize::default() };
        let pair = portable_pty::native_pty_system().openpty(size).unwrap();
        let child = pair.slave.spawn_command(command).unwrap();
        let parser = vt100::Parser::new(side(rows.max(30)), side(cols.max(100)), 0);
        Self { master: Some(pair.master), child, parser, bytes: Vec::new() }
    }

    #[allow(unsafe_code)]
    fn fd(&self) -> BorrowedFd<'_> {
        // SAFETY: `master` owns the descriptor for as long as `self` is borrowed.
        unsafe { BorrowedFd::borrow_raw(self.master.as_ref().unwrap().as_raw_fd().unwrap()) }
    }

    fn read(&mut self) {
        let mut chunk = [0; 4096];
        while self.master.is_some()
            && rustix::event::poll(
                &mut [PollFd::new(&self.fd(), PollFlags::IN)],
                Some(&Timespec::default()),
            ) == Ok(1)
            && let Ok(length @ 1..) = rustix::io::read(self.fd(), &mut chunk)
        {
            self.parser.process(&chunk[..length]);
            self.bytes.extend(&chunk[..length]);
        }
    }

    pub fn text(&mut self) -> String {
        self.read();
        self.parser.screen().contents()
    }

    pub fn send(&mut self, keys: &str) {
        assert_eq!(rustix::io::write(self.fd(), keys.as_bytes()), Ok(keys.len()));
    }

    /// A frame arrives in pieces, and the last one resets the text's attributes.
    fn is_half_drawn(&self) -> bool {
        self.parser.screen().alternate_screen() && !self.bytes.ends_with(b"\x1b[0m")
    }

    /// Waits until a whole frame contains `expected`, and returns the screen.
    #[track_caller]
    pub fn shows(&mut self, expected: &str) -> String {
        let start = Instant::now();
        loop {
            let text = self.text();
            if text.contains(expected) && !self.is_half_drawn() {
                return text;
            }
            assert!(start.elapsed() < PATIENCE, "no {expected:?} in\n{text}");
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    #[track_caller]
    pub fn answers(&mut self, keys: &str, expected: &str) -> String {
        self.send(keys);
        self.shows(expected)
    }

    pub fn resize(&mut self, cols: u16, rows: u16) {
        self.read();
        self.parser.screen_mut().set_size(side(rows), side(cols));
        self.master.as_ref().unwrap().resize(PtySize { rows, cols, ..PtySize::default() }).unwrap();
    }

    pub fn signal(&self, signal: Signal) {
        let pid = Pid::from_raw(self.child.process_id().unwrap() as i32).unwrap();
        rustix::process::kill_process(pid, signal).unwrap();
    }

    /// Closes the terminal, as a broken ssh connection does.
    pub fn hang_up(&mut self) {
        self.master = None;
    }

    pub fn exit_status(&mut self) -> u32 {
        let status = wait_for("the end of the command", || {
            self.read();
            self.child.try_wait().unwrap()
        });
        self.read();
        assert_eq!(status.signal(), None);
        status.exit_code()
    }

    /// Whether the terminal is as a shell expects it.
    pub fn has_exited(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    pub fn is_restored(&mut self) -> bool {
        self.read();
        let modes = rustix::termios::tcgetattr(self.fd()).unwrap().local_modes;
        let screen = self.parser.screen();
        modes.contains(LocalModes::ICANON | LocalModes::ECHO)
            && !screen.alternate_screen()
            && !screen.hide_cursor()
            && screen.mouse_protocol_mode() == vt100::MouseProtocolMode::None
    }
}

impl Drop for Pty {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            self.signal(Signal::KILL);
            let _ = self.child.wait();
        }
    }
}
