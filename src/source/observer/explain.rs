//! Puts together what the observer has gathered about one thread during one stretch of time.

use super::perf::Kind;
use super::process::Look;
use super::sampler::{MAJOR_FAULTS_PER_SAMPLE, Sampler};
use super::task::TaskId;
use super::thread::Thread;
use super::timeline::{Span, overlap, scheduler_tick};
use super::wait::Blocker;
use crate::stacks::Unwound as Stack;
use crate::units::{BootTime, MILLISECOND, Nanos};
use crate::update::{Activity, Observation, Party, Role, Sighting, StackId, Wait};
use foldhash::HashMap;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

pub const LONGEST_CHAIN: usize = 6;
const MOST_PHASES: usize = 256;
const MOST_RUNNING_STACKS: usize = 64;
const MOST_WAITS: usize = 16;
const MOST_SUSPECTS: usize = 3;
/// The stack of a context switch is taken at most this long before the switch's own record.
const SWITCH_STACK_LEAD: Nanos = Nanos(200_000);
/// A wait that is shorter than this is seen only by chance.
const BRIEF_WAIT: Nanos = MILLISECOND.times(3);

pub struct Explainer<'a> {
    pub threads: &'a BTreeMap<TaskId, Thread>,
    /// When all threads of the target were being followed, so that no waker can have been missed.
    pub all_followed: &'a [Range<BootTime>],
    /// The ids in the results are indexes into this.
    pub stacks: Vec<Arc<Stack>>,
}

/// Blocked time that belongs to one wait, or to waits that are alike.
struct Blocked<'a> {
    look: Option<&'a Look>,
    stack: Option<&'a Arc<Stack>>,
    duration: Nanos,
    longest: Range<BootTime>,
}

impl<'a> Explainer<'a> {
    pub fn observe(
        &mut self,
        thread: &'a Thread,
        time: &Range<BootTime>,
        spans: &[Span],
    ) -> Observation {
        let estimated: Nanos = spans.iter().filter(|span| !span.is_exact).map(Span::duration).sum();
        Observation {
            phases: phases(spans),
            is_exact: estimated <= (time.end - time.start) / 20,
            sightings: self.sightings(thread, time, spans, &mut vec![thread.id]),
            page_faults: thread.timeline.page_faults(time, |stat| stat.minor_faults),
            major_faults: major_faults(thread, time),
            stolen_ns: thread.timeline.stolen(time, scheduler_tick()),
            ..Observation::default()
        }
    }

    /// A thread that is blocked now.
    pub fn waiting_party(&mut self, thread: &Thread) -> Party {
        let look = thread.present_wait();
        Party {
            role: Role::Holder,
            name: thread.name.clone(),
            pid: thread.id.pid,
            tid: Some(thread.id.tid),
            activity: Activity::Blocked,
            stack: self.id_of(look.and_then(|look| look.stack.as_ref())),
            wait: look.map(|look| self.wait_of(look)),
        }
    }

    fn id_of(&mut self, stack: Option<&Arc<Stack>>) -> Option<StackId> {
        self.stacks.push(stack.filter(|stack| !stack.frames.is_empty())?.clone());
        Some(self.stacks.len() as StackId - 1)
    }

    fn wait_of(&mut self, look: &Look) -> Wait {
        Wait { variable: self.id_of(look.variable.as_ref()), ..look.diagnosis.wait.clone() }
    }

    /// `visited` holds the threads that wait for this one, and this one.
    fn sightings(
        &mut self,
        thread: &'a Thread,
        time: &Range<BootTime>,
        spans: &[Span],
        visited: &mut Vec<TaskId>,
    ) -> Vec<Sighting> {
        let mut sightings = Vec::new();
        for ((stack, is_in_kernel), duration_ns) in running(thread, time, spans) {
            let stack = self.id_of(stack.as_ref());
            sightings.push(Sighting {
                activity: Activity::Running,
                duration_ns,
                stack,
                is_in_kernel,
                ..Sighting::default()
            });
        }
        for (rank, blocked) in blocked(thread, spans).into_iter().take(MOST_WAITS).enumerate() {
            let mut sighting = Sighting {
                activity: Activity::Blocked,
                duration_ns: blocked.duration,
                stack: self.id_of(blocked.stack),
                wait: blocked.look.map(|look| self.wait_of(look)),
                ..Sighting::default()
            };
            // Further down a chain only the longest wait matters.
            if let Some(look) = blocked.look.filter(|_| rank == 0 || visited.len() == 1) {
                self.add_parties(&mut sighting, thread, look, &blocked.longest, visited);
            }
            sightings.push(sighting);
        }
        for activity in [
            Activity::Running,
            Activity::Blocked,
            Activity::Runnable,
            Activity::Stopped,
            Activity::Unknown,
        ] {
            let total: Nanos =
                spans.iter().filter(|span| span.activity == activity).map(Span::duration).sum();
            let seen = sightings
                .iter()
                .filter(|it| it.activity == activity)
                .map(|it| it.duration_ns)
                .sum();
            sightings.push(Sighting { activity, duration_ns: total - seen, ..Sighting::default() });
        }
        sightings.retain(|sighting| sighting.duration_ns > Nanos::ZERO);
        sightings.sort_by_key(|sighting| Reverse(sighting.duration_ns));
        sightings
    }

