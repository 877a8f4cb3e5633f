//! Reads the name, the file and the lines of code objects, and remembers them.

use super::layout::{
    BYTES_DATA, Format, Layout, OBJECT_LENGTH, OBJECT_TYPE, SEPARATE_INSTRUCTIONS, STRING_STATE,
};
use super::lines::line_at;
use crate::runtimes::loops::{end_of_loop, loops_in};
use crate::runtimes::peek::Peek;
use foldhash::HashMap;
use profmon_proc::Memory;
use profmon_update::Module;
use profmon_update::label::Label;
use std::cell::OnceCell;
use std::ops::RangeInclusive;
use std::sync::Arc;

const LONGEST_STRING: u64 = 4096;
const LONGEST_LINE_TABLE: u64 = 1 << 20;
const COMPARED_TABLE_BYTES: usize = 256;
const MOST_CACHED_BYTES: usize = 16 << 20;

/// The first bytes of a structure in the target.
pub struct Fields<const BYTES: usize>([u8; BYTES]);

impl<const BYTES: usize> Fields<BYTES> {
    pub fn read(memory: Memory, address: u64) -> Option<Self> {
        let mut bytes = [0; BYTES];
        memory.fill(address, &mut bytes).then_some(Self(bytes))
    }

    /// None unless all of them lie in these bytes.
    pub fn within(bytes: &[u8], offset: u64) -> Option<Self> {
        Some(Self(*bytes.get(usize::try_from(offset).ok()?..)?.first_chunk()?))
    }

    /// `offset` comes from a layout, and never from the target.
    pub fn at<const SIZE: usize>(&self, offset: u64) -> [u8; SIZE] {
        std::array::from_fn(|index| self.0[offset as usize + index])
    }

    pub fn word(&self, offset: u64) -> u64 {
        u64::from_ne_bytes(self.at(offset))
    }
}

/// The addresses of the type objects. An object that does not point at its type has been freed.
#[derive(Clone, Copy)]
pub struct Types {
    pub code: u64,
    pub string: u64,
    pub bytes: u64,
}

/// A code object's address, the addresses of its name, its file and its line table, and its first line.
type Identity = (u64, [u64; 3], u32);

struct Code {
    function: Arc<Module>,
    line_table: Vec<u8>,
    /// Where the characters of the name and the file and the start of the line table lie, and those
    /// bytes. A later code object can have all the same addresses, but not the same bytes there.
    parts: [(u64, usize); 3],
    bytes: Vec<u8>,
    /// The lines of its outermost loops. They are read at first use.
    loops: OnceCell<Vec<RangeInclusive<u64>>>,
}

pub struct Codes {
    memory: Memory,
    layout: Layout,
    types: Types,
    known: HashMap<Identity, Code>,
    cached_bytes: usize,
}

impl Codes {
    pub fn new(memory: Memory, layout: Layout, types: Types) -> Self {
        Self { memory, layout, types, known: HashMap::default(), cached_bytes: 0 }
    }

    /// The function and its line, which is 0 if not known. `instruction` is as the frame has it.
    /// The list is empty for code that is no function of the program, and None if the code is gone.
    pub fn frame(&mut self, address: u64, instruction: u64) -> Option<Vec<(Arc<Module>, u64)>> {
        let identity @ (_, [name, file, _], first_line) = self.identify(address)?;
        // From 3.13 on, a hot constructor is called through a frame whose name and file are both `__init__`.
        if name == file && first_line == 0 {
            return Some(Vec::new());
        }
        let is_current = |code: &Code| self.copy(&code.parts).as_ref() == Some(&code.bytes);
        if !self.known.get(&identity).is_some_and(is_current) {
            let code = self.read(identity)?;
            let size = 256 + 2 * code.bytes.len() + code.line_table.len();
            if self.cached_bytes + size > MOST_CACHED_BYTES {
                (self.known, self.cached_bytes) = Default::default();
            }
            self.cached_bytes += size;
            self.known.insert(identity, code);
        }
        let (code, format) = (self.known.get(&identity)?, self.layout.code.format);
        let offset = match format {
            Format::Steps => i64::from(instruction as i32),
            Format::Ranges => 2 * i64::from(instruction as i32),
            Format::Locations { instructions } => {
                instruction.wrapping_sub(address).wrapping_sub(instructions) as i64
            }
        };
        // A frame that has not started yet is one instruction before its first.
        let line = match offset {
            -2..0 => Some(first_line),
            _ => line_at(format, &code.line_table, first_line, offset.try_into().ok()?),
        };
        Some(vec![(code.function.clone(), line.unwrap_or(0).into())])
    }

