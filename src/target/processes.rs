//! The processes of a recording, of which a command shows one.

use super::{Target, TimeRange};
use crate::recording::{Player, Recording, Summary};
use profmon_model::{Model, Standing, findings, is_far_larger};
use profmon_units::Bytes;
use std::collections::BTreeMap;
use std::sync::Arc;

/// The thousands of processes of a build must not flood a message.
const SHOWN: usize = 8;
/// Each takes a model in memory.
const MOST_WORKERS: usize = 1000;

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

/// The processes of the server that the player's process belongs to, each with its stream. There are
/// none in the history of `watch`, or if the recording has only one.
pub fn workers(player: &Player, range: &TimeRange) -> Vec<(usize, Model)> {
    let recording = player.recording();
    if !recording.has_several_pids() || recording.is_history() {
        return Vec::new();
    }
    let open = |stream| Player::new(recording.clone(), stream);
    let process = |stream| Some(open(stream).summary().ok()?.process);
    let first = process(0).unwrap_or_default();
    let streams = (0..recording.pids().len().min(MOST_WORKERS))
        .filter(|stream| process(*stream).is_some_and(|it| it.is_worker_of(&first)));
    let streams: Vec<usize> = streams.collect();
    let model =
        |&stream: &usize| Some((stream, Target::Recording(open(stream)).model(range).ok()?));
    streams.iter().filter(|_| streams.contains(&player.index())).filter_map(model).collect()
}

pub fn standings(workers: &[(usize, Model)]) -> Arc<[Standing]> {
    workers.iter().map(|(_, model)| Standing::of(model, &findings(model))).collect()
}

/// Of a server without a probe, the process with the longest stall. None if that is process `pid`.
pub fn most_stalled(workers: &[(usize, Model)], pid: u32) -> Option<&(usize, Model)> {
    let without_probe = workers.iter().filter(|(_, model)| !model.process.has_probe);
    let worst = without_probe.max_by_key(|(_, model)| model.longest_stall_ns());
    worst.filter(|(_, it)| it.longest_stall_ns().is_some() && it.process.pid != pid)
}

pub fn in_words(Summary { process, peak_heap_bytes, .. }: &Summary) -> String {
    let heap = peak_heap_bytes.map(|bytes| format!(": peak heap {}", Bytes(bytes)));
    format!("{} ({}{})", process.pid, process.name, heap.unwrap_or_default())
}
