//! Puts a delay down to garbage collection.

use super::functions::Place;
use super::kinds::{Cause, CauseDetail, CauseKind, within};
use crate::{Lane, Model};
use profmon_stacks::Purpose;
use profmon_units::{MILLISECOND, Nanos, Time};
use profmon_update::{Activity, Observation, Pause, Portion, Timed, WaitKind};
use std::collections::BTreeMap;
use std::ops::Range;

/// A thread in one of these waits would have been as late without a pause.
const OWN_WAITS: [WaitKind; 5] =
    [WaitKind::Sleep, WaitKind::Network, WaitKind::Reply, WaitKind::Disk, WaitKind::Pipe];

/// None unless collections hold most of the time by which the observation is longer than usual.
pub fn explain(observation: &Observation, excess_ns: Nanos, model: &Model) -> Option<Cause> {
    let cause = by_pauses(observation, excess_ns, model)
        .or_else(|| by_stacks(observation, excess_ns, model))?;
    Some(Cause { detail: Some(CauseDetail::Gc), ..cause })
}

impl Model {
    /// The start and the length of each collection in `window`. Where the runtime keeps no record of its
    /// pauses, they are those that the samples of slow ticks show.
    pub fn collections_in(&self, window: &Range<Time>) -> Vec<(Time, Nanos)> {
        if !self.pauses.is_empty() {
            let shown = self.pauses.iter().filter(|it| window.contains(&it.start_ns));
            return shown.map(|it| (it.start_ns, it.duration_ns())).collect();
        }
        let ticks = self.lanes.values().flat_map(Lane::kept);
        let observed = ticks.filter_map(|tick| tick.observed.as_ref());
        let sampled = observed.filter(|it| window.contains(&it.start_ns)).map(|it| {
            (it.start_ns, collecting(it, self).map(|(_, portion)| portion.duration_ns).sum())
        });
        let by_start: BTreeMap<Time, Nanos> = sampled.filter(|it| it.1 >= MILLISECOND).collect();
        by_start.into_iter().collect()
    }
}

/// The portions that were in the collector's code, each with the kind of its collection.
fn collecting<'a>(
    observation: &'a Observation,
    model: &Model,
) -> impl Iterator<Item = (&'static str, &'a Portion)> {
    observation.portions.iter().filter_map(|portion| match model.purpose_of(portion.stack?)? {
        Purpose::Collection(kind) => Some((kind, portion)),
        _ => None,
    })
}

/// The runtime has said when it stopped all threads.
fn by_pauses(observation: &Observation, excess_ns: Nanos, model: &Model) -> Option<Cause> {
    let (start_ns, end_ns) =
        (observation.start_ns, observation.start_ns + observation.duration_ns());
    let shared = |it: &Timed<Pause>| it.end_ns.min(end_ns) - it.start_ns.max(start_ns);
    let pauses = model.pauses.iter().filter(|it| shared(it) > Nanos::ZERO);
    let (longest, paused_ns) =
        (pauses.clone().max_by_key(|it| shared(it))?, pauses.clone().map(shared).sum());
    let is_own = |it: &Portion| it.wait.as_ref().is_some_and(|wait| OWN_WAITS.contains(&wait.kind));
    let own_ns: Nanos =
        observation.portions.iter().filter(|it| is_own(it)).map(|it| it.duration_ns).sum();
    (excess_ns / 2..=Nanos::MAX)
        .contains(&paused_ns)
        .then_some(())
        .filter(|()| own_ns < excess_ns * 3 / 4)?;
    let sentence = match pauses.count() {
        count @ 2.. if shared(longest) < paused_ns * 9 / 10 => {
            format!(
                "{count} pauses for garbage collection, {paused_ns}; the longest was {}",
                longest.in_words()
            )
        }
        _ => longest.in_words(),
    };
    Some(Cause {
        kind: CauseKind::Blocked,
        ..Cause::unknown(&longest.value.kind.to_string(), sentence)
    })
}

/// The thread itself was in the collector's code.
fn by_stacks(observation: &Observation, excess_ns: Nanos, model: &Model) -> Option<Cause> {
    let mut by_kind: BTreeMap<&str, (Nanos, &Portion)> = BTreeMap::new();
    for (kind, portion) in collecting(observation, model) {
        by_kind.entry(kind).or_insert((Nanos::ZERO, portion)).0 += portion.duration_ns;
    }
    let collecting_ns: Nanos = by_kind.values().map(|it| it.0).sum();
    // A thread that lacks a CPU is still in the code that it ran in between.
    (collecting_ns >= (excess_ns - observation.time_in(Activity::Runnable)).max(excess_ns / 8) / 2)
        .then_some(())?;
    let (words, (own_ns, portion)) = by_kind.into_iter().max_by_key(|it| it.1.0)?;
    let place = portion.stack.map(Place::whole);
    let has_own_code = |it: &Place| it.steps(model).iter().any(|step| !step.is_system());
    let caller = place.filter(has_own_code).and_then(|it| it.function_and_line(model));
    let sentence = within(
        &format!("{words}, {own_ns}{}", if caller.is_some() { "," } else { "" }),
        caller.as_deref(),
    );
    let kind =
        if portion.activity == Activity::Running { CauseKind::Work } else { CauseKind::Blocked };
    Some(Cause { kind, place, ..Cause::unknown(words, sentence) })
}
