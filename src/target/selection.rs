//! What a command reads of its TARGET: one main process, the others of the same time, and incidents.

use super::Target;
use super::time_range::{Moment, TimeRange};
use crate::recording::folder::{FiledIncident, incidents_in, is_watch_folder, worst_first};
use crate::recording::{Player, Recording};
use anyhow::{Context, Result};
use profmon_units::{MILLISECOND, Nanos, SECOND, WallTime};
use std::ops::{Range, RangeInclusive};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

/// A restart of `watch` that takes no longer than this leaves no gap.
const SHORTEST_GAP_NS: Nanos = MILLISECOND.times(1500);
/// So many incidents near a range are opened, to see whether one of them holds it in full detail.
const INCIDENTS_TRIED: usize = 4;
const NEAR_NS: Nanos = SECOND.times(3600);

/// One process, and the part of its time that is wanted.
pub struct Excerpt {
    pub target: Target,
    pub range: TimeRange,
}

pub struct Selection {
    pub main: Excerpt,
    /// The worst first.
    pub incidents: Vec<FiledIncident>,
    pub is_folder: bool,
    /// The times in a folder's range at which no `watch` ran.
    pub unwatched: Vec<Range<WallTime>>,
    pid: Option<u32>,
    /// For a folder, the range by the wall clock.
    wall_range: Option<RangeInclusive<WallTime>>,
}

fn players(recording: &Arc<Recording>) -> impl DoubleEndedIterator<Item = Player> + use<> {
    let recording = recording.clone();
    (0..recording.pids().len()).map(move |stream| Player::new(recording.clone(), stream))
}

/// None if the stream has nothing in `range`.
fn excerpt(mut player: Player, range: &RangeInclusive<WallTime>) -> Option<Excerpt> {
    let (started, times) = (player.started().ok()?, player.times());
    let [first, last] = [times.start(), times.end()].map(|time| started + time.age());
    // Only a process that was followed from its start has totals for the time before its first update.
    let is_young = first - started < SHORTEST_GAP_NS;
    let begins = if is_young { started } else { first };
    (*range.start() < last && *range.end() > begins).then_some(())?;
    let after_first = |time: WallTime| Moment::AfterStart((time - first).into());
    let from = match *range.start() {
        from if from > first => Some(after_first(from)),
        from if from > started && !is_young => Some(Moment::AfterStart(Duration::ZERO)),
        _ => None,
    };
    let to = (*range.end() < last).then(|| after_first(*range.end()));
    Some(Excerpt { target: Target::Recording(player), range: TimeRange { from, to } })
}

/// An incident's recording that holds all of `range`.
fn detailed(
    incidents: &[FiledIncident],
    range: &RangeInclusive<WallTime>,
) -> Option<Arc<Recording>> {
    let distance = |it: &&FiledIncident| Nanos(it.incident.time_ns.abs_diff(range.start().0));
    let mut near: Vec<_> = incidents.iter().filter(|it| distance(it) < NEAR_NS).collect();
    near.sort_by_key(distance);
    near.into_iter().take(INCIDENTS_TRIED).find_map(|filed| {
        let recording = Arc::new(Recording::open(&filed.path).ok()?);
        let own =
            players(&recording).find(|it| it.number() == filed.incident.stream)?.wall_times()?;
        (own.contains(range.start()) && recording.wall_span()?.contains(range.end()))
            .then_some(recording)
    })
}

impl Selection {
    pub fn open(name: &str, pid: Option<u32>, range: &TimeRange) -> Result<Self> {
        if is_watch_folder(name.as_ref()) {
            return Self::of_folder(name.as_ref(), pid, range);
        }
        let target = Target::open(name, pid)?;
        let incidents = target.player().into_iter().flat_map(|it| it.recording().incidents());
        let incidents = worst_first(
            incidents.map(|it| FiledIncident { incident: it.clone(), path: name.into() }),
        );
        let main = Excerpt { target, range: range.clone() };
        Ok(Self { main, incidents, is_folder: false, unwatched: Vec::new(), pid, wall_range: None })
    }

    pub fn of_folder(folder: &Path, pid: Option<u32>, range: &TimeRange) -> Result<Self> {
        let (name, history) = (folder.display(), Arc::new(Recording::of_history(folder)?));
        let wall_range =
            range.by_wall_clock(&history.wall_span().context("the history has no times")?)?;
        let mut incidents = incidents_in(folder);
        let recording = detailed(&incidents, &wall_range).unwrap_or_else(|| history.clone());
        incidents.retain(|it| {
            wall_range.contains(&it.incident.time()) && pid.is_none_or(|pid| pid == it.incident.pid)
        });
        let in_range = || players(&recording).filter(|it| pid.is_none_or(|pid| pid == it.pid()));
        let of_worst = incidents.first().and_then(|worst| {
            let began_before = |it: &Player| {
                it.wall_times()
                    .is_some_and(|times| *times.start() <= worst.incident.time() + SHORTEST_GAP_NS)
            };
            excerpt(
                in_range().rfind(|it| it.pid() == worst.incident.pid && began_before(it))?,
                &wall_range,
            )
        });
        let main = of_worst.or_else(|| {
            // Of those that ran until about the end, the first that was found.
            let end = |it: &Player| it.wall_times().map(|times| *times.end().min(wall_range.end()));
            let mut all: Vec<Player> = in_range().collect();
            let latest = all.iter().filter_map(end).max()?;
            all.sort_by_key(|it| latest - end(it).unwrap_or_default() > SHORTEST_GAP_NS);
            all.into_iter().find_map(|player| excerpt(player, &wall_range))
        });
        let main = main.with_context(|| match pid {
            Some(pid) => format!("{name} holds no process {pid} in that time; `profmon report {name}` lists its processes"),
            None => format!("{name} holds no process in that time; choose another with --from and --to"),
        })?;
        let clipped = |gap: Range<WallTime>| {
            gap.start.max(*wall_range.start())..gap.end.min(*wall_range.end())
        };
        let unwatched = history
            .unwatched()
            .map(clipped)
            .filter(|gap| gap.end - gap.start > SHORTEST_GAP_NS)
            .collect();
        Ok(Self { main, incidents, is_folder: true, unwatched, pid, wall_range: Some(wall_range) })
    }

    /// Every process of the range, in the order that they were found. With `--pid`, it is that one alone.
    pub fn all(&mut self) -> Result<Vec<Excerpt>> {
        let Target::Recording(main) = &mut self.main.target else { return Ok(Vec::new()) };
        let wall_range = match &self.wall_range {
            Some(range) => range.clone(),
            None => self.main.range.of_process(&main.times(), main.started()?)?,
        };
        let (own, is_own_range) = (main.index(), self.wall_range.is_none());
        let wanted = players(main.recording()).filter(|it| match self.pid {
            Some(pid) if self.is_folder => pid == it.pid(),
            Some(_) => it.index() == own,
            None => true,
        });
        let all = wanted.filter_map(|player| {
            if player.index() == own && is_own_range {
                Some(Excerpt { target: Target::Recording(player), range: self.main.range.clone() })
            } else {
                excerpt(player, &wall_range)
            }
        });
        Ok(all.collect())
    }

    /// As `all`, but it also gives a living process.
    pub fn into_all(mut self) -> Result<Vec<Excerpt>> {
        let all = self.all()?;
        Ok(if all.is_empty() { vec![self.main] } else { all })
    }
}
