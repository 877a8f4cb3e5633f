//! What watches a contestant while it runs.

use crate::program::Program;
use anyhow::{Context, Result, ensure};
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use tempfile::TempDir;

const TRACY_PROTOCOL: u32 = 83;
const TRACY_WELCOME: u8 = 1;

pub fn free_port() -> Result<u16> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port())
}

/// Reads and discards all that Tracy's client sends. No real viewer could cost the client less.
pub fn drain_tracy(port: u16) -> Result<()> {
    let connect = |_| {
        std::thread::sleep(Duration::from_millis(50));
        TcpStream::connect((Ipv4Addr::LOCALHOST, port)).ok()
    };
    let mut client = (0..200).find_map(connect).context("Tracy's client does not listen")?;
    client.write_all(&[b"TracyPrf".as_slice(), &TRACY_PROTOCOL.to_le_bytes()].concat())?;
    let mut answer = [0];
    client.read_exact(&mut answer)?;
    ensure!(answer == [TRACY_WELCOME], "Tracy's client refuses protocol {TRACY_PROTOCOL}");
    std::thread::spawn(move || std::io::copy(&mut client, &mut std::io::sink()));
    Ok(())
}

/// `profmon record`, which reads everything that the probe writes.
pub struct Recorder {
    process: Child,
    _folder: TempDir,
}

impl Recorder {
    /// The target must have started its probe.
    pub fn attach(pid: u32) -> Result<Self> {
        let (mut record, folder) = (Command::new(Program::Monitor.build()?), TempDir::new()?);
        record.args(["record", &pid.to_string(), "-o"]).arg(folder.path().join("run.pmon"));
        let process = record.stdin(Stdio::null()).stderr(Stdio::null()).spawn()?;
        Ok(Self { process, _folder: folder })
    }

    /// Waits for the recorder to end. Call it after the target has ended.
    pub fn finish(mut self) -> Result<()> {
        let status = self.process.wait()?;
        ensure!(status.success(), "`profmon record` ended with {status}");
        Ok(())
    }
}
