//! Finds the runtime's global variables without symbols, from the code that uses them.

use super::table::{Function, Table};
use crate::runtimes::peek::Peek;
use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic};

/// The runtime remembers this many collections.
pub const PAUSES_KEPT: u64 = 256;
const LONGEST_FUNCTION: u64 = 256 << 10;

/// The addresses of variables.
pub struct Variables {
    /// One of these is `allgs`, the slice of all goroutines.
    pub goroutines: Vec<u64>,
    /// One of these points to the table of the heap's arenas.
    pub arenas: Vec<u64>,
    /// `memstats.pause_ns`. The ends of those pauses follow it, and then the number of collections.
    pub pauses: Option<u64>,
    /// `gcController.heapLive`.
    pub heap_bytes: Option<u64>,
}

impl Variables {
    pub fn find(table: &Table) -> Self {
        let code_of = |name| {
            table.function_named(name).map(|it| instructions(&it, table)).unwrap_or_default()
        };
        let statistics: Vec<u64> =
            globals(&code_of("runtime.gcMarkTermination"), Some(Mnemonic::Lea)).collect();
        let heap_bytes = || {
            let (code, trigger) = (
                code_of("runtime.gcTrigger.test"),
                table.function_named("runtime.(*gcControllerState).trigger")?,
            );
            let call = code.iter().position(|it| it.near_branch_target() == trigger.code.start)?;
            globals(&code[call..], None).next()
        };
        Self {
            goroutines: globals(&code_of("runtime.allgadd"), None).collect(),
            arenas: globals(&code_of("runtime.findObject"), None).collect(),
            pauses: statistics
                .iter()
                .copied()
                .find(|it| statistics.contains(&it.wrapping_add(8 * PAUSES_KEPT))),
            heap_bytes: heap_bytes(),
        }
    }
}

pub fn instructions(function: &Function, table: &Table) -> Vec<Instruction> {
    let length = function.code.end.saturating_sub(function.code.start).min(LONGEST_FUNCTION);
    let bytes = table.constants.up_to(function.code.start, length);
    Decoder::with_ip(64, &bytes, function.code.start, DecoderOptions::NONE).into_iter().collect()
}

/// The fixed addresses that the instructions of one kind use, or those of any kind.
pub fn globals(code: &[Instruction], kind: Option<Mnemonic>) -> impl Iterator<Item = u64> {
    let fits = move |it: &&Instruction| {
        it.is_ip_rel_memory_operand() && kind.is_none_or(|kind| it.mnemonic() == kind)
    };
    code.iter().filter(fits).map(Instruction::ip_rel_memory_address)
}
