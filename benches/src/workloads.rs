//! Programs without a probe, and the work that keeps them busy.
//!
//! Each runs as `NOBODY` on the first core. Under the scheduler's batch policy a server does not preempt its client,
//! so it always finds a request on each connection, as a saturated server does.

use crate::program::output;
use crate::started::Started;
use crate::tools::NOBODY;
use crate::viewer::free_port;
use anyhow::{Context, Result, ensure};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;
use tempfile::TempDir;

pub const CONNECTIONS: usize = 48;
const GET: &str = "GET /hello HTTP/1.1\r\nHost: bench\r\n\r\n";

#[derive(Clone, Copy)]
pub enum Kind {
    Redis,
    Go,
    Java,
    Gunicorn,
    /// With this many threads.
    Ring(usize),
}

pub struct Workload {
    pub process: Started,
    /// Empty for the ring, which takes its orders on standard input.
    connections: Vec<BufReader<TcpStream>>,
    /// A request, and how its reply ends.
    exchange: (&'static str, &'static str),
    _folder: TempDir,
}

impl Workload {
    pub fn start(kind: Kind) -> Result<Self> {
        let (folder, port) = (TempDir::new()?, free_port()?);
        std::fs::set_permissions(&folder, PermissionsExt::from_mode(0o755))?;
        let (build, run) = match kind {
            Kind::Redis => ("true", format!("redis-server --bind 127.0.0.1 --save  --port {port}")),
            Kind::Go => ("go build -o $0/hello hello.go", format!("./hello {port}")),
            Kind::Java => ("javac -d $0 Hello.java", format!("java Hello {port}")),
            Kind::Gunicorn => (
                "cp hello.py $0",
                format!("/usr/bin/gunicorn --threads 4 --keep-alive 600 -b 127.0.0.1:{port} hello"),
            ),
            Kind::Ring(threads) => {
                ("cc -O2 -pthread -o $0/ring ring.c", format!("./ring {threads}"))
            }
        };
        let sources = concat!(env!("CARGO_MANIFEST_DIR"), "/contestants");
        output(Command::new("sh").args(["-c", build]).arg(folder.path()).current_dir(sources))?;
        let mut command = Command::new("taskset");
        command
            .args(["1", "chrt", "--batch", "0"])
            .args(run.split(' '))
            .current_dir(&folder)
            .uid(NOBODY)
            .gid(NOBODY);
        let is_server = !matches!(kind, Kind::Ring(_));
        let process =
            if is_server { Started::new(&mut command) } else { Started::talking(&mut command) }?;
        let connect = |_| {
            let attempts = (0..200).map(|_| {
                TcpStream::connect(("127.0.0.1", port))
                    .inspect_err(|_| std::thread::sleep(Duration::from_millis(50)))
            });
            attempts.flatten().next().map(BufReader::new).context("the server does not listen")
        };
        let connections =
            (0..if is_server { CONNECTIONS } else { 0 }).map(connect).collect::<Result<_>>()?;
        let exchange = match kind {
            Kind::Redis => ("*3\r\n$3\r\nSET\r\n$3\r\nkey\r\n$5\r\nvalue\r\n", "+OK\r\n"),
            _ => (GET, "hello\n"),
        };
        Ok(Self { process, connections, exchange, _folder: folder })
    }

    /// Makes this many requests or hops. The number is a multiple of `CONNECTIONS`.
    pub fn work(&mut self, units: usize) -> Result<()> {
        if self.connections.is_empty() {
            let (input, output) = self.process.pipes()?;
            input.write_all(format!("{units}\n").as_bytes())?;
            return Ok(output.read_exact(&mut [0; "done\n".len()])?);
        }
        let ((request, ending), mut line) = (self.exchange, String::new());
        for _ in 0..units / CONNECTIONS {
            for connection in &mut self.connections {
                connection.get_mut().write_all(request.as_bytes())?;
            }
            for connection in &mut self.connections {
                line.clear();
                while !line.ends_with(ending) {
                    ensure!(
                        connection.read_line(&mut line)? > 0,
                        "the server has closed a connection"
                    );
                }
            }
        }
        Ok(())
    }
}