    /// For a function and a line that `frame` has returned.
    pub fn end_of_loop(&self, function: &Module, line: u64) -> Option<u64> {
        let namesakes = self.known.iter().filter(|(_, code)| *code.function == *function);
        let loops = namesakes.flat_map(|(identity, code)| {
            code.loops.get_or_init(|| self.read_loops(*identity, code).unwrap_or_default())
        });
        end_of_loop(loops, line)
    }

    fn read_loops(&self, identity: Identity, code: &Code) -> Option<Vec<RangeInclusive<u64>>> {
        let ((address, _, first_line), format) = (identity, self.layout.code.format);
        let (start, count) = if let Format::Locations { instructions } = format {
            (address.checked_add(instructions)?, self.memory.word(address, OBJECT_LENGTH)?)
        } else {
            let bytes = self.memory.word(address, SEPARATE_INSTRUCTIONS)?;
            (bytes.checked_add(BYTES_DATA)?, self.memory.word(bytes, OBJECT_LENGTH)? / 2)
        };
        let instructions: Vec<[u8; 2]> = self.memory.array(start, count)?;
        (self.identify(address)? == identity).then_some(())?;
        let line_of =
            |index: usize| line_at(format, &code.line_table, first_line, 2 * index as u64);
        let target_of = |index: usize| {
            let ([opcode, low], layout) = (instructions[index], self.layout.code);
            let extends = |it: &&[u8; 2]| layout.extensions.contains(&it[0]);
            let high = instructions[..index].last().filter(extends).map_or(0, |it| it[1]);
            let argument = usize::from(u16::from_be_bytes([high, low]));
            layout.jumps.contains(&opcode).then_some(match format {
                Format::Steps => argument / 2,
                Format::Ranges => argument,
                Format::Locations { .. } => (index + 1).saturating_sub(argument),
            })
        };
        Some(loops_in(instructions.len(), target_of, line_of))
    }

    fn identify(&self, address: u64) -> Option<Identity> {
        let (fields, code) = (Fields::<144>::read(self.memory, address)?, self.layout.code);
        let parts = [code.name, code.file, code.line_table].map(|offset| fields.word(offset));
        let first_line = u32::from_ne_bytes(fields.at(code.first_line));
        (fields.word(OBJECT_TYPE) == self.types.code).then_some((address, parts, first_line))
    }

    fn read(&self, identity @ (address, [name, file, table], _): Identity) -> Option<Code> {
        let fields = Fields::<24>::read(self.memory, table)?;
        (fields.word(OBJECT_TYPE) == self.types.bytes).then_some(())?;
        let table =
            (table + BYTES_DATA, fields.word(OBJECT_LENGTH).min(LONGEST_LINE_TABLE) as usize);
        let [(name, name_width), (file, file_width)] = [self.string(name)?, self.string(file)?];
        let mut bytes = self.copy(&[name, file, table])?;
        (self.identify(address)? == identity).then_some(())?;
        let (texts, line_table) = bytes.split_at(name.1 + file.1);
        let function = Module::of_function(
            text(&texts[..name.1], name_width),
            text(&texts[name.1..], file_width),
        );
        let (line_table, compared) = (line_table.to_vec(), table.1.min(COMPARED_TABLE_BYTES));
        bytes.truncate(name.1 + file.1 + compared);
        let parts = [name, file, (table.0, compared)];
        Some(Code {
            function: Arc::new(function),
            line_table,
            parts,
            bytes,
            loops: OnceCell::new(),
        })
    }

    /// Where a string's characters lie, with the zero that ends them, and the bytes that each takes.
    fn string(&self, address: u64) -> Option<((u64, usize), usize)> {
        let fields = Fields::<40>::read(self.memory, address)?;
        let [state] = fields.at(STRING_STATE);
        let (width, is_compact, is_ascii) =
            (usize::from(state >> 2 & 7), state & 32 != 0, state & 64 != 0);
        let is_string = fields.word(OBJECT_TYPE) == self.types.string;
        (is_string && is_compact && matches!(width, 1 | 2 | 4)).then_some(())?;
        let start = address + self.layout.string_data[usize::from(!is_ascii)];
        let length = fields.word(OBJECT_LENGTH).min(LONGEST_STRING) as usize;
        Some(((start, (length + 1) * width), width))
    }

    fn copy(&self, parts: &[(u64, usize)]) -> Option<Vec<u8>> {
        let mut bytes = vec![0; parts.iter().map(|(_, length)| length).sum()];
        (self.memory.read_parts(parts, &mut bytes).ok()? == bytes.len()).then_some(bytes)
    }
}

/// Each character is a code point of `width` bytes.
pub fn text(bytes: &[u8], width: usize) -> Label {
    let points = bytes[..bytes.len() - width]
        .chunks(width)
        .map(|character| character.iter().rfold(0, |high, byte| high << 8 | u32::from(*byte)));
    let text = points.map(|point| char::from_u32(point).unwrap_or(char::REPLACEMENT_CHARACTER));
    text.collect::<String>().as_str().into()
}
