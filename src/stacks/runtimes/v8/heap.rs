//! Reads objects on V8's heap. A word is either a small integer, or an object's address plus a tag.

use super::layout::Layout;
use crate::runtimes::peek::Peek;
use profmon_proc::Memory;

/// The second bit marks a weak reference.
const TAG: u64 = 3;
const TYPE_OF_MAP: u64 = 12;
/// An array has its length before its elements, and a string its length before its characters.
const LENGTH_OF_ARRAY: u64 = 8;
const LENGTH_OF_STRING: u64 = 12;
const CONTENT: u64 = 16;

/// The type of a string is a set of bits.
const FIRST_OTHER_TYPE: u64 = 0x80;
const IS_ONE_BYTE: u64 = 8;
const IS_UNCACHED: u64 = 0x10;
const SHAPE: u64 = 7;
const FLAT: u64 = 0;
const JOINED: u64 = 1;
const EXTERNAL: u64 = 2;
const SLICED: u64 = 3;
const MOST_PARTS: usize = 256;

pub struct Heap {
    pub memory: Memory,
    pub layout: Layout,
}

pub fn object(word: u64) -> Option<u64> {
    (word & 1 == 1).then_some(word & !TAG)
}

/// None unless the word is a small integer that is not negative.
pub fn integer(word: u64) -> Option<u64> {
    (word as u32 == 0 && (word as i64) >= 0).then_some(word >> 32)
}

impl Heap {
    pub fn type_of(&self, address: u64) -> Option<u64> {
        self.type_in_map(self.field(address, 0)?)
    }

    pub fn type_in_map(&self, map: u64) -> Option<u64> {
        self.memory.get::<u16>(map, TYPE_OF_MAP).map(u64::from)
    }

    pub fn checked(&self, address: u64, kind: u64) -> Option<u64> {
        (self.type_of(address)? == kind).then_some(address)
    }

    /// The object that a field refers to.
    pub fn field(&self, address: u64, offset: u64) -> Option<u64> {
        object(self.memory.word(address, offset)?)
    }

    pub fn length(&self, array: u64) -> Option<u64> {
        integer(self.memory.word(array, LENGTH_OF_ARRAY)?)
    }

    pub fn element(&self, array: u64, index: u64) -> Option<u64> {
        (index < self.length(array)?).then(|| self.field(array, CONTENT + 8 * index))?
    }

    /// The elements of an array of words, or of bytes.
    pub fn elements<T: bytemuck::Pod>(&self, array: u64) -> Option<Vec<T>> {
        self.memory.array(array.checked_add(CONTENT)?, self.length(array)?)
    }

    /// None unless it is a string that can be a name.
    pub fn name(&self, string: u64) -> Option<String> {
        let name = String::from_utf16_lossy(&self.units(string, 1024)?);
        (!name.is_empty()).then_some(name)
    }

    /// A string's UTF-16 units. None if it has more than `most`.
    pub fn units(&self, string: u64, most: u32) -> Option<Vec<u16>> {
        let length = |string| self.memory.get::<u32>(string, LENGTH_OF_STRING).map(u64::from);
        let (mut units, whole) = (Vec::new(), length(string).filter(|it| *it <= most.into())?);
        // Each part is a string, and the range of it that is wanted. The next one is at the end.
        let mut parts = vec![(string, 0..whole)];
        for _ in 0..MOST_PARTS {
            let Some((part, wanted)) = parts.pop() else { return Some(units) };
            let kind = self.type_of(part).filter(|it| *it < FIRST_OTHER_TYPE)?;
            let start = match kind & SHAPE {
                _ if wanted.is_empty() => continue,
                FLAT => part.checked_add(CONTENT)?,
                EXTERNAL => {
                    self.memory.word(part, CONTENT + 8).filter(|_| kind & IS_UNCACHED == 0)?
                }
                JOINED => {
                    let (first, second) =
                        (self.field(part, CONTENT)?, self.field(part, CONTENT + 8)?);
                    let seam = length(first)?;
                    parts.push((
                        second,
                        wanted.start.saturating_sub(seam)..wanted.end.saturating_sub(seam),
                    ));
                    parts.push((first, wanted.start..wanted.end.min(seam)));
                    continue;
                }
                shape => {
                    let skipped = if shape == SLICED {
                        integer(self.memory.word(part, CONTENT + 8)?)?
                    } else {
                        0
                    };
                    parts.push((
                        self.field(part, CONTENT)?,
                        wanted.start + skipped..wanted.end + skipped,
                    ));
                    continue;
                }
            };
            let count = wanted.end - wanted.start;
            if kind & IS_ONE_BYTE == 0 {
                units
                    .extend(self.memory.array::<u16>(start.checked_add(2 * wanted.start)?, count)?);
            } else {
                units.extend(
                    self.memory
                        .array::<u8>(start.checked_add(wanted.start)?, count)?
                        .into_iter()
                        .map(u16::from),
                );
            }
        }
        None
    }
}
