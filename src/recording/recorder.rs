//! Writes a recording. It only ever appends whole blocks, so whatever stops it, the rest opens.

use super::block::{Header, Kind, LARGEST_BYTES};
use super::output::Output;
use super::sealed::Sealed;
use profmon_model::{Detail, Model};
use profmon_update::stored;

use anyhow::Result;
use profmon_units::{MILLISECOND, Nanos, Time};
use profmon_update::Update;
use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

/// With updates five times a second, under a second is ever unwritten or unread.
const BLOCK_NS: Nanos = MILLISECOND.times(500);
/// While a process is idle there is nothing to lose, and fewer blocks make a smaller file.
const QUIET_BLOCK_NS: Nanos = MILLISECOND.times(900);
const BLOCK_BYTES: usize = 8 << 20;
/// Checkpoints before the last take about one part in this many of the file.
const CHECKPOINT_SHARE: u64 = 16;
const FIRST_CHECKPOINT_AFTER_BYTES: u64 = 64 << 10;

pub struct Recorder {
    output: Output,
    streams: BTreeMap<u32, Stream>,
}

#[derive(Default)]
struct Stream {
    unwritten: Vec<Update>,
    /// Roughly what `unwritten` takes when it is encoded.
    unwritten_bytes: usize,
    /// Whether `unwritten` says more than that time has passed.
    has_news: bool,
    written_until_ns: Time,
    bytes_since_checkpoint: u64,
    checkpoint_bytes: u64,
}

/// Counts only what a busy target has very many of.
fn rough_bytes(update: &Update) -> usize {
    let ticks = update.ticks.values().flat_map(|ticks| &ticks.0).map(|tick| 32 + tick.tree.size());
    let buckets = update.buckets.values().map(|buckets| buckets.packed().len());
    ticks.chain(buckets).sum::<usize>() + 32 * (update.totals.len() + update.marks.len())
}

impl Recorder {
    pub fn create(path: &Path, overwrite: bool) -> Result<Self> {
        Ok(Self { output: Output::create(path, overwrite)?, streams: BTreeMap::new() })
    }

    pub fn path(&self) -> &Path {
        self.output.path()
    }

    /// What the file holds so far.
    pub fn bytes(&self) -> u64 {
        self.output.written_bytes()
    }

    /// Says so if the file has stopped taking what is written.
    pub fn why_stuck(&self) -> Option<String> {
        self.output.why_stuck()
    }

    /// Waits until the file holds every block. No other method waits for the disk. It gives up on
    /// a pipe that has taken nothing for as long as `patience` says.
    pub fn flush(&self, patience: impl Fn() -> Duration) -> Result<()> {
        self.output.flush(patience)
    }

    /// `model` has `update` applied. A stream's first update has to hold all that is known.
    pub fn write(&mut self, number: u32, update: &Update, model: &Model) -> Result<()> {
        let is_first = !self.streams.contains_key(&number);
        let stream = self.streams.entry(number).or_default();
        stream.unwritten.push(update.clone());
        stream.unwritten_bytes += rough_bytes(update);
        stream.has_news = stream.has_news || is_first || !stored::is_quiet(update);
        if is_first {
            return self.append(number, Kind::Start, model);
        }
        let block_ns = if stream.has_news { BLOCK_NS } else { QUIET_BLOCK_NS };
        if model.now_ns - stream.written_until_ns < block_ns && stream.unwritten_bytes < BLOCK_BYTES
        {
            return Ok(());
        }
        let due_bytes =
            (stream.checkpoint_bytes * CHECKPOINT_SHARE).max(FIRST_CHECKPOINT_AFTER_BYTES);
        let is_due = stream.bytes_since_checkpoint >= due_bytes;
        self.append(number, Kind::Updates, model)?;
        if is_due { self.checkpoint(number, model, false) } else { Ok(()) }
    }

    /// Does nothing for a stream that has ended already.
    pub fn end(&mut self, number: u32, model: &Model) -> Result<()> {
        let Some(stream) = self.streams.get(&number) else { return Ok(()) };
        if !stream.unwritten.is_empty() {
            self.append(number, Kind::Updates, model)?;
        }
        if self.streams[&number].bytes_since_checkpoint > 0 {
            self.checkpoint(number, model, true)?;
        }
        self.append_block(&Sealed::end(model, number)?)?;
        self.streams.remove(&number);
        Ok(())
    }

    fn checkpoint(&mut self, number: u32, model: &Model, is_last: bool) -> Result<()> {
        let plain = stored::encode(&[model.snapshot(Detail::Essentials)]);
        let stream = self.streams.entry(number).or_default();
        if plain.len() > LARGEST_BYTES / 2 {
            // The updates hold all of it, so seeking only gets slower.
            (stream.bytes_since_checkpoint, stream.checkpoint_bytes) = (0, plain.len() as u64);
            return Ok(());
        }
        let block = Sealed::of_plain(Header::at(model, number, Kind::Checkpoint), &plain)?;
        // The size of the first one is not known until it is made. It may then have to wait.
        let is_early = stream.checkpoint_bytes == 0
            && stream.bytes_since_checkpoint < block.size() * CHECKPOINT_SHARE;
        if is_early && !is_last {
            stream.checkpoint_bytes = block.size();
            return Ok(());
        }
        self.append_block(&block)
    }

    fn append(&mut self, number: u32, kind: Kind, model: &Model) -> Result<()> {
        let stream = self.streams.entry(number).or_default();
        let updates = std::mem::take(&mut stream.unwritten);
        (stream.unwritten_bytes, stream.has_news) = (0, false);
        self.append_block(&Sealed::of(Header::at(model, number, kind), &updates)?)
    }

    fn append_block(&mut self, block: &Sealed) -> Result<()> {
        let (header, bytes) = (block.header, block.size());
        let stream = self.streams.entry(header.stream).or_default();
        self.output.append(block.bytes.clone())?;
        stream.written_until_ns = Time(header.until_ns);
        match header.kind {
            Kind::Updates => stream.bytes_since_checkpoint += bytes,
            Kind::Checkpoint => {
                (stream.bytes_since_checkpoint, stream.checkpoint_bytes) = (0, bytes);
            }
            Kind::Start | Kind::End | Kind::Tag | Kind::Unknown => {}
        }
        Ok(())
    }
}
