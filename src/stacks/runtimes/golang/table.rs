//! Reads `pclntab`, Go's table of functions, in the format that it has had since Go 1.20.

use crate::runtimes::peek::{Constants, Peek};
use bytemuck::{Pod, Zeroable};
use std::ops::Range;

const MAGIC: u32 = 0xffff_fff1;
/// Which of a function's optional tables have its live pointers, and its inlined calls.
const POINTER_MAP_INDEXES: u32 = 1;
const POINTER_MAPS: [u8; 2] = [0, 1];
const STACK_OBJECTS: u8 = 2;
const INLINE_INDEXES: u32 = 2;
const INLINE_TREE: u8 = 3;
const RUNTIME_FUNCTIONS: usize = 4000;
const LONGEST_POINTER_MAP: u32 = 4096;
const MOST_STACK_OBJECTS: u64 = 256;
const MOST_INLINED: usize = 64;
/// A series is read in pieces of this length, and nearly all end within the first.
const PIECE: u64 = 512;
const MOST_PIECES: u64 = 512;

/// `runtime.pcHeader`. Its offsets count from its own address.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Header {
    magic: u32,
    sizes: u32,
    function_count: u64,
    unused: [u64; 2],
    names: u64,
    units: u64,
    files: u64,
    series: u64,
    functions: u64,
}

/// `runtime._func`. It is followed by the offsets of its optional series and data.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Record {
    entry: u32,
    name: u32,
    unused: [u32; 2],
    frame_sizes: u32,
    files: u32,
    lines: u32,
    series_count: u32,
    unit: u32,
    first_line: u32,
    id: u8,
    flags: u8,
    padding: u8,
    data_count: u8,
}

pub struct Function {
    pub code: Range<u64>,
    record: Record,
    /// The address behind the record.
    tail: u64,
}

/// A function's name, and the place that it has reached.
pub struct Call {
    pub function: String,
    pub file: String,
    pub line: u32,
}

pub struct Table {
    pub constants: Constants,
    address: u64,
    header: Header,
    text: u64,
    function_data: u64,
    /// Each function's start and the offset of its record, and at last the end of the code.
    index: Vec<[u32; 2]>,
}

impl Function {
    /// Whether stacks begin in it.
    pub fn is_outermost(&self) -> bool {
        self.record.flags & 1 != 0
    }

    /// Whether it sets the stack pointer in a way that the table cannot describe.
    pub fn switches_stacks(&self) -> bool {
        self.record.flags & 2 != 0
    }
}

impl Table {
    /// None unless a table's header is at `address`.
    pub fn new(constants: Constants, address: u64, text: u64, function_data: u64) -> Option<Self> {
        let header = constants.get(address, 0).filter(|it: &Header| it.magic == MAGIC)?;
        let start = address.checked_add(header.functions)?;
        let index = constants.array(start, header.function_count.checked_add(1)?)?;
        Some(Self { constants, address, header, text, function_data, index })
    }

    pub fn function_at(&self, address: u64) -> Option<Function> {
        let offset = u32::try_from(address.checked_sub(self.text)?).ok()?;
        self.function(self.index.partition_point(|it| it[0] <= offset).checked_sub(1)?)
    }

    /// It finds only the runtime's own functions, which come early.
    pub fn function_named(&self, name: &str) -> Option<Function> {
        let mut all =
            (0..self.index.len().min(RUNTIME_FUNCTIONS)).filter_map(|index| self.function(index));
        all.find(|it| self.name_of(it).is_some_and(|it| it == name))
    }

    pub fn name_of(&self, function: &Function) -> Option<String> {
        self.name(function.record.name)
    }

    /// How far below its return address the function has moved the stack pointer.
    pub fn frame_bytes(&self, function: &Function, address: u64) -> Option<u64> {
        self.value(function.record.frame_sizes, function, address).map(u64::from)
    }

    /// The functions that an instruction belongs to, innermost first. All but the last were inlined.
    pub fn calls_at(&self, function: &Function, mut address: u64) -> Option<Vec<Call>> {
        let (record, mut calls) = (&function.record, Vec::new());
        let inlined = self.series(function, INLINE_INDEXES).zip(self.data(function, INLINE_TREE));
        while calls.len() < MOST_INLINED {
            // An entry is a `runtime.inlinedCall`, whose place is an instruction of the caller.
            let entry = inlined.and_then(|(indexes, tree)| {
                let index = self.value(indexes, function, address)?;
                self.constants.get::<[u32; 3]>(tree, u64::from(index) * 16)
            });
            calls.push(Call {
                function: self.name(entry.map_or(record.name, |[_, name, _]| name))?,
                file: self.file(function, address).unwrap_or_default(),
                line: self.value(record.lines, function, address).unwrap_or(0),
            });
            let Some([.., place]) = entry else { return Some(calls) };
            address = function.code.start.checked_add(place.into())?;
        }
        None
    }

