//! Reads one segment. Any word of it may be wrong, or may change between two loads.

mod blocks;

mod clock;
mod features;
mod growth;
mod heap;
mod heap_audit;
mod lanes;
mod lap;
mod mapping;
mod metrics;
mod pulse;
mod requests;
mod series;
mod siphon;
mod sites;
mod threads;
mod version1;

pub use mapping::survive_truncated_segments;
pub use pulse::Pulses;

use super::pending_update::PendingUpdate;
use super::segment_file::{SegmentFile, shown};
use anyhow::{Context, Result, bail, ensure};
use blocks::{Blocks, Known};
use features::has_feature;
use mapping::Mapping;
use profmon_probe::segment::{self, Dropped, Feature, Header};
use profmon_units::{BootTime, Bytes, Nanos, Time};
use profmon_update::label::Label;
use profmon_update::{Heap, HeapFlaw, Level, Loss, State, Timed};
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

/// The probe makes none larger.
const LARGEST_SEGMENT: u64 = 4 << 30;

const LOSSES: [(Dropped, Loss); 12] = [
    (Dropped::Names, Loss::Names),
    (Dropped::Events, Loss::Events),
    (Dropped::HistogramBuckets, Loss::HistogramCells),
    (Dropped::Trees, Loss::Trees),
    (Dropped::TreeScopes, Loss::TreeScopes),
    (Dropped::DeepScopes, Loss::DeepScopes),
    (Dropped::Misnested, Loss::Misnested),
    (Dropped::Reentrant, Loss::Reentrant),
    (Dropped::ClockSteps, Loss::ClockSteps),
    (Dropped::Regions, Loss::Regions),
    (Dropped::HeapSamples, Loss::HeapSamples),
    (Dropped::Requests, Loss::Requests),
];

pub struct Segment {
    file: SegmentFile,
    mapping: Arc<Mapping>,
    known: Known,
    threads: threads::Threads,
    series: series::AllSeries,
    lanes: lanes::Lanes,
    metrics: metrics::Metrics,
    requests: requests::Requests,
    history: heap::History,
    audit: heap_audit::Audit,
    sites: sites::Sites,
}

/// What the header says.
#[derive(Debug, Default)]
#[allow(clippy::struct_excessive_bools, reason = "each is a property of its own")]
pub struct About {
    pub pid: u32,
    pub run: u64,
    pub program: Label,
    /// The probe counts every `malloc` of the process, so other probes' counts are part of its own.
    pub counts_every_malloc: bool,
    /// The probe starts before `main`, so a later segment of this kind means an `exec`.
    pub starts_with_program: bool,
    /// The probe also sees `_exit`, and is never unloaded, so its exit status is the program's.
    pub sees_every_exit: bool,
    /// The program can call the probe, so the segment can hold ticks, scopes and counters.
    pub takes_instrumentation: bool,
    pub is_forked: bool,
    /// The probe's library was unloaded, so its segment says nothing about the process's end.
    pub is_unloaded: bool,
    pub started_ns: BootTime,
    pub started_wall_ns: i64,
    /// How the probe saw the program end.
    pub exit: Option<State>,
    pub exit_ns: BootTime,
    pub exit_cpu_ns: Nanos,
    pub resident_peak: u64,
}

impl Segment {
    pub fn open(file: SegmentFile) -> Result<Self> {
        let path = shown(&file.path);
        ensure!(file.about.len() <= LARGEST_SEGMENT, "{path} is too large to be a segment");
        let mapping = Mapping::new(&file.file).with_context(|| format!("cannot map {path}"))?;
        let head = mapping.read(|view| {
            let header = view.header();
            (header.magic.acquire(), header.version.get(), header.used.get())
        });
        match head {
            Some((segment::MAGIC, version1::VERSION | segment::VERSION, used))
                if used <= mapping.size() =>
            {
                // A copy may have holes where the segment had zeros, but never this many.
                let plausible = file.file.metadata()?.blocks().saturating_mul(512 * 256);
                ensure!(
                    used <= plausible.max(64 << 20),
                    "{path} claims {} of data and holds almost none; copy the segment again",
                    Bytes(used)
                );
            }
            Some((segment::MAGIC, version1::VERSION | segment::VERSION, _)) => {
                bail!("{path} is a segment that was cut short; copy it again")
            }
            Some((segment::MAGIC, version, _)) => bail!(
                "{path} has format version {version}, and this profmon reads up to version {}; \
                 install a newer profmon",
                segment::VERSION
            ),
            _ => bail!("{path} is not a profmon segment; `profmon ls` lists those that there are"),
        }
        let mapping = Arc::new(mapping);
        Ok(Self {
            file,
            known: Known::default(),
            threads: threads::Threads::default(),
            series: series::AllSeries::default(),
            lanes: lanes::Lanes::new(mapping.clone()),
            metrics: metrics::Metrics::default(),
            requests: requests::Requests::default(),
            history: heap::History::default(),
            audit: heap_audit::Audit::default(),
            sites: sites::Sites::default(),
            mapping,
        })
    }

