//! What a thread needs to record its scopes outside ticks.

use crate::segment::{CycleTime, Cycles, Extension, Link, Listed, LoneScopes, Thread, blocks};
use std::cell::Cell;
use std::mem::offset_of;

blocks! {
    ThreadBlock {
        shared: Thread,
        lone_scopes: LoneScopes,
    }
}

impl Listed for ThreadBlock {
    fn link(&self) -> &Link {
        self.shared.link()
    }
}

const _: () = assert!(offset_of!(ThreadBlock, lone_scopes) == LoneScopes::OFFSET);

/// The batch of lone scopes by which their rate is measured. All zeros are an empty batch.
pub struct LonePace {
    pub count: Cell<u64>,
    pub began: Cell<CycleTime>,
    pub shortest: Cell<Cycles>,
}
