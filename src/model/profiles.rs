//! The profile of the whole run, and its history in bounded memory.

use super::history::History;
use profmon_units::{SECOND, Time};
use profmon_update::{Merge, Profile, ProfileKey, Timed};
use std::borrow::Cow;
use std::ops::Range;

const MOST_ROWS: usize = 1 << 17;
const MOST_ROWS_IN_A_PART: usize = 1 << 11;

#[derive(Clone, Debug, Default)]
pub struct Profiles {
    pub whole: Profile,
    parts: History<Part, 96, 1>,
}

#[derive(Clone, Debug)]
struct Part(Profile);

impl Merge for Part {
    fn merge(&mut self, later: &Self) {
        self.0.merge(&later.0);
        shrink(&mut self.0, MOST_ROWS_IN_A_PART);
    }
}

/// Keeps the sums. The smallest rows lose their stack and their thread.
fn shrink(profile: &mut Profile, most: usize) {
    if profile.0.len() > most {
        let mut rows: Vec<_> = std::mem::take(&mut profile.0).into_iter().collect();
        rows.sort_by_key(|(_, amount)| std::cmp::Reverse(*amount));
        for (rank, (key, amount)) in rows.into_iter().enumerate() {
            let rest = ProfileKey { spent: key.spent, ..ProfileKey::default() };
            profile.add(if rank < most * 3 / 4 { key } else { rest }, amount);
        }
    }
}

impl Profiles {
    /// A source hands over a profile about once a second.
    pub(super) fn add(&mut self, profile: &Profile, end_ns: Time) {
        if !profile.0.is_empty() {
            self.whole.merge(profile);
            shrink(&mut self.whole, MOST_ROWS);
            let value = Part(profile.clone());
            self.parts.push(Timed { start_ns: end_ns - SECOND, end_ns, value });
        }
    }

    /// The end of the first part, which comes with the observer's first answer.
    pub fn since(&self) -> Option<Time> {
        self.parts.entries().first().map(|part| part.start_ns + SECOND)
    }

    /// All parts that overlap `window`.
    pub fn within(&self, window: &Range<Time>) -> Cow<'_, Profile> {
        let parts = self.parts.within(window);
        if parts.len() == self.parts.entries().len() {
            return Cow::Borrowed(&self.whole);
        }
        let mut sum = Profile::default();
        for part in parts {
            sum.merge(&part.value.0);
        }
        Cow::Owned(sum)
    }

    pub(super) fn history(&self) -> Vec<Timed<Profile>> {
        let plain = |it: &Timed<Part>| Timed {
            start_ns: it.start_ns,
            end_ns: it.end_ns,
            value: it.value.0.clone(),
        };
        self.parts.entries().iter().map(plain).collect()
    }

    pub(super) fn restore(&mut self, history: &[Timed<Profile>]) {
        let part = |it: &Timed<Profile>| Timed {
            start_ns: it.start_ns,
            end_ns: it.end_ns,
            value: Part(it.value.clone()),
        };
        self.parts = history.iter().map(part).collect();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_run_keeps_its_sums_in_bounded_memory_and_its_present_sharp() {
        let (mut profiles, at) = (Profiles::default(), |second: u64| Time::ZERO + SECOND * second);
        for second in 1..=2000_u32 {
            let key =
                |index| ProfileKey { stack: Some(second * 20 + index), ..ProfileKey::default() };
            profiles.add(&Profile((0..20).map(|it| (key(it), 5)).collect()), at(second.into()));
        }
        let sum = |from, to| profiles.within(&(at(from)..at(to))).0.values().sum::<u64>();
        assert_eq!([sum(0, 2000), sum(1997, 2000), sum(0, 1999)], [200_000, 300, 199_900]);
        assert!(profiles.history().iter().all(|it| it.value.0.len() <= MOST_ROWS_IN_A_PART));
    }
}
