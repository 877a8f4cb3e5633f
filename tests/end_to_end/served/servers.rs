//! Starts the servers, on loopback.

use super::client::Client;
use crate::inferred::free_port;
use crate::program::Program;
use std::process::Command;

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
