//! Gives ids to the stacks that go into updates, in bounded memory.

use crate::events::FIRST_ID;
use profmon_update::{Stack, StackId, StackTable};

/// What a stack is for. The less it matters, the sooner it finds no room.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// A usual tick, or what a thread does now.
    Context,
    Profile,
    Stall,
}

/// Of a stack of the profile that finds no room, only this many frames are kept, so that self time stays right.
const INNERMOST_FRAMES: usize = 2;

pub struct StackIds {
    pub table: StackTable,
    /// How many stacks each purpose has added.
    added: [usize; 3],
    /// How many stacks of stalls found no room.
    pub lost: u64,
}

impl Default for StackIds {
    fn default() -> Self {
        Self { table: StackTable::starting_at(FIRST_ID), added: [0; 3], lost: 0 }
    }
}

impl StackIds {
    pub fn id(&mut self, stack: &Stack, purpose: Purpose) -> Option<StackId> {
        stack.addresses.first()?;
        let id = match purpose {
            Purpose::Context => self.within(stack.clone(), purpose, 1 << 13),
            Purpose::Stall => self.within(stack.clone(), purpose, 1 << 17),
            Purpose::Profile => self.within(stack.clone(), purpose, 1 << 15).or_else(|| {
                let addresses = stack.addresses.iter().take(INNERMOST_FRAMES).copied().collect();
                self.within(Stack { addresses, is_cut: true }, purpose, 1 << 16)
            }),
        };
        self.lost += u64::from(id.is_none() && purpose == Purpose::Stall);
        id
    }

    /// Replaces an index into `stacks` by an id.
    pub fn replace(&mut self, index: &mut Option<StackId>, stacks: &[Stack], purpose: Purpose) {
        *index = index.and_then(|index| self.id(stacks.get(index as usize)?, purpose));
    }

    fn within(&mut self, stack: Stack, purpose: Purpose, most: usize) -> Option<StackId> {
        let (added, before) = (&mut self.added[purpose as usize], self.table.count());
        let id = self.table.stack_within(stack, before + most.saturating_sub(*added));
        *added += self.table.count() - before;
        id
    }
}
