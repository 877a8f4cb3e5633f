//! Asks the dynamic loader which module an address lies in, and reads that module's headers.

use crate::live::system::hash::mix;
use crate::live::system::pages::PAGE;
use crate::segment::Module;
use libc::{Elf64_Ehdr, Elf64_Phdr};
use std::ffi::{CStr, OsStr, c_char, c_int, c_void};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::{ptr, slice};

const PATH_BYTES: usize = 1024;

/// A loaded module. Its references hold while it stays loaded, as it does with a frame on the stack.
#[derive(Clone)]
pub struct Code {
    pub bias: usize,
    pub addresses: Range<usize>,
    /// Tells it from another module that is loaded at the same address later.
    pub identity: u64,
    /// The address of `.eh_frame_hdr`, or 0.
    pub unwind_index: usize,
    headers: &'static [Elf64_Phdr],
    build_id: &'static [u8],
    /// Empty for the executable.
    name: &'static [u8],
}

/// glibc's `struct dl_find_object`, with room for the fields of every architecture.
#[repr(C)]
struct FoundObject {
    flags: u64,
    start: *const Elf64_Ehdr,
    end: *const c_void,
    map: *const LinkMap,
    rest: [u64; 12],
}

/// The public start of `struct link_map`.
#[repr(C)]
struct LinkMap {
    bias: usize,
    name: *const c_char,
}

type FindObject = unsafe extern "C" fn(usize, *mut FoundObject) -> c_int;

struct Loader {
    /// Takes no lock. glibc has it from 2.35.
    find_object: Option<FindObject>,
    executable: Option<Code>,
    executable_path: [u8; PATH_BYTES],
    pid: u32,
}

static LOADER: OnceLock<Loader> = OnceLock::new();

/// Looks up, once, what cannot be asked for inside `malloc`.
pub fn meet_loader() {
    // SAFETY: the name is a C string, and the symbol has this type wherever it exists. `dlerror`
    // clears the message that a failure leaves.
    let find_object = unsafe {
        let symbol = libc::dlsym(libc::RTLD_DEFAULT, c"_dl_find_object".as_ptr());
        if symbol.is_null() {
            libc::dlerror();
        }
        std::mem::transmute::<*mut c_void, Option<FindObject>>(symbol)
    };
    let executable = search(|_| true);
    let mut executable_path = [0; PATH_BYTES];
    let path = path_of_executable(executable.as_ref()).unwrap_or_default();
    executable_path.iter_mut().zip(path.as_os_str().as_bytes()).for_each(|(to, from)| *to = *from);
    let _ =
        LOADER.set(Loader { find_object, executable, executable_path, pid: std::process::id() });
}

/// After `ld.so ./program`, `/proc/self/exe` is the loader, and the kernel has loaded no interpreter.
fn path_of_executable(executable: Option<&Code>) -> Option<PathBuf> {
    // SAFETY: it only reads the auxiliary vector.
    let has_interpreter = unsafe { libc::getauxval(libc::AT_BASE) } != 0;
    let mapped = executable.filter(|_| !has_interpreter).and_then(|code| {
        let start = format!("{:08x}-", code.addresses.start);
        let maps = std::fs::read("/proc/self/maps").ok()?;
        let line = maps.split(|&byte| byte == b'\n').find(|it| it.starts_with(start.as_bytes()))?;
        Some(OsStr::from_bytes(&line[line.iter().position(|&byte| byte == b'/')?..]).into())
    });
    mapped.or_else(|| std::fs::read_link("/proc/self/exe").ok())
}

pub fn code_at(address: usize, may_lock: bool) -> Option<Code> {
    let loader = LOADER.get()?;
    if let Some(code) = loader.executable.as_ref().filter(|code| code.addresses.contains(&address))
    {
        return Some(code.clone());
    }
    match loader.find_object {
        Some(find_object) => find_without_lock(find_object, address),
        None if may_lock && !is_forked() => search(|code| code.addresses.contains(&address)),
        None => None,
    }
}

