//! Gives the probe's memory back when the library that holds the probe is unloaded.

use crate::live::state::{local, session};
use crate::live::system::errno::KeepErrno;
use crate::live::system::pages::{self, PAGE};
use crate::live::unwind::registers::Registers;
use crate::live::unwind::{loader, unwind_rule};
use crate::segment::Exit;
use std::ffi::CStr;
use std::ptr;

/// glibc has fewer than ten frames between `dlclose` and a destructor.
const MOST_CALLERS: usize = 24;

// SAFETY: the section holds pointers to functions of this type. A lower number runs later, and a
// program's own start at 101. So all of the library's destructors have run, and have joined its threads.
#[unsafe(link_section = ".fini_array.00100")]
#[used]
static AT_LAST: extern "C" fn() = at_last;

pub fn watch() {
    // The reference makes a linker take the static from an archive.
    std::hint::black_box(&AT_LAST);
}

extern "C" fn at_last() {
    let _errno = KeepErrno::new();
    let Some(session) = session::existing() else { return };
    let status = &session.header().exit.status;
    // Destructors also run when the process exits, and other threads may then still use the probe.
    if status.get() != Exit::UNKNOWN_STATUS || !is_called_by_dlclose() {
        return;
    }
    session::finish_start(None);
    // SAFETY: the probe is off, and no other thread runs code of a library that is being unloaded.
    // So nothing uses this memory again.
    unsafe {
        // `profmon run` reads a segment for as long as it is locked, and then removes it.
        if !session.name.awaits_collector() {
            status.publish(Exit::UNLOADED);
            pages::unmap(ptr::with_exposed_provenance::<u8>(session.lock_page), PAGE);
        }
        local::unmap_all();
        session.tables.sample_addresses.unmap();
        session.tables.requests.unmap();
        pages::unmap(session.tables, size_of_val(session.tables));
        pages::unmap(session.header(), session.arena.view.size() as usize);
        pages::unmap(session, size_of_val(session));
    }
}

/// The loader does not tell a destructor why it runs, so this looks at the call stack.
fn is_called_by_dlclose() -> bool {
    let caller = |own: &Registers| {
        let code = loader::code_at(own.instruction, true)?;
        own.caller(unwind_rule::at(&code, own.instruction)?)
    };
    let callers = std::iter::successors(Some(Registers::here()), caller).take(MOST_CALLERS);
    let mut names = callers.filter_map(|it| exported_function_at(it.instruction));
    names.find(|name| [c"dlclose", c"exit"].contains(name)) == Some(c"dlclose")
}

fn exported_function_at(address: usize) -> Option<&'static CStr> {
    // SAFETY: the struct consists of pointers, which may be null, and is valid for the write. The
    // name lies in a library that has a frame on this stack, and so stays loaded.
    unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        libc::dladdr(ptr::without_provenance(address), &raw mut found);
        (!found.dli_sname.is_null()).then(|| CStr::from_ptr(found.dli_sname))
    }
}
