//! The provider that has programs in the kernel: every thread's context switches, who ended each wait,
//! the stacks of long waits and long runs, the passes of loops, requests on sockets, who uses the CPUs and the disks,
//! and fatal signals.
//!
//! The programs keep what a stall needs by themselves, so none of it depends on when the monitor gets a CPU.

mod kernel;
mod loader;
mod loops;
mod records;
mod sockets;
mod stacks;
mod startup;
mod waker_names;

pub use startup::Startup;

use super::interface::Provider;
use super::outlet::Outlet;
use super::remedies::evidence;
use crate::events::{Death, Event, ROUND, Run, Sums, Switch, ThreadEvent, Timing, Wishes};
use kernel::{KERNEL, Kernel, ObserverId, Role};
use parking_lot::Mutex;
use profmon_units::{BootTime, MILLISECOND, Nanos, SECOND};
use profmon_update::{DiskUser, EvidenceKind, TaskId};
use records::{Header, Purpose, Record};
use std::collections::BTreeSet;

/// After this many bytes of records in one round, a long pause could let the ring buffer overflow.
const MANY_BYTES: usize = 128 << 10;
const BUSY_ROUND: Nanos = MILLISECOND.times(100);
const BUSY_FOR: Nanos = SECOND.times(10);

const NO_ROOM: &str = "observe fewer than 4,096 processes with one monitor";
const NO_SOCKETS: &str =
    "A chain of waits ends at a TCP socket, because following it further takes Linux 6.3.";
const NO_REQUESTS: &str = "leave out --no-requests";
const NO_HOOKS: &str = "use Linux 6.3 or later";

pub struct Bpf {
    kernel: &'static Mutex<Kernel>,
    id: ObserverId,
    /// The processes that are observed besides the target.
    reached: BTreeSet<u32>,
    /// The target's workers that have no observer of their own, and have had a request.
    workers: BTreeSet<u32>,
    /// Whether the target has mapped or unmapped code since its memory map was last read.
    has_code_changed: bool,
    /// Until then, the ring buffer is emptied often.
    busy_until: BootTime,
    collected_at: BootTime,
    loops: loops::Loops,
    stacks: stacks::Stacks,
    wakers: waker_names::WakerNames,
    /// None unless requests are timed.
    sockets: Option<sockets::Sockets>,
}

impl Bpf {
    /// None where the system does not allow it.
    pub fn new(times_requests: bool, out: &mut Outlet) -> Option<Self> {
        let mut started = KERNEL.as_ref().map_err(String::as_str).and_then(|kernel| {
            let id = kernel.lock().join();
            let (reached, workers, loops, stacks, wakers) = Default::default();
            let new = Self {
                kernel,
                id,
                reached,
                workers,
                has_code_changed: true,
                busy_until: BootTime::ZERO,
                collected_at: BootTime::ZERO,
                loops,
                stacks,
                wakers,
                sockets: None,
            };
            let has_room =
                kernel.lock().observe(id, out.pid, Role::Target { takes_workers: times_requests });
            has_room.then_some(new).ok_or(NO_ROOM)
        });
        out.events.push(evidence(EvidenceKind::Bpf, started.as_ref().err().copied()));
        let timing = started.as_mut().map_err(|remedy| *remedy).and_then(|new| {
            times_requests.then_some(()).ok_or(NO_REQUESTS)?;
            new.time_requests(out).ok_or(NO_HOOKS)
        });
        out.events.push(evidence(EvidenceKind::Sockets, timing.err()));
        let new = started.ok()?;
        if !new.kernel.lock().programs.has("sk_data_ready__sockets") {
            out.note("bpf", vec![NO_SOCKETS.into()]);
        }
        Some(new)
    }

    fn time_requests(&mut self, out: &mut Outlet) -> Option<()> {
        let mut kernel = self.kernel.lock();
        let sockets = sockets::Sockets::new(kernel.process(out.pid).map(|it| it.counts));
        kernel.time_requests()?;
        self.sockets = Some(sockets);
        Some(())
    }

    fn observes(&self, pid: u32, out: &Outlet) -> bool {
        pid == out.pid || self.reached.contains(&pid) || self.workers.contains(&pid)
    }

