//! One JVM's memory, read by the names of its fields.

use super::structs::Structs;
use crate::runtimes::peek::Peek;
use bytemuck::Pod;
use profmon_proc::Memory;

pub struct Vm {
    pub memory: Memory,
    pub structs: Structs,
    /// As 17.
    pub version: u32,
}

impl Vm {
    /// See `Structs::get` for the names. The base of a static field is 0.
    pub fn get<T: Pod>(&self, base: u64, names: &str) -> Option<T> {
        self.memory.get(base, self.structs.get(names)?)
    }

    /// None for a null pointer.
    pub fn pointer(&self, base: u64, names: &str) -> Option<u64> {
        self.get(base, names).filter(|it| *it != 0)
    }

    /// A field of four bytes. None if it is negative.
    pub fn number(&self, base: u64, names: &str) -> Option<u64> {
        self.get::<i32>(base, names)?.try_into().ok()
    }

    /// The address of a field.
    pub fn field(&self, base: u64, names: &str) -> Option<u64> {
        base.checked_add(self.structs.get(names)?)
    }

    /// None unless it looks like the name of a class, a method or a file.
    pub fn symbol(&self, address: u64) -> Option<String> {
        let length =
            self.get(address, "Symbol::_length").filter(|it: &u16| (1..2048).contains(it))?;
        let bytes = self.memory.array(self.field(address, "Symbol::_body")?, length.into())?;
        let text = String::from_utf8_lossy(&bytes);
        (!text.contains(char::is_control)).then(|| text.into_owned())
    }

    /// As `java.lang.String`.
    pub fn class_name(&self, class: u64) -> Option<String> {
        Some(self.symbol(self.pointer(class, "Klass::_name")?)?.replace('/', "."))
    }

    /// Decodes a number of HotSpot's compressed streams. A byte from 192 on is followed by another.
    /// From version 20 on, each byte is stored plus one.
    pub fn next_number(&self, bytes: &mut impl Iterator<Item = u8>) -> Option<u32> {
        let mut sum = 0_u32;
        for index in 0..5 {
            let byte = bytes.next()?;
            let digit = u32::from(byte.checked_sub((self.version >= 20).into())?);
            sum = sum.wrapping_add(digit << (6 * index));
            if byte < 192 {
                break;
            }
        }
        Some(sum)
    }
}
