//! Starts a server of `PostgreSQL` on loopback, as an ordinary user.

use super::installed::free_port;
use super::recorder::{NOBODY, open_folder};
use crate::command::{succeed, wait_for};
use crate::deadline::InTime;
use crate::program::Program;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use tempfile::TempDir;

pub struct Postgres {
    pub server: Program,
    tools: Tools,
}

struct Tools {
    programs: PathBuf,
    port: String,
    folder: TempDir,
}

impl Tools {
    fn command(&self, name: &str) -> Command {
        let mut command = Command::new(self.programs.join(name));
        command.uid(NOBODY).gid(NOBODY).current_dir(&self.folder).stderr(Stdio::null());
        command.env("PGDATA", self.folder.path().join("data")).env("LC_ALL", "C");
        command.envs([("PGHOST", "127.0.0.1"), ("PGPORT", &self.port), ("PGDATABASE", "postgres")]);
        command
    }
}

impl Postgres {
    /// The folder with its programs, if it is installed.
    pub fn programs() -> Option<PathBuf> {
        let versions = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
        versions.map(|it| it.path().join("bin")).find(|it| it.join("initdb").exists())
    }

    pub fn start(programs: PathBuf) -> Self {
        let tools = Tools { programs, port: free_port(), folder: open_folder() };
        succeed(tools.command("initdb").arg("--no-sync"));
        std::fs::write(tools.folder.path().join("data/postgresql.auto.conf"), "fsync = off\n")
            .unwrap();
        let settings = ["-h", "127.0.0.1", "-c", "shared_buffers=1MB"];
        let server = Program::spawn(
            tools.command("postgres").args(settings).arg("-k").arg(tools.folder.path()),
        );
        let is_ready = || tools.command("pg_isready").output_in_time().status.success();
        wait_for("postgres", || is_ready().then_some(()));
        Self { server, tools }
    }

    /// It prints nothing but the rows of results.
    pub fn client(&self) -> Program {
        Program::spawn(self.tools.command("psql").arg("-XAtq"))
    }

    pub fn client_on_unix_socket(&self) -> Program {
        Program::spawn(
            self.tools.command("psql").args(["-XAtq", "-h"]).arg(self.tools.folder.path()),
        )
    }
}
