//! Reads numbers and texts at a target's addresses. Any read can fail, and any value can be nonsense.

use crate::modules::Mapped;
use bytemuck::Pod;
use elf::segment::ProgramHeader;
use profmon_proc::Memory;
use std::fs::File;
use std::os::unix::fs::FileExt;

/// No table of a runtime is read in larger pieces, whatever its length claims to be.
const LARGEST_READ: u64 = 8 << 20;
const LONGEST_TEXT: usize = 1024;

pub trait Peek {
    /// Returns how many bytes were read.
    fn copy(&self, address: u64, buffer: &mut [u8]) -> usize;

    /// The value that lies `offset` bytes into the structure at `base`.
    fn get<T: Pod>(&self, base: u64, offset: u64) -> Option<T> {
        let mut value = T::zeroed();
        let bytes = bytemuck::bytes_of_mut(&mut value);
        (self.copy(base.checked_add(offset)?, bytes) == bytes.len()).then_some(value)
    }

    fn word(&self, base: u64, offset: u64) -> Option<u64> {
        self.get(base, offset)
    }

    /// None for a null pointer.
    fn pointer(&self, base: u64, offset: u64) -> Option<u64> {
        self.word(base, offset).filter(|it| *it != 0)
    }

    fn array<T: Pod>(&self, address: u64, count: u64) -> Option<Vec<T>> {
        let is_modest = count.checked_mul(size_of::<T>() as u64)? <= LARGEST_READ;
        let mut values = vec![T::zeroed(); is_modest.then_some(count as usize)?];
        let bytes = bytemuck::cast_slice_mut(&mut values);
        (self.copy(address, bytes) == bytes.len()).then_some(values)
    }

    /// As many bytes as can be read, up to `most`.
    fn up_to(&self, address: u64, most: u64) -> Vec<u8> {
        let mut bytes = vec![0; most.min(LARGEST_READ) as usize];
        let length = self.copy(address, &mut bytes);
        bytes.truncate(length);
        bytes
    }

    /// A text that ends with a zero byte.
    fn text(&self, address: u64) -> Option<String> {
        let mut bytes = [0; LONGEST_TEXT];
        let length = self.copy(address, &mut bytes);
        let end =
            memchr::memchr(0, &bytes[..length]).or((length == LONGEST_TEXT).then_some(length));
        Some(String::from_utf8_lossy(&bytes[..end?]).into_owned())
    }
}

impl Peek for Memory {
    fn copy(&self, address: u64, buffer: &mut [u8]) -> usize {
        let length = self.read(address, buffer).unwrap_or(0);
        #[cfg(test)]
        super::damage::apply(&mut buffer[..length]);
        length
    }
}

/// A module's constants and code, read from its file. Reading them from the process would make their
/// pages resident there, and would fail once the process has ended.
pub struct Constants {
    file: File,
    loads: Vec<ProgramHeader>,
    bias: u64,
}

impl Constants {
    pub fn of(mapped: &Mapped) -> Option<Self> {
        let (file, loads) = (mapped.elf.file.try_clone().ok()?, mapped.elf.loads().copied());
        Some(Self { file, loads: loads.collect(), bias: mapped.bias })
    }
}

impl Peek for Constants {
    fn copy(&self, address: u64, buffer: &mut [u8]) -> usize {
        let read = |load: &ProgramHeader| {
            let inside = address.wrapping_sub(self.bias).checked_sub(load.p_vaddr)?;
            let room = load.p_filesz.checked_sub(inside).filter(|room| *room > 0)?;
            let length = buffer.len().min(room as usize);
            self.file.read_at(&mut buffer[..length], load.p_offset.checked_add(inside)?).ok()
        };
        let length = self.loads.iter().find_map(read).unwrap_or(0);
        #[cfg(test)]
        super::damage::apply(&mut buffer[..length]);
        length
    }
}
