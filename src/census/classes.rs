//! What kind of thing a block from `malloc` holds: a C++ class, or else only so many bytes.
//!
//! An object with virtual functions begins with a pointer into a table among its module's constants.
//! Just before that place, the table points at a record with the class's mangled name.

use super::tally::TypeId;
use foldhash::HashMap;
use profmon_proc::ResidentMemory;
use profmon_units::Bytes;
use profmon_update::label::Label;
use std::ops::Range;

/// The node of a container has a few pointers and perhaps a key before its value.
const WORDS_SEARCHED: usize = 9;
const LONGEST_NAME: usize = 1024;
const MOST_CANDIDATES: usize = 1 << 16;
/// Larger blocks are grouped by powers of two.
const LARGEST_EXACT_SIZE: u64 = 1024;

pub struct Classes {
    /// The constants of all modules, in ascending order.
    constants: Vec<Range<u64>>,
    /// None for a constant that is no table of virtual functions.
    names: HashMap<u64, Option<Label>>,
}

impl Classes {
    pub fn new(memory: &ResidentMemory) -> Self {
        let is_constant = |it: &&profmon_proc::Mapping| it.inode != 0 && it.rights[..2] == *b"r-";
        let constants = memory.mappings.iter().filter(is_constant).map(|it| it.range.clone());
        Self { constants: constants.collect(), names: HashMap::default() }
    }

    pub fn type_of(&mut self, memory: &mut ResidentMemory, data: &Range<u64>) -> TypeId {
        let (size, mut standard) = (data.end - data.start, None);
        for at in (data.start..data.end).step_by(8).take(WORDS_SEARCHED) {
            let Some(table) = memory.word(at).filter(|it| self.is_constant(*it)) else { continue };
            if self.names.len() < MOST_CANDIDATES {
                self.names.entry(table).or_insert_with(|| class_name(memory, table));
            }
            // `make_shared` puts a class of the standard library before the program's own.
            match self.names.get(&table) {
                Some(Some(name)) if name.raw().starts_with("std::") => {
                    standard = standard.or(Some(table))
                }
                Some(Some(_)) => return TypeId::Class(table),
                _ => {}
            }
        }
        let size = if size <= LARGEST_EXACT_SIZE { size } else { size.next_power_of_two() };
        standard.map_or(TypeId::Sized(size), TypeId::Class)
    }

    #[inline]
    fn is_constant(&self, address: u64) -> bool {
        let within =
            |first: &Range<u64>, last: &Range<u64>| (first.start..last.end).contains(&address);
        matches!(&self.constants[..], [first, .., last] if within(first, last)) && {
            let index = self.constants.partition_point(|it| it.end <= address);
            self.constants[index].start <= address && address.is_multiple_of(8)
        }
    }

    pub fn name(&self, type_id: TypeId) -> Label {
        match type_id {
            TypeId::Class(table) => self.names.get(&table).cloned().flatten().unwrap_or_default(),
            TypeId::Sized(size @ ..=LARGEST_EXACT_SIZE) => {
                format!("block of {size} bytes").as_str().into()
            }
            TypeId::Sized(size) => format!("block of up to {}", Bytes(size)).as_str().into(),
            TypeId::Object(_) => Label::default(),
        }
    }
}

fn class_name(memory: &mut ResidentMemory, table: u64) -> Option<Label> {
    // The table of a base class that does not begin the object has its offset here.
    memory.constant_word(table - 16).filter(|offset| *offset == 0)?;
    let record = memory.constant_word(table - 8)?;
    let name = memory.constant_word(record.checked_add(8)?)?;
    let name = memory.text(name, LONGEST_NAME)?;
    // GCC marks the name of a class that is private to its file with a star.
    let name = name.trim_start_matches('*');
    name.starts_with(|first: char| first.is_ascii_digit() || "NSZ".contains(first)).then_some(())?;
    Some(cpp_demangle::Symbol::new(name).ok()?.demangle().ok()?.as_str().into())
}
