//! The rows of the timeline. A thread gets more of them once its scopes are wide enough to see.

use crate::ui::link::Link;
use crate::ui::sheet::{Member, Sheet};
use crate::ui::theme;
use crate::ui::widgets::hop;
use crate::ui::window::Window;
use profmon_model::NOTICEABLE_NS;
use profmon_units::{Nanos, Time};
use profmon_update::label::Label;
use profmon_update::{NameId, Observation, OsThread, Party, SeriesId, Thread, ThreadId, Tick};
use ratatui::text::Line;
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

const DEEPEST_SHOWN: usize = 6;
/// The cursor is taken to be this wide, as a share of the window.
const COLUMNS_OF_A_WINDOW: u16 = 100;

pub struct Row<'a> {
    pub member: Member<'a>,
    pub part: Part<'a>,
}

pub enum Part<'a> {
    Process,
    /// At depth 0 its ticks, its outermost scopes or its load; below that, the scopes inside.
    Thread(Rc<Strand<'a>>, usize),
    States(Rc<Strand<'a>>),
    /// A thread that its worst tick waited for, with its index in that chain.
    Hop(Rc<Strand<'a>>, usize, &'a Party),
}

/// One thread, as the probe and the system know it, and what it did in the window.
#[derive(Default)]
pub struct Strand<'a> {
    name: Label,
    id: Option<ThreadId>,
    pub system: Option<&'a OsThread>,
    pub lanes: Vec<SeriesId>,
    /// Whether the ticks are so few that each is drawn, and so each is among `ticks`.
    pub is_sparse: bool,
    pub ticks: Vec<(SeriesId, &'a Tick)>,
    pub blocks: Vec<Block>,
}

/// A tick or a scope, in its process's time.
pub struct Block {
    pub depth: usize,
    pub time: Range<Time>,
    pub name: NameId,
    pub tick: Option<(u64, bool)>,
}

pub fn all<'a>(sheet: &Sheet<'a>, columns: u16) -> Vec<Row<'a>> {
    let mut rows = Vec::new();
    for &member in &sheet.members {
        rows.push(Row { member, part: Part::Process });
        for strand in strands(member, &sheet.window, columns).into_iter().map(Rc::new) {
            let deepest = strand.blocks.iter().map(|block| block.depth).max().unwrap_or(0);
            let depths =
                (0..=deepest.min(DEEPEST_SHOWN)).map(|depth| Part::Thread(strand.clone(), depth));
            let is_observed = strand
                .ticks
                .iter()
                .any(|(_, it)| it.observed.is_some() || it.observed_start.is_some());
            let states = is_observed.then(|| Part::States(strand.clone()));
            let observed = strand.ticks.iter().filter_map(|(_, tick)| tick.observed.as_deref());
            let worst = observed.filter(|it| !it.is_baseline).max_by_key(|it| it.duration_ns());
            let chain = worst.map(Observation::main_chain).unwrap_or_default().iter();
            let hops = chain.take(DEEPEST_SHOWN).enumerate();
            let hops = hops.map(|(index, party)| Part::Hop(strand.clone(), index, party));
            rows.extend(depths.chain(states).chain(hops).map(|part| Row { member, part }));
        }
    }
    rows
}

