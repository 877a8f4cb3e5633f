//! Questions that the screens, the report and the findings ask of a model.

use super::fields::Model;
use super::lane::Jitter;
use super::long_names;
use super::series::Series;
use super::sites::CallSites;
use super::stack::{self, Step};
use profmon_units::{Nanos, Time};
use profmon_update::label::Label;
use profmon_update::{
    Kind, Loss, Merge, NameId, Node, OpenScope, OsThread, SeriesId, SiteId, StackId, State, Stop,
    ThreadId, Tick, Tree,
};
use std::ops::Range;

impl Model {
    pub fn name(&self, id: NameId) -> Label {
        let text = self.long_names.get(&id).or_else(|| Some(&self.names.get(&id)?.text));
        text.cloned().unwrap_or_else(|| "(unknown)".into())
    }

    /// A copy in which the series that answer to `typed` are one series of that name: `list` adds
    /// up `users::list` and `orders::list`. `None` if the copy would be no different.
    pub fn with_one_series(&self, kind: Kind, typed: &str) -> Option<Self> {
        let answers = |id: &SeriesId| {
            self.names.get(&id.name).is_some_and(|name| long_names::answers_to(name, typed))
        };
        let ids: Vec<_> = self.series_of(kind).map(|(id, _)| id).filter(answers).collect();
        let (first, others) = ids.split_first()?;
        if others.is_empty() && self.name(first.name).raw() == typed {
            return None;
        }
        let mut model = self.clone();
        model.long_names.insert(first.name, typed.into());
        for other in others {
            let series = model.series.remove(other)?;
            model.series.get_mut(first)?.whole.merge(&series.whole);
            for (&(_, power), it) in self.magnitudes.range((other.name, 0)..=(other.name, u8::MAX))
            {
                model.magnitudes.entry((first.name, power)).or_default().merge(it);
            }
        }
        Some(model)
    }

    pub fn thread_name(&self, id: ThreadId) -> Label {
        self.threads.get(&id).map_or_else(|| "(unknown)".into(), |thread| thread.name.clone())
    }

