//! A block that is ready to be written. It is cheap to keep and to share.

use super::block::{Header, Kind};
use anyhow::Result;
use profmon_model::Model;
use profmon_update::stored;
use profmon_update::{Heap, Tick, Update};
use std::sync::Arc;

#[derive(Clone)]
pub struct Sealed {
    pub header: Header,
    /// With the header.
    pub bytes: Arc<[u8]>,
}

impl Header {
    /// For a block whose last update has been applied to `model`.
    pub fn at(model: &Model, stream: u32, kind: Kind) -> Self {
        Self {
            kind,
            stream,
            pid: model.process.pid,
            until_ns: model.now_ns.0,
            wall_time: Some(model.clock.wall_time(model.now_ns)),
            ..Self::default()
        }
    }
}

fn has_late_ticks(update: &Update) -> bool {
    update.ticks.values().any(|ticks| ticks.0.iter().any(Tick::is_late))
}

impl Sealed {
    pub fn of(header: Header, updates: &[Update]) -> Result<Self> {
        let has_late_ticks = updates.iter().any(has_late_ticks);
        let has_summaries = updates.iter().any(|update| update.is_summary);
        Self::of_plain(Header { has_late_ticks, has_summaries, ..header }, &stored::encode(updates))
    }

    pub(super) fn of_plain(header: Header, plain: &[u8]) -> Result<Self> {
        Ok(Self { header, bytes: header.seal(plain)?.into() })
    }

    /// The block that closes a stream.
    pub fn end(model: &Model, stream: u32) -> Result<Self> {
        let heap = model.peak_heap_bytes().map(|peak_bytes| Heap { peak_bytes, ..Heap::default() });
        let summary = Update { process: Some(model.process.clone()), heap, ..Update::default() };
        Self::of(Header::at(model, stream, Kind::End), &[summary])
    }

    pub fn size(&self) -> u64 {
        self.bytes.len() as u64
    }
}

pub fn total_size<'a>(blocks: impl IntoIterator<Item = &'a Sealed>) -> u64 {
    blocks.into_iter().map(Sealed::size).sum()
}
