//! A frame's registers, by their DWARF numbers. A register whose value is not known has none.

use gimli::Register;

#[cfg(target_arch = "x86_64")]
mod architecture {
    use gimli::{Register, X86_64};
    pub const STACK_POINTER: Register = X86_64::RSP;
    pub const FRAME_POINTER: Register = X86_64::RBP;
    pub const FIRST_ARGUMENT: Register = X86_64::RDI;
    /// The number that perf gives each register, in the order of DWARF's numbers.
    pub const PERF_NUMBERS: [u64; 16] = [0, 3, 2, 1, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23];
    pub const PERF_PROGRAM_COUNTER: u64 = 8;
    pub const PERF_REGISTER_MASK: u64 = 0x00ff_01ff;
    pub const CODE_ADDRESS_MASK: u64 = u64::MAX;
}

#[cfg(target_arch = "aarch64")]
mod architecture {
    use gimli::{AArch64, Register};
    pub const STACK_POINTER: Register = AArch64::SP;
    pub const FRAME_POINTER: Register = AArch64::X29;
    pub const FIRST_ARGUMENT: Register = AArch64::X0;
    /// The number that perf gives each register, in the order of DWARF's numbers.
    pub const PERF_NUMBERS: [u64; 32] = [
        0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24,
        25, 26, 27, 28, 29, 30, 31,
    ];
    pub const PERF_PROGRAM_COUNTER: u64 = 32;
    pub const PERF_REGISTER_MASK: u64 = (1 << 33) - 1;
    /// Pointer authentication signs a return address in its upper bits.
    pub const CODE_ADDRESS_MASK: u64 = (1 << 48) - 1;
}

pub use architecture::{
    CODE_ADDRESS_MASK, FIRST_ARGUMENT, FRAME_POINTER, PERF_REGISTER_MASK, STACK_POINTER,
};
use architecture::{PERF_NUMBERS, PERF_PROGRAM_COUNTER};

#[derive(Clone, Copy, Debug)]
pub struct Registers {
    pub program_counter: u64,
    values: [Option<u64>; PERF_NUMBERS.len()],
}

impl Registers {
    /// `/proc` shows only these two registers of a blocked thread.
    pub fn of_blocked_thread(stack_pointer: u64, program_counter: u64) -> Self {
        let mut registers = Self { program_counter, values: [None; PERF_NUMBERS.len()] };
        registers.set(STACK_POINTER, Some(stack_pointer));
        registers
    }

    pub fn from_perf(value_of: impl Fn(u64) -> Option<u64>) -> Option<Self> {
        Some(Self {
            program_counter: value_of(PERF_PROGRAM_COUNTER)?,
            values: PERF_NUMBERS.map(value_of),
        })
    }

    pub fn get(&self, register: Register) -> Option<u64> {
        *self.values.get(usize::from(register.0))?
    }

    pub fn set(&mut self, register: Register, value: Option<u64>) {
        if let Some(slot) = self.values.get_mut(usize::from(register.0)) {
            *slot = value;
        }
    }
}
