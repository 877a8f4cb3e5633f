//! A program on a terminal of 120×40, and what its screen shows.

use anyhow::{Context, Result, ensure};
use portable_pty::{Child, CommandBuilder, MasterPty, PtySize};
use std::fs::DirEntry;
use std::io::{Read, Write};
use std::time::Duration;

const ROWS: u16 = 40;
const COLUMNS: u16 = 120;

/// The program is killed when this is dropped.
pub struct Terminal {
    child: Box<dyn Child + Send + Sync>,
    output: Box<dyn Read + Send>,
    input: Box<dyn Write + Send>,
    screen: vt100::Parser,
    _master: Box<dyn MasterPty + Send>,
}

impl Terminal {
    pub fn start(mut command: CommandBuilder) -> Result<Self> {
        let size = PtySize { rows: ROWS, cols: COLUMNS, ..PtySize::default() };
        let pair = portable_pty::native_pty_system().openpty(size)?;
        command.env("TERM", "xterm-256color");
        command.env("LANG", "C.UTF-8");
        Ok(Self {
            child: pair.slave.spawn_command(command)?,
            output: pair.master.try_clone_reader()?,
            input: pair.master.take_writer()?,
            screen: vt100::Parser::new(ROWS.try_into()?, COLUMNS.try_into()?, 0),
            _master: pair.master,
        })
    }

    pub fn press(&mut self, keys: &str) -> Result<()> {
        Ok(self.input.write_all(keys.as_bytes())?)
    }

    /// Reads until `find` finds something in the screen's text.
    pub fn wait_for<T>(&mut self, find: impl Fn(&str) -> Option<T>) -> Result<T> {
        let mut bytes = vec![0; 64 << 10];
        loop {
            let text = self.screen.screen().contents();
            if let Some(found) = find(&text) {
                return Ok(found);
            }
            let count = self.output.read(&mut bytes)?;
            ensure!(count > 0, "the program has ended with this on its screen:\n{text}");
            self.screen.process(&bytes[..count]);
        }
    }

    /// Returns the CPU time of all the program's threads.
    pub fn cpu_time(&self) -> Result<Duration> {
        let pid = self.child.process_id().context("the program has no pid")?;
        let of_thread = |thread: std::io::Result<DirEntry>| {
            let figures = std::fs::read_to_string(thread?.path().join("schedstat"))?;
            Ok(Duration::from_nanos(figures.split(' ').next().unwrap_or_default().parse()?))
        };
        std::fs::read_dir(format!("/proc/{pid}/task"))?.map(of_thread).sum()
    }

    /// A size from `/proc/PID/status`, such as `VmHWM:`.
    pub fn mib(&self, field: &str) -> Result<f64> {
        let pid = self.child.process_id().context("the program has no pid")?;
        let status = std::fs::read_to_string(format!("/proc/{pid}/status"))?;
        let kib = status.split_once(field).and_then(|(_, rest)| rest.split_whitespace().next());
        Ok(kib.context("the program has ended")?.parse::<f64>()? / 1024.0)
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
