//! What a segment's probe can do, as the header states it.

/// One bit of `Header::features`. A reader ignores the bits that it does not know.
#[derive(Clone, Copy, Debug)]
pub enum Feature {
    /// The probe counts every `malloc` of the process, so a heap without allocations is really
    /// empty, and the counts of other probes in the process are part of its own.
    CountsEveryMalloc = 0,
    /// The probe starts before `main`, so a later segment of this kind means an `exec`.
    StartsWithProgram = 1,
    /// The probe also sees `_exit` and is never unloaded, so its exit status is the program's.
    SeesEveryExit = 2,
    /// The program can call the probe, so the segment can hold ticks, scopes and counters.
    TakesInstrumentation = 3,
    /// The header says when the heap peaked, and each site what it held then.
    KnowsPeak = 4,
    /// The probe counts anonymous memory from `mmap`, by call site.
    CountsMappings = 5,
    /// No estimate of a tick's figures is misled by the pause after an earlier slow tick.
    IsolatesPauseAfterSlowTick = 6,
    /// The process is a forked child, which may well end in `_exit` or `exec`, past every exit handler.
    IsForked = 7,
}

impl Feature {
    pub const fn bit(self) -> u64 {
        1 << self as u32
    }
}

/// Makes `Header::run` from the address of the kernel's random bytes on the first stack, which
/// every probe in a process finds. Half of the hash is dropped, so it does not give the address away.
pub fn run_id(address: u64) -> u64 {
    address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32
}
