//! Reads a function's name and its script from its `SharedFunctionInfo`.

use super::heap::{Heap, integer, object};
use super::positions::Position;
use crate::runtimes::peek::Peek;
use crate::runtimes::recent::Recent;
use crate::unwind::Frame;
use profmon_update::Module;
use std::sync::Arc;

/// The slot of a `ScopeInfo` with the number of its variables. From this many on, one table has their names.
const VARIABLE_COUNT: u64 = 2;
const MANY_VARIABLES: u64 = 75;
const LONGEST_SOURCE: u32 = 4 << 20;
const BUILT_IN: &str = "node:v8";

struct Script {
    path: String,
    /// The offset of the end of each line. It is empty if the source cannot be read.
    line_ends: Vec<u64>,
}

pub struct Function {
    pub address: u64,
    module: Arc<Module>,
    script: Option<Arc<Script>>,
    /// Its offset in the script.
    start: Option<u64>,
}

impl Function {
    /// Without a position, the line is the one on which the function starts.
    pub fn frame(&self, position: Position) -> Frame {
        let line = line_at(self.script.as_deref(), position.offset().or(self.start));
        (self.module.clone(), line.unwrap_or(0))
    }
}

#[derive(Default)]
pub struct Functions {
    functions: Recent<Function>,
    scripts: Recent<Script>,
}

impl Functions {
    pub fn at(&mut self, shared: u64, heap: &Heap) -> Option<Arc<Function>> {
        let mark = |_: &Function| heap.memory.word(shared, heap.layout.scope_of_shared);
        self.functions.get(shared, mark, || read(shared, &mut self.scripts, heap))
    }
}

fn line_at(script: Option<&Script>, offset: Option<u64>) -> Option<u64> {
    let (ends, offset) = (&script?.line_ends, offset?);
    let index = ends.partition_point(|end| *end < offset);
    ends.get(index).map(|_| index as u64 + 1)
}

fn read(address: u64, scripts: &mut Recent<Script>, heap: &Heap) -> Option<Function> {
    let (layout, shared) = (&heap.layout, heap.checked(address, heap.layout.types.shared)?);
    let script = heap
        .field(shared, layout.script_of_shared)
        .and_then(|it| heap.checked(it, layout.types.script));
    let script = script.and_then(|script| {
        scripts.get(
            script,
            |_| heap.memory.word(script, layout.source_of_script),
            || Some(read_script(script, heap)),
        )
    });
    let held = heap.field(shared, layout.scope_of_shared);
    let (name, start) = match held.and_then(|it| heap.checked(it, layout.types.scope)) {
        Some(scope) => name_and_start(scope, heap)?,
        None => (held.and_then(|it| heap.name(it)), None),
    };
    // Many functions have no name, and would all count as one.
    let name = name.unwrap_or_else(|| match line_at(script.as_deref(), start) {
        Some(line) => format!("(anonymous, line {line})"),
        None => "(anonymous)".to_owned(),
    });
    let (name, path) = (name.as_str(), script.as_ref().map_or(BUILT_IN, |it| &it.path));
    let module = Arc::new(Module::of_function(name.into(), path.into()));
    Some(Function { address, module, script, start })
}

/// The variables of a function's scope are followed by its own name, a number, and the name of what it
/// was assigned to. Its place in the source follows those, or in newer versions precedes the variables.
fn name_and_start(scope: u64, heap: &Heap) -> Option<(Option<String>, Option<u64>)> {
    let slot = |index: u64| heap.memory.word(scope, 8 + 8 * index);
    let (count, first) = (integer(slot(VARIABLE_COUNT)?)?, heap.layout.scope_variables);
    let names = first + count + if count < MANY_VARIABLES { count } else { 1 };
    let name = [names, names + 2].into_iter().find_map(|index| heap.name(object(slot(index)?)?));
    let start = if first > VARIABLE_COUNT + 1 { VARIABLE_COUNT + 1 } else { names + 3 };
    Some((name, slot(start).and_then(integer)))
}

fn read_script(script: u64, heap: &Heap) -> Script {
    let layout = &heap.layout;
    let name = heap.field(script, layout.name_of_script).and_then(|it| heap.name(it));
    let path = name.as_deref().map_or("(evaluated)", |it| it.trim_start_matches("file://"));
    // V8 counts a script's lines only when it first needs them.
    let counted = || {
        let ends =
            heap.checked(heap.field(script, layout.line_ends_of_script)?, layout.types.array)?;
        heap.elements::<u64>(ends)?.into_iter().map(integer).collect::<Option<Vec<_>>>()
    };
    let from_source = || {
        let source = heap.units(heap.field(script, layout.source_of_script)?, LONGEST_SOURCE)?;
        let ends = source.iter().zip(0..).filter(|(unit, _)| **unit == u16::from(b'\n'));
        Some(ends.map(|(_, offset)| offset).chain([source.len() as u64]).collect())
    };
    Script { path: path.to_owned(), line_ends: counted().or_else(from_source).unwrap_or_default() }
}
