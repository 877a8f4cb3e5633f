//! Properties of explanations, on the events of a simulated machine.

use super::explain::{Explainer, LONGEST_CHAIN};
use super::spans::spans;
use crate::events::{
    Blocked, Blocker, Event, Reading, Sample, SampleKind, Schedstat, Stat, State, Switch,
    ThreadEvent,
};
use crate::history::History;
use profmon_units::{BootTime, MILLISECOND, Nanos};
use profmon_update::{
    Activity, Address, Observation, Portion, Role, Stack, TaskId, Wait, WaitKind,
};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use std::ops::Range;

const THREADS: u32 = 9;
/// The stall of thread 0 that is explained, in milliseconds. Every thread lives for longer.
const STALL: Range<u64> = 20..120;

/// What a thread does, for how many milliseconds, and which thread holds the lock if it is blocked.
type Phase = (Activity, u64, u32);

fn task(tid: u32) -> TaskId {
    TaskId { pid: 1, tid }
}

fn at(milliseconds: u64) -> BootTime {
    BootTime::ZERO + MILLISECOND * milliseconds
}

fn stack(offset: u32) -> Stack {
    Stack { addresses: [Address { module: 1, offset: offset.into() }].into(), is_cut: false }
}

fn machine() -> impl Strategy<Value = Vec<Vec<Phase>>> {
    let activities = vec![Activity::Running, Activity::Blocked, Activity::Runnable];
    let length = prop_oneof![1..4_u64, 1..150_u64];
    vec(vec((proptest::sample::select(activities), length, 0..THREADS), 1..12), THREADS as usize)
}

/// For each millisecond. A thread runs between any two other phases, and after its last one.
fn timeline(phases: &[Phase]) -> Vec<(Activity, u32)> {
    let each = phases.iter().flat_map(|&(activity, length, holder)| {
        std::iter::repeat_n((activity, holder), length as usize).chain([(Activity::Running, 0)])
    });
    each.chain(std::iter::repeat((Activity::Running, 0))).take(STALL.end as usize + 20).collect()
}

/// All that perfect providers would tell about one thread.
fn events(phases: &[Phase]) -> Vec<(BootTime, ThreadEvent)> {
    let (mut all, mut totals, mut before) =
        (Vec::new(), Schedstat { slices: 1, ..Schedstat::default() }, Activity::Unknown);
    let mut waited = Nanos::ZERO;
    for ((activity, holder), millisecond) in timeline(phases).into_iter().zip(0..) {
        let (start, middle) = (at(millisecond), at(millisecond) + MILLISECOND / 2);
        let is_new = std::mem::replace(&mut before, activity) != activity;
        if is_new && activity == Activity::Running {
            totals.slices += 1;
            totals.delay += std::mem::take(&mut waited);
        }
        let (switch, state) = match activity {
            Activity::Running => (Switch::In(0), State::Ready),
            Activity::Runnable => (Switch::Preempted(0), State::Ready),
            _ => (Switch::Blocked, State::Sleeping),
        };
        all.extend(is_new.then_some((start, ThreadEvent::Switched(switch))));
        let stat = Some(Stat { state, threads: THREADS, ..Stat::default() });
        all.push((middle, ThreadEvent::Read(Reading { totals, stat, progress: None })));
        match activity {
            Activity::Running => {
                totals.run += MILLISECOND;
                let (kind, stack) = (SampleKind::Clock, stack(holder));
                let sample = Sample {
                    kind,
                    is_in_kernel: false,
                    sees_kernel: true,
                    stands_for: MILLISECOND,
                    stack,
                };
                all.push((middle, ThreadEvent::Sampled(sample)));
            }
            Activity::Runnable => waited += MILLISECOND,
            _ if is_new => {
                let blocked = Blocked {
                    slices: totals.slices,
                    stack: Some(stack(holder)),
                    wait: Wait { kind: WaitKind::Mutex, ..Wait::default() },
                    blocker: Some(Blocker::Thread(Role::Holder, task(holder))),
                    ..Blocked::default()
                };
                all.push((middle, ThreadEvent::Blocked(blocked)));
            }
            _ => {}
        }
    }
    all
}

