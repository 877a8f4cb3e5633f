//! The little that the probe keeps in thread-local storage. It has no destructor, so it can be
//! used before `main`, in signal handlers and while a thread ends.

use super::local::Local;
use super::session;
use std::cell::Cell;

/// A new thread's slot is all zeros.
#[repr(C)]
pub struct Slot {
    pub local: Cell<Option<&'static Local>>,
    /// Its heap counts until the probe starts.
    pub early: Cell<Option<&'static super::early::EarlyCounts>>,
    /// Frees on this thread before it had a state of its own.
    pub early_frees: Cell<u8>,
    /// The thread has given its state back, or there was no room for one.
    pub refused: Cell<Option<Refusal>>,
    inside_probe: Cell<bool>,
    /// The probe has called the next allocator, which has not returned yet.
    #[cfg(feature = "__c")]
    pub is_inside_allocator: Cell<bool>,
    /// The latest block that was counted outside the short path for glibc.
    #[cfg(feature = "__c")]
    pub latest_block: Cell<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct Refusal(std::num::NonZeroU8);

impl Refusal {
    pub const ENDED: Self = Self(std::num::NonZeroU8::MIN);
    pub const NO_ROOM: Self = Self(std::num::NonZeroU8::MAX);
}

/// The calling thread's slot. A `Slot` is not `Sync`, so the reference stays on its thread.
#[cfg(not(feature = "__c"))]
#[inline]
pub fn slot() -> &'static Slot {
    thread_local! {
        static SLOT: Slot = const {
            Slot {
                local: Cell::new(None),
                early: Cell::new(None), early_frees: Cell::new(0),
                refused: Cell::new(None),
                inside_probe: Cell::new(false),
            }
        };
    }
    // SAFETY: without a destructor, the slot is valid for as long as its thread runs code.
    unsafe { &*SLOT.with(std::ptr::from_ref) }
}

#[cfg(feature = "__c")]
std::arch::global_asm!(
    ".pushsection .tbss.profmon_slot, \"awT\", %nobits",
    ".p2align 3",
    ".globl profmon_slot",
    ".hidden profmon_slot",
    ".type profmon_slot, %object",
    ".size profmon_slot, {size}",
    "profmon_slot: .zero {size}",
    ".popsection",
    size = const size_of::<Slot>(),
);

/// The same in `libprofmon.a`, which may become part of any number of plugins. The initial-exec
/// model would put each plugin's whole thread-local storage into the C library's small static
/// reserve. A TLS descriptor does not, and in an executable the linker turns it into a constant.
#[cfg(feature = "__archive")]
#[inline]
pub fn slot() -> &'static Slot {
    let slot: *const Slot;
    // SAFETY: this is the ABI's sequence for a descriptor, whose function keeps all other registers.
    // glibc before 2.40 forgets the vector registers when it allocates the storage. The slot is
    // valid as zeros, and for as long as its thread runs code.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!(
            "leaq profmon_slot@tlsdesc(%rip), %rax",
            "call *profmon_slot@tlscall(%rax)",
            "addq %fs:0, %rax",
            out("rax") slot,
            out("xmm0") _, out("xmm1") _, out("xmm2") _, out("xmm3") _,
            out("xmm4") _, out("xmm5") _, out("xmm6") _, out("xmm7") _,
            out("xmm8") _, out("xmm9") _, out("xmm10") _, out("xmm11") _,
            out("xmm12") _, out("xmm13") _, out("xmm14") _, out("xmm15") _,
            options(pure, nomem, att_syntax),
        );
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!(
            "adrp x0, :tlsdesc:profmon_slot",
            "ldr x1, [x0, :tlsdesc_lo12:profmon_slot]",
            "add x0, x0, :tlsdesc_lo12:profmon_slot",
            ".tlsdesccall profmon_slot",
            "blr x1",
            "mrs x1, tpidr_el0",
            "add x0, x0, x1",
            out("x0") slot, out("x1") _, out("x30") _, options(pure, nomem),
        );
        &*slot
    }
}

/// The same in the two shared libraries, of which a process has one copy each. There `thread_local!`
/// calls `__tls_get_addr`, which is slow and may call `malloc`. Stable Rust offers the initial-exec
/// model only through assembly.
#[cfg(all(feature = "__c", not(feature = "__archive")))]
#[inline]
pub fn slot() -> &'static Slot {
    let slot: *const Slot;
    // SAFETY: it adds the symbol's offset to the thread pointer. The slot is valid as zeros, and
    // for as long as its thread runs code.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!(
            "mov {0}, qword ptr fs:[0]",
            "add {0}, qword ptr [rip + profmon_slot@GOTTPOFF]",
            out(reg) slot, options(pure, nomem, nostack),
        );
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!(
            "mrs {0}, tpidr_el0",
            "adrp {1}, :gottprel:profmon_slot",
            "ldr {1}, [{1}, :gottprel_lo12:profmon_slot]",
            "add {0}, {0}, {1}",
            out(reg) slot, out(reg) _, options(pure, nomem, nostack),
        );
        &*slot
    }
}

/// The calling thread's state, if it has one already and the probe records.
#[inline]
pub fn local() -> Option<&'static Local> {
    if session::recording() { slot().local.get() } else { None }
}

impl Slot {
    /// Runs work of the probe's own that may allocate. Its allocations are not counted, so it must
    /// free all of them itself.
    pub fn inside_probe<T>(&self, work: impl FnOnce() -> T) -> T {
        let was_inside = self.inside_probe.replace(true);
        let (local, early) = (self.local.take(), self.early.take());
        let result = work();
        self.early.set(early);
        self.local.set(local);
        self.inside_probe.set(was_inside);
        result
    }

    /// Runs a call of the next allocator, during which its further calls are not counted.
    #[cfg(feature = "__c")]
    #[inline]
    pub fn inside_allocator<T>(&self, call: impl FnOnce() -> T) -> T {
        self.is_inside_allocator.set(true);
        let result = call();
        self.is_inside_allocator.set(false);
        result
    }

    pub fn is_inside_probe(&self) -> bool {
        self.inside_probe.get()
    }

    pub fn reset(&self) {
        self.local.set(None);
        self.refused.set(None);
    }
}
