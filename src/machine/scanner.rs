//! Reads all processes, folds workers under their servers, and makes the rows.

use super::findings;
use super::identity::{Details, command_line};
use super::probes::Probes;
use super::process::{Activity, Process, waits_for_disk};
use super::snapshot::{Identity, Row, Snapshot};
use super::system::System;
use super::trend::{Interval, Trend};
use foldhash::HashMap;
use profmon_proc::numbered_entries;
use profmon_units::{BootTime, MILLISECOND, Nanos, SECOND};
use profmon_update::label::Label;
use profmon_update::{State, TaskId};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

/// At each sample of the waits for the disk.
const MOST_SAMPLED_THREADS: usize = 48;
/// A process is asked whether it is throttled once it has run or waited for this long between two scans.
const BUSY: Nanos = MILLISECOND.times(10);
/// A scan may spend this long on runtimes, units and ports. The rows at the top get theirs first.
const TIME_FOR_DETAILS: Nanos = MILLISECOND.times(40);
const DETAILS_LAST: Nanos = SECOND.times(20);

#[derive(Default)]
pub struct Scanner {
    scans: u32,
    scanned_at: BootTime,
    system: System,
    processes: HashMap<u32, Process>,
    /// By the pid of each one's first process.
    servers: BTreeMap<u32, Server>,
    /// For the children that have their parent's name and did `exec`: whether they have its command line too.
    twins: HashMap<(u32, BootTime), bool>,
    details: Details,
    probes: Probes,
}

/// A process and its workers.
#[derive(Default)]
struct Server {
    /// When its first process started, and the kernel's name for that.
    known_as: (BootTime, String),
    identity: Arc<Identity>,
    detailed_at: Option<BootTime>,
    trend: Trend,
    /// The threads that are sampled until the next scan, and what that has found so far.
    sampled: Vec<TaskId>,
    pending: Interval,
}

impl Scanner {
    pub fn scan(&mut self) -> Snapshot {
        let (now, own) = (BootTime::now(), std::process::id());
        let elapsed = (self.scans > 0).then(|| now - self.scanned_at);
        self.system.scan(elapsed.unwrap_or(SECOND));
        let mut before = std::mem::take(&mut self.processes);
        for pid in numbered_entries("/proc").filter(|pid| *pid != own) {
            let mut process = before.remove(&pid).unwrap_or_default();
            self.processes.extend(process.read(pid, self.scans).map(|()| (pid, process)));
        }
        self.probes.scan(now, |pid| self.processes.contains_key(&pid));
        let members = self.fold_workers();
        self.servers.retain(|pid, _| members.contains_key(pid));
        let mut rows: Vec<Row> =
            members.iter().map(|(pid, all)| self.row(*pid, all, elapsed, now)).collect();
        rows.extend(self.rows_of_the_dead());
        self.choose_sampled(&members, &rows);
        (self.scans, self.scanned_at) = (self.scans + 1, now);

        let load = self.system.load.clone();
        findings::sort(&mut rows, &load);
        self.add_details(&mut rows, now);
        let host = Label::from_bytes(rustix::system::uname().nodename().to_bytes());
        Snapshot { taken_at: Some(now), host, findings: findings::of(&rows, &load), load, rows }
    }

    /// By the pid of each server, its own and those of its workers.
    fn fold_workers(&mut self) -> BTreeMap<u32, Vec<u32>> {
        let (processes, mut members) = (&self.processes, BTreeMap::<u32, Vec<u32>>::new());
        self.twins.retain(|(pid, started), _| {
            processes.get(pid).is_some_and(|it| it.started == *started)
        });
        let has_probe = |pid: u32| {
            self.probes.listings.iter().any(|it| it.pid == pid && it.state == State::Running)
        };
        let mut master_of = |pid: &u32| {
            let own = processes.get(pid)?;
            processes
                .get(&own.parent)
                .filter(|it| it.name == own.name && !it.is_hidden && !has_probe(*pid))?;
            let is_twin =
                || !own.is_uninterruptible && command_line(*pid) == command_line(own.parent);
            (own.is_fork || *self.twins.entry((*pid, own.started)).or_insert_with(is_twin))
                .then_some(own.parent)
        };
        for (&pid, _) in processes.iter().filter(|(_, it)| !it.is_hidden) {
            // Parents are read at different times, so a reused pid could make them a circle.
            let line = std::iter::successors(Some(pid), &mut master_of).take(16);
            members.entry(line.last().unwrap_or(pid)).or_default().push(pid);
        }
        members
    }

