//! Trees in which all calls along the same path are one branch: of a tick, and of the usual tick.

use super::Lane;
use profmon_units::Nanos;
use profmon_update::{Clock, NameId, Observation, Tick, Usage};
use std::collections::HashMap;
use std::sync::Arc;

const BASELINE_TICKS: usize = 32;
const SHORTEST_SLEEP_NS: Nanos = Nanos(5000);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Branch {
    /// From the outermost scope to this one.
    pub path: Vec<NameId>,
    pub calls: u64,
    pub total_ns: Nanos,
    pub own_ns: Nanos,
    pub allocations: u64,
    pub allocated_bytes: u64,
}

impl Branch {
    /// Each branch is followed by those inside it, in the order of their first call.
    pub fn all_of(tick: &Tick, clock: Clock) -> Vec<Self> {
        let mut paths = Paths::default();
        let mut branches = paths.merge(tick, clock);
        let named = |(index, path)| Self { path, ..std::mem::take(&mut branches[index]) };
        paths.in_tree_order().into_iter().map(named).collect()
    }

    pub fn name(&self) -> NameId {
        self.path.last().copied().unwrap_or_default()
    }

    pub fn depth(&self) -> usize {
        self.path.len().saturating_sub(1)
    }
}

/// Numbers the paths through some trees, by their parent's number and their last name.
#[derive(Default)]
struct Paths(HashMap<(Option<usize>, NameId), usize>);

impl Paths {
    /// The tick's sums by the number of their path.
    fn merge(&mut self, tick: &Tick, clock: Clock) -> Vec<Branch> {
        let mut branches = vec![Branch::default(); self.0.len()];
        let mut ancestors: Vec<usize> = Vec::new();
        for scope in tick.tree.scopes(clock) {
            ancestors.truncate(scope.depth);
            let key = (ancestors.last().copied(), scope.name);
            let index = *self.0.entry(key).or_insert(branches.len());
            branches.resize(self.0.len(), Branch::default());
            let branch = &mut branches[index];
            branch.calls += 1;
            branch.total_ns += scope.duration_ns;
            branch.own_ns += scope.own_ns;
            branch.allocations = branch.allocations.saturating_add(scope.allocations);
            branch.allocated_bytes = branch.allocated_bytes.saturating_add(scope.allocated_bytes);
            ancestors.push(index);
        }
        branches
    }

    fn in_tree_order(&self) -> Vec<(usize, Vec<NameId>)> {
        let mut keys: Vec<_> = self.0.iter().map(|(key, index)| (*index, *key)).collect();
        keys.sort_unstable();
        // A parent has a lower number than its children, so its path is there before theirs.
        let mut paths: Vec<Vec<(usize, NameId)>> = Vec::new();
        for (index, (parent, name)) in keys {
            let outer = parent.map_or(&[][..], |parent| &paths[parent]);
            paths.push([outer, &[(index, name)]].concat());
        }
        paths.sort_unstable();
        let names = |path: &[(usize, NameId)]| path.iter().map(|step| step.1).collect();
        paths.iter().map(|path| (path[path.len() - 1].0, names(path))).collect()
    }
}

/// The median of a lane's latest ticks, figure by figure.
#[derive(Clone, Debug, Default)]
pub struct Usual {
    /// How many ticks it is taken from.
    pub ticks: usize,
    pub duration_ns: Nanos,
    pub allocated_bytes: u64,
    pub usage: Option<Usage>,
    /// One that most ticks do not call has no calls.
    pub branches: Vec<Branch>,
    /// The latest usual ticks that the observer saw.
    pub observed: Vec<Arc<Observation>>,
    /// Whether the loop pauses between all of its ticks or between none.
    pub has_even_pauses: bool,
    /// The observer times the lane, so the settings of a probe do not matter to it.
    pub is_inferred: bool,
}

fn median<T, V: Copy + Default + Ord>(items: &[T], figure: impl Fn(&T) -> V) -> V {
    let mut values: Vec<V> = items.iter().map(figure).collect();
    values.sort_unstable();
    values.get(values.len().saturating_sub(1) / 2).copied().unwrap_or_default()
}

fn has_even_pauses(ticks: &[&Tick], lane: &Lane, clock: Clock) -> bool {
    let neighbours =
        ticks.windows(2).filter(|pair| pair[0].number.wrapping_add(1) == pair[1].number);
    let neighbours =
        neighbours.filter(|pair| !pair[0].usage.is_some_and(|it| it.is_pause_isolated));
    let pauses: Vec<Nanos> =
        neighbours.map(|pair| pair[1].start_ns - pair[0].end_ns(clock)).collect();
    let usual_ns = median(&pauses, |pause| *pause);
    // A loop with a period skips its sleep whenever it is behind.
    usual_ns < SHORTEST_SLEEP_NS
        || lane.deadlines.period_ns.is_none() && pauses.iter().all(|&ns| ns > usual_ns / 4)
}

impl Usual {
    pub fn of(lane: &Lane, clock: Clock) -> Self {
        let ticks: Vec<&Tick> = lane.latest().collect();
        let mut paths = Paths::default();
        // For each path, only the ticks that take it: trees may have no path in common.
        let mut taken: Vec<Vec<Branch>> = Vec::new();
        for tick in &ticks {
            let branches = paths.merge(tick, clock);
            taken.resize_with(branches.len(), Vec::new);
            let called = taken.iter_mut().zip(branches).filter(|(_, branch)| branch.calls > 0);
            called.for_each(|(taken, branch)| taken.push(branch));
        }
        let branch = |(index, path): (usize, Vec<NameId>)| {
            let mut all = std::mem::take(&mut taken[index]);
            all.resize_with(ticks.len(), Branch::default);

            Branch {
                path,
                calls: median(&all, |branch| branch.calls),
                total_ns: median(&all, |branch| branch.total_ns),
                own_ns: median(&all, |branch| branch.own_ns),
                allocations: median(&all, |branch| branch.allocations),
                allocated_bytes: median(&all, |branch| branch.allocated_bytes),
            }
        };
        let usages: Vec<Usage> = ticks.iter().filter_map(|tick| tick.measured_usage()).collect();
        let count = |figure: fn(&Usage) -> u32| median(&usages, figure);
        let observed = lane.recent.iter().rev().filter_map(|tick| tick.observed.clone());
        Self {
            observed: observed.filter(|it| it.is_baseline).take(BASELINE_TICKS).collect(),
            has_even_pauses: has_even_pauses(&ticks, lane, clock),
            is_inferred: lane.deadlines.inferred.is_some(),
            ticks: ticks.len(),
            duration_ns: clock.ns(median(&ticks, |tick| tick.cycles)),
            allocated_bytes: median(&ticks, |tick| tick.allocated_bytes),
            usage: (!usages.is_empty()).then(|| Usage {
                cpu_ns: median(&usages, |usage| usage.cpu_ns),
                minor_faults: count(|usage| usage.minor_faults),
                major_faults: count(|usage| usage.major_faults),
                waits: count(|usage| usage.waits),
                preemptions: count(|usage| usage.preemptions),
                ..Usage::default()
            }),
            branches: paths.in_tree_order().into_iter().map(branch).collect(),
        }
    }

    /// None if the usual tick does not take this path.
    pub fn branch(&self, path: &[NameId]) -> Option<&Branch> {
        self.branches.iter().find(|branch| branch.path == path).filter(|branch| branch.calls > 0)
    }
}
