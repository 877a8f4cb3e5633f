//! The heap by function: what each holds by itself and through its callees.

use super::Model;
use super::stack::{NO_STACK, telling};
use foldhash::HashMap;
use profmon_update::SiteId;
use profmon_update::label::Label;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Debug, Default)]
pub struct HeapFunction {
    pub name: Label,
    /// What it allocated itself, or through the standard library.
    pub own_bytes: u64,
    /// With the functions that it calls. A recursive call counts once.
    pub total_bytes: u64,
}

#[derive(Clone, Debug, Default)]
pub struct HeapFunctions {
    pub all: Vec<HeapFunction>,
    /// Each site's bytes, with its stack as indexes into `all`, outermost first.
    pub paths: Vec<(Vec<usize>, u64)>,
    pub bytes: u64,
}

impl HeapFunctions {
    pub fn of(held: impl Iterator<Item = (SiteId, u64)>, model: &Model) -> Self {
        let (mut it, mut by_name) = (Self::default(), HashMap::<Label, usize>::default());
        for (site, bytes) in held.filter(|(_, bytes)| *bytes > 0) {
            let steps = telling(&model.site_stack(site));
            let names = steps.iter().rev().map(super::stack::Step::short_function);
            let names = names.chain(steps.is_empty().then(|| NO_STACK.into()));
            let index_of = |name: Label| {
                *by_name.entry(name).or_insert_with_key(|name| {
                    it.all.push(HeapFunction { name: name.clone(), ..HeapFunction::default() });
                    it.all.len() - 1
                })
            };
            let path: Vec<usize> = names.map(index_of).collect();
            it.add(path, bytes.min(u64::MAX - it.bytes));
        }
        it
    }

    fn add(&mut self, path: Vec<usize>, bytes: u64) {
        for &index in path.iter().collect::<BTreeSet<_>>() {
            self.all[index].total_bytes += bytes;
        }
        if let Some(&innermost) = path.last() {
            self.all[innermost].own_bytes += bytes;
        }
        self.bytes += bytes;
        self.paths.push((path, bytes));
    }

    /// Each with the bytes that the function holds for it.
    pub fn callers(&self, function: usize) -> Vec<(Label, u64)> {
        let mut found = BTreeMap::<usize, u64>::new();
        for (path, bytes) in &self.paths {
            let calls = path.windows(2).filter(|call| call[1] == function);
            for caller in calls.map(|call| call[0]).collect::<BTreeSet<_>>() {
                *found.entry(caller).or_default() += bytes;
            }
        }
        found.into_iter().map(|(index, bytes)| (self.all[index].name.clone(), bytes)).collect()
    }
}
