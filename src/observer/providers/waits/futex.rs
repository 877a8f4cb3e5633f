//! Works out what a `futex` call waits for, from its arguments and the memory around its address.
//!
//! The layouts are glibc's. A Rust lock is one word, followed by the program's own data, so a
//! thread id nearby is believed only if every other field fits too.

use profmon_proc::Memory;
use profmon_update::{Role, WaitKind};

/// How many bytes before the futex word `Around` begins. The second futex word of a
/// `pthread_rwlock_t` is that far into it.
pub const BYTES_BEFORE: u64 = 12;
pub type Around = [u32; 8];

const COMMAND_MASK: i32 = !(libc::FUTEX_PRIVATE_FLAG | libc::FUTEX_CLOCK_REALTIME);
const WAITERS_BIT: u32 = 1 << 31;
const TID_MASK: u32 = (1 << 30) - 1;

#[derive(Clone, Copy, Debug)]
pub struct Futex {
    pub address: u64,
    operation: i32,
    expected: u32,
    pub has_timeout: bool,
}

impl Futex {
    pub fn new([address, operation, expected, timeout, ..]: [u64; 6]) -> Self {
        Self {
            address,
            operation: operation as i32,
            expected: expected as u32,
            has_timeout: timeout != 0,
        }
    }

    /// Only a thread of the same process can end a private wait.
    pub fn is_private(self) -> bool {
        self.operation & libc::FUTEX_PRIVATE_FLAG != 0
    }

    /// The kind of wait, and the thread that it names, by the id that the process knows.
    pub fn owner(self, around: Around) -> Option<(WaitKind, Role, u32)> {
        let [.., word, _count, owner, users, mutex_kind] = around;
        let is_mutex = users > 0 && mutex_kind < 0x400 && mutex_kind & 0xc == 0;
        let mutex = |tid| Some((WaitKind::Mutex, Role::Holder, tid));
        let command = self.operation & COMMAND_MASK;
        // Rust's locks wait with `FUTEX_WAIT_BITSET` and no timeout. glibc's mutex never does.
        let is_like_glibc = command == libc::FUTEX_WAIT || self.has_timeout;
        let is_realtime = self.operation & libc::FUTEX_CLOCK_REALTIME != 0;
        match command {
            libc::FUTEX_LOCK_PI | libc::FUTEX_LOCK_PI2 => mutex(word & TID_MASK),
            libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET => match self.expected {
                2 if is_like_glibc && is_mutex && word != 0 => mutex(owner),
                // A robust mutex has its owner in the futex word too.
                robust if is_mutex && robust == WAITERS_BIT | owner => mutex(owner),
                // The kernel clears a thread's id at its end. Shared semaphores expect small numbers.
                tid @ 4..
                    if self.may_be_a_join()
                        && tid == word
                        && (is_realtime || command == libc::FUTEX_WAIT) =>
                {
                    Some((WaitKind::Join, Role::Awaited, tid))
                }
                _ => None,
            },
            _ => None,
        }
        .or_else(|| Some((WaitKind::ReadWriteLock, Role::Holder, self.writer(around)?)))
    }

    /// The kernel's wakeup at the end of a thread reaches only a wait that is not private.
    fn may_be_a_join(self) -> bool {
        !self.is_private() && !self.has_timeout
    }

    /// From 2.43 on, glibc waits for a thread's end on a word of the thread's descriptor that is not
    /// its id. On x86-64 that descriptor is aligned, and its first and third words point at itself.
    pub fn joined_thread(self, memory: Memory) -> Option<u32> {
        const TID: u64 = 720;
        let starts = (0..36).map_while(|step| (self.address & !63).checked_sub(step * 64));
        let points_at_itself = |start: &u64| {
            let halves = [*start as u32, (start >> 32) as u32];
            memory
                .words::<6>(*start)
                .is_some_and(|words| words[..2] == halves && words[4..] == halves)
        };
        let start = starts
            .filter(|_| self.may_be_a_join() && cfg!(target_arch = "x86_64"))
            .find(points_at_itself)?;
        memory.words(start + TID).map(|[tid]| tid)
    }

    /// The thread that holds a `pthread_rwlock_t` for writing. Readers are not recorded.
    fn writer(self, around: Around) -> Option<u32> {
        // The lock is aligned to 8 bytes, and its futex words are its third and fourth.
        let fields = if self.address.is_multiple_of(8) { &around[1..] } else { &around[..7] };
        let &[readers, _, phase, writers, 0, 0, writer] = fields else { return None };
        let is_write_locked = readers & 3 == 3 && phase | 2 == 3 && writers | 2 == 3;
        (self.expected == 3 && is_write_locked).then_some(writer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn owner(
        address: u64,
        operation: u64,
        expected: u64,
        around: Around,
    ) -> Option<(WaitKind, u32)> {
        Futex::new([address, operation, expected, 0, 0, 0])
            .owner(around)
            .map(|(kind, _, tid)| (kind, tid))
    }

    #[test]
    fn glibcs_locks_name_their_owners() {
        assert_eq!(owner(64, 0x80, 2, [9, 9, 9, 2, 0, 4711, 1, 0]), Some((WaitKind::Mutex, 4711)));
        assert_eq!(
            owner(64, 0x86, 0, [9, 9, 9, WAITERS_BIT + 4711, 1, 4711, 1, 32]),
            Some((WaitKind::Mutex, 4711))
        );
        assert_eq!(
            owner(72, 0x189, 3, [9, 11, 0, 3, 1, 0, 0, 4711]),
            Some((WaitKind::ReadWriteLock, 4711))
        );
        assert_eq!(
            owner(76, 0x189, 3, [3, 0, 1, 3, 0, 0, 4711, 0]),
            Some((WaitKind::ReadWriteLock, 4711))
        );
        assert_eq!(
            owner(64, 0x109, 4711, [9, 9, 9, 4711, 0, 0, 0, 0]),
            Some((WaitKind::Join, 4711))
        );
        // This is how glibc 2.28 joins a thread.
        assert_eq!(owner(64, 0, 4711, [9, 9, 9, 4711, 0, 0, 0, 0]), Some((WaitKind::Join, 4711)));
    }

    #[test]
    fn a_rust_mutex_whose_data_looks_like_an_owner_has_none() {
        assert_eq!(owner(64, 0x89, 2, [9, 9, 9, 2, 0, 4711, 1, 0]), None);
    }
}
