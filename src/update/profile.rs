//! Running time, waiting time and memory growth, by thread and stack.

use super::NameId;
use super::stacks::StackId;
use super::timed::Merge;
use crate::label::Label;
use std::collections::BTreeMap;

/// Nanoseconds, or bytes for `Spent::Growth`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Profile(pub BTreeMap<ProfileKey, u64>);

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ProfileKey {
    pub spent: Spent,
    /// Threads with the same name, such as those of a pool, count as one.
    pub thread: Label,
    /// None if no stack was seen.
    pub stack: Option<StackId>,
    /// The probe's ticks and scopes that were open, outermost first.
    pub scopes: Vec<NameId>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Spent {
    /// Running the program's code.
    #[default]
    Running,
    /// Running the kernel's code. The stack is the one that entered the kernel.
    InKernel,
    /// Blocked. The wait for a CPU is not included.
    Waiting,
    /// Touching memory for the first time, while the process grew.
    Growth,
}

impl Profile {
    pub fn in_scope(&self, scope: NameId) -> Self {
        let inside = self.0.iter().filter(|(key, _)| key.scopes.contains(&scope));
        Self(inside.map(|(key, amount)| (key.clone(), *amount)).collect())
    }
    pub fn add(&mut self, key: ProfileKey, amount: u64) {
        let sum = self.0.entry(key).or_default();
        *sum = sum.saturating_add(amount);
    }
}

impl Merge for Profile {
    fn merge(&mut self, later: &Self) {
        later.0.iter().for_each(|(key, amount)| self.add(key.clone(), *amount));
    }
}
