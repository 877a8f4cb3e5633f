//! Walks the calling thread's stack, and names each frame by its module.

use super::store;
use crate::live::state::local::Local;
use crate::live::system::role;
use crate::live::unwind::loader::{self, Code};
use crate::live::unwind::registers::Registers;
use crate::live::unwind::unwind_rule;
use crate::segment::SiteFrame;

/// Fills `frames` with the callers of the function that `registers` are from, and returns how many.
/// It ends early at code without tables, such as a JIT compiler's, and at a signal's frame.
pub fn stack(local: &Local, mut registers: Registers, frames: &mut [u64]) -> usize {
    let session = local.session();
    // A library that holds only the probe shows in no stack.
    let hides_own = role::get().has_own_module;
    let mut modules: [Option<(Code, u64)>; 4] = Default::default();
    let (mut depth, mut looked_up, mut own_bias) = (0, 0, None);
    while let Some(place) = frames.get_mut(depth) {
        let address = registers.instruction;
        let holds = |known: &Option<(Code, u64)>| {
            known.as_ref().is_some_and(|(code, _)| code.addresses.contains(&address))
        };
        let index = modules.iter().position(holds).unwrap_or_else(|| {
            looked_up = (looked_up + 1) % modules.len();
            modules[looked_up] = loader::code_at(address, !local.prepared.get())
                .and_then(|code| store::module(session, &code).map(|module| (code, module)));
            looked_up
        });
        let Some((code, module)) = &modules[index] else { break };
        if own_bias.is_some_and(|own| !hides_own || own != code.bias) {
            let address = address.wrapping_sub(code.bias) as u64;
            *place = SiteFrame { module: *module, address }.pack();
            depth += 1;
        }
        own_bias.get_or_insert(code.bias);
        match unwind_rule::at(code, address).and_then(|rule| registers.caller(rule)) {
            Some(caller) => registers = caller,
            None => break,
        }
    }
    depth
}