    /// The whole stack, innermost first.
    pub fn stack(&self, id: StackId) -> Vec<Step<'_>> {
        stack::steps(&self.stacks, id)
    }

    /// Innermost first, without the allocator's frames. It is empty for the site of the stacks
    /// that could not be read or kept.
    pub fn site_stack(&self, id: SiteId) -> Vec<Step<'_>> {
        self.sites_with(id).stack(id, &self.stacks)
    }

    fn sites_with(&self, id: SiteId) -> &CallSites {
        if self.mappings.counts().contains_key(&id) { &self.mappings } else { &self.sites }
    }

    /// Whether the stack had more callers than were read.
    pub fn is_cut(&self, id: StackId) -> bool {
        self.stacks.stacks.get(&id).is_some_and(|stack| stack.is_cut)
    }

    pub fn is_site_cut(&self, id: SiteId) -> bool {
        self.sites_with(id).counts().get(&id).is_some_and(|site| self.is_cut(site.stack))
    }

    /// As `plan › load_map`.
    pub fn path(&self, names: impl IntoIterator<Item = NameId>) -> String {
        names.into_iter().map(|name| self.name(name).to_string()).collect::<Vec<_>>().join(" › ")
    }

    pub fn series_of(&self, kind: Kind) -> impl Iterator<Item = (SeriesId, &Series)> {
        self.series.iter().filter(move |(id, _)| id.kind == kind).map(|(id, series)| (*id, series))
    }

    /// False for a range of which only events and history are known.
    pub fn has_totals(&self) -> bool {
        self.part.as_ref().is_none_or(|part| part.has_totals)
    }

    pub fn require_totals(&self) -> anyhow::Result<()> {
        anyhow::ensure!(
            self.has_totals(),
            "totals for a range are known only where it was recorded; leave out --from and --to, \
             or choose a range inside a recording"
        );
        Ok(())
    }

    /// What the counter has counted in the time that the model covers.
    pub fn counted(&self, name: NameId) -> Option<u64> {
        let before = self.part.as_ref().and_then(|part| part.counters.get(&name));
        let now = self.counters.get(&name).filter(|_| self.has_totals())?;
        let before = before.map_or(0, |before| before.total);
        (before == 0 || !now.is_at_top()).then(|| now.total.saturating_sub(before))
    }

    /// What was lost in the time that the model covers. Where that time is not known, as for damage
    /// to a recording, it is all that the run has lost.
    pub fn losses(&self) -> impl Iterator<Item = (Loss, u64)> {
        let part = self.part.as_ref().filter(|part| part.has_totals);
        self.lost.iter().map(move |(&kind, &count)| {
            let before =
                part.and_then(|it| it.lost.get(&kind)).filter(|_| kind != Loss::DamagedBlocks);
            (kind, count.saturating_sub(before.copied().unwrap_or(0)))
        })
    }

    /// In the time that the model covers.
    pub fn cpu_ns(&self) -> Option<Nanos> {
        let now = self.system.cpu_ns.filter(|_| self.has_totals())?;
        Some(now - self.part.as_ref().map_or(Nanos::ZERO, |part| part.cpu_ns))
    }

    /// The system's threads, with their counts in the time that the model covers. It is empty
    /// where those are not known.
    pub fn counted_os_threads(&self) -> Vec<OsThread> {
        let Some(part) = &self.part else { return self.os_threads.clone() };
        let Some(at_start) = &part.os_threads else { return Vec::new() };
        let since_start = |now: &OsThread| {
            // A thread with less CPU time than before is a new one with the same id.
            let before = at_start.get(&now.tid).filter(|before| before.cpu_ns <= now.cpu_ns);
            before.map_or_else(|| now.clone(), |before| now.since(before))
        };
        self.os_threads.iter().map(since_start).collect()
    }

    /// The lane's jitter in `window`. Where too few ticks were watched, it is that of the latest.
    pub fn jitter(&self, lane: SeriesId, window: &Range<Time>) -> Option<Jitter> {
        // A summary keeps the worst ticks, which are no fair sample.
        let latest = self.lanes.get(&lane).filter(|_| self.step_ns.is_none())?.jitter()?;
        let watched_ns = self.jitters.get(&lane).and_then(|jitters| jitters.p99_ns(window));
        Some(Jitter { p99_ns: watched_ns.unwrap_or(latest.p99_ns), ..latest })
    }

    /// Whether ticks and scopes know what they allocate.
    pub fn has_heap_in_scopes(&self) -> bool {
        self.heap.as_ref().is_some_and(|heap| heap.is_known_to_scopes)
    }

    /// As `control on main`.
    pub fn lane_name(&self, id: SeriesId) -> String {
        format!("{} on {}", self.lane_title(id), self.thread_name(id.thread))
    }

    /// The lane's name without its thread, marked if the lane is inferred.
    pub fn lane_title(&self, id: SeriesId) -> String {
        let is_inferred = self.lanes.get(&id).is_some_and(|it| it.deadlines.inferred.is_some());
        format!("{}{}", self.name(id.name), if is_inferred { " (inferred)" } else { "" })
    }

    /// Whether it ended in a gap without noting its last totals, as a probe does at an exit.
    pub fn has_ended_unseen(&self) -> bool {
        let has_last_totals = self.is_running()
            || self.process.has_probe && matches!(self.process.state, State::Exited(Some(_)));
        !has_last_totals && self.gaps.all().last().is_some_and(|gap| gap.end >= self.now_ns)
    }

    /// What keeps the process from running now, if anything does.
    pub fn stop(&self) -> Option<Stop> {
        self.process.stop.filter(|stop| self.is_running() && stop.since_ns <= self.now_ns)
    }

    pub fn is_running(&self) -> bool {
        self.process.state == State::Running
    }

    /// The lane's tick that has not ended, followed by the scopes that are open inside it.
    pub fn open_tick(&self, lane: SeriesId) -> Option<&[OpenScope]> {
        let open = &self.threads.get(&lane.thread)?.open;
        Some(&open[open.iter().position(|scope| scope.is_tick && scope.name == lane.name)?..])
    }

    /// The lane's open tick as if it ended now, with the scopes that are open inside it.
    pub fn unfinished_tick(&self, lane: SeriesId) -> Option<Tick> {
        let (tick, inside) = self.open_tick(lane)?.split_first()?;
        let end_ns = self.threads.get(&lane.thread)?.panicked_at_ns.unwrap_or(self.now_ns);
        let cycles = |from_ns: Time, to_ns: Time| self.clock.cycles(to_ns - from_ns);
        let node = |(depth, scope): (usize, &OpenScope)| Node {
            name: scope.name,
            depth: depth as u8,
            start: cycles(tick.start_ns, scope.start_ns),
            cycles: cycles(scope.start_ns, end_ns),
            ..Node::default()
        };
        let nodes: Vec<Node> = inside.iter().enumerate().rev().map(node).collect();
        Some(Tick {
            number: self.totals.get(&lane).map_or(0, |totals| totals.count).saturating_add(1),
            start_ns: tick.start_ns,
            wall_offset_us: self.clock.wall_offset_us,
            cycles: cycles(tick.start_ns, end_ns),
            tree: Tree::new(&nodes, Vec::new()),
            ..Tick::default()
        })
    }
}