    fn add_parties(
        &mut self,
        sighting: &mut Sighting,
        waiter: &Thread,
        look: &Look,
        time: &Range<BootTime>,
        visited: &mut Vec<TaskId>,
    ) {
        match look.diagnosis.blocker {
            Some(Blocker::Thread(role, task)) => {
                sighting.chain = self.chain(role, task, time, visited)
            }
            Some(Blocker::Process(role, pid)) => {
                let name = crate::proc::task::name(TaskId { pid, tid: pid })
                    .unwrap_or_else(|| "(ended)".into());
                sighting.chain = vec![Party { role, name, pid, ..Party::default() }];
            }
            Some(Blocker::AnyThread) => {
                let is_over =
                    waiter.present_wait().is_none_or(|now| now.first_seen != look.first_seen);
                let suspects = self.suspects(waiter, look, time, is_over);
                let saw_all = self
                    .all_followed
                    .iter()
                    .any(|it| it.start <= look.last_seen && look.last_seen <= it.end);
                if let ([waker], true) = (&suspects[..], is_over && saw_all) {
                    sighting.chain = self.chain(Role::Waker, *waker, time, visited);
                } else if suspects.len() <= MOST_SUSPECTS && visited.len() == 1 {
                    let firsts = suspects.into_iter().filter_map(|it| {
                        self.chain(Role::Suspect, it, time, visited).into_iter().next()
                    });
                    sighting.suspects = firsts.collect();
                }
            }
            None => {}
        }
    }

    /// The threads that can have ended the wait, or can still end it.
    fn suspects(
        &self,
        waiter: &Thread,
        look: &Look,
        time: &Range<BootTime>,
        is_over: bool,
    ) -> Vec<TaskId> {
        // A reading's time is taken just after its state.
        let end = look.last_seen - MILLISECOND / 10..waiter.timeline.woken_by(look.last_seen);
        let waited_too = |other: &Thread| {
            let mut looks = other.looks.iter().filter(|it| {
                it.first_seen <= time.end && it.last_seen >= time.start.midpoint(time.end)
            });
            looks.any(|it| it.diagnosis.futex == look.diagnosis.futex)
        };
        let ran = |other: &Thread| {
            let spans = other.timeline.spans(&end);
            if spans.iter().all(|span| span.is_exact) {
                return spans.iter().any(|span| span.activity == Activity::Running);
            }
            // An estimate does not say when between two readings a thread ran.
            let wider = end.start - 2 * MILLISECOND..other.timeline.woken_by(end.end);
            other.timeline.spans(&wider).iter().any(|span| span.activity != Activity::Blocked)
        };
        let others =
            self.threads.values().filter(|it| it.id.pid == waiter.id.pid && it.id != waiter.id);
        let others = others.filter(|it| it.last_close >= time.start && !waited_too(it));
        others.filter(|it| !is_over || ran(it)).map(|it| it.id).collect()
    }

