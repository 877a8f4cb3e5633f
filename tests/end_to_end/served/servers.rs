//! Starts the servers, on loopback.

use super::client::{Client, Took};
use crate::command::wait_for;
use crate::inferred::{free_port, is_installed};
use crate::program::Program;
use std::process::{Command, Stdio};

pub const SCRIPTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/python");
pub const PYTHON: &str = "/usr/bin/python3";
/// It is in every request, and must be in no output.
pub const SECRET: &str = "hunter2";

/// The server of `threads.py`, and its port. `python` is the command up to its own arguments.
pub fn pool_in(mut python: Command, threads: u32) -> (Program, String) {
    let script = std::fs::read_to_string(format!("{SCRIPTS}/threads.py")).unwrap();
    let mut server = Program::spawn(python.args(["-c", &script, &threads.to_string()]));
    let port = server.line();
    (server, port)
}

pub fn pool(threads: u32) -> (Program, String) {
    pool_in(Command::new(PYTHON), threads)
}

pub fn redis() -> (Program, String) {
    let (port, mut command) = (free_port(), Command::new("redis-server"));
    command.args(["--bind", "127.0.0.1", "--port", &port, "--save", "", "--logfile", "/dev/null"]);
    command.args(["--requirepass", SECRET, "--enable-debug-command", "local"]);
    (Program::spawn(command.current_dir("/")), port)
}

pub fn redis_client(port: &str) -> Client {
    let mut client = Client::to(port);
    assert_eq!(client.command(&format!("AUTH {SECRET}")).line(), "+OK");
    client
}

/// Flask under gunicorn, in front of a redis that has another client too.
pub struct Shop {
    pub server: Program,
    pub port: String,
    redis: Program,
    pub redis_port: String,
    other: Client,
}

impl Shop {
    pub fn is_installed() -> bool {
        is_installed("/usr/bin/gunicorn") && is_installed("redis-server")
    }

    pub fn start() -> Self {
        let ((redis, redis_port), port) = (redis(), free_port());
        let (mut other, mut gunicorn) =
            (redis_client(&redis_port), Command::new("/usr/bin/gunicorn"));
        other.command("DEBUG POPULATE 400000").line();
        gunicorn.args([
            "--threads",
            "4",
            "--bind",
            &format!("127.0.0.1:{port}"),
            "--chdir",
            SCRIPTS,
        ]);
        gunicorn.envs([
            ("REDIS_PORT", &*redis_port),
            ("REDIS_PASSWORD", SECRET),
            ("PYTHONDONTWRITEBYTECODE", "1"),
        ]);
        let server = Program::spawn(
            gunicorn.args(["--keep-alive", "600", "shop:app"]).stderr(Stdio::null()),
        );
        Client::to(&port).get("/ready");
        Self { server, port, redis, redis_port, other }
    }

    pub fn search_behind_keys(&mut self, client: &mut Client) -> Took {
        // The pattern matches nothing, and takes long to find that out.
        self.other.command(&format!("KEYS *{}none", "[0-9a-z:]*".repeat(4)));
        let stat = format!("/proc/{}/stat", self.redis.pid);
        wait_for("KEYS", || std::fs::read_to_string(&stat).unwrap().contains(") R ").then_some(()));
        let took = client.get("/search");
        self.other.line();
        took
    }
}