    fn add(&mut self, header: Header, record: Record<'_>, out: &mut Outlet) {
        let (task, at, is_target) = (header.task(), header.at(), header.audience == out.pid);
        match record {
            Record::Switch(switch) => self.add_switch(task, at, switch, out),
            Record::Sums(sums) => {
                let [running, runnable, blocked] = sums.map(Nanos);
                out.tell(task, at, ThreadEvent::Summed(Sums { running, runnable, blocked }));
            }
            Record::Pass(pass) => self.loops.add_pass(task, at, pass, out),
            Record::Stack(head, purpose, bytes) => {
                if matches!(purpose, Purpose::Sample(_)) {
                    self.loops.note_state(task, None);
                }
                let is_stranger = !self.observes(task.pid, out);
                self.stacks.add(header, &head, purpose, (bytes, is_stranger), out)
            }
            Record::Run(run) => {
                let (time, cpu) = (BootTime(run.began)..at, run.cpu as u32);
                let name =
                    if task.pid == out.pid { run.thread_name } else { run.process_name }.label();
                out.events.push(Event::Ran(Run {
                    cpu_ns: time.end - time.start,
                    time,
                    cpu,
                    task,
                    name,
                }));
            }
            Record::Exit(exit) => {
                out.tell(task, at, ThreadEvent::Ended);
                if is_target && exit.is_last_thread != 0 {
                    out.events.push(Event::Death(at, Death::Exited(exit.status)));
                }
                if header.master == out.pid && !self.workers.contains(&task.pid) {
                    out.events.push(Event::UntimedWorkerRan(Nanos(exit.ran)));
                } else if exit.is_last_thread != 0 && self.workers.remove(&task.pid) {
                    self.sockets.iter_mut().for_each(|it| it.withdraw(|pid| pid == task.pid, out));
                }
            }
            Record::CodeChanged if is_target => {
                self.has_code_changed = !out.unwinder(out.pid).prepare_for_crash()
            }
            Record::SignalSent(sent) if is_target => {
                let (signal, name) = (sent.number as u8, sent.process_name.label());
                out.events.push(Event::Death(at, Death::Sent { signal, pid: task.pid, name }));
            }
            Record::CodeChanged | Record::SignalSent(_) => {}
            Record::Turn(turn, request) => {
                self.workers.extend((header.master == out.pid).then_some(header.audience));
                self.sockets.iter_mut().for_each(|it| it.add(header, &turn, request, out))
            }
            Record::DiskUse(used) => {
                let (name, bytes) = (used.process_name.label(), used.bytes.into());
                let user = DiskUser { name, pid: task.pid, bytes };
                out.events.push(Event::DiskUsed(at, used.number, user));
            }
        }
    }

    fn add_switch(
        &mut self,
        task: TaskId,
        at: BootTime,
        record: records::Switch,
        out: &mut Outlet,
    ) {
        if record.woken_at != 0 {
            if let Some(waker) = record.waker.task().filter(|waker| waker.pid != task.pid) {
                self.wakers.name(waker.pid, at, out);
            }
            let woken = Switch::Woken(record.waker.task());
            out.tell(task, BootTime(record.woken_at), ThreadEvent::Switched(woken));
        }
        let switch = match record.state {
            records::RUNNING => Switch::In(record.cpu),
            records::PREEMPTED => Switch::Preempted(record.cpu),
            records::BLOCKED => Switch::Blocked,
            records::STOPPED => Switch::Stopped,
            _ => Switch::RecordingEnds,
        };
        let may_run = matches!(switch, Switch::In(_) | Switch::RecordingEnds);
        self.loops.note_state(task, (!may_run).then_some(at));
        out.tell(task, at, ThreadEvent::Switched(switch));
    }
}

