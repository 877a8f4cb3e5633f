//! The provider that uses perf events: stack samples, context switches, and traps that time passes.

mod function;
mod pages;
mod ring;
mod sampler;
mod scout;
mod switches;
mod timers;
mod traps;

use super::interface::Provider;
use super::outlet::Outlet;
use super::remedies::{System, evidence};
use super::wait_sites::LoopWait;
use crate::events::{Event, ROUND, Sampling, ThreadWishes, Timing, Wishes};
use parking_lot::Mutex;
use perf_event::events::Software;
use profmon_units::{BootTime, MILLISECOND, Nanos, SECOND, counted};
use profmon_update::label::Label;
use profmon_update::{EvidenceKind, TaskId};
use sampler::Sampler;
use scout::Scout;
use std::collections::BTreeMap;
use std::sync::Arc;
use switches::{CpuSwitches, ThreadSwitches};
use timers::{Timer, Timers};

const MOST_CPUS: usize = 8;
/// Recording a CPU costs every thread on it a little, so it ends this long after the last need.
const RECORD_CPU_FOR: Nanos = SECOND.times(2);
/// A sampler that is not needed for this long goes back to the quota.
const KEEP_SAMPLER_FOR: Nanos = SECOND.times(5);
const RETRY_AFTER: Nanos = MILLISECOND.times(200);

/// Fails at once if the function cannot be timed in this process.
pub fn check_function(function: &str, pid: u32) -> anyhow::Result<()> {
    Timer::of_function(TaskId { pid, tid: pid }, function::address_of(function, pid)?).map(drop)
}

#[derive(Default)]
struct Thread {
    switches: Option<ThreadSwitches>,
    sampler: Option<Sampler>,
    scout: Option<Scout>,
    /// The wish that its timer or its scout was opened for.
    timing: Option<Timing>,
    urgent_at: BootTime,
    /// When something that it needs last found no room.
    refused_at: Option<BootTime>,
}

#[derive(Default)]
pub struct Perf {
    is_allowed: bool,
    sees_kernel: bool,
    threads: BTreeMap<TaskId, Thread>,
    /// With the threads that it spares, and how many others found no room.
    process: Option<(Sampler, Vec<TaskId>, usize)>,
    cpus: BTreeMap<u32, CpuSwitches>,
    timers: Arc<Mutex<Timers>>,
    pages: pages::Pages,
    wrappers: Option<Vec<(LoopWait, u64)>>,
    function: Option<String>,
    address: Option<u64>,
    /// How often the search for the function has failed, and when the next one is due.
    searches: (u32, BootTime),
}

impl Perf {
    pub fn new(function: Option<String>, out: &mut Outlet) -> Self {
        let (tid, system) = (out.living_thread().tid, System::read());
        let refusal = |with_kernel: bool| {
            ring::builder(Software::DUMMY, tid, None).exclude_kernel(!with_kernel).build().err()
        };
        let (user, kernel) = (refusal(false), refusal(true));
        out.events
            .push(evidence(EvidenceKind::Perf, user.as_ref().map(|it| system.for_perf(it, 2))));
        out.events.push(evidence(
            EvidenceKind::KernelPerf,
            kernel.as_ref().map(|it| system.for_perf(it, 0)),
        ));
        Self {
            is_allowed: user.is_none(),
            sees_kernel: kernel.is_none(),
            function,
            ..Self::default()
        }
    }

