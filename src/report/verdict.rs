//! The verdict in words. It names what was looked at, since the rest is not known.

use super::one_line::in_one_line;
use super::sentences::{self, Pointer, Remark, sentence};
use profmon_model::{Finding, Model, NOTICEABLE_NS, Standing, Untimed, Verdict, findings};
use profmon_units::{Nanos, Time, counted};
use profmon_update::{Direction, Kind, threads_in_words};

/// A server with many kinds of worker would fill the screen.
const MOST_UNTIMED: usize = 4;
const IN_PART: &str = "Not measured in full, so trouble may go unseen. ";

#[derive(Clone, Debug, Default)]
pub struct Summary {
    pub verdict: Verdict,
    /// The first line. None if a finding of this process is that.
    pub headline: Option<String>,
    /// What was not timed, and what would time it.
    pub untimed: Vec<String>,
}

impl Summary {
    pub fn of(model: &Model, findings: &[Finding]) -> Self {
        let standing = Standing::of(model, findings).with_workers(model);
        let untimed = standing.untimed.iter().take(MOST_UNTIMED);
        let (verdict, seen) = (standing.verdict(), what_was_seen(&standing, model));
        // A short stall is only a note, and the headline must not deny it.
        let has_delays = findings.iter().any(|it| it.fact.harm_ns() > Nanos::ZERO);
        let headline = match (verdict, seen) {
            (Verdict::Healthy | Verdict::Unmeasured, Some(seen)) if has_delays => {
                let doubt = if verdict == Verdict::Healthy { "" } else { IN_PART };
                Some(format!("{doubt}No delay reached {NOTICEABLE_NS} in {seen}."))
            }
            (Verdict::Problem, _) if standing.pid == model.process.pid => None,
            (Verdict::Problem, _) => Some(format!("Worker {} has a problem.", standing.pid)),
            (Verdict::Healthy, Some(seen)) => {
                let heap = if model.heap.is_none() { " No heap is counted." } else { "" };
                Some(format!("Nothing looks wrong in {seen}.{heap}"))
            }
            (_, Some(seen)) => Some(format!("{IN_PART}There is none in {seen}.")),
            (_, None) => Some("Not measured, so trouble would go unseen.".to_owned()),
        };
        let clue = match verdict {
            Verdict::Problem => None,
            Verdict::Healthy => slowest_habit(model),
            Verdict::Unmeasured => slowest_habit(model).or_else(|| busiest_function(model)),
        };
        let headline = headline.map(|line| line + &clue.unwrap_or_default());
        Self { verdict, headline, untimed: untimed.map(|it| in_words(it, model)).collect() }
    }
}

/// The model's findings, the gravest first, and the verdict that follows from them.
pub fn remarks(model: &Model) -> (Vec<Remark>, Summary) {
    let remark = |it: &Finding| Remark {
        severity: it.severity,
        sentence: sentence(it, model),
        one_line: in_one_line(it, model),
        pointer: Some(Pointer::to(it)),
    };
    let findings = findings(model);
    (findings.iter().map(remark).collect(), Summary::of(model, &findings))
}

/// A request that is slow every time is no stall, but its clients wait all the same.
fn slowest_habit(model: &Model) -> Option<String> {
    let served = model.traffic().filter(|(_, it)| {
        it.direction == Direction::Served && !it.is_blocking && it.resolution_ns.is_none()
    });
    let usual = served.filter_map(|(name, _)| Some((model.usual_span_ns(name)?, name)));
    let (usual_ns, name) = usual.max().filter(|(usual_ns, _)| *usual_ns >= NOTICEABLE_NS)?;
    let cause = model.requests.of(name).iter().find_map(|request| model.why_slow(request));
    let cause = cause.map(|cause| format!(": {}", cause.reason)).unwrap_or_default();
    Some(format!(" {} usually takes {usual_ns}{cause}.", model.name(name)))
}

/// Where the work is not timed, samples still say what it is.
fn busiest_function(model: &Model) -> Option<String> {
    let (place, share) = model.busiest_function()?;
    let function = place.function_and_line(model)?;
    Some(format!(
        " At least {:.0}% of its CPU time is in {function}.",
        (share * 100.0).floor().min(99.0)
    ))
}

/// As `20.0 s of 2 lanes and the heap`. None if there is nothing to name.
fn what_was_seen(standing: &Standing, model: &Model) -> Option<String> {
    let count = |kind| model.series_of(kind).count() as u64;
    let on_sockets =
        model.series_of(Kind::Interval).filter(|it| model.traffic_of(it.0.name).is_some());
    let names = model.requests_by_name();
    let served = names.iter().filter(|it| {
        it.traffic.direction == Direction::Served && it.traffic.resolution_ns.is_none()
    });
    let requests = served
        .flat_map(|it| &it.series)
        .map(|it| it.whole.totals.count)
        .fold(0, u64::saturating_add);
    let counts = [
        (requests, "request"),
        (standing.lanes, "lane"),
        (count(Kind::Scope), "scope"),
        (count(Kind::Interval) - on_sockets.count() as u64, "interval"),
    ];
    let timed = counts.iter().filter(|it| it.0 > 0).map(|&(count, word)| counted(count, word));
    let mut parts: Vec<String> = timed.collect();
    parts.extend(model.heap.as_ref().map(|_| "the heap".to_owned()));
    let last = parts.pop()?;
    let list = if parts.is_empty() { last } else { format!("{} and {last}", parts.join(", ")) };
    // Without a probe, nothing is known of the time before the observer came.
    let known_ns = model
        .observed
        .surveyed_since_ns
        .or(model.profiles.since())
        .filter(|_| !model.process.has_probe);
    let from_ns = known_ns.max(model.part.as_ref().map(|part| part.from_ns));
    let covered_ns = model.now_ns - from_ns.unwrap_or(Time::ZERO);
    Some(match model.other_workers().count() {
        0 => format!("{covered_ns} of {list}"),
        others => format!("{covered_ns} of {list}, in {} processes", others + 1),
    })
}

fn in_words(untimed: &Untimed, model: &Model) -> String {
    match untimed {
        Untimed::Everything if model.observed.surveyed_since_ns.is_some() => {
            "No event loop was found, so nothing is timed. `--tick FUNCTION` times the calls of a function.".to_owned()
        }
        Untimed::Everything if !model.process.has_probe => "Nothing is timed.".to_owned(),
        Untimed::Everything => {
            "Nothing is timed. `profmon attach` or `report --duration 5s` would look for event loops.".to_owned()
        }
        Untimed::Observed(sentence) => sentence.to_string(),
        Untimed::Threads(names) => format!(
            "The work of {} is not timed. A tick or a scope there would time it.",
            threads_in_words(names).unwrap_or_default()
        ),
        Untimed::Wait(standstill) => {
            let lasted_ns = model.now_ns - standstill.since_ns;
            sentences::standstill(standstill, lasted_ns, model) + " Whether it is idle or held up is not known."
        }
        Untimed::UnfollowedWorkers => {
            "There are too many workers to follow each, so one that is stuck can go unseen. Attach to one by its pid.".to_owned()
        }
        Untimed::LateWorkers => {
            "Some workers began meanwhile, and their first second is not timed. With sudo, their requests would be.".to_owned()
        }
        Untimed::Range => "Only the kept ticks are known for this range.".to_owned(),
    }
}
