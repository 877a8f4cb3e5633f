//! Each thread's name, its open scopes, its marks and the points of its regions.

use super::blocks::{Blocks, Listed};
use super::clock::Anchor;
use super::version1;
use profmon_probe::segment::{
    self, CycleTime, List, LoneScopes, ScopeFrame, View, records, sequence,
};
use profmon_units::{Cycles, Time};
use profmon_update::label::Label;
use profmon_update::{
    Clock, HeapCounts, LoneScope, Loss, Mark, OpenScope, RegionPoint, Thread, ThreadId,
};

#[derive(Default)]
pub struct Threads {
    listed: Listed<Followed>,
    copy: Vec<u64>,
    has_read: bool,
}

#[derive(Default)]
struct Followed {
    /// Each open scope with its start in cycles, so that its start in time is worked out once.
    open: Vec<(CycleTime, OpenScope)>,
    marks: Progress,
    points: Progress,
    scopes: Progress,
    overwritten_scopes: u64,
}

#[derive(Default)]
struct Progress {
    cursor: u64,
    /// Records that were read or given up.
    records: u64,
}

impl Progress {
    /// Returns how many of the first `written` records can no longer be read.
    fn advance(&mut self, written: u64, read: usize) -> u64 {
        self.records = self.records.saturating_add(read as u64);
        let missed = written.saturating_sub(self.records);
        self.records += missed;
        missed
    }
}

impl Threads {
    pub fn offsets(&self) -> impl Iterator<Item = u64> {
        self.listed.0.iter().map(|(offset, _)| *offset)
    }

    pub fn read(&mut self, blocks: &mut Blocks<'_>, clock: Clock, anchor: Anchor) {
        let anchor_ns = blocks.out.since_origin(anchor.ns);
        let to_ns = |cycles: CycleTime| {
            let after_anchor = cycles.wrapping_since(anchor.cycles).0 as i64 as f64;
            Time(anchor_ns.0.saturating_add_signed((after_anchor * clock.ns_per_cycle) as i64))
        };
        for (block, followed) in blocks.list::<segment::Thread, _>(List::Threads, &mut self.listed)
        {
            let panic_depth = block.panic_depth.acquire() as usize;
            let frames = open_frames(blocks.view(), block, panic_depth);
            followed.set_open(blocks, &frames, to_ns);
            let id = blocks.thread(block.index.get());
            let lone = blocks.view().extension::<LoneScopes>(block);
            if let Some(lone) = lone {
                let missed = followed.read_scopes(blocks, lone, id, &mut self.copy, to_ns, clock);
                if self.has_read || blocks.out.is_wanted_from_start {
                    followed.overwritten_scopes =
                        followed.overwritten_scopes.saturating_add(missed);
                }
            }
            let thread = Thread {
                shortest_lone_scope: lone.map_or(Cycles::ZERO, |it| it.shortest.get().into()),
                overwritten_lone_scopes: followed.overwritten_scopes,
                name: name(block),
                tid: Some(block.tid.get() as u32).filter(|&tid| tid != 0),
                heap: HeapCounts::default(),
                open: followed.open.iter().map(|(_, scope)| *scope).collect(),
                panicked_at_ns: (panic_depth > 0).then(|| to_ns(block.panic_cycles.get())),
            };
            blocks.out.saw(thread.open.last().map_or(Time::ZERO, |scope| scope.start_ns));
            blocks.out.update.threads.insert(id, thread);
            let missed = followed.read_events(blocks, block, &mut self.copy);
            if self.has_read || blocks.out.is_wanted_from_start {
                blocks.out.count_overwritten(Loss::OverwrittenMarks, missed.0);
            }
            blocks.out.count_overwritten(Loss::OverwrittenRegionPoints, missed.1);
        }
        self.has_read = true;
    }
}

fn name(block: &segment::Thread) -> Label {
    match (block.index.get(), block.mixed.get()) {
        (0, _) => "(no thread)".into(),
        (_, 0) => Label::from_bytes(&block.name.bytes()),
        _ => format!("{} and others", Label::from_bytes(&block.name.bytes()).raw()).as_str().into(),
    }
}

