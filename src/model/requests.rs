//! The requests that are kept of each interval, and what the observer saw of long scopes.

use profmon_units::{Nanos, SECOND, Time};
use profmon_update::{NameId, Observation, OnThread, Request, ThreadId};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

const SLOWEST_KEPT: usize = 16;
const LONGEST_POLLS_KEPT: usize = 8;
const HOURS_KEPT: usize = 24;
const LATEST_KEPT: usize = 48;
const OBSERVATIONS_KEPT: usize = 64;
const HOUR: Nanos = SECOND.times(3600);

#[derive(Clone, Debug, Default)]
pub struct Requests {
    /// Each name's, the slowest first.
    by_name: BTreeMap<NameId, Vec<Request>>,
    pub(super) observed: Vec<(ThreadId, Observation)>,
}

impl Requests {
    pub(super) fn add(&mut self, requests: &[Request], observed: &[(ThreadId, Observation)]) {
        for request in requests {
            self.by_name.entry(request.root.name).or_default().push(request.clone());
        }
        for name in requests.iter().map(|it| it.root.name).collect::<BTreeSet<_>>() {
            self.by_name.entry(name).and_modify(thin_out);
        }
        self.observed.extend_from_slice(observed);
        // The latest stay, and of the older ones the longest.
        while self.observed.len() > OBSERVATIONS_KEPT {
            let older = self.observed[..OBSERVATIONS_KEPT / 2].iter().enumerate();
            let shortest =
                older.min_by_key(|(_, (_, it))| it.duration_ns()).map_or(0, |(index, _)| index);
            self.observed.remove(shortest);
        }
    }

    /// The slowest first.
    pub fn of(&self, name: NameId) -> &[Request] {
        self.by_name.get(&name).map_or(&[], Vec::as_slice)
    }

    pub fn all(&self) -> impl Iterator<Item = &Request> {
        self.by_name.values().flatten()
    }

    /// Those that are no part of another kept request.
    pub fn whole(&self) -> impl Iterator<Item = &Request> {
        let inner: BTreeSet<NameId> =
            self.all().flat_map(|it| &it.spans).map(|span| span.name).collect();
        self.all().filter(move |it| {
            !inner.contains(&it.root.name) || std::ptr::eq(self.outermost(it), *it)
        })
    }

    pub fn find(&self, name: NameId, start_ns: Time) -> Option<&Request> {
        self.of(name).iter().find(|request| request.root.start_ns == start_ns)
    }

    /// An async span inside a request is also kept by itself. This gives the whole request, if that is kept.
    pub fn outermost<'a>(&'a self, request: &'a Request) -> &'a Request {
        let own = &request.root;
        let is_own = |it: &profmon_update::Span| {
            it.name == own.name
                && (it.end_ns() - own.end_ns()).max(own.end_ns() - it.end_ns())
                    < own.duration_ns / 100
        };
        let around = self.all().filter(|other| {
            other.root.duration_ns >= own.duration_ns && other.spans.iter().any(is_own)
        });
        around.max_by_key(|other| other.root.duration_ns).unwrap_or(request)
    }

    /// What the observer saw of the thread during most of this poll.
    pub fn observation(&self, poll: OnThread) -> Option<&Observation> {
        let covers = |it: &Observation| {
            let shared_ns =
                poll.end_ns().min(it.start_ns + it.duration_ns()) - poll.start_ns.max(it.start_ns);
            shared_ns > poll.duration_ns.max(it.duration_ns()) / 2
        };
        self.observed
            .iter()
            .find(|(thread, it)| *thread == poll.thread && covers(it))
            .map(|(_, it)| it)
    }
}

fn thin_out(requests: &mut Vec<Request>) {
    requests.sort_by_key(|it| Reverse(it.root.duration_ns));
    let first_by = |count: usize, size: &dyn Fn(&Request) -> u64| {
        let mut order: Vec<usize> = (0..requests.len()).collect();
        order.sort_by_key(|&index| Reverse(size(&requests[index])));
        order.into_iter().take(count)
    };
    let hourly: BTreeMap<u64, usize> = requests
        .iter()
        .enumerate()
        .rev()
        .map(|(index, it)| (it.root.start_ns.0 / HOUR.0, index))
        .collect();
    let kept: BTreeSet<usize> = (0..SLOWEST_KEPT)
        .chain(first_by(LONGEST_POLLS_KEPT, &|it| it.root.longest_poll_ns().unwrap_or_default().0))
        .chain(first_by(LATEST_KEPT, &|it| it.root.start_ns.0))
        .chain(hourly.into_values().rev().take(HOURS_KEPT))
        .collect();
    let mut indexes = 0..;
    requests.retain(|_| indexes.next().is_some_and(|index| kept.contains(&index)));
}
