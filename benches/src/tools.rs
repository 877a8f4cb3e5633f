//! profmon and the peers that attach to a running process, each set up to do about the same job.

use crate::program::Program::Monitor;
use crate::started::Started;
use anyhow::Result;
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use tempfile::TempDir;

/// The observer's usual rate, which the peers are given.
pub const HERTZ: u32 = 250;
pub const NOBODY: u32 = 65534;

#[derive(Clone, Copy, PartialEq)]
pub enum Tool {
    None,
    Profmon,
    /// The target has to belong to `NOBODY`.
    ProfmonAsUser,
    Perf,
    Bpftrace,
    Samply,
    PySpy,
}

impl Tool {
    pub fn name(self) -> &'static str {
        ["no tool", "profmon", "profmon, no root", "perf", "bpftrace", "samply", "py-spy"]
            [self as usize]
    }
}

pub struct Tools {
    folder: TempDir,
}

impl Tools {
    pub fn new() -> Result<Self> {
        let folder = TempDir::new()?;
        std::fs::set_permissions(&folder, Permissions::from_mode(0o777))?;
        // The checkout may be closed to other users.
        std::fs::copy(Monitor.build()?, folder.path().join("profmon"))?;
        Ok(Self { folder })
    }

    /// What the tool has recorded. samply compresses a file with this ending, and the others ignore it.
    pub fn file(&self, tool: Tool) -> PathBuf {
        self.folder.path().join(format!("{}.json.gz", tool as usize))
    }

    pub fn attach(&self, tool: Tool, pid: &str) -> Result<Option<Started>> {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/contestants/stalls.bt");
        let options = match tool {
            Tool::None => return Ok(None),
            Tool::Profmon | Tool::ProfmonAsUser => "record --force".to_owned(),
            Tool::Perf => format!("record -e cpu-clock --call-graph dwarf -F {HERTZ} -N -p"),
            Tool::Bpftrace => script.to_owned(),
            Tool::Samply => format!("record --save-only --unstable-presymbolicate -r {HERTZ} -p"),
            Tool::PySpy => format!("record --nonblocking --format raw -r {HERTZ} -p"),
        };
        let mut command = match tool {
            Tool::Profmon | Tool::ProfmonAsUser => Command::new(self.folder.path().join("profmon")),
            _ => Command::new(tool.name()),
        };
        if tool == Tool::ProfmonAsUser {
            command.uid(NOBODY).gid(NOBODY);
        }
        command.args(options.split(' ')).arg(pid).arg("-o").arg(self.file(tool));
        Started::new(&mut command).map(Some)
    }
}
