//! Where each version of CPython keeps what a census reads, as `offsetof` gives it in a 64-bit build.

pub const LIST_ITEMS: u64 = 24;
pub const CELL_VALUE: u64 = 16;
pub const MODULE_DICT: u64 = 16;
pub const DICT_KEYS: u64 = 32;
pub const TYPE_NAME: u64 = 24;
pub const TYPE_BASIC_BYTES: u64 = 32;
pub const TYPE_ITEM_BYTES: u64 = 40;
pub const TYPE_NUMBER_METHODS: u64 = 96;
pub const TYPE_FLAGS: u64 = 168;
pub const TYPE_DICT: u64 = 264;

#[derive(Clone, Copy)]
pub struct Offsets {
    /// A build without the radix tree keeps the older size.
    pub pool_sizes: &'static [u64],
    /// A function's defaults, keyword defaults, closure and attributes.
    pub function_state: [u64; 4],
    pub frame_locals: u64,
    /// A code object's tuples with the names of its frame's locals, in their order.
    pub local_names: &'static [u64],
    pub tuple_items: u64,
    /// Whether the keys of a dictionary give their size as a logarithm, and have a kind.
    pub has_key_kinds: bool,
    /// The flags of a type whose instances have two more words before them.
    pub managed_flags: u64,
    /// The flag of a type whose instances are followed by their attributes.
    pub inline_values_flag: u64,
    /// Where an instance keeps its attributes in a block of their own: the offset of that pointer in the
    /// instance's block, and what has to be added to it.
    pub separate_values: Option<(u64, u64)>,
}

const V3_8: Offsets = Offsets {
    pool_sizes: &[4096],
    function_state: [32, 40, 48, 72],
    frame_locals: 360,
    local_names: &[72, 88, 80],
    tuple_items: 24,
    has_key_kinds: false,
    managed_flags: 0,
    inline_values_flag: 0,
    separate_values: None,
};
const V3_10: Offsets = Offsets {
    pool_sizes: &[16384, 4096],
    function_state: [56, 64, 72, 88],
    frame_locals: 352,
    ..V3_8
};
const V3_11: Offsets = Offsets {
    frame_locals: 72,
    local_names: &[96],
    has_key_kinds: true,
    managed_flags: 1 << 4,
    separate_values: Some((0, 0)),
    ..V3_10
};
const V3_12: Offsets =
    Offsets { managed_flags: 1 << 4 | 1 << 3, separate_values: Some((8, 1)), ..V3_11 };
const V3_13: Offsets = Offsets { inline_values_flag: 1 << 2, separate_values: None, ..V3_12 };
const V3_14: Offsets = Offsets { frame_locals: 80, tuple_items: 32, ..V3_13 };

impl Offsets {
    /// For a version whose frames can be read.
    pub fn of((_, minor): (u8, u8)) -> Self {
        match minor {
            ..=9 => V3_8,
            10 => V3_10,
            11 => V3_11,
            12 => V3_12,
            13 => V3_13,
            _ => V3_14,
        }
    }
}
