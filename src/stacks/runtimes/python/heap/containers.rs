//! Reads the strings, tuples and dictionaries in which CPython keeps the names of variables.

use super::offsets::{DICT_KEYS, Offsets};
use crate::runtimes::python::binary::Binary;
use crate::runtimes::python::code::text;
use crate::runtimes::python::layout::{OBJECT_LENGTH, OBJECT_TYPE, STRING_STATE};
use profmon_proc::ResidentMemory;
use profmon_update::label::Label;

const LONGEST_STRING: u64 = 1024;
/// No module, class or function has more variables.
const MOST_ENTRIES: u64 = 1 << 16;

pub struct Containers<'a> {
    pub memory: &'a mut ResidentMemory,
    pub binary: &'a Binary,
    pub offsets: Offsets,
}

impl Containers<'_> {
    pub fn string(&mut self, object: u64) -> Option<Label> {
        (self.memory.field(object, OBJECT_TYPE)? == self.binary.types.string).then_some(())?;
        let length = self.memory.field(object, OBJECT_LENGTH).filter(|it| *it <= LONGEST_STRING)?;
        let state = self.memory.field(object, STRING_STATE)?;
        let (width, is_compact, is_ascii) = (state >> 2 & 7, state & 32 != 0, state & 64 != 0);
        (is_compact && matches!(width, 1 | 2 | 4)).then_some(())?;
        let start = object + self.binary.layout.string_data[usize::from(!is_ascii)];
        Some(text(&self.memory.bytes(start, ((length + 1) * width) as usize)?, width as usize))
    }

    pub fn tuple(&mut self, object: u64) -> Option<Vec<u64>> {
        let length = self.memory.field(object, OBJECT_LENGTH).filter(|it| *it <= MOST_ENTRIES)?;
        (0..length).map(|at| self.memory.field(object, self.offsets.tuple_items + 8 * at)).collect()
    }

    /// The entries of a module's or a class's dictionary whose keys can be the names of variables.
    pub fn attributes(&mut self, dict: u64) -> Option<Vec<(Label, u64)>> {
        let keys = self.memory.field(dict, DICT_KEYS)?;
        let size = self.memory.field(keys, 8)?;
        // An entry ends with its key and its value. Unless all keys are strings, a hash comes first.
        let (count_at, index_bytes, entry_bytes) = if self.offsets.has_key_kinds {
            (24, 1 << (size >> 8 & 31), if (size >> 16) as u8 == 0 { 24 } else { 16 })
        } else {
            let width = [0xff, 0xffff].into_iter().filter(|most| size > *most).count();
            (32, (size & 0xffff_ffff) << width, 24)
        };
        let count = self.memory.field(keys, count_at).filter(|it| *it <= MOST_ENTRIES)?;
        let entry = |index| {
            let end = count_at + 8 + index_bytes + (index + 1) * entry_bytes;
            let [key, value] = [16, 8].map(|back| self.memory.field(keys, end - back));
            Some((self.string(key?).filter(is_identifier)?, value?))
        };
        Some((0..count).filter_map(entry).collect())
    }
}

pub fn is_identifier(name: &Label) -> bool {
    name.raw().starts_with(|first: char| !first.is_numeric())
        && name.raw().chars().all(|it| it.is_alphanumeric() || it == '_')
}
