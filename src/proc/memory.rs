//! Reads another process's memory, without stopping it.
#![allow(unsafe_code)]

use crate::label::Label;
use std::io;

#[derive(Clone, Copy)]
pub struct Memory {
    pub pid: u32,
}

impl Memory {
    pub fn of(pid: u32) -> Self {
        Self { pid: super::process::living_id(pid) }
    }

    /// Returns how many bytes were read. The read ends early at a page that is not mapped.
    pub fn read(self, address: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let local = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
        let remote = libc::iovec {
            iov_base: std::ptr::without_provenance_mut(address as usize),
            iov_len: buffer.len(),
        };
        // SAFETY: the call writes only to `buffer`. The kernel checks the other process's address.
        let read = unsafe {
            libc::process_vm_readv(self.pid as i32, &raw const local, 1, &raw const remote, 1, 0)
        };
        usize::try_from(read).map_err(|_| io::Error::last_os_error())
    }

    /// Returns whether the whole buffer was filled.
    pub fn fill(self, address: u64, buffer: &mut [u8]) -> bool {
        self.read(address, buffer).is_ok_and(|read| read == buffer.len())
    }

    pub fn words<const COUNT: usize>(self, address: u64) -> Option<[u32; COUNT]> {
        let mut words = [[0; 4]; COUNT];
        self.fill(address, words.as_flattened_mut()).then(|| words.map(u32::from_ne_bytes))
    }

    /// A path that ends with a zero byte.
    pub fn path(self, address: u64) -> Option<Label> {
        let mut bytes = [0; libc::PATH_MAX as usize];
        let read = self.read(address, &mut bytes).ok()?;
        let path = std::ffi::CStr::from_bytes_until_nul(&bytes[..read]).ok()?;
        (!path.is_empty()).then(|| Label::from_bytes(path.to_bytes()))
    }
}
