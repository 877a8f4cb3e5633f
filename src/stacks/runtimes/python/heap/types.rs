//! The types of a process, and which of them a block holds an instance of.

use super::offsets::{
    Offsets, TYPE_BASIC_BYTES, TYPE_FLAGS, TYPE_ITEM_BYTES, TYPE_NAME, TYPE_NUMBER_METHODS,
};
use foldhash::HashMap;
use profmon_proc::ResidentMemory;
use std::ops::Range;

const IS_CLASS: u64 = 1 << 9;
const IS_READY: u64 = 1 << 12;
const IS_COLLECTED: u64 = 1 << 14;
const IS_LIST: u64 = 1 << 25;
const IS_TUPLE: u64 = 1 << 26;
/// An integer, bytes or a string.
const IS_SCALAR: u64 = 1 << 24 | 1 << 27 | 1 << 28;
const IS_DICT: u64 = 1 << 29;
const IS_TYPE: u64 = 1 << 31;
const CONTAINERS: [&str; 2] = ["collections.deque", "_queue.SimpleQueue"];
const SMALLEST_CLASS_BYTES: u64 = 880;
/// A class has its table of number methods inside itself, this far from its start.
const OWN_NUMBER_METHODS: Range<u64> = 400..512;
const LONGEST_NAME: usize = 200;
/// A heap may point at any number of constants that are no types.
const MOST_CANDIDATES: usize = 1 << 17;

/// Which words of an instance may keep other blocks alive.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    Plain,
    /// Those within the type's basic size.
    Fixed,
    List,
    Tuple,
    Deque,
    /// All up to the end of its block.
    Open,
}

pub struct Type {
    pub name: String,
    pub shape: Shape,
    pub basic_bytes: u64,
    pub has_references_in_buffers: bool,
    is_built_in: bool,
    /// How far into its block an instance begins.
    offset: u64,
}

pub struct Types {
    offsets: Offsets,
    all: Vec<Type>,
    /// None for a constant that has turned out to be no type.
    ids: HashMap<u64, Option<u32>>,
    /// The types that were made at run time.
    pub classes: Vec<u64>,
}

impl Types {
    pub fn new(offsets: Offsets) -> Self {
        Self { offsets, all: Vec::new(), ids: HashMap::default(), classes: Vec::new() }
    }

    pub fn get(&self, id: u32) -> &Type {
        &self.all[id as usize]
    }

    /// Adds the object if it is a class. `bytes` is the size of its block.
    pub fn notice(&mut self, memory: &mut ResidentMemory, object: u64, bytes: u64) {
        let has_own_methods =
            |methods: u64| OWN_NUMBER_METHODS.contains(&methods.wrapping_sub(object));
        if bytes >= SMALLEST_CLASS_BYTES
            && memory.word(object + TYPE_NUMBER_METHODS).is_some_and(has_own_methods)
            && self.add(memory, object, IS_CLASS).is_some()
        {
            self.classes.push(object);
        }
    }

    pub fn is_built_in(&mut self, memory: &mut ResidentMemory, address: u64, name: &str) -> bool {
        self.at(memory, address).is_some_and(|it| it.is_built_in && it.name == name)
    }

    pub fn of_object(&mut self, memory: &mut ResidentMemory, object: u64) -> Option<&Type> {
        let address = memory.field(object, 8)?;
        self.at(memory, address)
    }

    pub fn at(&mut self, memory: &mut ResidentMemory, address: u64) -> Option<&Type> {
        self.id(memory, address).map(|id| self.get(id))
    }

    /// The address of the object in a block, and the id of its type.
    pub fn object_in(
        &mut self,
        memory: &mut ResidentMemory,
        block: &Range<u64>,
    ) -> Option<(u64, u32)> {
        // Looking for a new type is slow, so the known ones are tried at every offset first.
        for is_known in [true, false] {
            for offset in [0, 16, 32] {
                let object = block.start + offset;
                let Some(&[references, address]) = memory.words(object).first_chunk() else {
                    break;
                };
                // In an array of pointers, what would be the count of references is a pointer too.
                if object + 16 > block.end || references >> 32 & 0xffff != 0 {
                    continue;
                }
                let id = if is_known { self.known(address) } else { self.id(memory, address) };
                if let Some(id) = id.filter(|id| self.get(*id).offset == offset) {
                    return Some((object, id));
                }
            }
        }
        None
    }

    fn known(&self, address: u64) -> Option<u32> {
        self.ids.get(&address).copied().flatten()
    }

    /// Classes have been noticed by now. Any other type is a variable of a program or a library.
    fn id(&mut self, memory: &mut ResidentMemory, address: u64) -> Option<u32> {
        if let Some(known) = self.ids.get(&address) {
            return *known;
        }
        memory.mapping_at(address).filter(|it| it.inode != 0 && it.rights[1] == b'w')?;
        let id = self.add(memory, address, 0);
        if id.is_none() && self.ids.len() < MOST_CANDIDATES {
            self.ids.insert(address, None);
        }
        id
    }

    fn add(&mut self, memory: &mut ResidentMemory, address: u64, is_class: u64) -> Option<u32> {
        let metatype = memory.field(address, 8)?;
        memory.field(metatype, TYPE_FLAGS).filter(|it| it & IS_TYPE != 0 && it >> 32 == 0)?;
        let flags = memory.field(address, TYPE_FLAGS)?;
        (flags & (IS_READY | IS_CLASS) == IS_READY | is_class && flags >> 32 == 0).then_some(())?;
        let basic_bytes = memory.field(address, TYPE_BASIC_BYTES).filter(|it| *it < 1 << 24)?;
        let has_items = memory.field(address, TYPE_ITEM_BYTES)? != 0;
        let name = memory.field(address, TYPE_NAME)?;
        let name = memory.text(name, LONGEST_NAME)?;
        let is_managed = flags & self.offsets.managed_flags != 0;
        let shape = match name.as_str() {
            // A weak reference keeps nothing alive.
            "float" | "weakref" | "weakproxy" | "weakcallableproxy" | "KeyedRef" => Shape::Plain,
            name if name.starts_with("weakref.") => Shape::Plain,
            "collections.deque" => Shape::Deque,
            // Its instructions cache pointers that it does not own.
            "code" => Shape::Fixed,
            _ if flags & IS_SCALAR != 0 => Shape::Plain,
            _ if flags & IS_LIST != 0 => Shape::List,
            _ if flags & IS_TUPLE != 0 => Shape::Tuple,
            _ if has_items || flags & self.offsets.inline_values_flag != 0 => Shape::Open,
            _ => Shape::Fixed,
        };
        let offset = 16 * (u64::from(flags & IS_COLLECTED != 0) + u64::from(is_managed));
        // Only the types of extension modules have a dot in their names.
        let has_references_in_buffers = flags & (IS_DICT | IS_LIST) != 0
            || CONTAINERS.contains(&name.as_str())
            || !name.contains('.') && flags & IS_COLLECTED != 0;
        let id = self.all.len() as u32;
        self.all.push(Type {
            name,
            shape,
            basic_bytes,
            has_references_in_buffers,
            is_built_in: is_class == 0,
            offset,
        });
        self.ids.insert(address, Some(id));
        Some(id)
    }
}
