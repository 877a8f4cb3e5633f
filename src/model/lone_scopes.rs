//! The scopes outside any tick: the latest, and the longest of the run.

use profmon_update::LoneScope;
use std::cmp::Reverse;
use std::collections::VecDeque;

const LATEST_KEPT: usize = 1 << 14;
const LONGEST_KEPT: usize = 256;

#[derive(Clone, Debug, Default)]
pub struct LoneScopes {
    latest: VecDeque<LoneScope>,
    /// Of those that are no longer among the latest, in no order.
    older: Vec<LoneScope>,
}

fn keep_longest(scopes: &mut Vec<LoneScope>) {
    scopes.sort_by_key(|scope| Reverse(scope.duration_ns));
    scopes.truncate(LONGEST_KEPT);
    scopes.sort_by_key(LoneScope::end_ns);
}

impl LoneScopes {
    pub(super) fn add(&mut self, scopes: &[LoneScope]) {
        for scope in scopes {
            if self.latest.len() == LATEST_KEPT {
                self.older.extend(self.latest.pop_front());
            }
            if self.older.len() == 2 * LONGEST_KEPT {
                keep_longest(&mut self.older);
            }
            self.latest.push_back(*scope);
        }
    }

    pub fn all(&self) -> impl Iterator<Item = &LoneScope> {
        self.older.iter().chain(&self.latest)
    }

    pub(super) fn longest(&self) -> Vec<LoneScope> {
        let mut all = self.all().copied().collect();
        keep_longest(&mut all);
        all
    }
}
