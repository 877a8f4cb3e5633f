//! Decodes the table that gives each bytecode or instruction its place in the source.

use super::heap::Heap;

/// A place in a script, and the inlined call that it belongs to.
#[derive(Clone, Copy, Default)]
pub struct Position(pub u64);

impl Position {
    /// The index of a character. It and the index of the call are stored plus one.
    pub fn offset(self) -> Option<u64> {
        let is_in_script = self.0 & 1 == 0;
        (self.0 >> 1 & 0x3fff_ffff).checked_sub(1).filter(|_| is_in_script)
    }

    pub fn inlined_call(self) -> Option<usize> {
        usize::from((self.0 >> 31) as u16).checked_sub(1)
    }
}

/// Each position holds from an offset in the code on. The start of a function is at -1.
#[derive(Default)]
pub struct Positions(Vec<(i64, Position)>);

impl Positions {
    /// The table has the differences from one entry to the next.
    pub fn read(array: u64, heap: &Heap) -> Option<Self> {
        let mut bytes = heap.elements::<u8>(array)?.into_iter();
        let (mut entries, mut offset, mut position) = (Vec::new(), -1_i64, 0_u64);
        while let Some(step) = varint(&mut bytes) {
            let change = varint(&mut bytes)?;
            offset = offset.checked_add((step >> heap.layout.position_flags) as i64)?;
            position = position.wrapping_add((change >> 1) ^ (change & 1).wrapping_neg());
            entries.push((offset, Position(position)));
        }
        Some(Self(entries))
    }

    pub fn at(&self, offset: i64) -> Position {
        let index = self.0.partition_point(|it| it.0 <= offset).checked_sub(1);
        index.map(|index| self.0[index].1).unwrap_or_default()
    }
}

fn varint(bytes: &mut impl Iterator<Item = u8>) -> Option<u64> {
    let mut value = 0;
    for (shift, byte) in (0..64).step_by(7).zip(bytes) {
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}
