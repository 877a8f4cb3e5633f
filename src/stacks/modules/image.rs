//! What unwinding keeps of an executable or a library.

use super::mapped::Mapped;
use crate::tables::Table;
use profmon_update::Module;
use std::ops::Range;
use std::sync::Arc;

const WAITS: [&str; 7] =
    ["epoll_wait", "epoll_pwait", "epoll_pwait2", "poll", "ppoll", "select", "pselect"];

#[derive(Clone)]
pub struct Image {
    pub module: Arc<Module>,
    pub table: Table,
    /// What the process adds to the addresses in the file.
    pub bias: u64,
    /// Its code and its global variables, as the file counts addresses.
    parts: Vec<Range<u64>>,
    /// In a program that is linked statically, the C library's functions that wait for events.
    pub waits: Vec<Range<u64>>,
}

impl Image {
    pub fn new(Mapped { module, mut elf, bias, is_main }: Mapped) -> Self {
        // Go switches between stacks where neither its own tables nor its code show that. Only the
        // C code in a Go program, which has `.eh_frame`, can be followed safely.
        let is_go = elf.has_section(".gopclntab") || elf.has_section(".note.go.buildid");
        let debug_frame = if is_go { None } else { elf.section(".debug_frame") };
        let table = Table::new(elf.section(".eh_frame"), debug_frame.map(|it| it.0), !is_go);
        let is_static = is_main && !is_go && !elf.has_section(".interp");
        let symbols = is_static.then(|| elf.own_symbols()).into_iter().flatten();
        let waits = symbols.filter(|(name, _)| WAITS.contains(name)).map(|it| it.1).collect();
        let parts = elf.loads().map(|it| it.p_vaddr..it.p_vaddr.saturating_add(it.p_memsz));
        Self { module: Arc::new(module), table, bias, parts: parts.collect(), waits }
    }

    /// The same module, mapped at another place.
    pub fn at(&self, bias: u64) -> Self {
        Self { bias, ..self.clone() }
    }

    /// An address of the process as the file counts them, if it lies in this module.
    pub fn offset_of(&self, address: u64) -> Option<u64> {
        let offset = address.wrapping_sub(self.bias);
        self.parts.iter().any(|part| part.contains(&offset)).then_some(offset)
    }
}
