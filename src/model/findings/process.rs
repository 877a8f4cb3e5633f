//! Findings about a process or a thread that has failed or is stopped.

use super::finding::{Fact, Finding, Severity, Subject};
use crate::Model;
use profmon_units::Time;
use profmon_update::{Killed, Thread, ThreadId};

pub fn findings(model: &Model) -> Vec<Finding> {
    let threads = model.threads.iter();
    let mut found: Vec<_> = threads.filter_map(|(id, it)| last_scopes(*id, it, model)).collect();
    let process = &model.process;
    let is_crash = process.crash.is_some() || process.killed.is_some_and(Killed::is_fault);
    if (found.is_empty() || is_crash) && process.state.has_failed() {
        let failed =
            Finding::new(Severity::Trouble, Subject::Process, Fact::Failed).at(model.now_ns);
        // Open scopes say more than the end does, unless its line or its sender is known.
        found.insert(if process.crash.is_some() { 0 } else { found.len() }, failed);
    }
    stopped(model)
        .into_iter()
        .chain(found)
        .chain(earlier_stops(model))
        .chain(near_limits(model))
        .collect()
}

pub fn stopped(model: &Model) -> Option<Finding> {
    let stop = model.stop()?;
    let ends =
        model.lanes.values().filter_map(|lane| Some(lane.recent.back()?.end_ns(model.clock)));
    let fact = Fact::Stopped { stop, last_tick_ns: ends.max() };
    Some(Finding::new(Severity::Trouble, Subject::Process, fact).at(stop.since_ns))
}

fn near_limits(model: &Model) -> impl Iterator<Item = Finding> {
    let near = model.limits.iter().filter(|(_, limit)| limit.share() >= 0.9);
    near.map(|(&resource, &limit)| {
        let is_memory = resource == profmon_update::Resource::CgroupMemory;
        Finding::new(
            Severity::Warning,
            if is_memory { Subject::Heap } else { Subject::Process },
            Fact::NearLimit { resource, limit },
        )
    })
}

fn earlier_stops(model: &Model) -> Option<Finding> {
    let present_ns = model.stop().map_or(Time::MAX, |stop| stop.since_ns);
    let over = model.stops.iter().filter(|stop| stop.end_ns < present_ns);
    let longest = over.clone().max_by_key(|stop| stop.duration_ns())?;
    let fact = Fact::WasStopped { count: over.count() as u64, longest: longest.clone() };
    Some(Finding::new(Severity::Warning, Subject::Process, fact).at(longest.start_ns))
}

fn last_scopes(id: ThreadId, thread: &Thread, model: &Model) -> Option<Finding> {
    thread.open.first()?;
    let open = thread.open.iter().map(|scope| scope.name).collect();
    let (fact, time) = match thread.panicked_at_ns {
        Some(at_ns) => (Fact::Panicked(open), at_ns),
        None if model.process.state.has_failed() => (Fact::LastSeenIn(open), model.now_ns),
        None => return None,
    };
    Some(Finding::new(Severity::Trouble, Subject::Thread(id), fact).at(time))
}
