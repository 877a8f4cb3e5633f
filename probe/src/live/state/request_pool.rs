//! Room for the labels and the children of open intervals, which any thread may add to.

use super::interval::{Fields, PollTimer};
use crate::live::system::errno::KeepErrno;
use crate::live::system::pages;
use crate::segment::Word;
use crate::segment::request::{MOST_SPANS, Span};
use std::cell::UnsafeCell;

const SLOTS: u64 = 4096;
/// `prepare_thread` reserves this many. A slot that is given back is the next to be taken.
const RESERVED_SLOTS: usize = 64;
/// Nobody holds a slot for long. A thread that still cannot get it drops its part, and never waits.
const ATTEMPTS: usize = 1000;
const INDEX: u64 = 0xffff;
const VACANT: u64 = 0;
const HELD: u64 = 1;
/// The request has ended while another thread held its slot. That thread gives the slot back.
const ABANDONED: u64 = 1 << 16;

/// All zeros are a valid one.
pub struct OpenRequest {
    /// It rises whenever the slot is given back, so that a late child finds no request.
    pub generation: u16,
    pub timer: PollTimer,
    pub was_suspended: bool,
    pub label: Fields,
    pub children_begun: u32,
    pub children_ended: usize,
    pub children: [Span; MOST_SPANS - 1],
}

struct Slot {
    /// `VACANT`, `HELD`, or `ABANDONED` plus a generation.
    lock: Word,
    next_free: Word,
    request: UnsafeCell<OpenRequest>,
}

/// All zeros are an empty pool. Slots are numbered from 1.
pub struct RequestPool {
    address: Word,
    used: Word,
    /// The first free slot. The high bits count changes, so that a stale head never matches.
    free: Word,
}

impl RequestPool {
    fn slots(&self) -> Option<&'static [Slot]> {
        if self.address.acquire() == 0 {
            let _errno = KeepErrno::new();
            // If another thread is first, this mapping stays untouched and costs no memory.
            let fresh = pages::map_zeroed(SLOTS as usize * size_of::<Slot>())?;
            self.address.replace(0, fresh.expose_provenance() as u64);
        }
        let first = std::ptr::with_exposed_provenance(self.address.acquire() as usize);
        // SAFETY: the mapping has this many slots, which are valid as zeros, and lasts as long as the pool.
        Some(unsafe { std::slice::from_raw_parts(first, SLOTS as usize) })
    }

    /// # Safety
    /// Nothing uses the pool again.
    pub unsafe fn unmap(&self) {
        if let Some(slots) = (self.address.acquire() != 0).then(|| self.slots()).flatten() {
            // SAFETY: the caller's promise.
            unsafe { pages::unmap(slots.as_ptr(), size_of_val(slots)) };
        }
    }

    fn slot(&self, number: u64) -> Option<&'static Slot> {
        self.slots()?.get(number.checked_sub(1)? as usize)
    }

    pub fn reserve(&self) -> bool {
        self.slots().is_some_and(|slots| pages::reserve(&slots[..RESERVED_SLOTS]))
    }

    /// None if all slots are in use. A new slot begins at `first_generation`, which should differ from
    /// that of a forked child's parent, whose open requests the child inherits.
    pub fn take(&self, first_generation: u16) -> Option<u16> {
        while let head = self.free.acquire()
            && let Some(slot) = self.slot(head & INDEX)
        {
            if self.free.replace(head, next_head(head, slot.next_free.get())) {
                return Some((head & INDEX) as u16);
            }
        }
        let number = (self.used.get() < SLOTS)
            .then(|| self.used.add(1) + 1)
            .filter(|&it| it <= SLOTS)? as u16;
        self.with(number, |request| request.generation = first_generation);
        Some(number)
    }

    pub fn give_back(&self, number: u16) {
        let Some(slot) = self.slot(number.into()) else { return };
        loop {
            let head = self.free.get();
            slot.next_free.set(head & INDEX);
            if self.free.replace(head, next_head(head, number.into())) {
                return;
            }
        }
    }

    /// None if another thread, or the code that this signal handler interrupted, holds the slot.
    pub fn with<T>(&self, number: u16, work: impl FnOnce(&mut OpenRequest) -> T) -> Option<T> {
        let slot = self.slot(number.into()).filter(|_| u64::from(number) <= self.used.get())?;
        (0..ATTEMPTS).find(|_| slot.lock.replace(VACANT, HELD))?;
        // SAFETY: `replace` has given this thread the slot, and has acquired what the last holder wrote.
        let request = unsafe { &mut *slot.request.get() };
        let result = work(request);
        if !slot.lock.replace(HELD, VACANT) {
            let has_ended = slot.lock.get() == ABANDONED | u64::from(request.generation);
            request.generation = request.generation.wrapping_add(has_ended.into());
            slot.lock.publish(VACANT);
            if has_ended {
                self.give_back(number);
            }
        }
        Some(result)
    }

    /// Leaves it to the slot's holder to give it back. False if nobody holds it.
    pub fn abandon(&self, number: u16, generation: u16) -> bool {
        self.slot(number.into())
            .is_some_and(|slot| slot.lock.replace(HELD, ABANDONED | u64::from(generation)))
    }
}

fn next_head(head: u64, number: u64) -> u64 {
    (head | INDEX).wrapping_add(1) | number & INDEX
}
