//! Gives ids to the stacks and modules of one process.

use super::stacks::{Module, ModuleId, Stack, StackId, Stacks};
use std::collections::HashMap;

/// This bounds the memory of a target that is followed for weeks. Stacks beyond it count as the
/// empty stack, which is shown as "(no stack)".
const MOST_STACKS: usize = 1 << 18;
/// Libraries, and the functions of scripts and of JIT compilers, may come and go without end.
const MOST_MODULES: usize = 1 << 16;
/// The id of all modules beyond those. A stack that has it counts as the empty stack.
const NO_ROOM: ModuleId = ModuleId::MAX;

#[derive(Default)]
pub struct StackTable {
    /// The id of the first module, and of the first stack.
    first_id: u32,
    /// The tables are only looked into, so their order does not matter.
    module_ids: HashMap<Module, ModuleId>,
    /// In the order of their ids.
    modules: Vec<Module>,
    stack_ids: HashMap<Stack, StackId>,
    new: Stacks,
}

impl StackTable {
    pub fn starting_at(first_id: u32) -> Self {
        Self { first_id, ..Self::default() }
    }

    /// The same path and build id always get the same id.
    pub fn module(&mut self, module: Module) -> ModuleId {
        if self.modules.len() >= MOST_MODULES {
            return self.module_ids.get(&module).copied().unwrap_or(NO_ROOM);
        }
        *self.module_ids.entry(module).or_insert_with_key(|module| {
            self.modules.push(module.clone());
            self.first_id + self.modules.len() as ModuleId - 1
        })
    }

    /// The same stack always gets the same id. A new stack is part of the next update, and its
    /// addresses are then named and recorded.
    pub fn stack(&mut self, stack: Stack) -> StackId {
        if let Some(id) = self.stack_ids.get(&stack) {
            return *id;
        }
        let lacks_room = self.stack_ids.len() >= MOST_STACKS
            || stack.addresses.iter().any(|address| address.module == NO_ROOM);
        if lacks_room && stack != Stack::default() {
            return self.stack(Stack::default());
        }
        for address in stack.addresses.iter() {
            if let Some(module) =
                self.modules.get(address.module.wrapping_sub(self.first_id) as usize)
            {
                self.new.modules.entry(address.module).or_insert_with(|| module.clone());
            }
        }
        let id = self.first_id + self.stack_ids.len() as StackId;
        self.new.stacks.insert(id, stack.clone());
        self.stack_ids.insert(stack, id);
        id
    }

    pub fn count(&self) -> usize {
        self.stack_ids.len()
    }

    /// As `stack`, but None for a new stack once the table holds `most`.
    pub fn stack_within(&mut self, stack: Stack, most: usize) -> Option<StackId> {
        (self.stack_ids.len() < most || self.stack_ids.contains_key(&stack))
            .then(|| self.stack(stack))
    }

    /// Returns the stacks that were added since the last call, with their modules.
    pub fn take_new(&mut self) -> Stacks {
        std::mem::take(&mut self.new)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Address;

    fn stack(module: ModuleId, offset: u64) -> Stack {
        Stack { addresses: [Address { module, offset }].into(), is_cut: false }
    }

    #[test]
    fn two_sources_share_an_entry_and_each_update_brings_the_modules_that_it_needs() {
        let mut table = StackTable::default();
        let library =
            || Module { path: "/lib/libmap.so".into(), build_id: vec![7], ..Module::default() };
        let (unused, module) = (table.module(Module::default()), table.module(library()));
        let first = table.stack(stack(module, 1));
        assert_eq!(table.take_new().stacks[&first], stack(module, 1));

        assert_eq!((table.module(library()), table.stack(stack(module, 1))), (module, first));
        let second = table.stack(stack(module, 2));
        let new = table.take_new();
        assert_eq!(new.stacks, [(second, stack(module, 2))].into());
        assert!(new.modules[&module] == library() && !new.modules.contains_key(&unused));
    }

    #[test]
    fn modules_that_come_without_end_are_not_kept_and_their_stacks_are_not_misnamed() {
        let mut table = StackTable::default();
        let library =
            |build: usize| Module { build_id: build.to_le_bytes().into(), ..Module::default() };
        let ids: Vec<_> = (0..MOST_MODULES + 9).map(|build| table.module(library(build))).collect();
        assert_eq!((table.modules.len(), table.module(library(5))), (MOST_MODULES, ids[5]));
        let id = table.stack(stack(ids[MOST_MODULES], 1));
        assert_eq!(table.take_new().stacks[&id], Stack::default());
    }

    #[test]
    fn a_full_table_keeps_its_stacks_and_takes_new_ones_as_the_empty_stack() {
        let mut table = StackTable::default();
        let ids: Vec<_> = (0..MOST_STACKS as u64 + 2).map(|it| table.stack(stack(0, it))).collect();
        assert_eq!(ids[MOST_STACKS], ids[MOST_STACKS + 1]);
        assert_eq!(table.take_new().stacks[&ids[MOST_STACKS]], Stack::default());
        assert_eq!(table.stack(stack(0, 5)), ids[5]);
    }
}