/// Nothing is read in the `lost` milliseconds, and the rings overflow. Providers always mark where
/// a ring has overflowed.
fn history(machine: &[Vec<Phase>], lost: &[Range<u64>]) -> History {
    let mut history = History::default();
    for (phases, tid) in machine.iter().zip(0..) {
        let mut add = |time, event| history.add(Event::Thread(task(tid), time, event));
        let (mut is_losing, mut is_recording) = (true, false);
        add(at(0), ThreadEvent::Named("worker".into(), tid));
        for (time, event) in events(phases) {
            let is_lost = lost.iter().any(|it| (at(it.start)..at(it.end)).contains(&time));
            if std::mem::replace(&mut is_losing, is_lost) != is_lost {
                add(time, ThreadEvent::Period((!is_lost).then_some(MILLISECOND)));
            }
            if is_lost && std::mem::take(&mut is_recording) {
                add(time, ThreadEvent::Switched(Switch::RecordingEnds));
            } else if !is_lost {
                is_recording |= matches!(event, ThreadEvent::Switched(_));
                add(time, event);
            }
        }
    }
    history
}

fn losses() -> impl Strategy<Value = Vec<Range<u64>>> {
    vec((0..STALL.end + 20, 1..90_u64).prop_map(|(start, length)| start..start + length), 0..4)
}

fn observe(history: &History) -> Option<Observation> {
    Explainer::new(history, BootTime::ZERO).observe(task(0), &(at(STALL.start)..at(STALL.end)))
}

fn exact_time(history: &History) -> Nanos {
    let all = spans(&history.threads[&task(0)], &(at(STALL.start)..at(STALL.end)));
    all.iter().filter(|span| span.is_exact).map(super::spans::Span::duration).sum()
}

#[test]
fn a_wait_that_was_polled_only_before_the_stall_keeps_its_stack() {
    let blocked = Blocked { slices: 1, stack: Some(stack(7)), ..Blocked::default() };
    let events = [
        (10, ThreadEvent::Switched(Switch::Blocked)),
        (15, ThreadEvent::Blocked(blocked.clone())),
        (10, ThreadEvent::Waited(at(STALL.end), blocked)),
        (STALL.end, ThreadEvent::Switched(Switch::In(0))),
    ];
    let mut history = History::default();
    for (time, event) in events {
        history.add(Event::Thread(task(0), at(time), event));
    }
    let portions = observe(&history).unwrap().portions;
    assert_eq!((portions.len(), portions[0].activity), (1, Activity::Blocked));
    assert!(portions[0].stack.is_some() && portions[0].wait.is_some());
}

#[test]
fn page_faults_that_are_counted_long_after_a_stall_are_not_its_own() {
    let faults_if_read_at = |milliseconds: u64| {
        let stat = Some(Stat { minor_faults: 9000, ..Stat::default() });
        let reading = Reading { totals: Schedstat::default(), stat, progress: None };
        let events = [
            (0, ThreadEvent::Switched(Switch::In(0))),
            (STALL.start + 1, ThreadEvent::Faulted([100, 0])),
            (STALL.end - 1, ThreadEvent::Faulted([130, 0])),
            (milliseconds, ThreadEvent::Read(reading)),
        ];
        let mut history = History::default();
        for (time, event) in events {
            history.add(Event::Thread(task(0), at(time), event));
        }
        observe(&history).unwrap().page_faults
    };
    assert_eq!([1, 50].map(|later| faults_if_read_at(STALL.end + later)), [8900, 30]);
}

