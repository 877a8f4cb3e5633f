//! The first block of a file that `profmon watch` has written. It says what the file is, so that
//! thousands can be listed quickly, and so that no other file is ever taken for one of them.

use super::block::{HEADER_BYTES, Header, Kind, Parsed};
use super::sealed::Sealed;
use anyhow::Result;
use profmon_units::{Nanos, WallTime};
use profmon_update::label::Label;
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io::Read;
use std::path::Path;

/// It is stored as JSON. A field that is added later needs a default.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Tag {
    /// The name that `watch` gave the file. Under another name, it is the user's.
    pub file: String,
    /// When that `watch` started, in nanoseconds since 1970. Its streams keep their numbers from
    /// file to file.
    pub watch: i64,
    /// For history, the time that one update sums up.
    pub step_ns: Nanos,
    pub incident: Option<Incident>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Incident {
    /// Nanoseconds since 1970, as are the other times.
    pub time_ns: i64,
    pub trigger: Trigger,
    /// One word, such as `lock` or `SIGSEGV`.
    pub cause: Label,
    pub sentence: Label,
    pub process: Label,
    pub pid: u32,
    pub stream: u32,
    /// The time that was lost, or 0 if it is not a matter of time.
    pub harm_ns: Nanos,
    /// The name and the thread of its lane, and the number of its tick if that had ended.
    pub lane: Option<(u32, u32)>,
    pub tick: Option<u64>,
    /// Like incidents have the same text here.
    pub likeness: Label,
    /// When the first of its storm happened.
    pub storm_ns: i64,
    /// How many its storm had when this file was written.
    pub count: u64,
}

/// The mildest first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Trigger {
    Late,
    Stall,
    Rule,
    Memory,
    Hang,
    Deadlock,
    Death,
    /// SIGUSR1, or a trigger that a later profmon has added.
    #[default]
    #[serde(other)]
    Manual,
}

impl Trigger {
    pub fn word(self) -> &'static str {
        match self {
            Self::Manual => "manual",
            Self::Late => "late",
            Self::Stall => "stall",
            Self::Rule => "rule",
            Self::Memory => "memory",
            Self::Hang => "hang",
            Self::Deadlock => "deadlock",
            Self::Death => "death",
        }
    }

    /// Late ticks and stalls rank by their length alone.
    pub fn rank(self) -> Option<Self> {
        (self != Self::Manual).then_some(self.max(Self::Stall))
    }
}

impl Incident {
    pub fn time(&self) -> WallTime {
        WallTime(self.time_ns)
    }

    /// The greater is the worse.
    pub fn badness(&self) -> (Option<Trigger>, Nanos) {
        (self.trigger.rank(), self.harm_ns)
    }

    pub fn is_in_storm_of(&self, other: &Self) -> bool {
        (&self.likeness, self.storm_ns) == (&other.likeness, other.storm_ns)
    }
}

impl Tag {
    pub fn seal(&self) -> Result<Sealed> {
        let header = Header { kind: Kind::Tag, ..Header::default() };
        Sealed::of_plain(header, &serde_json::to_vec(self)?)
    }

    pub(super) fn open(content: &[u8]) -> Option<Self> {
        serde_json::from_slice(&Header::unpack(content).ok()?).ok()
    }

    /// None unless the file begins with a whole tag.
    pub fn of_file(path: &Path) -> Option<Self> {
        let (mut file, mut head, mut content) =
            (File::open(path).ok()?, [0; HEADER_BYTES], Vec::new());
        file.read_exact(&mut head).ok()?;
        let Parsed::Header(header @ Header { kind: Kind::Tag, .. }) = Header::parse(&head) else {
            return None;
        };
        file.take(header.bytes.into()).read_to_end(&mut content).ok()?;
        (crc32fast::hash(&content) == header.checksum).then(|| Self::open(&content))?
    }
}