    /// What `task` mostly did during `time`, followed by whom it waited for.
    fn chain(
        &mut self,
        role: Role,
        task: TaskId,
        time: &Range<BootTime>,
        visited: &mut Vec<TaskId>,
    ) -> Vec<Party> {
        let thread = self.threads.get(&task);
        let name = thread
            .map(|it| it.name.clone())
            .or_else(|| crate::proc::task::name(task))
            .unwrap_or_else(|| "(ended)".into());
        let mut party =
            Party { role, name, pid: task.pid, tid: Some(task.tid), ..Party::default() };
        let Some(thread) =
            thread.filter(|_| !visited.contains(&task) && visited.len() < LONGEST_CHAIN)
        else {
            return vec![party];
        };
        visited.push(task);
        let sightings = self.sightings(thread, time, &thread.timeline.spans(time), visited);
        visited.pop();
        let total = |activity| {
            sightings
                .iter()
                .filter(|it| it.activity == activity)
                .map(|it| it.duration_ns)
                .sum::<Nanos>()
        };
        let known = [Activity::Runnable, Activity::Stopped, Activity::Running, Activity::Blocked];
        party.activity = known
            .into_iter()
            .filter(|it| total(*it) > Nanos::ZERO)
            .max_by_key(|it| total(*it))
            .unwrap_or_default();
        // A thread that lacks a CPU is still in the code that it ran in between.
        let shown =
            if party.activity == Activity::Runnable { Activity::Running } else { party.activity };
        let main = sightings
            .into_iter()
            .find(|it| it.activity == shown && (it.stack.is_some() || it.wait.is_some()));
        let Sighting { stack, wait, chain, .. } = main.unwrap_or_default();
        [Party { stack, wait, ..party }].into_iter().chain(chain).collect()
    }
}

/// Where there are too many, each takes in the following spans until it is long enough to be drawn.
fn phases(spans: &[Span]) -> Vec<(Activity, Nanos)> {
    let total: Nanos = spans.iter().map(Span::duration).sum();
    let shortest = if spans.len() > MOST_PHASES { total / MOST_PHASES as u64 } else { Nanos::ZERO };
    let (mut phases, mut pending) =
        (Vec::<(Activity, Nanos)>::new(), BTreeMap::<Activity, Nanos>::new());
    for (index, span) in spans.iter().enumerate() {
        *pending.entry(span.activity).or_default() += span.duration();
        let duration: Nanos = pending.values().copied().sum();
        if duration >= shortest || index + 1 == spans.len() {
            let main = std::mem::take(&mut pending)
                .into_iter()
                .max_by_key(|(_, it)| *it)
                .unwrap_or_default()
                .0;
            match phases.last_mut() {
                Some((activity, sum)) if *activity == main => *sum += duration,
                _ => phases.push((main, duration)),
            }
        }
    }
    phases
}

/// The thread's own count may not have been read near the edges of the time, but samples have times.
fn major_faults(thread: &Thread, time: &Range<BootTime>) -> u64 {
    let samples = thread.sampler.iter().flat_map(|it| it.samples_in(time, Kind::MajorFaults));
    let sampled = (samples.count() as u64).saturating_sub(1) * MAJOR_FAULTS_PER_SAMPLE;
    thread.timeline.page_faults(time, |stat| stat.major_faults).max(sampled)
}

/// A stack, and whether the thread was in the kernel.
type RunningIn = (Option<Arc<Stack>>, bool);

/// The stacks of page faults, if there were enough of them to explain this much time in the kernel.
fn faulting_stacks(
    sampler: &Sampler,
    time: &Range<BootTime>,
    in_kernel: Nanos,
) -> Vec<Option<Arc<Stack>>> {
    let of_kind = |kind| -> Vec<_> {
        sampler.samples_in(time, kind).map(|it| Some(it.stack.clone())).collect()
    };
    let mut lists = [Kind::MajorFaults, Kind::PageFaults].into_iter().map(of_kind);
    lists.find(|it| it.len() as u64 * 6 * MILLISECOND >= in_kernel).unwrap_or_else(|| vec![None])
}