/// Threads with ticks or scopes come first, and then the others, the busiest first.
fn strands<'a>(member: Member<'a>, window: &Window, columns: u16) -> Vec<Strand<'a>> {
    let model = member.model;
    let mut others: BTreeMap<u32, &OsThread> =
        model.os_threads.iter().map(|it| (it.tid, it)).collect();
    let timed = model.threads.iter().filter(|(id, thread)| {
        !thread.open.is_empty()
            || model.totals.keys().chain(model.lanes.keys()).any(|it| it.thread == **id)
    });
    let timed = timed.map(|(&id, thread)| {
        let mut strand = Strand {
            name: thread.name.clone(),
            id: Some(id),
            system: thread.tid.and_then(|tid| others.remove(&tid)),
            lanes: model.lanes.keys().copied().filter(|lane| lane.thread == id).collect(),
            ..Strand::default()
        };
        if let Some(time) = member.own(&window.range()) {
            strand.fill(id, member, &time, window.length_ns / columns.into());
        }
        strand
    });
    let mut all: Vec<Strand> = timed.collect();
    let mut others: Vec<&OsThread> = others.into_values().collect();
    others.sort_by_key(|thread| std::cmp::Reverse(thread.cpu_ns.0.checked_ilog2()));
    all.extend(others.into_iter().map(|it| Strand {
        name: it.name.clone(),
        system: Some(it),
        ..Strand::default()
    }));
    all
}

impl<'a> Strand<'a> {
    fn fill(
        &mut self,
        id: ThreadId,
        Member { model, near, .. }: Member<'a>,
        time: &Range<Time>,
        column_ns: Nanos,
    ) {
        let (clock, overlaps) =
            (model.clock, |own: &Range<Time>| own.start < time.end && own.end >= time.start);
        let period_ns = |lane| Some(model.lanes.get(lane)?.jitter()?.period_ns);
        self.is_sparse =
            self.lanes.iter().all(|lane| period_ns(lane).is_none_or(|ns| ns >= column_ns * 2));
        let mut ticks = BTreeMap::new();
        for &lane in &self.lanes {
            let known = [near, model]
                .into_iter()
                .filter_map(|it| it.lanes.get(&lane))
                .flat_map(profmon_model::Lane::kept);
            let shown = known.filter(|it| self.is_sparse || clock.ns(it.stall()) >= column_ns * 2);
            let during = |tick: &Tick| {
                tick.start_ns - clock.ns(tick.stall() - tick.cycles)..tick.end_ns(clock)
            };
            ticks
                .extend(shown.filter(|it| overlaps(&during(it))).map(|it| ((lane, it.number), it)));
        }
        self.ticks = ticks.into_iter().map(|((lane, _), tick)| (lane, tick)).collect();
        for (lane, tick) in &self.ticks {
            let time = tick.start_ns..tick.end_ns(clock);
            let is_wide = time.end - time.start >= column_ns * 2;
            self.blocks.push(Block {
                depth: 0,
                time,
                name: lane.name,
                tick: Some((tick.number, tick.is_late())),
            });
            self.blocks.extend(is_wide.then(|| tick.tree.scopes(clock)).into_iter().flatten().map(
                |scope| {
                    let start_ns = tick.start_ns + scope.start_ns;
                    Block {
                        depth: scope.depth + 1,
                        time: start_ns..start_ns + scope.duration_ns,
                        name: scope.name,
                        tick: None,
                    }
                },
            ));
        }
        // With the longest of the whole run, which may end after the nearer model does.
        let later = model.lone_scopes.all().filter(|scope| scope.end_ns() > near.now_ns);
        let lone = near.lone_scopes.all().chain(later).filter(|scope| scope.thread == id);
        let lone = lone.filter(|scope| scope.depth == 0 || scope.duration_ns >= column_ns / 2);
        self.blocks.extend(lone.map(|it| Block {
            depth: it.depth.into(),
            time: it.start_ns..it.end_ns(),
            name: it.name,
            tick: None,
        }));
        let open = model
            .threads
            .get(&id)
            .filter(|it| it.panicked_at_ns.is_none())
            .into_iter()
            .flat_map(|it| &it.open);
        let open =
            open.enumerate().filter(|(_, scope)| model.now_ns - scope.start_ns >= column_ns * 2);
        self.blocks.extend(open.map(|(depth, it)| Block {
            depth,
            time: it.start_ns..model.now_ns,
            name: it.name,
            tick: None,
        }));
        self.blocks.retain(|block| overlaps(&block.time));
    }
}