    fn row(&mut self, pid: u32, members: &[u32], elapsed: Option<Nanos>, now: BootTime) -> Row {
        let (first, all) = (&self.processes[&pid], members.iter().map(|it| &self.processes[it]));
        let server = self.servers.entry(pid).or_default();
        if (server.known_as.0, &server.known_as.1) != (first.started, &first.name) {
            // A process that waits for the disk may hold the lock on its memory map meanwhile.
            let line = if first.is_uninterruptible { String::new() } else { command_line(pid) };
            let identity = Arc::new(Identity::of(&line, &first.name));
            *server = Server {
                known_as: (first.started, first.name.clone()),
                identity,
                ..Server::default()
            };
        }
        let activity = all.clone().map(|it| it.activity).reduce(together).unwrap_or_default();
        let pending = std::mem::take(&mut server.pending);
        if let Some(length) = elapsed {
            server.trend.add(Interval { length, activity, ..pending });
        }
        // Workers share their files and their shared memory, which must count only once.
        let anonymous: u64 = all.clone().map(|it| it.anonymous_bytes).sum();
        let shared = all.map(|it| it.resident_bytes - it.anonymous_bytes).max().unwrap_or(0);
        server.trend.add_memory(anonymous, first.started, now);
        let is_busy = activity.cpu + activity.cpu_wait >= BUSY;
        let probe =
            self.probes.listings.iter().find(|it| it.pid == pid && it.state == State::Running);
        Row {
            pid,
            identity: server.identity.clone(),
            workers: members.len() - 1,
            rates: server.trend.rates(),
            cpu_history: server.trend.cpu_history(),
            resident_bytes: Some(anonymous + shared),
            growth: server.trend.growth(now),
            throttling: is_busy.then(|| self.system.throttling(pid)).flatten(),
            probe: probe.cloned(),
            problem: self.probes.problems.get(&pid).cloned(),
        }
    }

    fn rows_of_the_dead(&self) -> impl Iterator<Item = Row> {
        self.probes.listings.iter().filter(|it| it.state != State::Running).map(|listing| {
            let name = listing.names[0].clone();
            let identity =
                Arc::new(Identity { command: name.clone(), name, ..Identity::default() });
            Row { pid: listing.pid, identity, probe: Some(listing.clone()), ..Row::default() }
        })
    }

    /// Those that have used a disk or waited for one come first.
    fn choose_sampled(&mut self, members: &BTreeMap<u32, Vec<u32>>, rows: &[Row]) {
        let is_needed =
            self.system.has_transferred || self.processes.values().any(|it| it.is_uninterruptible);
        self.servers.values_mut().for_each(|server| server.sampled.clear());
        let threads = |pid: &u32| {
            self.processes[pid]
                .active_threads
                .iter()
                .map(|&tid| TaskId { pid: *pid, tid })
                .collect::<Vec<_>>()
        };
        let living = rows.iter().filter(|it| is_needed && it.resident_bytes.is_some());
        let active = living.map(|row| (row, members[&row.pid].iter().flat_map(threads).collect()));
        let mut active: Vec<(&Row, Vec<TaskId>)> =
            active.filter(|it: &(_, Vec<_>)| !it.1.is_empty()).collect();
        active.sort_by_key(|(row, threads)| {
            let is_suspect = row.rates.disk_wait > Some(0.0)
                || row.rates.transferred() > Some(0.0)
                || members[&row.pid].iter().any(|pid| self.processes[pid].is_uninterruptible);
            (Reverse(is_suspect), threads.len())
        });
        let mut room = MOST_SAMPLED_THREADS;
        for (row, mut threads) in active {
            let Some(server) = self.servers.get_mut(&row.pid) else { continue };
            threads.truncate(room.min(MOST_SAMPLED_THREADS / 2));
            room -= threads.len();
            (server.pending.is_unsampled, server.sampled) = (threads.is_empty(), threads);
        }
    }

    /// Returns false if there is nothing to sample until the next scan.
    pub fn sample_disk_waits(&mut self) -> bool {
        let mut has_sampled = false;
        for server in self.servers.values_mut().filter(|it| !it.sampled.is_empty()) {
            let [samples, waits] = &mut server.pending.disk_samples;
            *samples += 1;
            *waits += u32::from(server.sampled.iter().any(|task| waits_for_disk(*task)));
            has_sampled = true;
        }
        has_sampled
    }

    fn add_details(&mut self, rows: &mut [Row], now: BootTime) {
        let until = BootTime::now() + TIME_FOR_DETAILS;
        self.details.begin_scan();
        for row in rows.iter_mut().filter(|it| it.resident_bytes.is_some()) {
            let (process, detailed_at) =
                (&self.processes[&row.pid], self.servers[&row.pid].detailed_at);
            // A young process is still loading its runtime and opening its ports.
            let is_stale = |at: BootTime| {
                row.rates.cpu > Some(0.0) && now - at >= DETAILS_LAST.min(at - process.started)
            };
            if !detailed_at.is_none_or(is_stale)
                || process.is_uninterruptible && detailed_at.is_some()
            {
                continue;
            }
            let mut identity = Identity::of(&command_line(row.pid), &process.name);
            let parent =
                self.servers.get(&process.parent).filter(|it| it.identity.is_shell_script());
            identity.started_by = parent.map(|it| it.identity.name.clone());
            self.details.add_to(&mut identity, row.pid);
            row.identity = Arc::new(identity);
            if let Some(server) = self.servers.get_mut(&row.pid) {
                (server.identity, server.detailed_at) = (row.identity.clone(), Some(now));
            }
            if BootTime::now() > until {
                return;
            }
        }
    }
}

fn together(first: Activity, second: Activity) -> Activity {
    let both = first.transferred.zip(second.transferred);
    Activity {
        cpu: first.cpu + second.cpu,
        cpu_wait: first.cpu_wait.max(second.cpu_wait),
        transferred: both.map(|(first, second)| [0, 1].map(|it| first[it] + second[it])),
        major_faults: first.major_faults + second.major_faults,
    }
}