    /// For each word of the arguments and of the local variables, whether the collector takes it for a
    /// live pointer during the call at this address.
    pub fn live_pointers(&self, function: &Function, address: u64) -> [Vec<bool>; 2] {
        let series = self.series(function, POINTER_MAP_INDEXES);
        let index = series.and_then(|it| self.value(it, function, address)).unwrap_or(0);
        let read = |which| {
            let maps = self.data(function, which)?;
            let [count, bits]: [u32; 2] = self.constants.get(maps, 0)?;
            (index < count && bits <= LONGEST_POINTER_MAP).then_some(())?;
            let length = u64::from(bits.div_ceil(8));
            let start = maps.checked_add(8 + u64::from(index) * length)?;
            let bytes: Vec<u8> = self.constants.array(start, length)?;
            Some((0..bits as usize).map(|bit| bytes[bit / 8] >> (bit % 8) & 1 == 1).collect())
        };
        POINTER_MAPS.map(|which| read(which).unwrap_or_default())
    }

    /// The variables whose address is taken. Each has its offset, which is negative for a local variable, and
    /// the length of its part that has pointers.
    pub fn stack_objects(&self, function: &Function) -> Option<Vec<[i32; 2]>> {
        let table = self.data(function, STACK_OBJECTS)?;
        let count = self.constants.word(table, 0)?.min(MOST_STACK_OBJECTS);
        let records: Vec<[i32; 4]> = self.constants.array(table.checked_add(8)?, count)?;
        Some(
            records
                .into_iter()
                .map(|[offset, _, with_pointers, _]| [offset, with_pointers])
                .collect(),
        )
    }

    fn function(&self, index: usize) -> Option<Function> {
        let &[[start, offset], [end, _]] = self.index.get(index..)?.first_chunk()?;
        let address = self.place(self.header.functions, offset.into());
        let record = self.constants.get(address, 0).filter(|it: &Record| it.entry == start)?;
        let code = self.text.checked_add(start.into())?..self.text.checked_add(end.into())?;
        Some(Function { code, record, tail: address + size_of::<Record>() as u64 })
    }

    /// The offset of one of the function's optional series.
    fn series(&self, Function { record, tail, .. }: &Function, index: u32) -> Option<u32> {
        self.constants.get(*tail, 4 * u64::from(index)).filter(|_| index < record.series_count)
    }

    /// The address of one of the function's optional tables.
    fn data(&self, Function { record, tail, .. }: &Function, index: u8) -> Option<u64> {
        let offset = 4 * (u64::from(record.series_count) + u64::from(index));
        let offset: u32 =
            self.constants.get(*tail, offset).filter(|_| index < record.data_count)?;
        self.function_data.checked_add(offset.into()).filter(|_| offset != u32::MAX)
    }

    fn place(&self, part: u64, offset: u64) -> u64 {
        self.address.wrapping_add(part).wrapping_add(offset)
    }

    fn name(&self, offset: u32) -> Option<String> {
        self.constants.text(self.place(self.header.names, offset.into()))
    }

    fn file(&self, function: &Function, address: u64) -> Option<String> {
        let in_unit = self.value(function.record.files, function, address)?;
        let index = u64::from(function.record.unit) + u64::from(in_unit);
        let offset: u32 = self.constants.get(self.place(self.header.units, 4 * index), 0)?;
        self.constants.text(self.place(self.header.files, offset.into()))
    }

    /// A series gives each instruction a value. It is stored as pairs of a change of the value and of
    /// the bytes of code for which that holds. None for a negative value, which stands for nothing.
    fn value(&self, series: u32, function: &Function, address: u64) -> Option<u32> {
        let start = self.place(self.header.series, (series != 0).then_some(series)?.into());
        let piece = |index| self.constants.up_to(start.wrapping_add(index * PIECE), PIECE);
        let mut bytes = (0..MOST_PIECES).flat_map(piece);
        let (mut value, mut end) = (-1_i64, function.code.start);
        while end <= address {
            let change = varint(&mut bytes).filter(|it| *it != 0 || end == function.code.start)?;
            value += i64::from(change >> 1) ^ -i64::from(change & 1);
            end = end.checked_add(varint(&mut bytes)?.into())?;
        }
        value.try_into().ok()
    }
}

fn varint(bytes: &mut impl Iterator<Item = u8>) -> Option<u32> {
    let mut value = 0;
    for (shift, byte) in (0..32).step_by(7).zip(bytes) {
        value |= u32::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}
