//! Whether a process has a problem, is healthy, or has not been measured well enough to tell.

use super::finding::{Fact, Finding, Severity, Subject};
use super::{served, standstills};
use crate::Model;
use crate::standing::{Standing, Untimed, Verdict};
use profmon_units::Nanos;
use profmon_update::label::Label;
use profmon_update::{
    Direction, EvidenceKind, Kind, Loss, OsThread, Permission, Traffic, helpers_time,
};
use std::collections::BTreeSet;

/// Without the observer, a thread counts as working if it has had this share of the CPU time.
const WORKING_SHARE: f64 = 0.01;

impl Standing {
    /// `findings` are the model's, the gravest first.
    pub fn of(model: &Model, findings: &[Finding]) -> Self {
        let (about_data, problems): (Vec<&Finding>, _) =
            findings.iter().filter(|it| it.severity < Severity::Note).partition(|it| {
                it.subject == Subject::Data || matches!(it.fact, Fact::OutsideHeap { .. })
            });
        // An idle loop has a lane before its first tick.
        let lanes = model.series_of(Kind::Tick).count().max(model.lanes.len()) as u64;
        let untimed = untimed(model);
        let is_helper = model.observed.lacks_only_work
            && !serves(model)
            && untimed.iter().filter(|it| **it != Untimed::Everything).count() == 1;
        Self {
            pid: model.process.pid,
            helper_ns: model.system.cpu_ns.filter(|_| is_helper),
            problem: problems.first().map(|it| it.fact.harm_ns()),
            lacks_data: !about_data.is_empty(),
            untimed,
            lanes,
            requests: (model.requests_by_name().into_iter())
                .filter_map(|it| {
                    Some((
                        model.names.get(&it.own?)?.clone(),
                        model.interval(it.own?).cloned().unwrap_or_default(),
                    ))
                })
                .collect(),
        }
    }

    /// Takes in the other processes of the model's server. `pid` becomes that of a problem, if there is any.
    pub fn with_workers(mut self, model: &Model) -> Self {
        let is_serving = |it: &Standing| {
            it.requests.iter().any(|(name, _)| name.traffic.as_ref().is_some_and(times_work))
        };
        let observed_for = model.now_ns - model.observed.surveyed_since_ns.unwrap_or(model.now_ns);
        let helpers_ns: Nanos = model.other_workers().filter_map(|it| it.helper_ns).sum();
        let excuses_helpers = (is_serving(&self) || model.other_workers().any(is_serving))
            && helpers_ns <= helpers_time(observed_for);
        for worker in model.other_workers() {
            if self.problem.is_none()
                || self.pid != model.process.pid && worker.problem > self.problem
            {
                (self.pid, self.problem) = (worker.pid, worker.problem);
            }
            self.lacks_data |= worker.lacks_data;
            self.lanes += worker.lanes;
            let untimed =
                worker.untimed.iter().filter(|_| !excuses_helpers || worker.helper_ns.is_none());
            let new: Vec<_> = untimed.filter(|it| !self.untimed.contains(it)).collect();
            self.untimed.extend(new.into_iter().cloned());
        }
        // The observer says better what is missing, and a master needs no lane of its own.
        let is_timing = self.lanes > 0 || model.other_workers().any(|it| !it.requests.is_empty());
        if is_timing || self.untimed.iter().any(|it| matches!(it, Untimed::Observed(_))) {
            self.untimed.retain(|it| *it != Untimed::Everything);
        }
        self
    }

    pub fn verdict(&self) -> Verdict {
        match self.problem {
            Some(_) => Verdict::Problem,
            None if self.lacks_data || !self.untimed.is_empty() => Verdict::Unmeasured,
            None => Verdict::Healthy,
        }
    }
}

/// Polling finds only long requests, and a process may do much besides sending some.
fn times_work(traffic: &Traffic) -> bool {
    traffic.direction == Direction::Served && traffic.resolution_ns.is_none()
}

fn serves(model: &Model) -> bool {
    model.series.keys().any(|id| model.traffic_of(id.name).is_some_and(times_work))
}