    fn follow(&mut self, task: TaskId, wish: &ThreadWishes, now: BootTime, out: &mut Outlet) {
        let thread = self.threads.entry(task).or_default();
        thread.urgent_at = if wish.is_urgent { now } else { thread.urgent_at };
        if thread
            .refused_at
            .is_none_or(|at| now - at > if wish.is_urgent { MILLISECOND } else { RETRY_AFTER })
        {
            let wants_samples = wish.sampling.needs_events();
            if wish.switches && thread.switches.is_none() {
                thread.switches = ThreadSwitches::open(task, wish.is_urgent);
            }
            if wants_samples && thread.sampler.is_none() {
                thread.sampler = Sampler::of_thread(task, self.sees_kernel, wish.is_urgent);
            }
            let lacks = wish.switches && thread.switches.is_none()
                || wants_samples && thread.sampler.is_none();
            thread.refused_at = (lacks && profmon_proc::task::name(task).is_some()).then_some(now);
        }
        thread.switches.iter_mut().for_each(|it| it.set_enabled(task, wish.switches, out));
        thread.sampler.iter_mut().for_each(|it| it.obey(wish.sampling, now, out));
        // Even an event that is switched off makes each context switch of its thread dearer.
        thread.switches.take_if(|_| !wish.switches);
        let keep_for = if wish.sampling.is_rare() { Nanos::ZERO } else { KEEP_SAMPLER_FOR };
        if let Some(mut unused) = thread.sampler.take_if(|it| now - it.last_used > keep_for) {
            unused.collect(&mut self.pages, out);
        }
        if wish.is_urgent && thread.refused_at == Some(now) {
            self.make_room(now, out);
        }
    }

    /// Closes the events of the thread that was overdue longest ago.
    fn make_room(&mut self, now: BootTime, out: &mut Outlet) {
        let spare = self.threads.iter_mut().filter(|(_, it)| {
            (it.switches.is_some() || it.sampler.is_some()) && now - it.urgent_at > SECOND / 2
        });
        if let Some((task, thread)) =
            spare.min_by_key(|(_, it)| (it.sampler.is_none(), it.urgent_at))
        {
            thread.close(*task, &mut self.pages, out);
            thread.refused_at = Some(now);
        }
    }

    fn time(&mut self, task: TaskId, timing: Option<&Timing>, out: &mut Outlet) {
        let is_known = timing != Some(&Timing::Calls) || self.find_function(out);
        let thread = self.threads.entry(task).or_default();
        if !is_known || thread.timing.as_ref() == timing {
            return;
        }
        // The breakpoints of the old traps have to be free before new ones can be set.
        (thread.timing, thread.scout) = (timing.cloned(), None);
        let old = self.timers.lock().by_thread.remove(&task);
        drop(old);
        let timer = match (timing, self.address) {
            (Some(Timing::Passes(site)), _) => Timer::of_loop(task, site),
            (Some(Timing::Calls), Some(address)) => {
                let timer = Timer::of_function(task, address);
                // A thread that has ended meanwhile is no failure.
                let error =
                    timer.as_ref().err().filter(|_| profmon_proc::task::name(task).is_some());
                out.events.extend(
                    error.map(|error| Event::Failure(format!("{error:#}.").as_str().into())),
                );
                timer.ok()
            }
            (Some(Timing::Scout), _) => {
                let wrappers = self.wrappers.get_or_insert_with(|| scout::find_wrappers(out));
                thread.scout = Some(Scout::send(task, wrappers, out));
                None
            }
            _ => None,
        };
        if let Some(timer) = timer {
            self.timers.lock().by_thread.insert(task, timer);
            self.collect_passes(out);
        }
    }

    /// A program that has just started may still load the function's library.
    fn find_function(&mut self, out: &mut Outlet) -> bool {
        let is_due = self.address.is_none() && BootTime::now() >= self.searches.1;
        match self
            .function
            .as_ref()
            .filter(|_| is_due)
            .map(|name| function::address_of(name, out.pid))
        {
            Some(Ok(address)) => self.address = Some(address),
            Some(Err(error)) => {
                let failures = self.searches.0 + 1;
                self.searches =
                    (failures, BootTime::now() + 100 * MILLISECOND * 4_u64.pow(failures.min(5)));
                out.events.extend(
                    (failures == 2).then(|| Event::Failure(format!("{error:#}.").as_str().into())),
                );
            }
            None => {}
        }
        self.address.is_some()
    }

    fn collect_passes(&self, out: &mut Outlet) {
        let mut timers = self.timers.lock();
        timers.poll();
        out.events.append(&mut timers.events);
        if timers.disarmed_at.is_some() && Arc::weak_count(&self.timers) == 0 {
            let shared = Arc::downgrade(&self.timers);
            // Without that thread, the traps are still armed in each round.
            let _ = std::thread::Builder::new()
                .name("traps".into())
                .spawn(move || timers::stand_in(&shared));
        }
    }

