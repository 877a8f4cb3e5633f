//! The global variables of a process's executable and libraries, and the runtime among them.

use elf::abi::PF_W;
use profmon_proc::ResidentMemory;
use profmon_stacks::{Mapped, MemoryMap, RuntimeHeap, demangled, heap_of};
use profmon_update::Module;
use profmon_update::label::Label;
use std::ops::Range;

/// Their variables point at what the program has lent them, or has last used.
const SYSTEM_LIBRARIES: [&str; 6] =
    ["libc.", "libc-", "ld-", "libpthread", "libstdc++", "libprofmon"];

pub struct Loaded {
    pub module: Module,
    pub bias: u64,
    range: Range<u64>,
    /// The parts that the process can write.
    pub globals: Vec<Range<u64>>,
    /// The start of the mapping through which it was opened.
    code: u64,
}

pub struct Modules {
    map: MemoryMap,
    pub all: Vec<Loaded>,
}

impl Modules {
    pub fn read(memory: &mut ResidentMemory) -> (Self, Option<RuntimeHeap>) {
        let (map, mut all, mut runtime) = (MemoryMap::read(memory.pid()), Vec::new(), None);
        for region in map.code().filter(|it| it.inode != 0) {
            let is_known = all.iter().any(|it: &Loaded| it.range.contains(&region.range.start));
            let Some(mut mapped) = (!is_known).then(|| map.open(region)).flatten() else {
                continue;
            };
            runtime = runtime.or_else(|| heap_of(&mut mapped, memory));
            let Mapped { module, elf, bias, .. } = mapped;
            // A file may claim any size for a part, and only what is mapped can be read.
            let end_of_memory = memory
                .mappings
                .iter()
                .filter(|it| it.rights[1] == b'w')
                .map(|it| it.range.end)
                .max();
            let parts = elf.loads().map(|load| {
                let start = load.p_vaddr.wrapping_add(bias);
                let end = start.saturating_add(load.p_memsz.min(1 << 40));
                (start & !7..end.min(end_of_memory.unwrap_or(0)), load.p_flags & PF_W != 0)
            });
            let parts: Vec<_> = parts.collect();
            let Some(((first, _), (last, _))) = parts.first().zip(parts.last()) else { continue };
            let range = first.start..last.end;
            let globals = parts.into_iter().filter(|it| it.1).map(|it| it.0).collect();
            all.push(Loaded { module, bias, range, globals, code: region.range.start });
        }
        (Self { map, all }, runtime)
    }

    /// A module's variables in ascending order, with their symbols.
    pub fn variables(&self, loaded: &Loaded) -> Vec<(Range<u64>, String)> {
        let region = self.map.code().find(|it| it.range.start == loaded.code);
        let Some(Mapped { mut elf, .. }) = region.and_then(|it| self.map.open(it)) else {
            return Vec::new();
        };
        let variable = |(name, range): (&str, Range<u64>)| {
            let range = range.start.wrapping_add(loaded.bias)..range.end.wrapping_add(loaded.bias);
            let is_global = loaded.globals.iter().any(|it| it.contains(&range.start));
            (is_global && !range.is_empty()).then(|| (range, name.to_owned()))
        };
        let mut all: Vec<_> = elf.own_symbols().filter_map(variable).collect();
        if all.is_empty() {
            all.extend(elf.exports().filter_map(variable));
        }
        all.sort_by_key(|(range, _)| range.start);
        all
    }
}

impl Loaded {
    pub fn is_of_system(&self) -> bool {
        SYSTEM_LIBRARIES.iter().any(|start| self.module.file_name().starts_with(start))
    }
}

/// The name and the end of the variable at this address, among those of `Modules::variables`.
pub fn variable_at(address: u64, variables: &[(Range<u64>, String)]) -> Option<(Label, u64)> {
    let before = &variables[..variables.partition_point(|it| it.0.start <= address)];
    let (range, symbol) = before.last().filter(|it| it.0.contains(&address))?;
    // Compilers add suffixes such as `.0` and `.llvm.123`. Rust's older names have dots of their own.
    let symbol = symbol.split(".llvm.").next()?;
    let symbol =
        if symbol.starts_with("_ZN") { symbol } else { symbol.split(['.', '@']).next()? };
    Some((demangled(symbol).replace("[abi:cxx11]", "").as_str().into(), range.end))
}
