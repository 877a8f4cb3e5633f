//! Sends the callers of a library's functions elsewhere, as if the loader had bound them there.
//!
//! It changes only the process's private copies of two tables, and no code. The library's symbol
//! table decides all later bindings: lazy ones, those of `dlopen`, and `dlsym`. The words that the
//! loader has bound already are in each module's global offset table.

use super::dynamic_section::DynamicSection;
use crate::live::unwind::loader::{self, Code};
use std::ffi::{CStr, c_int};
use std::ptr;
use std::sync::atomic::{AtomicUsize, Ordering};

/// `target` gets the name and the address of each function that `library` defines, and says where
/// its callers shall go. It may be asked more than once. False if the system refused a change.
pub fn redirect(library: &Code, target: impl Fn(&CStr, usize) -> Option<usize>) -> bool {
    let Some(own) = DynamicSection::of(library) else { return true };
    let mut is_complete = true;
    loader::search(|module| {
        let Some(section) = DynamicSection::of(module) else { return false };
        let mut writer = Writer::new(module);
        for (word, symbol) in section.bindings().filter(|(word, _)| word % 8 == 0) {
            // SAFETY: the loader has written this aligned word, so it is mapped.
            let bound = unsafe { ptr::with_exposed_provenance::<usize>(word).read_volatile() };
            // A word that leads elsewhere, such as to the program's own `new`, stays as it is. One
            // of the library's own that is not bound yet leads to its stub for lazy binding.
            let is_bound = library.addresses.contains(&bound)
                && (module.bias != library.bias || section.defined_address(symbol) == bound);
            if is_bound && let Some(target) = target(section.symbol_name(symbol), bound) {
                is_complete &= writer.write(word, target);
            }
        }
        false
    });
    let mut writer = Writer::new(library);
    for function in own.functions() {
        if let Some(target) = target(function.name, function.address) {
            is_complete &= writer.write(function.entry, target.wrapping_sub(library.bias));
        }
    }
    is_complete
}

/// Writes to a module, and keeps the latest read-only page writable until it moves on.
struct Writer<'a> {
    module: &'a Code,
    page_size: usize,
    /// A page and the protection that it gets back.
    unlocked: Option<(usize, c_int)>,
}

impl<'a> Writer<'a> {
    fn new(module: &'a Code) -> Self {
        // SAFETY: it only reads the auxiliary vector.
        let page_size = unsafe { libc::getauxval(libc::AT_PAGESZ) } as usize;
        Self { module, page_size, unlocked: None }
    }

    fn write(&mut self, word: usize, value: usize) -> bool {
        let page = word / self.page_size * self.page_size;
        let protection = self.protection(word);
        if protection & libc::PROT_WRITE == 0 && self.unlocked != Some((page, protection)) {
            self.lock();
            if !self.protect(page, protection | libc::PROT_WRITE) {
                return false;
            }
            self.unlocked = Some((page, protection));
        }
        // SAFETY: the word is aligned and now writable. Release: a thread that calls through it
        // finds all that was prepared for the new target.
        unsafe { AtomicUsize::from_ptr(ptr::with_exposed_provenance_mut(word)) }
            .store(value, Ordering::Release);
        true
    }

    /// The protection that the loader gave the page of `word`.
    fn protection(&self, word: usize) -> c_int {
        // After relocation, the loader protects the pages that end within this part.
        let floor = |address: usize| address / self.page_size * self.page_size;
        let mut fixed = self.module.parts(libc::PT_GNU_RELRO);
        if fixed.any(|part| (floor(part.start)..floor(part.end)).contains(&word)) {
            return libc::PROT_READ;
        }
        let flags = self.module.flags_at(word);
        let allows = |flag, protection| if flags & flag == 0 { 0 } else { protection };
        libc::PROT_READ | allows(libc::PF_W, libc::PROT_WRITE) | allows(libc::PF_X, libc::PROT_EXEC)
    }

    fn protect(&self, page: usize, protection: c_int) -> bool {
        // SAFETY: the page keeps every access that the loader gave it.
        unsafe { libc::syscall(libc::SYS_mprotect, page, self.page_size, protection) == 0 }
    }

    fn lock(&mut self) {
        if let Some((page, protection)) = self.unlocked.take() {
            self.protect(page, protection);
        }
    }
}

impl Drop for Writer<'_> {
    fn drop(&mut self) {
        self.lock();
    }
}
