//! The runtimes whose compiled code is named only through `/tmp/perf-PID.map`.

use crate::stacks::modules::ElfFile;

/// A symbol that the runtime exports, and how to have it write the file.
const COMPILERS: [(&str, &str); 2] = [
    ("node_module_register", "Start node with `--perf-basic-prof`."),
    (
        "gHotSpotVMStructs",
        "Start java with `-XX:+PreserveFramePointer`, and run `jcmd PID Compiler.perfmap`.",
    ),
];

/// None unless the module holds one of these runtimes.
pub fn jit_advice(elf: &mut ElfFile) -> Option<&'static str> {
    elf.exports().find_map(|(name, _)| Some(COMPILERS.iter().find(|it| it.0 == name)?.1))
}
