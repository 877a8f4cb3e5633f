//! Lists a module's functions, for finding one by its name.

use super::{files, spelling};
use blazesym::SymType;
use blazesym::inspect::Inspector;
use blazesym::inspect::source::{Elf, Source};
use profmon_update::Module;
use std::ops::ControlFlow;

/// Each function in the module's symbol tables, with its address as the module's file counts them.
pub fn functions_of(module: &Module, pid: u32) -> Vec<(String, u64)> {
    let mut functions = Vec::new();
    if let Some(file) = files::find(module, Some(pid)) {
        let _mappings = super::mapped_pages::may_unmap();
        let source = Source::Elf(Elf { debug_syms: false, ..Elf::new(&file.path) });
        // A damaged file gives the functions that came before the damage.
        let _ = Inspector::new().for_each(&source, |symbol| {
            if symbol.sym_type == SymType::Function && symbol.addr != 0 {
                let unversioned = symbol.name.split('@').next().unwrap_or_default();
                functions.push((spelling::demangled(unversioned).into_owned(), symbol.addr));
            }
            ControlFlow::Continue(())
        });
    }
    functions
}
