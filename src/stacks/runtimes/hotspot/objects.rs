//! Reads objects on the Java heap. The collector may move them at any time, so each is checked by its class.

use super::vm::Vm;
use crate::runtimes::peek::Peek;

const MOST_FIELD_BYTES: u64 = 512;
const LONGEST_STRING: u32 = 512;
/// With compact headers, the class is in this many upper bits of an object's first word.
const COMPACT_CLASS_BITS: u32 = 22;

/// A compressed pointer is shifted, and then added to a base.
#[derive(Clone, Copy)]
struct Compression {
    base: u64,
    shift: u32,
}

impl Compression {
    fn read(owners: [&str; 3], vm: &Vm) -> Option<Self> {
        let names = |field| owners.map(|owner| format!("{owner}{field}")).join(" ");
        Some(Self { base: vm.get(0, &names("_base"))?, shift: vm.get(0, &names("_shift"))? })
    }

    fn expand(self, compressed: u32) -> u64 {
        self.base.wrapping_add(u64::from(compressed).wrapping_shl(self.shift))
    }
}

#[derive(Clone, Copy)]
pub struct Objects {
    references: Option<Compression>,
    classes: Option<Compression>,
    has_compact_headers: bool,
}

impl Objects {
    /// The JVM has to have finished its start.
    pub fn new(vm: &Vm) -> Self {
        let flag = |name| vm.structs.flag(name, vm.memory);
        let references =
            ["Universe::_narrow_oop.", "CompressedOops::_narrow_oop.", "CompressedOops::"];
        let classes = [
            "Universe::_narrow_klass.",
            "CompressedKlassPointers::_narrow_klass.",
            "CompressedKlassPointers::",
        ];
        Self {
            references: Compression::read(references, vm)
                .filter(|_| flag("UseCompressedOops") == Some(true)),
            classes: Compression::read(classes, vm)
                .filter(|_| flag("UseCompressedClassPointers") != Some(false)),
            has_compact_headers: flag("UseCompactObjectHeaders") == Some(true),
        }
    }

    /// The object that a field of one of the JVM's own structures refers to.
    pub fn held_by(base: u64, field: &str, vm: &Vm) -> Option<u64> {
        let reference = vm.pointer(base, field)?;
        // Newer versions refer to objects through handles, whose lowest bits are tags.
        let has_handles = vm.structs.get("OopHandle::_obj").is_some();
        if has_handles { vm.memory.pointer(reference & !3, 0) } else { Some(reference) }
    }

    pub fn class_name(self, object: u64, vm: &Vm) -> Option<String> {
        vm.class_name(self.class(object, vm)?)
    }

    /// Each of the object's fields, taken for a reference. The JVM's tables of fields change with every
    /// few versions, so a field is found by the class of what it refers to.
    pub fn references(self, object: u64, vm: &Vm) -> Vec<u64> {
        let read = || {
            let size =
                vm.number(self.class(object, vm)?, "Klass::_layout_helper")?.min(MOST_FIELD_BYTES);
            let Some(compression) = self.references else {
                return vm.memory.array(object.checked_add(8)?, (size / 8).checked_sub(1)?);
            };
            let fields = vm.memory.array::<u32>(object, size / 4)?.into_iter();
            let fields = fields.skip(self.header_bytes() as usize / 4).filter(|it| *it != 0);
            Some(fields.map(|it| compression.expand(it)).collect())
        };
        read().unwrap_or_default()
    }

    /// The first object that a field refers to, of those whose class has a fitting name.
    pub fn field(self, object: u64, fits: impl Fn(&str) -> bool, vm: &Vm) -> Option<u64> {
        let mut references = self.references(object, vm).into_iter();
        references.find(|it| self.class_name(*it, vm).is_some_and(|name| fits(&name)))
    }

    /// The text of a `String`. None if it has characters beyond Latin-1, which take two bytes each.
    pub fn text(self, string: u64, vm: &Vm) -> Option<String> {
        let array = self.field(string, |class| class == "[B", vm)?;
        let length: u32 =
            vm.memory.get(array, self.header_bytes()).filter(|it| *it <= LONGEST_STRING)?;
        // The class of an array has the size of its header in the third byte of this field.
        let [_, _, start, _] =
            vm.get::<[u8; 4]>(self.class(array, vm)?, "Klass::_layout_helper")?;
        let bytes: Vec<u8> = vm.memory.array(array.checked_add(start.into())?, length.into())?;
        let text: String = bytes.into_iter().map(char::from).collect();
        (!text.is_empty() && !text.contains(char::is_control)).then_some(text)
    }

    fn header_bytes(self) -> u64 {
        match self.classes {
            _ if self.has_compact_headers => 8,
            Some(_) => 12,
            None => 16,
        }
    }

    fn class(self, object: u64, vm: &Vm) -> Option<u64> {
        let [mark, class]: [u64; 2] =
            vm.memory.get(object, 0).filter(|_| object.is_multiple_of(8))?;
        let compressed =
            if self.has_compact_headers { mark >> (64 - COMPACT_CLASS_BITS) } else { class };
        Some(self.classes.map_or(class, |it| it.expand(compressed as u32)))
    }
}
