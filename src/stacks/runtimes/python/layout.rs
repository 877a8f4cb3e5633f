//! Where each version of CPython keeps the fields that lead from its runtime to a thread's frames.
//!
//! The numbers are byte offsets in a 64-bit build with the GIL, as `offsetof` gives them with the
//! internal headers of that version.

pub const OBJECT_TYPE: u64 = 8;
pub const OBJECT_LENGTH: u64 = 16;
pub const BYTES_DATA: u64 = 32;
pub const STRING_STATE: u64 = 32;
/// Up to 3.10, this field of a code object refers to the bytes of its instructions.
pub const SEPARATE_INSTRUCTIONS: u64 = 48;
pub const THREAD_NEXT: u64 = 8;
pub const THREAD_INTERPRETER: u64 = 16;
/// From 3.13 on, the runtime starts with a table of offsets for debuggers. These are places in it.
pub const TABLE_IS_FREE_THREADED: u64 = 16;
pub const TABLE_LINKS: [u64; 3] = [40, 64, 72];

pub const SUPPORTED: &str = "3.8 to 3.14";

#[derive(Clone, Copy)]
pub struct Layout {
    pub links: Links,
    pub thread: Thread,
    pub frame: Frame,
    pub code: Code,
    /// Where the characters of a string begin: if all are ASCII, and if not.
    pub string_data: [u64; 2],
}

#[derive(Clone, Copy, Default)]
pub struct Links {
    pub first_interpreter: u64,
    pub next_interpreter: u64,
    pub first_thread: u64,
}

#[derive(Clone, Copy)]
pub struct Thread {
    pub pthread: u64,
    pub tid: Option<u64>,
    /// The pointers to follow to the innermost frame.
    pub path_to_frame: &'static [u64],
}

#[derive(Clone, Copy)]
pub struct Frame {
    pub caller: u64,
    pub code: u64,
    pub instruction: u64,
    pub entry: Entry,
}

/// How to tell where C code has called the interpreter's loop.
#[derive(Clone, Copy)]
pub enum Entry {
    EveryFrame,
    /// The outermost frame of each such call has this byte set.
    Flag(u64),
    /// Each such call begins with a frame without code, whose owner in this byte is 3 or more.
    Shim(u64),
}

#[derive(Clone, Copy)]
pub struct Code {
    pub name: u64,
    pub file: u64,
    pub first_line: u64,
    pub line_table: u64,
    pub format: Format,
    /// The opcodes that can jump back, and those that extend the argument of the next instruction.
    pub jumps: &'static [u8],
    pub extensions: &'static [u8],
}

#[derive(Clone, Copy, Debug)]
pub enum Format {
    /// Up to 3.9, a frame counts bytes, and the table has pairs of steps.
    Steps,
    /// In 3.10, a frame counts instructions, and the table has ranges.
    Ranges,
    /// From 3.11 on, a frame points into the instructions, which begin here in the code object.
    Locations { instructions: u64 },
}

const V3_8: Layout = Layout {
    links: Links { first_interpreter: 32, next_interpreter: 0, first_thread: 8 },
    thread: Thread { pthread: 176, tid: None, path_to_frame: &[24] },
    frame: Frame { caller: 24, code: 32, instruction: 104, entry: Entry::EveryFrame },
    code: Code {
        name: 112,
        file: 104,
        first_line: 40,
        line_table: 120,
        format: Format::Steps,
        jumps: &[111, 112, 113, 114, 115],
        extensions: &[144],
    },
    string_data: [48, 72],
};

const V3_10: Layout = Layout {
    frame: Frame { instruction: 96, ..V3_8.frame },
    code: Code { format: Format::Ranges, ..V3_8.code },
    ..V3_8
};

const V3_11: Layout = Layout {
    links: Links { first_interpreter: 40, next_interpreter: 0, first_thread: 16 },
    thread: Thread { pthread: 152, tid: Some(160), path_to_frame: &[56, 8] },
    frame: Frame { caller: 48, code: 32, instruction: 56, entry: Entry::Flag(68) },
    code: Code {
        name: 128,
        file: 112,
        first_line: 72,
        line_table: 136,
        format: Format::Locations { instructions: 184 },
        jumps: &[38, 134, 140, 173, 174, 175, 176],
        extensions: &[34, 144],
    },
    string_data: [48, 72],
};

const V3_12: Layout = Layout {
    links: Links { first_thread: 72, ..V3_11.links },
    thread: Thread { pthread: 136, tid: Some(144), path_to_frame: &[56, 0] },
    frame: Frame { caller: 8, code: 0, instruction: 56, entry: Entry::Shim(70) },
    code: Code {
        first_line: 68,
        format: Format::Locations { instructions: 192 },
        jumps: &[134, 140, 246],
        extensions: &[144],
        ..V3_11.code
    },
    string_data: [40, 56],
};

/// Its links move between patch releases, so they are read from the table for debuggers.
const V3_13: Layout = Layout {
    thread: Thread { pthread: 152, tid: Some(160), path_to_frame: &[72] },
    code: Code {
        format: Format::Locations { instructions: 200 },
        jumps: &[77, 78, 249],
        extensions: &[71],
        ..V3_12.code
    },
    ..V3_12
};

const V3_14: Layout = Layout {
    frame: Frame { entry: Entry::Shim(74), ..V3_13.frame },
    code: Code {
        format: Format::Locations { instructions: 208 },
        jumps: &[75, 76, 175, 176, 253],
        extensions: &[69],
        ..V3_13.code
    },
    ..V3_13
};

impl Layout {
    pub fn of(version: (u8, u8)) -> Option<Self> {
        match version {
            (3, 8 | 9) => Some(V3_8),
            (3, 10) => Some(V3_10),
            (3, 11) => Some(V3_11),
            (3, 12) => Some(V3_12),
            (3, 13) => Some(V3_13),
            (3, 14) => Some(V3_14),
            _ => None,
        }
    }
}