impl Provider for Bpf {
    fn collect(&mut self, out: &mut Outlet) {
        let now = BootTime::now();
        self.collected_at = now;
        let (inbox, process, follows_switches) = {
            let mut kernel = self.kernel.lock();
            self.loops.find_open_passes(&kernel);
            (kernel.take(self.id), kernel.process(out.pid), kernel.follows_switches())
        };
        out.meter.taken_from_target = process.map(|it| Nanos(it.spent));
        if !follows_switches {
            out.meter.shed("context switches");
        } else if process.is_some_and(|it| now.0 < it.sheds_until) {
            out.meter.shed("brief waits");
        }
        if inbox.records().map(<[u8]>::len).sum::<usize>() > MANY_BYTES {
            self.busy_until = now + BUSY_FOR;
        }
        let records: Vec<_> = inbox.records().filter_map(Record::parse).collect();
        let wakers =
            records.iter().filter(|it| matches!(it.1, Record::Stack(_, Purpose::Waker(_), _)));
        let wakers = wakers.filter(|it| it.0.audience == out.pid);
        let wakers: BTreeSet<u32> = wakers.map(|(header, _)| header.task().pid).collect();
        let sleeps = records.iter().filter(|(_, record)| {
            matches!(record, Record::Switch(switch) if switch.state == records::BLOCKED)
        });
        self.loops.look_ahead(sleeps.map(|(header, _)| (header.task(), header.at())));
        for (header, record) in records {
            // A child is not worth its unwind tables unless it has requests, or has ended a wait of the target.
            let is_wanted =
                self.observes(header.audience, out) || wakers.contains(&header.audience);
            if is_wanted || !matches!(record, Record::Stack(..)) {
                self.add(header, record, out);
            }
        }
        if let Some(sockets) = &mut self.sockets {
            sockets.end_round(process.map(|it| it.counts), inbox.has_overflowed, out);
        }
        out.events.extend((inbox.lost_stacks > 0).then_some(Event::Lost(inbox.lost_stacks)));
        out.events.extend(inbox.has_lost_switches.then_some(Event::SwitchesLost));
        if let Some((count, since)) = inbox.lost {
            out.events.extend([Event::Lost(count), Event::SwitchesLost]);
            self.loops.add_loss(&(since..now), out);
        }
        self.loops.tell_open_passes(now, out);
        self.has_code_changed = self.has_code_changed && !out.unwinder(out.pid).prepare_for_crash();
    }

    fn obey(&mut self, wishes: &mut Wishes, out: &mut Outlet) {
        let (mut kernel, wanted) = (self.kernel.lock(), wishes.processes.iter().copied().collect());
        for pid in self.reached.difference(&wanted) {
            kernel.ignore(self.id, *pid);
        }
        let released = self.reached.difference(&wanted).filter(|pid| !self.workers.contains(pid));
        let released: Vec<u32> = released.copied().collect();
        // A worker's own observer takes over its open requests.
        let taken_over: Vec<u32> =
            self.workers.iter().copied().filter(|it| kernel.is_target(*it)).collect();
        self.workers.retain(|pid| !taken_over.contains(pid));
        for pid in released.into_iter().chain(taken_over) {
            self.sockets.iter_mut().for_each(|it| it.withdraw(|other| other == pid, out));
        }
        for pid in wanted.difference(&self.reached) {
            kernel.observe(self.id, *pid, Role::Reached);
        }
        self.reached = wanted;
        kernel.wish_for_switches(self.id, !wishes.spares_switches);
        self.loops.obey(wishes, &mut kernel, out);
        drop(kernel);
        self.stacks.obey(wishes, self.collected_at, out);
        for (task, wish) in &mut wishes.threads {
            wish.switches &= !self.observes(task.pid, out);
        }
        wishes.contended.clear();
        // The programs copy only native stacks. A runtime's frames have to be read while a wait lasts.
        let unwinder = out.unwinder(out.pid);
        if unwinder.reads_frames_apart() {
            wishes.pause = wishes.pause.min(5 * ROUND);
        } else if unwinder.runtime_state().is_some() {
            wishes.pause = wishes.pause.min(BUSY_ROUND);
        } else if wishes.threads.values().all(|it| matches!(it.timing, None | Some(Timing::Scout)))
        {
            wishes.pause = wishes.unhurried_pause;
        }
        if BootTime::now() < self.busy_until {
            wishes.pause = wishes.pause.min(BUSY_ROUND);
        }
    }
}

impl Drop for Bpf {
    fn drop(&mut self) {
        let mut kernel = self.kernel.lock();
        self.loops.obey(&mut Wishes::default(), &mut kernel, &mut Outlet::default());
        kernel.leave(self.id);
    }
}
