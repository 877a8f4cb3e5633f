//! Reads another process's memory, without stopping it.
#![allow(unsafe_code)]

use super::{process::living_id, task};
use profmon_update::TaskId;
use profmon_update::label::Label;
use std::cell::Cell;
use std::io;
use std::path::Path;

#[derive(Clone, Copy)]
pub struct Memory {
    pub pid: u32,
}

thread_local! {
    /// The thread through which a process was last read, because its first thread had ended.
    static STAND_IN: Cell<TaskId> = Cell::default();
}

impl Memory {
    pub fn of(pid: u32) -> Self {
        Self { pid }
    }

    /// Returns how many bytes were read. The read ends early at a page that is not mapped.
    pub fn read(self, address: u64, buffer: &mut [u8]) -> io::Result<usize> {
        self.read_parts(&[(address, buffer.len())], buffer)
    }

    /// As `read`, for several addresses and lengths at once. Their bytes follow each other in `buffer`.
    pub fn read_parts(self, parts: &[(u64, usize)], buffer: &mut [u8]) -> io::Result<usize> {
        let mut read = |tid| read_through(tid, parts, buffer);
        let has_ended = |it: &io::Error| it.raw_os_error() == Some(libc::ESRCH);
        match read(self.pid) {
            Err(error) if has_ended(&error) => {
                // The id of a thread that has ended may be another process's by now.
                let known = STAND_IN.get();
                if known.pid != self.pid || !Path::new(&task::path(known, "exe")).exists() {
                    STAND_IN.set(TaskId { pid: self.pid, tid: living_id(self.pid) });
                }
                read(STAND_IN.get().tid)
            }
            result => result,
        }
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

fn read_through(tid: u32, parts: &[(u64, usize)], buffer: &mut [u8]) -> io::Result<usize> {
    let local = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
    let remote = parts.iter().map(|&(address, iov_len)| libc::iovec {
        iov_base: std::ptr::without_provenance_mut(address as usize),
        iov_len,
    });
    let remote: Vec<_> = remote.collect();
    // SAFETY: the call writes only to `buffer`. The kernel checks the other process's addresses.
    let read = unsafe {
        libc::process_vm_readv(
            tid as i32,
            &raw const local,
            1,
            remote.as_ptr(),
            remote.len() as _,
            0,
        )
    };
    usize::try_from(read).map_err(|_| io::Error::last_os_error())
}