    pub fn file(&self) -> &SegmentFile {
        &self.file
    }

    pub fn about(&self) -> About {
        let about = |header: &Header| About {
            pid: header.pid.get() as u32,
            run: if version1::is(header) { version1::run(header) } else { header.run.get() },
            program: Label::from_bytes(&header.program.bytes()),
            counts_every_malloc: has_feature(header, Feature::CountsEveryMalloc),
            starts_with_program: has_feature(header, Feature::StartsWithProgram),
            sees_every_exit: has_feature(header, Feature::SeesEveryExit),
            takes_instrumentation: has_feature(header, Feature::TakesInstrumentation),
            is_forked: has_feature(header, Feature::IsForked),
            is_unloaded: header.exit.status.get() == segment::Exit::UNLOADED,
            started_ns: header.started_ns.get().into(),
            started_wall_ns: header
                .started_ns
                .get()
                .0
                .wrapping_add(header.clock.wall_offset_ns.get())
                as i64,
            exit: match header.exit.status.acquire() {
                0 => None,
                segment::Exit::REPLACED => Some(State::Replaced),
                word => Some(State::Exited(u8::try_from(word - 1).ok())),
            },
            exit_ns: header.exit.at_ns.get().into(),
            exit_cpu_ns: header.exit.cpu_ns.get().into(),
            resident_peak: header.exit.resident_peak.get(),
        };
        self.mapping.read(|view| about(view.header())).unwrap_or_default()
    }

    pub fn pulses(&self) -> Pulses {
        Pulses::new(self.mapping.clone())
    }

    pub fn is_damaged(&self) -> bool {
        self.known.is_damaged.get()
    }

    /// What was read is only good if this succeeds afterwards.
    pub fn check_size(&self) -> Result<()> {
        let is_whole = self.file.file.metadata()?.len() >= self.mapping.size();
        ensure!(
            is_whole,
            "something cut {} short while it was read; find what truncates files there",
            shown(&self.file.path)
        );
        Ok(())
    }

    /// Reads all but the heap. `is_current` says that our own clock is the target's.
    pub fn read(&mut self, out: &mut PendingUpdate, is_current: bool) {
        self.mapping.read(|view| {
            let header = view.header();
            let (clock, anchor) = clock::read(header, out, is_current);
            out.update.clock.get_or_insert(clock);
            out.saw(out.since_origin(header.clock.anchor_ns.get().into()));
            for (index, kind) in LOSSES {
                out.count_lost(kind, header.dropped[index as usize].get());
            }
            let blocks = &mut Blocks::new(view, &mut self.known, out);
            self.lanes.read_ticks(blocks);
            self.lanes.read_deadlines(blocks, clock);
            self.series.read(blocks);
            self.requests.read(blocks, clock);
            self.metrics.read(blocks);
            self.threads.read(blocks, clock, anchor);
        });
    }

    /// None if nothing counts a heap. It also gives each thread in `out` its share.
    pub fn heap(&mut self, out: &mut PendingUpdate) -> Option<Heap> {
        self.mapping.read(|view| {
            let blocks = &mut Blocks::new(view, &mut self.known, out);
            heap::read(blocks, self.threads.offsets(), &mut self.audit)
        })?
    }

    /// Those that the probe has noted, and those that the latest `heap` has found.
    pub fn heap_flaws(&self) -> Vec<HeapFlaw> {
        self.mapping.read(|view| heap::flaws(view, &self.audit)).unwrap_or_default()
    }

    /// Whether it has scopes of its own that can know what they allocate.
    pub fn counts_heap_for_scopes(&self) -> bool {
        let has_counted = self.mapping.read(|view| heap::has_counted(view, self.threads.offsets()));
        has_counted == Some(true) && self.about().takes_instrumentation
    }

    /// Gathers the call sites that have changed, as they are at `at_ns`.
    pub fn read_sites(&mut self, out: &mut PendingUpdate, at_ns: Time, has_ended: bool) {
        self.mapping.read(|view| {
            self.sites.read(&mut Blocks::new(view, &mut self.known, out), at_ns, has_ended);
        });
    }

    /// The history since the last call, raised by `extra_bytes`.
    pub fn heap_history(
        &mut self,
        out: &PendingUpdate,
        until_ns: Time,
        live_bytes: u64,
        extra_bytes: u64,
    ) -> Vec<Timed<Level>> {
        let spans = self.mapping.read(|view| {
            let started_ns = out.since_origin(view.header().started_ns.get().into()).age();
            let mut spans = self.history.read(view, until_ns - started_ns, live_bytes);
            for Timed { start_ns, end_ns, value } in &mut spans {
                (*start_ns, *end_ns) = (*start_ns + started_ns, *end_ns + started_ns);
                value.low += extra_bytes as f64;
                value.high += extra_bytes as f64;
            }
            spans
        });
        spans.unwrap_or_default()
    }
}