#[test]
fn a_hop_shows_the_callee_with_the_most_time_and_not_the_longest_single_sample() {
    let (history, outer) = (History::default(), Address { module: 1, offset: 1 });
    let mut explainer = Explainer::new(&history, BootTime::ZERO);
    let mut portion = |(offsets, milliseconds): ([u64; 2], u64)| {
        let calls = offsets.map(|offset| Address { offset, ..outer });
        let stack = Stack { addresses: [calls[0], calls[1], outer].into(), is_cut: false };
        let (stack, duration_ns) = (explainer.id_of(Some(&stack)), MILLISECOND * milliseconds);
        Portion { activity: Activity::Running, stack, duration_ns, ..Portion::default() }
    };
    let portions = [([90, 9], 10), ([21, 2], 8), ([22, 2], 7), ([23, 2], 6)].map(&mut portion);
    assert_eq!(explainer.typical(portions.to_vec()), portions[1]);
}

proptest! {
    #![proptest_config(Config { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn with_all_events_each_activity_gets_its_true_time(machine in machine()) {
        let observation = observe(&history(&machine, &[])).unwrap();
        let truth = timeline(&machine[0]);
        for activity in [Activity::Running, Activity::Blocked, Activity::Runnable] {
            let stall = truth[STALL.start as usize..STALL.end as usize].iter();
            let count = stall.filter(|it| it.0 == activity).count() as u64;
            prop_assert_eq!(observation.time_in(activity), MILLISECOND * count);
        }
    }

    #[test]
    fn spans_and_portions_add_up_to_the_stall(machine in machine(), lost in losses()) {
        let history = history(&machine, &lost);
        let mut now = at(STALL.start);
        for span in spans(&history.threads[&task(0)], &(now..at(STALL.end))) {
            prop_assert!(span.time.start == now && span.time.end > now);
            now = span.time.end;
        }
        prop_assert_eq!(now, at(STALL.end));
        if let Some(observation) = observe(&history) {
            let length = at(STALL.end) - at(STALL.start);
            prop_assert_eq!(observation.duration_ns(), length);
            prop_assert_eq!(observation.phases.iter().map(|it| it.1).sum::<Nanos>(), length);
        }
    }

    #[test]
    fn a_chain_ends_at_the_first_thread_that_it_meets_again(holders in vec(0..THREADS, THREADS as usize)) {
        let machine: Vec<_> = holders.iter().map(|&it| vec![(Activity::Blocked, 500, it)]).collect();
        let chain = observe(&history(&machine, &[])).unwrap().portions.remove(0).chain;
        let mut expected = vec![0];
        while let [earlier @ .., last] = &expected[..]
            && !earlier.contains(last)
            && expected.len() <= LONGEST_CHAIN
        {
            expected.push(holders[*last as usize]);
        }
        prop_assert_eq!(chain.iter().filter_map(|it| it.tid).collect::<Vec<_>>(), &expected[1..]);
    }

    #[test]
    fn lost_events_never_give_a_surer_answer(machine in machine(), lost in losses()) {
        let (whole, lossy) = (history(&machine, &[]), history(&machine, &lost));
        prop_assert!(exact_time(&lossy) <= exact_time(&whole));
        let (truth, Some(answer)) = (observe(&whole).unwrap(), observe(&lossy)) else { return Ok(()) };
        // An estimate may place a part of a lost time wrongly, by this much at each edge of the stall.
        let slack = 2 * (super::spans::LONGEST_GUESS + MILLISECOND);
        for activity in [Activity::Running, Activity::Blocked, Activity::Runnable] {
            prop_assert!(answer.time_in(activity) <= truth.time_in(activity) + slack, "{activity:?} {answer:?}");
        }
        let held_by = |observation: &Observation, tid| -> Nanos {
            let is_it = |it: &&profmon_update::Portion| it.chain.first().is_some_and(|it| it.tid == Some(tid));
            observation.portions.iter().filter(is_it).map(|it| it.duration_ns).sum()
        };
        for tid in 0..THREADS {
            prop_assert!(held_by(&answer, tid) <= held_by(&truth, tid) + slack, "{tid} {answer:?}");
        }
    }
}