/// Running time by stack. Time that was not sampled is left out.
fn running(thread: &Thread, time: &Range<BootTime>, spans: &[Span]) -> Vec<(RunningIn, Nanos)> {
    let Some(sampler) = &thread.sampler else { return Vec::new() };
    let running: Vec<&Span> =
        spans.iter().filter(|span| span.activity == Activity::Running).collect();
    let (mut samples, mut sampled, mut longest_period) = (Vec::new(), Nanos::ZERO, Nanos::ZERO);
    for (stretch, period) in sampler.periods_in(time) {
        sampled += running.iter().map(|span| overlap(&span.time, &stretch)).sum();
        samples.extend(sampler.samples_in(&stretch, Kind::CpuClock).map(|sample| (sample, period)));
        longest_period = longest_period.max(period);
    }
    let covered: Nanos = samples.iter().map(|(_, period)| *period).sum();
    // Without privilege, the clock takes no samples while the thread is in the kernel.
    let in_kernel = Some(sampled - covered)
        .filter(|&it| !sampler.sees_kernel && it > (longest_period * 2).max(sampled / 4));
    let scale = (sampled - in_kernel.unwrap_or_default()).share_of(covered).min(2.0);
    let mut totals: HashMap<RunningIn, Nanos> = HashMap::default();
    for (sample, period) in samples {
        *totals.entry((Some(sample.stack.clone()), sample.is_in_kernel)).or_default() +=
            Nanos((period.as_f64() * scale) as u64);
    }
    if let Some(in_kernel) = in_kernel {
        let stacks = faulting_stacks(sampler, time, in_kernel);
        let share = in_kernel / stacks.len() as u64;
        for stack in stacks {
            *totals.entry((stack, true)).or_default() += share;
        }
    }
    loop {
        let mut sorted: Vec<_> = totals.drain().collect();
        sorted.sort_by_key(|(_, duration)| Reverse(*duration));
        if sorted.len() <= MOST_RUNNING_STACKS {
            return sorted;
        }
        // The time of the rarer stacks goes to their callers.
        for (rank, ((stack, is_in_kernel), duration)) in sorted.into_iter().enumerate() {
            let caller = |it: Arc<Stack>| {
                Some(Arc::new(Stack { frames: it.frames.get(1..)?.to_vec(), is_cut: it.is_cut }))
            };
            let stack = if rank < MOST_RUNNING_STACKS / 2 { stack } else { stack.and_then(caller) };
            *totals.entry((stack, is_in_kernel)).or_default() += duration;
        }
    }
}

/// Blocked time by wait, the longest first. Time in waits that were not seen is left out.
fn blocked<'a>(thread: &'a Thread, spans: &[Span]) -> Vec<Blocked<'a>> {
    let mut found: Vec<Blocked<'a>> = Vec::new();
    let mut add = |look: Option<&'a Look>, stack: Option<&'a Arc<Stack>>, time: Range<BootTime>| {
        let duration = time.end - time.start;
        let is_alike = |it: &&mut Blocked<'a>| {
            it.stack == stack
                && it.look.zip(look).is_none_or(|(one, other)| one.diagnosis == other.diagnosis)
        };
        match found.iter_mut().find(is_alike) {
            Some(alike) => {
                alike.duration += duration;
                if duration > alike.longest.end - alike.longest.start && look.is_some()
                    || alike.look.is_none()
                {
                    (alike.look, alike.longest) = (look, time);
                }
            }
            None => found.push(Blocked { look, stack, duration, longest: time }),
        }
    };
    let (mut brief_looks, mut unseen) = (Vec::new(), Vec::new());
    for span in spans.iter().filter(|span| span.activity == Activity::Blocked) {
        let first = thread.looks.partition_point(|look| look.last_seen < span.time.start);
        let looks: Vec<&Look> = thread
            .looks
            .range(first..)
            .take_while(|look| look.first_seen <= span.time.end)
            .collect();
        let mut start = span.time.start;
        for (index, look) in looks.iter().enumerate() {
            let end = looks
                .get(index + 1)
                .map_or(span.time.end, |next| look.last_seen.midpoint(next.first_seen));
            add(Some(look), look.stack.as_ref(), std::mem::replace(&mut start, end)..end);
            brief_looks.extend(
                (span.duration() < BRIEF_WAIT || look.first_seen == look.last_seen)
                    .then_some(*look),
            );
        }
        if looks.is_empty() {
            unseen.push(span);
        }
    }
    for span in unseen {
        let before = span.time.start - SWITCH_STACK_LEAD..span.time.start + Nanos(1);
        let switch = thread
            .sampler
            .as_ref()
            .and_then(|it| it.samples_in(&before, Kind::SwitchStacks).last());
        // In a burst of brief waits, those that polling happens to hit stand for their neighbours.
        let distance = |look: &&&Look| {
            (look.first_seen - span.time.end).max(span.time.start - look.first_seen)
        };
        let neighbour = brief_looks
            .iter()
            .min_by_key(distance)
            .filter(|it| span.duration() < BRIEF_WAIT && distance(it) < 3 * BRIEF_WAIT);
        match (switch, neighbour) {
            (Some(sample), look)
                if look.is_none_or(|it| it.stack.as_ref() != Some(&sample.stack)) =>
            {
                add(None, Some(&sample.stack), span.time.clone());
            }
            (_, Some(look)) => add(Some(look), look.stack.as_ref(), span.time.clone()),
            _ => {}
        }
    }
    found.sort_by_key(|blocked| Reverse(blocked.duration));
    found
}
