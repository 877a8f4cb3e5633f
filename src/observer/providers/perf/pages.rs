//! Checks whether pages that a stack touched first go on holding what it wrote there.
//!
//! An allocator hands the pages of short-lived blocks on to other code, and the first touch then says
//! nothing about who keeps them. Only hashes of the contents are kept, and they never leave this file.

use crate::events::Event;
use crate::providers::outlet::Outlet;
use profmon_proc::Memory;
use profmon_units::{BootTime, MILLISECOND, Nanos};
use profmon_update::{Stack, TaskId};
use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};

const PAGE: usize = 4096;
const PARTS: usize = 16;
const MOST_PAGES: usize = 512;
const MOST_A_ROUND: usize = 8;
/// A page is checked at this age, and then whenever its age has doubled.
const FIRST_CHECK: Nanos = MILLISECOND.times(100);

/// The hash of each part of a page that is not all zeros.
type Hashes = [Option<u64>; PARTS];

struct Page {
    address: u64,
    stack: Stack,
    hashes: Hashes,
    touched_at: BootTime,
    checked_at: Option<BootTime>,
}

#[derive(Default)]
pub struct Pages {
    pages: VecDeque<Page>,
    hasher: RandomState,
    added: usize,
}

fn hashes(hasher: &RandomState, memory: Memory, address: u64) -> Option<Hashes> {
    let mut parts = [[0; PAGE / PARTS]; PARTS];
    let hash =
        |part: [u8; PAGE / PARTS]| (part != [0; PAGE / PARTS]).then(|| hasher.hash_one(part));
    memory.fill(address, parts.as_flattened_mut()).then(|| parts.map(hash))
}

impl Pages {
    pub fn add(&mut self, task: TaskId, address: u64, stack: &Stack) {
        let address = address - address % PAGE as u64;
        self.added += 1;
        let hashes = (self.added <= MOST_A_ROUND)
            .then(|| hashes(&self.hasher, Memory { pid: task.tid }, address));
        if let Some(hashes) = hashes.flatten().filter(|it| it.iter().any(Option::is_some)) {
            // The older half stays, because only old pages show a slow takeover.
            self.pages.remove(if self.pages.len() == MOST_PAGES {
                MOST_PAGES / 2
            } else {
                MOST_PAGES
            });
            self.pages.push_back(Page {
                address,
                stack: stack.clone(),
                hashes,
                touched_at: BootTime::now(),
                checked_at: None,
            });
        }
    }

    pub fn check(&mut self, now: BootTime, out: &mut Outlet) {
        self.added = 0;
        self.pages.retain_mut(|page| {
            if now - page.touched_at
                < page.checked_at.map_or(FIRST_CHECK, |at| (at - page.touched_at) * 2)
            {
                return true;
            }
            // A page that has been given back is no longer part of any growth.
            let Some(present) = hashes(&self.hasher, out.unwinder(out.pid).memory(), page.address)
            else {
                return false;
            };
            let written = page.hashes.iter().zip(present).filter(|(before, _)| before.is_some());
            let is_unchanged = written.clone().filter(|(before, now)| *before != now).count() * 4
                < written.count().max(1);
            if page.checked_at.replace(now).is_none() || !is_unchanged {
                out.events.push(Event::PageChecked(page.stack.clone(), is_unchanged));
            }
            is_unchanged
        });
    }
}