    fn sample_process(&mut self, wishes: &Wishes, now: BootTime, out: &mut Outlet) {
        let wish = wishes.process_sampling.as_ref().filter(|it| it.0.needs_events());
        self.process.take_if(|(_, spared, _)| wish.is_none_or(|it| it.1 != *spared));
        if let Some((sampling, spared)) = wish {
            let (sampler, ..) = self.process.get_or_insert_with(|| {
                let (sampler, left_out) = Sampler::of_process(out.pid, spared, self.sees_kernel);
                (sampler, spared.clone(), left_out)
            });
            sampler.obey(*sampling, now, out);
        }
    }

    fn samplers(&mut self) -> impl Iterator<Item = &mut Sampler> {
        self.threads
            .values_mut()
            .filter_map(|it| it.sampler.as_mut())
            .chain(self.process.as_mut().map(|it| &mut it.0))
    }
}

impl Thread {
    fn close(&mut self, task: TaskId, pages: &mut pages::Pages, out: &mut Outlet) {
        self.switches.take().into_iter().for_each(|mut it| it.set_enabled(task, false, out));
        if let Some(mut sampler) = self.sampler.take() {
            sampler.obey(Sampling::default(), BootTime::now(), out);
            sampler.collect(pages, out);
        }
    }
}

impl Provider for Perf {
    fn collect(&mut self, out: &mut Outlet) {
        self.collect_passes(out);
        for (task, thread) in &mut self.threads {
            thread.switches.iter_mut().for_each(|it| it.collect(*task, out));
            thread.scout.iter_mut().for_each(|it| it.collect(*task, out));
        }
        let mut pages = std::mem::take(&mut self.pages);
        self.samplers().for_each(|sampler| sampler.collect(&mut pages, out));
        pages.check(BootTime::now(), out);
        self.pages = pages;
        self.cpus.iter_mut().for_each(|(cpu, switches)| switches.collect(*cpu, out));
    }

    fn obey(&mut self, wishes: &mut Wishes, out: &mut Outlet) {
        if !self.is_allowed {
            return;
        }
        let now = BootTime::now();
        for (task, wish) in &wishes.threads {
            self.follow(*task, wish, now, out);
            self.time(*task, wish.timing.as_ref(), out);
        }
        for task in self
            .threads
            .keys()
            .filter(|task| !wishes.threads.contains_key(task))
            .copied()
            .collect::<Vec<_>>()
        {
            self.time(task, None, out);
            self.threads
                .remove(&task)
                .into_iter()
                .for_each(|mut it| it.close(task, &mut self.pages, out));
        }
        let holds = |(task, it): (&TaskId, &Thread)| Some((*task, it.sampler.as_ref()?.holds()?));
        out.sampler_holds = self.threads.iter().filter_map(holds).collect();
        self.sample_process(wishes, now, out);
        wishes.contended.retain(|contention| {
            let has_room = self.sees_kernel
                && self.cpus.len() < MOST_CPUS
                && !self.cpus.contains_key(&contention.cpu);
            self.cpus.extend(
                has_room
                    .then(|| Some((contention.cpu, CpuSwitches::open(contention.cpu)?)))
                    .flatten(),
            );
            self.cpus.get_mut(&contention.cpu).map(|it| it.needed_at = now).is_none()
        });
        self.cpus.retain(|_, it| now - it.needed_at < RECORD_CPU_FOR);
        // A loop's own rounds are frequent enough, and more of them would come out of its CPU time.
        if wishes.pause > 2 * ROUND || self.samplers().any(|sampler| sampler.is_flooded(now)) {
            let patience = self.samplers().map(|sampler| sampler.patience(now, out)).min();
            wishes.pause = wishes.pause.min(patience.unwrap_or(Nanos::MAX).max(ROUND));
        }
        self.timers.lock().pause = wishes.pause;
        let refused = self.threads.values().filter(|it| it.refused_at.is_some()).count();
        let refused = refused + self.process.as_ref().map_or(0, |it| it.2);
        let note = |count: usize| {
            let threads = counted(count as u64, "thread");
            Label::from(&*format!(
                "{threads} without stack samples, because too many are busy, or `ulimit -l` or `ulimit -n` is low."
            ))
        };
        out.note("samples", (refused > 0).then(|| note(refused)).into_iter().collect());
    }
}
