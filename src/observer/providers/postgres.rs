//! What a backend of PostgreSQL exports for debuggers: the statement that it runs, and its entry in the
//! server's table of locks.
//!
//! A backend waits for a lock in its usual `epoll_wait`, so the kernel does not know who holds it.

use super::outlet::Outlet;
use super::protocols::postgres_statement;
use profmon_proc::{Memory, master_of, workers_of};
use profmon_update::label::Label;

const STATEMENT_BYTES: usize = 512;
/// The fields `waitLock` and `waitProcLock` of a `PGPROC` lie among this many of its first words.
const ENTRY_WORDS: usize = 64;
/// The offset of `lockLink` in a `PROCLOCK`, which links all claims on one lock.
const LINK: u64 = 32;
const MOST_CLAIMS: usize = 1024;

pub struct Backend {
    memory: Memory,
    /// The addresses of `debug_query_string` and of `MyProc`.
    statement: u64,
    entry: u64,
    latest_holder: Option<u32>,
}

/// A `PROCLOCK`: one backend holds one lock, or waits for it. It has had this layout since version 9.6.
struct Claim {
    lock: u64,
    entry: u64,
    /// A bit for each mode in which it holds the lock. Stronger modes have higher bits.
    held_modes: u32,
    next: u64,
}

impl Backend {
    /// None for any other program.
    pub fn of(pid: u32, out: &mut Outlet) -> Option<Self> {
        let unwinder = out.unwinder(pid);
        let statement = unwinder.export_of_executable("debug_query_string")?;
        let entry = unwinder.export_of_executable("MyProc")?;
        Some(Self { memory: Memory::of(pid), statement, entry, latest_holder: None })
    }

    pub fn statement(&self) -> Option<Label> {
        let (pointer, mut bytes) = (words::<1>(self.memory, self.statement)?, [0; STATEMENT_BYTES]);
        let length = self.memory.read(pointer[0], &mut bytes).ok()?;
        // Once the statement is over, its memory holds other data.
        (words(self.memory, self.statement) == Some(pointer)).then_some(())?;
        postgres_statement(bytes[..length].split(|byte| *byte == 0).next()?).name
    }

    /// The pid of the backend that has the strongest hold on the lock for which this one waits.
    pub fn lock_holder(&mut self) -> Option<u32> {
        let [own] = words(self.memory, self.entry)?;
        let fields: [u64; ENTRY_WORDS] = words(self.memory, own)?;
        // The offset differs between versions. Only there does a pair of words lead back to the entry.
        let first = fields.windows(2).filter(|pair| pair[0] != 0).find_map(|pair| {
            self.claim(pair[1]).filter(|it| (it.lock, it.entry) == (pair[0], own))
        })?;
        let lock = first.lock;
        // The ring also goes through the lock itself, which is no claim.
        let ring = std::iter::successors(self.claim(first.next), |it| self.claim(it.next));
        let others = ring.take(MOST_CLAIMS).take_while(|it| (it.lock, it.entry) != (lock, own));
        let holds = others.filter(|it| it.lock == lock && it.held_modes != 0);
        let holder = holds.max_by_key(|it| it.held_modes)?.entry;
        // All backends are forks of one process, so they have the variable at the same address.
        let is_holder = |pid: &u32| words(Memory { pid: *pid }, self.entry) == Some([holder]);
        self.latest_holder = (self.latest_holder.filter(is_holder))
            .or_else(|| workers_of(master_of(self.memory.pid)?).into_iter().find(is_holder));
        self.latest_holder
    }

    fn claim(&self, address: u64) -> Option<Claim> {
        let [lock, entry, _leader, modes, _previous, next] = words(self.memory, address)?;
        Some(Claim { lock, entry, held_modes: modes as u32, next: next.wrapping_sub(LINK) })
    }
}

fn words<const COUNT: usize>(memory: Memory, address: u64) -> Option<[u64; COUNT]> {
    let mut words = [0; COUNT];
    (address != 0 && memory.fill(address, bytemuck::cast_slice_mut(&mut words))).then_some(words)
}