impl<'a> Row<'a> {
    fn strand(&self) -> Option<&Strand<'a>> {
        match &self.part {
            Part::Process => None,
            Part::Thread(strand, _) | Part::States(strand) | Part::Hop(strand, ..) => Some(strand),
        }
    }

    pub fn key(&self) -> (usize, Option<ThreadId>, Option<u32>, usize) {
        let depth = match self.part {
            Part::Thread(_, depth) => depth,
            Part::Hop(_, index, _) => DEEPEST_SHOWN + 1 + index,
            Part::Process | Part::States(_) => usize::MAX,
        };
        (self.member.index, self.strand().and_then(|it| it.id), self.tid(), depth)
    }

    pub fn tid(&self) -> Option<u32> {
        Some(self.strand()?.system?.tid)
    }

    pub fn probed_thread(&self) -> Option<&'a Thread> {
        self.member.model.threads.get(&self.strand()?.id?)
    }

    pub fn title(&self) -> Line<'static> {
        let process = &self.member.model.process;
        match &self.part {
            Part::Process => {
                Line::styled(format!("{:.16} {}", process.name, process.pid), theme::STRONG)
            }
            Part::Thread(strand, 0) => format!(" {:.20}", strand.name).into(),
            Part::Thread(..) => Line::styled("  scopes", theme::FAINT),
            Part::States(_) => Line::styled("  state", theme::FAINT),
            Part::Hop(_, index, party) => {
                format!("  {:.20}", hop::title(party, *index, self.member.model)).into()
            }
        }
    }

    /// The time under the cursor, or else all of the window.
    fn focus(&self, window: &Window) -> Option<Range<Time>> {
        self.member.own(&window.under_cursor(COLUMNS_OF_A_WINDOW).unwrap_or_else(|| window.range()))
    }

    /// The highest shares of a second in which the thread ran, and in which it lacked a CPU.
    pub fn shares(&self, window: &Window) -> Option<[Option<f64>; 2]> {
        let Part::Thread(strand, 0) = &self.part else { return None };
        let thread = strand.system?;
        if window.cursor_ns.is_none() {
            return Some([thread.load, thread.runnable_share].map(|share| share.map(f64::from)));
        }
        let load = self.member.near.thread_loads.highest(thread.tid, &self.focus(window)?)?;
        Some([load.running, load.runnable].map(|share| Some(share.into())))
    }

    /// The worst tick under the cursor, or else in the window.
    pub fn tick(&self, window: &Window) -> Option<(SeriesId, Tick)> {
        let (strand, time, Member { near, .. }) =
            (self.strand()?, self.focus(window)?, self.member);
        let drawn = strand
            .ticks
            .iter()
            .filter(|(_, it)| it.start_ns < time.end && it.end_ns(near.clock) >= time.start);
        let drawn = drawn.map(|(lane, tick)| (*lane, (*tick).clone()));
        let summed = strand.lanes.iter().filter(|_| !strand.is_sparse);
        let summed = summed
            .filter_map(|id| Some((*id, near.lanes.get(id)?.stretch(&time, near.clock)?.worst)));
        drawn.chain(summed).max_by_key(|(_, tick)| (tick.is_late(), tick.stall()))
    }

    /// That tick, if it was late or long enough to notice.
    pub fn slow_tick(&self, window: &Window) -> Option<(SeriesId, Tick)> {
        let clock = self.member.model.clock;
        self.tick(window).filter(|(_, it)| it.is_late() || clock.ns(it.stall()) >= NOTICEABLE_NS)
    }

    pub fn link(&self, window: &Window) -> Option<Link> {
        if let Part::Process = self.part {
            return Some(Link::Process(self.member.index));
        }
        let tick = self.tick(window).map(|(lane, tick)| Link::Tick(lane, tick));
        Some(Link::InProcess(self.member.index, Box::new(tick.or(self.tid().map(Link::Thread))?)))
    }
}