/// The shared library that holds this function. It works before `meet_loader`, and uses none of the
/// functions that a sanitizer intercepts.
#[cfg(feature = "__c")]
pub fn code_by_symbol(address: usize) -> Option<Code> {
    // SAFETY: zeros are valid for `about`. On success it points to the library's first page, which
    // holds the file's header and its program headers.
    unsafe {
        let mut about: libc::Dl_info = std::mem::zeroed();
        libc::dladdr(ptr::with_exposed_provenance(address), &raw mut about);
        let file = about.dli_fbase.cast::<Elf64_Ehdr>().as_ref()?;
        let first = about.dli_fbase.byte_add(file.e_phoff as usize).cast::<Elf64_Phdr>();
        let headers = slice::from_raw_parts(first, file.e_phnum.into());
        let start = headers.iter().find(|part| part.p_type == libc::PT_LOAD)?;
        let bias = about.dli_fbase.addr().wrapping_sub((start.p_vaddr - start.p_offset) as usize);
        Some(Code::new(bias, first, headers.len(), about.dli_fname))
    }
}

/// The loader's lock may then belong to a thread that the fork left behind.
fn is_forked() -> bool {
    LOADER.get().is_none_or(|loader| loader.pid != std::process::id())
}

fn find_without_lock(find_object: FindObject, address: usize) -> Option<Code> {
    // SAFETY: zeros are valid for `found`. On success it points to the module's link map and to its
    // first mapped page, and the headers are read only as far as that page goes.
    unsafe {
        let mut found: FoundObject = std::mem::zeroed();
        if find_object(address, &raw mut found) != 0 {
            return None;
        }
        let (map, file) = (found.map.as_ref()?, found.start.as_ref()?);
        let (first, count) = (file.e_phoff as usize, usize::from(file.e_phnum));
        if !file.e_ident.starts_with(b"\x7fELF")
            || first.saturating_add(count * size_of::<Elf64_Phdr>()) > PAGE
        {
            return None;
        }
        Some(Code::new(map.bias, found.start.byte_add(first).cast(), count, map.name))
    }
}

pub fn each_loaded(mut visit: impl FnMut(&Code)) {
    if !is_forked() {
        search(|code| {
            visit(code);
            false
        });
    }
}

/// Maps the code and constants of the module that holds the probe, whose rare paths would
/// otherwise take a page fault at first use.
pub fn touch_own_code() {
    if let Some(code) = code_at(touch_own_code as *const () as usize, true) {
        let is_fixed =
            |part: &&Elf64_Phdr| part.p_type == libc::PT_LOAD && part.p_flags & libc::PF_W == 0;
        code.touch_from(code.headers.iter().filter(is_fixed).map(|part| code.place(part).start));
    }
}

/// Goes through the modules under the loader's lock, starting with the executable.
pub fn search(mut is_wanted: impl FnMut(&Code) -> bool) -> Option<Code> {
    type Visit<'a> = &'a mut dyn FnMut(Code) -> bool;
    unsafe extern "C" fn step(
        info: *mut libc::dl_phdr_info,
        _: usize,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader describes a loaded module, and passes on the pointer given below.
        unsafe {
            let (info, visit) = (&*info, &mut *visit.cast::<Visit>());
            let (bias, count) = (info.dlpi_addr as usize, info.dlpi_phnum.into());
            visit(Code::new(bias, info.dlpi_phdr, count, info.dlpi_name)).into()
        }
    }
    let mut found = None;
    let mut visit: Visit = &mut |code| {
        found = Some(code).filter(&mut is_wanted);
        found.is_some()
    };
    // SAFETY: `visit` outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(step), (&raw mut visit).cast()) };
    found
}

impl Code {
    /// # Safety
    /// The arguments describe a loaded module.
    unsafe fn new(
        bias: usize,
        first: *const Elf64_Phdr,
        count: usize,
        name: *const c_char,
    ) -> Self {
        // SAFETY: the loader keeps both while the module is loaded.
        let (headers, name) = unsafe {
            let name = if name.is_null() { c"" } else { CStr::from_ptr(name) };
            (slice::from_raw_parts(first, count), name.to_bytes())
        };
        let mut code = Self {
            bias,
            addresses: 0..0,
            identity: 0,
            unwind_index: 0,
            headers,
            build_id: &[],
            name,
        };
        let start = code.parts(libc::PT_LOAD).next().map_or(0, |part| part.start);
        code.addresses = start..code.parts(libc::PT_LOAD).last().map_or(0, |part| part.end);
        let unwind_index = code.parts(libc::PT_GNU_EH_FRAME).next();
        code.unwind_index = unwind_index.map_or(0, |part| part.start);
        let notes = code
            .parts(libc::PT_NOTE)
            .find_map(|notes| build_id(code.bytes_from(notes.start)?.get(..notes.len())?));
        code.build_id = notes.unwrap_or_default();
        let shape = mix(code.addresses.len() as u64, code.unwind_index.wrapping_sub(bias) as u64);
        let text = if code.build_id.is_empty() { name } else { code.build_id };
        code.identity = text.iter().fold(shape, |hash, &byte| mix(hash, byte.into()));
        code
    }

