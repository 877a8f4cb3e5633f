//! `/proc/PID/status`, of which any line may be missing, as under gVisor.

use procfs::{FromRead, ProcResult};
use std::io::Read;

/// A file of `/proc` as text. The names and paths in it are any bytes, and need not be UTF-8.
#[derive(Default)]
pub struct Text(pub String);

impl FromRead for Text {
    fn from_read<R: Read>(mut file: R) -> ProcResult<Self> {
        let mut bytes = Vec::with_capacity(4096);
        file.read_to_end(&mut bytes)?;
        Ok(Self(String::from_utf8_lossy(&bytes).into_owned()))
    }
}

/// The `procfs` crate's own type refuses a file that lacks a line, or has a name that is not UTF-8.
pub struct Status(pub Text);

impl Status {
    /// The numbers on the line with this key. There are none if the line is missing.
    pub fn numbers(&self, key: &str) -> impl Iterator<Item = u64> {
        let line = self.0.0.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':'));
        line.unwrap_or_default().split_whitespace().map_while(|word| word.parse().ok())
    }

    /// The id that the process or thread has in its own namespace.
    pub fn own_id(&self) -> Option<u32> {
        self.numbers("NSpid").last().map(|id| id as u32)
    }

    pub fn bytes(&self, key: &str) -> Option<u64> {
        self.numbers(key).next().map(|kibibytes| kibibytes.saturating_mul(1024))
    }
}
