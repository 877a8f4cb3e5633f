//! Why a request that was timed from its socket was slow.

use super::functions::{Place, main_work};
use super::kinds::{Cause, CauseDetail, within};
use super::observed;
use super::waits::describe_wait;
use crate::{Model, Step};
use profmon_stacks::Purpose;
use profmon_units::Nanos;
use profmon_update::{Activity, Observation, Party, Portion, Request, WaitKind};
use std::fmt::Write;

/// A scheduler of tasks parks a thread in these while it has nothing to run.
const PARKED_IN: [&str; 3] = ["park_condvar", "park_driver", "park_internal"];

impl Model {
    /// None if the observer did not see where most of the request's time went, nor what ran meanwhile.
    pub fn why_slow(&self, request: &Request) -> Option<Cause> {
        let mut seen: Observation = request.observed.as_deref()?.clone();
        for portion in seen.portions.iter_mut().filter(|it| is_parked(it, self)) {
            *portion = Portion { duration_ns: portion.duration_ns, ..Portion::default() };
        }
        let Some(mut cause) = observed::explain_whole(&seen, None, self) else {
            let (place, work) = work_meanwhile(&seen, self)?;
            let sentence = format!("no thread was seen to work on it, but {work}");
            let (place, reason) = (Some(place), sentence.clone());
            return Some(Cause { place, reason, ..Cause::unknown("not known", sentence) });
        };
        if cause.wait.as_ref().is_some_and(|it| it.chain.is_empty() && it.suspects.is_empty())
            && cause.detail == Some(CauseDetail::Condition)
            && let Some((_, work)) = work_meanwhile(&seen, self)
        {
            cause.sentence = format!("{}; {work}", cause.sentence);
            cause.reason.clone_from(&cause.sentence);
        }
        let is_own =
            |it: &&Portion| matches!(it.wait_kind(), Some(WaitKind::Queue | WaitKind::Reply));
        let Some(portion) = cause.wait.as_ref().filter(is_own) else { return Some(cause) };
        let (reason, own_ns) =
            (describe(portion, self), request.root.duration_ns - portion.duration_ns);
        let mut sentence = reason.clone();
        let is_served = request.queued_ns.is_some();
        if cause.detail == Some(CauseDetail::Network)
            && is_served
            && own_ns < portion.duration_ns / 4
        {
            let _ = write!(sentence, "; {} itself took only {own_ns}", self.process.name);
        }
        Some(Cause { reason, sentence, ..cause })
    }
}

/// The function in which the process ran for a good part of the request's time, and that in words.
fn work_meanwhile(seen: &Observation, model: &Model) -> Option<(Place, String)> {
    // Work that was short of a CPU has run for only a small part of the time that it took.
    let work_ns: Nanos = seen.meanwhile.iter().map(|it| it.duration_ns).sum();
    let (place, own_ns) = main_work(&seen.meanwhile, seen.duration_ns().min(work_ns * 4), model)?;
    let (process, function) = (&model.process.name, place.function_and_line(model)?);
    Some((place, format!("meanwhile {process} ran for {own_ns} in {function}")))
}

fn is_parked(portion: &Portion, model: &Model) -> bool {
    let is_wait =
        portion.activity == Activity::Blocked && portion.wait_kind() != Some(WaitKind::Reply);
    let steps = portion.stack.filter(|_| is_wait).map(|id| model.stack(id)).unwrap_or_default();
    let is_parking =
        |step: &Step<'_>| PARKED_IN.iter().any(|it| step.function().raw().contains(it));
    steps.iter().any(|step| step.purpose() == Some(Purpose::Idle) || is_parking(step))
}

/// As `describe_wait`, but it also follows requests: into the queue, and into their servers.
fn describe(portion: &Portion, model: &Model) -> String {
    let on = portion.wait.as_ref().and_then(|wait| wait.on.as_ref());
    let next = portion.chain.split_first().map(|(party, rest)| (party, doing(party, rest, model)));
    match (portion.wait_kind(), next) {
        (Some(WaitKind::Queue), None) => match on {
            Some(ahead) => format!("queued behind {ahead}"),
            None => "queued, before any thread read it".to_owned(),
        },
        (Some(WaitKind::Queue), Some((party, doing))) => {
            let thread = || format!("other work of thread \"{}\"", party.name);
            let ahead = party.request.as_ref().map_or_else(thread, ToString::to_string);
            format!(
                "queued behind {ahead}{}",
                doing.map(|it| format!(", which was {it}")).unwrap_or_default()
            )
        }
        (Some(WaitKind::Reply), next) => {
            let name = |party: &Party| party.process.clone().unwrap_or_else(|| party.name.clone());
            let server = match (&next, on) {
                (Some((party, _)), Some(on)) => {
                    format!("{} ({on}, pid {})", name(party), party.pid)
                }
                (_, on) => on.map(ToString::to_string).unwrap_or_default(),
            };
            let place =
                portion.stack.and_then(|stack| Place::whole(stack).function_and_line(model));
            let mut text = within(&format!("waiting for a reply from {server}"), place.as_deref());
            match next.map(|(party, doing)| (&party.request, doing)) {
                Some((Some(request), Some(doing))) => {
                    _ = write!(text, ". There {request} was {doing}")
                }
                Some((Some(request), None)) => {
                    _ = write!(text, ". There the time went to {request}")
                }
                Some((None, Some(doing))) => _ = write!(text, ". That process was {doing}"),
                _ => {}
            }
            text
        }
        _ => describe_wait(portion, model),
    }
}

/// None if it is not known.
fn doing(party: &Party, chain: &[Party], model: &Model) -> Option<String> {
    // A file may claim a chain of any length, and each link is one call deeper.
    let chain = chain.iter().take(16).cloned().collect();
    let Party { activity, stack, wait, .. } = party.clone();
    let portion = Portion { activity, stack, wait, chain, ..Portion::default() };
    (activity != Activity::Unknown && !is_parked(&portion, model))
        .then(|| describe(&portion, model))
}
