//! What counts as too slow: a tick past its limit, a duration far above the usual, and a lane that
//! hangs in a tick or has stopped ticking.

use super::Model;

use super::series::{Percentiles, Series};
use profmon_units::{Cycles, MILLISECOND, Nanos, SECOND, Time};
use profmon_update::{ALL_THREADS, Clock, Kind, SeriesId, Slice, Timed};

/// Without a budget, a duration is a stall if it is this many times the median and also this long.
/// Shorter delays are the ordinary work of the scheduler.
const TIMES_THE_USUAL: u64 = 5;
const SHORTEST_STALL_NS: Nanos = MILLISECOND.times(20);
/// People notice a delay this long. Nobody has said that a shorter one matters without a budget.
pub const NOTICEABLE_NS: Nanos = MILLISECOND.times(100);
/// With fewer durations than this, none of them can be called usual.
pub const FEWEST_FOR_USUAL: u64 = 5;

/// The durations of one series that were far above its usual one.
#[derive(Clone, Copy, Debug)]
pub struct Stalls {
    /// How many took longer than `above_ns`.
    pub count: u64,
    pub above_ns: Nanos,
    pub usual_ns: Nanos,
    pub worst_ns: Nanos,
    /// Known to a second or two, and only if a monitor was reading at that time.
    pub worst_ended_near: Option<Time>,
}

impl Stalls {
    /// Whether a duration may be a stall, which is much quicker to tell than `Stalls::of`.
    pub fn is_long_enough(duration_ns: Nanos) -> bool {
        duration_ns >= SHORTEST_STALL_NS
    }

    /// The shortest stall of a series with this median.
    pub fn limit_for(usual_ns: Nanos) -> Nanos {
        SHORTEST_STALL_NS.max(usual_ns * TIMES_THE_USUAL)
    }

    pub fn of(series: &Series, clock: Clock) -> Option<Self> {
        let Slice { totals, buckets } = &series.whole;
        let worst_ns = clock.ns(totals.max);
        if totals.count < FEWEST_FOR_USUAL || worst_ns < SHORTEST_STALL_NS {
            return None;
        }
        let usual_ns = clock.ns(Percentiles::of(&series.whole)?.p50);
        let above_ns = Self::limit_for(usual_ns);
        let slow = buckets.ranges().filter(|(_, high, _)| clock.ns(*high) >= above_ns);
        let count = slow.map(|(.., count)| count).sum::<u64>().max(1);
        let highest = |entry: &&Timed<Slice>| {
            entry.value.buckets.ranges().last().map_or(Cycles::ZERO, |(_, high, _)| high)
        };
        let worst_entry = series.slices.entries().iter().max_by_key(highest);
        let sharp_entry = worst_entry.filter(|entry| entry.duration_ns() <= 2 * SECOND);
        let worst_ended_near = sharp_entry.map(|entry| entry.start_ns.midpoint(entry.end_ns));
        (worst_ns >= above_ns).then_some(Self {
            count,
            above_ns,
            usual_ns,
            worst_ns,
            worst_ended_near,
        })
    }
}

impl Model {
    /// None if the lane has had no stall, or has a deadline to go by.
    pub fn shortest_stall(&self, id: SeriesId) -> Option<Nanos> {
        let deadlines = self.lanes.get(&id)?.deadlines;
        deadlines.budget_ns.or(deadlines.period_ns).is_none().then_some(())?;
        Some(Stalls::of(self.series.get(&id)?, self.clock)?.above_ns)
    }

    /// For how long the lane's open tick has run, if that is too long.
    pub fn hung_for(&self, id: SeriesId) -> Option<Nanos> {
        let thread = self.threads.get(&id.thread)?;
        let deadlines = self.lanes.get(&id)?.deadlines;
        let longest_ns =
            self.totals.get(&id).map_or(Nanos::ZERO, |totals| self.clock.ns(totals.max));
        let limit_ns = deadlines.budget_ns.or(deadlines.period_ns);
        let limit_ns = limit_ns.unwrap_or((2 * longest_ns).max(SECOND));
        let running_ns = self.now_ns - self.open_tick(id)?[0].start_ns;
        (self.is_running() && thread.panicked_at_ns.is_none() && running_ns > limit_ns)
            .then_some(running_ns)
    }

    /// The age of the series' oldest tick, scope or request on a socket that has not ended.
    pub fn longest_open_ns(&self, id: SeriesId) -> Option<Nanos> {
        let threads = self.threads.iter().filter(|(thread, it)| {
            it.panicked_at_ns.is_none() && [ALL_THREADS, **thread].contains(&id.thread)
        });
        let open = threads.flat_map(|(_, thread)| &thread.open).filter(|scope| {
            scope.name == id.name && id.kind == if scope.is_tick { Kind::Tick } else { Kind::Scope }
        });
        let request = self.open_request(id.name).filter(|_| id.kind == Kind::Interval);
        open.map(|scope| self.now_ns - scope.start_ns)
            .chain(request.map(|it| it.root.duration_ns))
            .max()
    }

    /// For how long a lane with a period has not ticked, if that is too long.
    pub fn silent_for(&self, id: SeriesId) -> Option<Nanos> {
        let lane = self.lanes.get(&id)?;
        let silent_ns = self.now_ns - lane.recent.back()?.end_ns(self.clock);
        let is_alive = self.is_running()
            && self.stop().is_none()
            && self.threads.get(&id.thread)?.tid.is_some();
        let limit_ns = (2 * lane.deadlines.period_ns?).max(50 * MILLISECOND);
        (is_alive && self.has_totals() && self.open_tick(id).is_none() && silent_ns > limit_ns)
            .then_some(silent_ns)
    }
}
