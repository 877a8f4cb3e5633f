//! Recognises the executable or library that holds a CPython interpreter, and its version.

use super::code::{Fields, Types};
use super::layout::{Layout, Links, SUPPORTED, TABLE_IS_FREE_THREADED, TABLE_LINKS};
use crate::modules::{ElfFile, Mapped};
use foldhash::HashMap;
use profmon_proc::Memory;
use profmon_update::Module;
use std::ops::Range;
use std::sync::Arc;

const LOOP: &str = "_PyEval_EvalFrameDefault";
/// The compiler moves a function's rare paths here. Only a file that is not stripped says where.
const COLD_LOOP: &str = "_PyEval_EvalFrameDefault.cold";
/// Before 3.11 no variable has the version, but each version added functions. The newest is first.
const FIRST_EXPORTED: [(&str, (u8, u8)); 3] =
    [("Py_NewRef", (3, 10)), ("PyCMethod_New", (3, 9)), ("PyConfig_InitPythonConfig", (3, 8))];

pub struct Binary {
    pub module: Arc<Module>,
    /// The code of the interpreter's loop, as the module's file counts addresses.
    pub loop_code: Vec<Range<u64>>,
    /// What the process adds to those addresses.
    pub bias: u64,
    pub runtime: u64,
    pub types: Types,
    pub layout: Layout,
    pub version: (u8, u8),
}

impl Binary {
    /// None if the module has no interpreter. An error is a sentence for the user.
    pub fn examine(mapped: &mut Mapped, memory: Memory) -> Option<Result<Self, String>> {
        let (symbols, bias) = (python_symbols(&mut mapped.elf)?, mapped.bias);
        let address = |name: &str| Some(symbols.get(name)?.start.wrapping_add(bias));
        let types = Types {
            code: address("PyCode_Type")?,
            string: address("PyUnicode_Type")?,
            bytes: address("PyBytes_Type")?,
        };
        let version = match address("Py_Version") {
            Some(address) => {
                let Some([number]) = memory.words(address) else {
                    let reason = "the monitor may not read the process's memory";
                    return Some(Err(format!("Python frames are missing, because {reason}.")));
                };
                Some(((number >> 24) as u8, (number >> 16) as u8))
            }
            None => {
                FIRST_EXPORTED.iter().find(|(name, _)| symbols.contains_key(*name)).map(|it| it.1)
            }
        };
        let found = version.and_then(|version| {
            let (mut layout, runtime) = (Layout::of(version)?, address("_PyRuntime")?);
            if version >= (3, 13) {
                layout.links = published_links(memory, runtime)?;
            }
            let parts = [LOOP, COLD_LOOP].into_iter().filter_map(|name| symbols.get(name).cloned());
            Some(Self {
                module: Arc::new(mapped.module.clone()),
                loop_code: parts.collect(),
                bias,
                runtime,
                types,
                layout,
                version,
            })
        });
        let name =
            version.map_or("Python".into(), |(major, minor)| format!("Python {major}.{minor}"));
        Some(found.ok_or_else(|| {
            format!(
                "This {name} shows native frames only. Python frames are read from CPython \
                 {SUPPORTED}, built with the GIL."
            )
        }))
    }

    pub fn is_in_loop(&self, (module, offset): &(Arc<Module>, u64)) -> bool {
        *module == self.module && self.loop_code.iter().any(|part| part.contains(offset))
    }
}

/// The symbols of Python's API that the file defines.
fn python_symbols(elf: &mut ElfFile) -> Option<HashMap<String, Range<u64>>> {
    // An interpreter exports its API unless it is linked statically, so the large table of other
    // modules is never read.
    let is_loop = |(name, _): (&str, _)| [LOOP, "PyEval_EvalFrameEx"].contains(&name);
    let is_static = elf.exports().next().is_none();
    (elf.exports().any(is_loop) || is_static && elf.own_symbols().any(is_loop)).then_some(())?;
    let of_api = |(name, range): (&str, _)| {
        name.trim_start_matches('_').starts_with("Py").then(|| (name.to_owned(), range))
    };
    let mut found: HashMap<_, _> = elf.exports().filter_map(of_api).collect();
    found.extend(elf.own_symbols().filter_map(of_api));
    Some(found)
}

/// None for a build without the GIL, whose objects have another layout.
fn published_links(memory: Memory, runtime: u64) -> Option<Links> {
    let table = Fields::<80>::read(memory, runtime)?;
    let [first_interpreter, next_interpreter, first_thread] = TABLE_LINKS.map(|at| table.word(at));
    (table.at(0) == *b"xdebugpy" && table.word(TABLE_IS_FREE_THREADED) == 0).then_some(Links {
        first_interpreter,
        next_interpreter,
        first_thread,
    })
}