/// The start and the scope of each frame, up to the first that is closed or is changing. After a
/// panic they are the frames that were open at the panic.
pub fn open_frames(
    view: View<'_>,
    thread: &segment::Thread,
    panic_depth: usize,
) -> Vec<(CycleTime, u64)> {
    let at_panic = panic_depth > 0;
    let mut open = if version1::is(view.header()) {
        version1::open_frames(view, thread, at_panic)
    } else {
        let frames = if at_panic { &thread.panic_frames } else { &thread.frames };
        frames[1..].iter().map_while(|frame| sequence::read(&frame.start, &frame.scope)).collect()
    };
    if at_panic {
        open.truncate(panic_depth);
    }
    open
}

impl Followed {
    fn set_open(
        &mut self,
        blocks: &mut Blocks<'_>,
        frames: &[(CycleTime, u64)],
        to_ns: impl Fn(CycleTime) -> Time,
    ) {
        let same = self.open.iter().zip(frames).take_while(|(known, now)| known.0 == now.0).count();
        self.open.truncate(same);
        for &(start, scope) in &frames[same..] {
            let (name, is_tick) =
                (blocks.name((scope as u32).into()), scope & ScopeFrame::TICK != 0);
            self.open.push((
                start,
                OpenScope { name, is_tick, start_ns: to_ns(start), may_be_over: false },
            ));
        }
    }

    /// Returns how many were overwritten.
    fn read_scopes(
        &mut self,
        blocks: &mut Blocks<'_>,
        lone: &LoneScopes,
        thread: ThreadId,
        copy: &mut Vec<u64>,
        to_ns: impl Fn(CycleTime) -> Time,
        clock: Clock,
    ) -> u64 {
        let written = lone.written.acquire();
        let records = blocks.records(lone.ring.acquire(), &mut self.scopes.cursor, copy);
        let missed = self.scopes.advance(written, records.len());
        for record in records.into_iter().filter_map(records::LoneScope::unpack) {
            let scope = LoneScope {
                thread,
                name: blocks.name(record.name.into()),
                depth: record.depth.saturating_sub(1),
                start_ns: to_ns(record.start),
                duration_ns: clock.ns(record.cycles.into()),
            };
            blocks.out.saw(scope.end_ns());
            blocks.out.update.lone_scopes.push(scope);
        }
        missed
    }

    /// Returns how many marks and how many points were overwritten.
    fn read_events(
        &mut self,
        blocks: &mut Blocks<'_>,
        block: &segment::Thread,
        copy: &mut Vec<u64>,
    ) -> (u64, u64) {
        let thread = blocks.thread(block.index.get());
        let written = block.marks_written.acquire();
        let marks = blocks.records(block.marks.acquire(), &mut self.marks.cursor, copy);
        let missed_marks = self.marks.advance(written, marks.len());
        for (at_ns, text) in marks.into_iter().filter_map(records::Mark::unpack) {
            let at_ns = blocks.out.since_origin(at_ns.into());
            blocks.out.saw(at_ns);
            blocks.out.update.marks.push(Mark { at_ns, thread, text: Label::from_bytes(&text) });
        }

        let written = block.region_points_written.acquire();
        let points = blocks.records(block.regions.acquire(), &mut self.points.cursor, copy);
        let missed_points = self.points.advance(written, points.len());
        for point in points.into_iter().filter_map(records::RegionPoint::unpack) {
            let (name, out) = (blocks.name(point.name), &mut *blocks.out);
            let (start_ns, at_ns) =
                (out.since_origin(point.start_ns.into()), out.since_origin(point.at_ns.into()));
            out.saw(at_ns);
            out.update.region_points.push(RegionPoint {
                name,
                thread,
                start_ns,
                at_ns,
                bytes: point.bytes,
            });
        }
        (missed_marks, missed_points)
    }
}