    /// The `PF_` flags of the loaded part that holds `address`.
    #[cfg(feature = "__c")]
    pub fn flags_at(&self, address: usize) -> u32 {
        let mut loaded = self.headers.iter().filter(|part| part.p_type == libc::PT_LOAD);
        loaded.find(|part| self.place(part).contains(&address)).map_or(0, |part| part.p_flags)
    }

    pub fn parts(&self, kind: u32) -> impl Iterator<Item = Range<usize>> {
        self.headers.iter().filter(move |part| part.p_type == kind).map(|part| self.place(part))
    }

    fn place(&self, part: &Elf64_Phdr) -> Range<usize> {
        let start = self.bias.wrapping_add(part.p_vaddr as usize);
        start..start.wrapping_add(part.p_memsz as usize)
    }

    /// The module's readable bytes from `address` to the end of the part that holds it.
    pub fn bytes_from(&self, address: usize) -> Option<&'static [u8]> {
        let readable =
            |part: &&Elf64_Phdr| part.p_type == libc::PT_LOAD && part.p_flags & libc::PF_R != 0;
        let mut parts = self.headers.iter().filter(readable).map(|part| self.place(part));
        let end = parts.find(|part| part.contains(&address))?.end;
        // SAFETY: the loader has mapped the part, and the tables that are read in it never change.
        Some(unsafe { slice::from_raw_parts(ptr::with_exposed_provenance(address), end - address) })
    }

    /// Maps the pages from each address to the end of its part.
    pub fn touch_from(&self, addresses: impl Iterator<Item = usize>) {
        for bytes in addresses.filter_map(|start| self.bytes_from(start)) {
            for byte in bytes.iter().step_by(PAGE).chain(bytes.last()) {
                // SAFETY: a reference is valid for a read.
                unsafe { ptr::read_volatile(byte) };
            }
        }
    }

    pub fn describe(&self, module: &Module) {
        module.identity.set(self.identity);
        module.build_id_bytes.set(self.build_id.len() as u64);
        module.build_id.set(self.build_id);
        match LOADER.get() {
            Some(loader) if self.name.is_empty() => module.path.set(&loader.executable_path),
            _ if self.name.starts_with(b"/") => module.path.set(self.name),
            _ => module.path.set(&from_working_directory(self.name)),
        }
    }
}

fn from_working_directory(name: &[u8]) -> [u8; PATH_BYTES] {
    let mut path = [0; PATH_BYTES];
    // SAFETY: the kernel writes at most this length. The C library's wrapper may allocate.
    let with_zero = unsafe { libc::syscall(libc::SYS_getcwd, path.as_mut_ptr(), PATH_BYTES) };
    let rest = path.iter_mut().skip((with_zero.max(1) - 1) as usize);
    rest.zip(b"/".iter().chain(name)).for_each(|(place, &byte)| *place = byte);
    path
}

fn build_id(mut notes: &[u8]) -> Option<&[u8]> {
    const NT_GNU_BUILD_ID: usize = 3;
    loop {
        let field = |at: usize| Some(u32::from_ne_bytes(*notes.get(at..)?.first_chunk()?) as usize);
        let (name_bytes, value_bytes, kind) = (field(0)?, field(4)?, field(8)?);
        let (name, rest) = notes.get(12..)?.split_at_checked(name_bytes.next_multiple_of(4))?;
        if kind == NT_GNU_BUILD_ID && name == b"GNU\0" {
            return rest.get(..value_bytes);
        }
        notes = rest.get(value_bytes.next_multiple_of(4)..)?;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_search_for_older_c_libraries_finds_the_same_module() {
        meet_loader();
        let address = libc::getpid as *const () as usize;
        let found = code_at(address, true).unwrap();
        let searched = search(|code| code.addresses.contains(&address)).unwrap();
        assert!(String::from_utf8_lossy(found.name).contains("libc"));
        assert_eq!((found.identity, found.addresses), (searched.identity, searched.addresses));
    }
}