fn untimed(model: &Model) -> Vec<Untimed> {
    let is_timing = !model.lanes.is_empty()
        || model.series.keys().any(|id| model.traffic_of(id.name).is_none_or(times_work));
    let mut all: Vec<Untimed> = (!is_timing).then_some(Untimed::Everything).into_iter().collect();
    all.extend(model.observed.untimed.iter().cloned().map(Untimed::Observed));
    if model.observed.surveyed_since_ns.is_none() && is_timing {
        all.extend(Some(bare_threads(model)).filter(|it| !it.is_empty()).map(Untimed::Threads));
    }
    // The first thread of a server often only waits for the others. If it held them up, requests would show it.
    let serves = serves(model);
    all.extend(
        standstills::doubtful(model)
            .filter(|_| !serves)
            .map(|it| Untimed::Wait(Box::new(it.clone()))),
    );
    all.extend(served::doubt(model).map(Untimed::Observed));
    let has_lost = |kind| model.lost.get(&kind).is_some_and(|&count| count > 0);
    all.extend(has_lost(Loss::UnfollowedWorkers).then_some(Untimed::UnfollowedWorkers));
    // The kernel's programs time a worker's requests from its start.
    let is_sockets = |it: &Permission| it.kind == EvidenceKind::Sockets && it.remedy.is_none();
    let lacks_starts =
        has_lost(Loss::LateWorkers) && !model.observed.evidence.iter().any(is_sockets);
    all.extend(lacks_starts.then_some(Untimed::LateWorkers));
    all.extend((!model.has_totals()).then_some(Untimed::Range));
    all
}

fn bare_threads(model: &Model) -> BTreeSet<Label> {
    // Intervals belong to no thread. A program that has some is trusted to time its work with them.
    if model.series_of(Kind::Interval).next().is_some() {
        return BTreeSet::new();
    }
    let timed: BTreeSet<_> =
        model.totals.keys().chain(model.lanes.keys()).map(|id| id.thread).collect();
    let timed = timed.iter().filter_map(|id| model.threads.get(id));
    let (living, mut ended): (Vec<_>, Vec<_>) = timed.partition(|it| it.tid.is_some());
    let main = model.os_threads.iter().find(|it| it.tid == model.process.pid);
    // The last reading of a process that has ended may hold threads that ended after it, and these
    // have only their names left. A name that a thread has merely inherited proves nothing.
    ended.retain(|own| !model.is_running() && main.is_none_or(|main| main.name != own.name));
    let mut is_timed = |thread: &OsThread| {
        let name = if thread.tid == model.process.pid { "main" } else { thread.name.raw() };
        living.iter().any(|own| own.tid == Some(thread.tid))
            || ended
                .iter()
                .position(|own| own.name.raw() == name)
                .map(|at| ended.remove(at))
                .is_some()
    };
    let total_ns: Nanos = model.os_threads.iter().map(|it| it.cpu_ns).sum();
    let working = model.os_threads.iter().filter(|it| it.cpu_ns.share_of(total_ns) > WORKING_SHARE);
    working.filter(|it| !is_timed(it)).map(|it| it.name.clone()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use profmon_update::{SeriesId, State, Thread, Totals};

    /// For a process `app` that has ended after its `timed` threads. The first of `working` is its main thread.
    fn bare_at_the_end(timed: &[&str], working: &[&str]) -> Vec<String> {
        let mut model = Model::default();
        (model.process.pid, model.process.state) = (1, State::Exited(Some(0)));
        for (thread, name) in (1..).zip(timed) {
            model.threads.insert(thread, Thread { name: (*name).into(), ..Thread::default() });
            model.totals.insert(SeriesId { kind: Kind::Scope, name: 1, thread }, Totals::default());
        }
        let os_thread = |(tid, name): (u32, &&str)| OsThread {
            tid,
            name: (*name).into(),
            cpu_ns: Nanos(1),
            ..OsThread::default()
        };
        model.os_threads = (1..).zip(working).map(os_thread).collect();
        bare_threads(&model).iter().map(ToString::to_string).collect()
    }

    #[test]
    fn at_the_end_a_timed_thread_vouches_only_for_one_thread_of_its_own_name() {
        assert!(bare_at_the_end(&["main", "pool", "pool"], &["app", "pool", "pool"]).is_empty());
        assert_eq!(bare_at_the_end(&["pool"], &["app", "pool"]), ["app"]);
        assert_eq!(bare_at_the_end(&["main", "pool"], &["app", "pool", "pool"]), ["pool"]);
        assert_eq!(bare_at_the_end(&["main", "app"], &["app", "app"]), ["app"]);
    }
}
