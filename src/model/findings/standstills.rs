//! Tells the threads that are stuck from the many that only wait for work.
//!
//! These rules need no lane, so they also find trouble that began before the observer came.

use super::finding::{Fact, Finding, Severity, Subject};
use crate::cause::{CauseDetail, is_for_a_lock, wait_noun};
use crate::{Model, Step};
use profmon_units::{Nanos, SECOND};
use profmon_update::label::Label;
use profmon_update::{Activity, Party, Role, Standstill, WaitKind};

/// A reply may take a while. A worker that waits this long beside idle ones is worth a word.
const LONG_FOR_A_WORKER: Nanos = SECOND.times(5);
const FEWEST_IDLE_SIBLINGS: u32 = 3;
const MOST_SHOWN: usize = 3;

/// The threads that are stuck now.
pub fn hangs(model: &Model) -> impl Iterator<Item = Finding> {
    let present = model.observed.standstills.iter().filter(|it| it.until_ns.is_none());
    let stuck = present.filter(|it| is_stuck(it, model) && !is_told_elsewhere(it, model));
    stuck.take(MOST_SHOWN).map(|it| finding(Severity::Trouble, it, model))
}

pub fn findings(model: &Model) -> Vec<Finding> {
    let from_ns = model.part.as_ref().map(|part| part.from_ns);
    let matters = |it: &&Standstill| match it.until_ns {
        Some(until_ns) => Some(until_ns) >= from_ns && is_stuck(it, model),
        None => lags_its_pool(it, model),
    };
    let others = model.observed.standstills.iter().filter(matters);
    let others = others.filter(|it| !is_told_elsewhere(it, model)).take(MOST_SHOWN);
    hangs(model).chain(others.map(|it| finding(Severity::Warning, it, model))).collect()
}

fn finding(severity: Severity, standstill: &Standstill, model: &Model) -> Finding {
    let lasted_ns = standstill.until_ns.unwrap_or(model.now_ns) - standstill.since_ns;
    let subject = standstill.party.tid.map_or(Subject::Process, Subject::Task);
    let fact = Fact::Standstill { standstill: Box::new(standstill.clone()), lasted_ns };
    Finding::new(severity, subject, fact).at(standstill.since_ns)
}

fn is_stuck(standstill: &Standstill, model: &Model) -> bool {
    let party = &standstill.party;
    let Some(wait) = &party.wait else { return party.activity == Activity::Running };
    match wait.kind {
        // A thread that collects the results of asynchronous I/O waits there when it is idle.
        WaitKind::Disk | WaitKind::MajorFault => {
            wait.call.as_ref().is_none_or(|call| call.raw() != "io_getevents")
        }
        WaitKind::Poll => is_for_a_lock(wait, party.stack, model),
        _ => is_for_a_lock(wait, party.stack, model) && !awaits_its_turn(standstill, model),
    }
}

/// In some pools one thread waits for work while it holds a lock, and the others wait for that lock.
fn awaits_its_turn(standstill: &Standstill, model: &Model) -> bool {
    let own = own_functions(&standstill.party, model);
    let leads = |other: &Party| {
        is_accepting(other)
            || is_idle(other, model)
                && own.first().is_none_or(|it| own_functions(other, model).contains(it))
    };
    match standstill.chain.first().filter(|it| it.role == Role::Holder) {
        Some(holder) => leads(holder),
        None => model
            .doing
            .values()
            .filter(|it| is_idle(it, model))
            .any(|other| own.first().is_some_and(|it| own_functions(other, model).contains(it))),
    }
}

/// Whether it has waited long for a reply, while other threads with its start function wait for work.
fn lags_its_pool(standstill: &Standstill, model: &Model) -> bool {
    let Standstill { party, since_ns, .. } = standstill;
    let kinds = [WaitKind::Network, WaitKind::Pipe, WaitKind::Child];
    let is_long = party.wait.as_ref().is_some_and(|wait| kinds.contains(&wait.kind))
        && !is_accepting(party)
        && model.now_ns - *since_ns >= LONG_FOR_A_WORKER;
    let is_its_pool = |idle: &Standstill| {
        let pool = own_functions(&idle.party, model);
        idle.threads >= FEWEST_IDLE_SIBLINGS
            && is_idle(&idle.party, model)
            && pool.first().is_some_and(|it| own_functions(party, model).contains(it))
    };
    is_long && model.observed.standstills.iter().any(is_its_pool)
}

fn is_idle(party: &Party, model: &Model) -> bool {
    let Some(wait) = &party.wait else { return false };
    let is_signalled = wait.kind == WaitKind::Futex && !is_for_a_lock(wait, party.stack, model);
    is_signalled || wait.kind == WaitKind::Poll || is_accepting(party)
}

fn is_accepting(party: &Party) -> bool {
    let call = party.wait.as_ref().and_then(|wait| wait.call.as_ref());
    call.is_some_and(|call| call.raw().starts_with("accept"))
}

/// A lane or a deadlock says more about its thread.
fn is_told_elsewhere(standstill: &Standstill, model: &Model) -> bool {
    let Standstill { party, since_ns, until_ns, .. } = standstill;
    let is_deadlocked = model.observed.deadlocks.iter().flatten().any(|it| it.tid == party.tid);
    let own = model.lanes.iter().filter(|(id, _)| {
        model.threads.get(&id.thread).is_some_and(|thread| thread.tid == party.tid)
    });
    is_deadlocked || { own }.any(|(id, lane)| match until_ns {
        None => model.hung_for(*id).or(model.silent_for(*id)).is_some(),
        Some(until_ns) => lane.slowest.iter().any(|tick| {
            tick.start_ns < *until_ns - SECOND / 2 && tick.end_ns(model.clock) > *since_ns
        }),
    })
}

/// The first thread, if it has long been in a wait that may be for a lock, as one of Python is.
pub fn doubtful(model: &Model) -> Option<&Standstill> {
    model.observed.standstills.iter().find(|it| {
        let (detail, noun) = wait_noun(it.party.wait.as_ref(), it.party.stack, model);
        let is_unclear = detail == Some(CauseDetail::Lock) || noun == "a semaphore";
        it.party.tid == Some(it.party.pid)
            && it.until_ns.is_none()
            && is_unclear
            && !is_stuck(it, model)
    })
}

fn steps<'a>(party: &Party, model: &'a Model) -> Vec<Step<'a>> {
    party.stack.map(|id| model.stack(id)).unwrap_or_default()
}

/// Innermost first. Only those with a name count.
fn own_functions(party: &Party, model: &Model) -> Vec<Label> {
    let steps = steps(party, model);
    let own = steps.iter().filter(|step| step.frame.is_some() && !step.is_system());
    own.map(Step::function).collect()
}
