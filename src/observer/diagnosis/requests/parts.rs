//! Puts the observation of a request together from stretches of its time, in any order.

use profmon_units::{BootTime, Nanos};
use profmon_update::{Activity, Observation, Portion};
use std::cmp::Reverse;
use std::ops::Range;

#[derive(Default)]
pub struct Parts {
    whole: Observation,
    phases: Vec<(BootTime, Activity, Nanos)>,
    estimated: Nanos,
}

impl Parts {
    pub fn add(&mut self, time: &Range<BootTime>, seen: Observation) {
        let mut at = time.start;
        for (activity, duration) in seen.phases {
            self.phases.push((at, activity, duration));
            at += duration;
        }
        self.estimated += if seen.is_exact { Nanos::ZERO } else { time.end - time.start };
        let whole = &mut self.whole;
        whole
            .portions
            .extend(seen.portions.into_iter().filter(|it| it.activity != Activity::Unknown));
        whole.page_faults += seen.page_faults;
        whole.major_faults += seen.major_faults;
        whole.throttled_ns += seen.throttled_ns;
        whole.stolen_ns += seen.stolen_ns;
        whole.competitors.extend(seen.competitors);
    }

    pub fn add_wait(&mut self, time: &Range<BootTime>, portion: Portion) {
        let duration_ns = time.end - time.start;
        self.phases.push((time.start, Activity::Blocked, duration_ns));
        let is_same = |it: &&mut Portion| (&it.wait, &it.chain) == (&portion.wait, &portion.chain);
        match self.whole.portions.iter_mut().find(is_same) {
            Some(known) => known.duration_ns += duration_ns,
            None => self.whole.portions.push(Portion { duration_ns, ..portion }),
        }
    }

    /// What no stretch has covered is unknown.
    pub fn finish(mut self, time: &Range<BootTime>) -> Observation {
        self.phases.sort_by_key(|(at, ..)| *at);
        self.phases.push((time.end, Activity::Unknown, Nanos::ZERO));
        let (mut whole, mut until) = (self.whole, time.start);
        for (at, activity, duration) in self.phases {
            for (activity, duration) in [(Activity::Unknown, at - until), (activity, duration)] {
                match whole.phases.last_mut() {
                    Some((last, sum)) if *last == activity => *sum += duration,
                    _ if duration > Nanos::ZERO => whole.phases.push((activity, duration)),
                    _ => {}
                }
            }
            until = at + duration;
        }
        let duration_ns = time.end - time.start - whole.duration_ns();
        whole.portions.push(Portion { duration_ns, ..Portion::default() });
        whole.portions.retain(|portion| portion.duration_ns > Nanos::ZERO);
        whole.portions.sort_by_key(|portion| Reverse(portion.duration_ns));
        whole.competitors.sort_by_key(|it| Reverse(it.cpu_ns));
        Observation { is_exact: self.estimated <= (time.end - time.start) / 20, ..whole }
    }
}
