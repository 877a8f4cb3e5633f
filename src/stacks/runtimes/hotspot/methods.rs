//! Reads a Java method's name, its source file, its lines and its loops.

use super::vm::Vm;
use crate::runtimes::loops::{end_of_loop, loops_in};
use crate::runtimes::peek::Peek;
use crate::runtimes::recent::Recent;
use crate::unwind::Frame;
use foldhash::HashMap;
use profmon_update::Module;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

const HAS_LINES: u8 = 1;
const LONGEST_LINE_TABLE: u64 = 1 << 16;
/// A program can make classes without end. Past this many methods with loops, all are read anew.
const MOST_WITH_LOOPS: usize = 50_000;

pub struct Method {
    /// None for the glue behind lambdas and method handles, which Java's own traces leave out too.
    module: Option<Arc<Module>>,
    /// It is empty for a native method.
    pub bytecodes: Range<u64>,
    /// The index of a bytecode, and the line that begins there.
    lines: Vec<(u32, u32)>,
}

impl Method {
    pub fn frame(&self, bytecode: Option<u32>) -> Option<Frame> {
        Some((self.module.clone()?, bytecode.and_then(|it| self.line(it)).unwrap_or(0).into()))
    }

    fn line(&self, bytecode: u32) -> Option<u32> {
        let before = self.lines.iter().filter(|(start, _)| *start <= bytecode);
        before.max_by_key(|(start, _)| start).map(|(_, line)| *line)
    }

    fn read_loops(&self, vm: &Vm) -> Vec<RangeInclusive<u64>> {
        let code = vm.memory.up_to(self.bytecodes.start, self.bytecodes.end - self.bytecodes.start);
        let target_of = |index: usize| match *code[index..].first_chunk()? {
            // These are `goto` and the conditional jumps.
            [0x99..=0xa7 | 0xc6 | 0xc7, high, low] => {
                index.checked_add_signed(i16::from_be_bytes([high, low]).into())
            }
            _ => None,
        };
        loops_in(code.len(), target_of, |index| self.line(index as u32))
    }
}

#[derive(Default)]
pub struct Methods {
    by_address: Recent<Method>,
    /// The lines of the loops in all methods of one name. Most methods have none.
    loops: HashMap<Arc<Module>, Vec<RangeInclusive<u64>>>,
}

impl Methods {
    pub fn at(&mut self, address: u64, vm: &Vm) -> Option<Arc<Method>> {
        if self.loops.len() > MOST_WITH_LOOPS {
            *self = Self::default();
        }
        // When a class is unloaded, another method can get this address.
        let mark = |_: &Method| {
            let constant = vm.pointer(address, "Method::_constMethod")?;
            let indexes: u32 = vm.get(constant, "ConstMethod::_name_index")?;
            Some(vm.pointer(constant, "ConstMethod::_constants")? ^ u64::from(indexes) << 32)
        };
        self.by_address.get(address, mark, || {
            let method = read(address, vm)?;
            for (lines, module) in
                method.read_loops(vm).into_iter().zip(method.module.iter().cycle())
            {
                let known = self.loops.entry(module.clone()).or_default();
                known.extend((!known.contains(&lines)).then_some(lines));
            }
            Some(method)
        })
    }

    /// For a function and a line that `Method::frame` has returned.
    pub fn end_of_loop(&self, function: &Module, line: u64) -> Option<u64> {
        end_of_loop(self.loops.get(function)?, line)
    }
}

fn read(address: u64, vm: &Vm) -> Option<Method> {
    let constant = vm.pointer(address, "Method::_constMethod")?;
    let pool = vm.pointer(constant, "ConstMethod::_constants")?;
    let holder = vm.pointer(pool, "ConstantPool::_pool_holder")?;
    let symbol = |index: u16| {
        let entries = vm.field(pool, "ConstantPool")?;
        vm.symbol(vm.memory.pointer(entries, 8 * u64::from(index)).filter(|_| index > 0)?)
    };
    let (class, name) =
        (vm.class_name(holder)?, symbol(vm.get(constant, "ConstMethod::_name_index")?)?);
    let file = vm.get(pool, "ConstantPool::_source_file_name_index");
    let file = file.or_else(|| vm.get(holder, "InstanceKlass::_source_file_name_index"));
    let is_glue = class.contains("$$Lambda")
        || class.starts_with("java.lang.invoke.")
            && (class.contains("LambdaForm$") || class.ends_with("$Holder"));
    let path = source_path(&class, file.and_then(symbol));
    let module =
        Module::of_function(format!("{class}.{name}").as_str().into(), path.as_str().into());
    let start = vm.field(constant, "ConstMethod")?;
    let end = start.checked_add(vm.get::<u16>(constant, "ConstMethod::_code_size")?.into())?;
    Some(Method {
        module: (!is_glue).then(|| Arc::new(module)),
        bytecodes: start..end,
        lines: read_lines(constant, end, vm).unwrap_or_default(),
    })
}

/// A class file has only its source's name. The folders follow from the package.
fn source_path(class: &str, file: Option<String>) -> String {
    let (package, own) = class.rsplit_once('.').unwrap_or(("", class));
    let file = file.unwrap_or_else(|| format!("{own}.class"));
    if package.is_empty() { file } else { format!("{}/{file}", package.replace('.', "/")) }
}

/// The table follows the bytecodes. Most entries are one byte, with the steps of the index and the line.
fn read_lines(constant: u64, start: u64, vm: &Vm) -> Option<Vec<(u32, u32)>> {
    let flags: u8 = vm.get(constant, "ConstMethod::_flags ConstMethod::_flags._flags")?;
    let end = constant.checked_add(8 * vm.number(constant, "ConstMethod::_constMethod_size")?)?;
    let length = end.checked_sub(start).filter(|_| flags & HAS_LINES != 0)?;
    let mut bytes = vm.memory.up_to(start, length.min(LONGEST_LINE_TABLE)).into_iter();
    let (mut lines, mut index, mut line) = (Vec::new(), 0_u32, 0_u32);
    loop {
        let [index_step, line_step] = match bytes.next()? {
            0 => return Some(lines),
            0xff => [vm.next_number(&mut bytes)?, vm.next_number(&mut bytes)?]
                .map(|signed| (signed >> 1) ^ (signed & 1).wrapping_neg()),
            both => [both >> 3, both & 7].map(u32::from),
        };
        (index, line) = (index.wrapping_add(index_step), line.wrapping_add(line_step));
        lines.push((index, line));
    }
}
