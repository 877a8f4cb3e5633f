//! The processes of a recording, of which a command shows one.

use crate::model::{Model, is_far_larger};
use crate::recording::{Player, Recording, Summary};
use crate::units::Bytes;
use std::collections::BTreeMap;
use std::sync::Arc;

/// The thousands of processes of a build must not flood a message.
const SHOWN: usize = 8;

/// Each pid as it was after its last `exec`, the largest heap first.
pub struct Processes(Vec<Summary>);

impl Processes {
    pub fn of(recording: &Arc<Recording>) -> Self {
        let last_streams: BTreeMap<u32, usize> = recording.pids().into_iter().zip(0..).collect();
        let summary = |stream| Player::new(recording.clone(), stream).summary().ok();
        let mut all: Vec<Summary> = last_streams.into_values().filter_map(summary).collect();
        all.sort_by_key(|it| (std::cmp::Reverse(it.peak_heap_bytes), it.stream));
        Self(all)
    }

    /// The process with the largest heap, if that is far larger than the heap of process `pid`.
    pub fn far_larger_than(&self, pid: u32) -> Option<&Summary> {
        let own = self.0.iter().find(|it| it.process.pid == pid)?.peak_heap_bytes;
        self.0.first().filter(|it| is_far_larger(it.peak_heap_bytes, own))
    }

    /// As `4711 (sh)`.
    pub fn name_of(&self, pid: u32) -> String {
        let found = self.0.iter().find(|it| it.process.pid == pid);
        found.map_or(pid.to_string(), |it| format!("{pid} ({})", it.process.name))
    }

    /// As `4713 (sort: peak heap 64.0 MiB), 4711 (sh: peak heap 3.1 KiB)`.
    pub fn in_words(&self) -> String {
        let first: Vec<String> = self.0.iter().take(SHOWN).map(in_words).collect();
        match (first.join(", "), self.0.len().saturating_sub(SHOWN)) {
            (first, 0) => first,
            (first, more) => {
                format!("{first} and {more} more, which `p` lists in `profmon replay`")
            }
        }
    }
}

/// In a recording of a server without a probe, the stream and the last state of the process with the
/// longest stall. None if that is the player's own.
pub fn most_stalled_worker(player: &Player) -> Option<(usize, Model)> {
    let recording = player.recording();
    let open = |stream| Player::new(recording.clone(), stream);
    open(0).summary().ok().filter(|server| !server.process.has_probe)?;
    let streams = 0..recording.pids().len();
    let models = streams.filter_map(|stream| Some((stream, open(stream).last_model().ok()?)));
    let worst = models.max_by_key(|(_, model)| model.longest_stall_ns())?;
    Some(worst).filter(|(_, it)| it.longest_stall_ns().is_some() && it.process.pid != player.pid())
}

pub fn in_words(Summary { process, peak_heap_bytes, .. }: &Summary) -> String {
    let heap = peak_heap_bytes.map(|bytes| format!(": peak heap {}", Bytes(bytes)));
    format!("{} ({}{})", process.pid, process.name, heap.unwrap_or_default())
}
