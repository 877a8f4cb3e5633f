//! Finds the allocator that the program would have had, and decides how its blocks are counted.

use super::dynamic_section::DynamicSection;
use super::function::Function;
use super::{extensions, rebind, sizes, standard};
use crate::live::heap::flaws;
use crate::live::state::tls;
use crate::live::system::errno::KeepErrno;
use crate::live::unwind::loader::{self, Code};
use crate::segment::{HeapFlaw, Word};
use std::ffi::{CStr, c_char, c_void};
use std::marker::PhantomData;

/// Gives the next definition of a name after the module that replaces `malloc`. Only that module
/// can ask for it: from `libprofmon.so`, an allocator that is loaded before it would be skipped.
pub type Find = unsafe extern "C" fn(*const c_char) -> *mut c_void;

type Block = *mut c_void;

/// A function of glibc's allocator, if that is the one in use.
pub struct Shortcut<Pointer>(Word, PhantomData<Pointer>);

impl<Pointer> Shortcut<Pointer> {
    const fn new() -> Self {
        Self(Word::new(), PhantomData)
    }

    #[inline]
    pub fn get(&self) -> Option<Pointer> {
        // SAFETY: the word is 0, which is `None`, or the address of a function of this type.
        unsafe { std::mem::transmute_copy(&self.0.acquire()) }
    }
}

pub struct Glibc {
    pub malloc: Shortcut<unsafe extern "C" fn(usize) -> Block>,
    pub calloc: Shortcut<unsafe extern "C" fn(usize, usize) -> Block>,
    pub realloc: Shortcut<unsafe extern "C" fn(Block, usize) -> Block>,
    pub free: Shortcut<unsafe extern "C" fn(Block)>,
}

impl Glibc {
    /// If so, each function in `standard` exists and is glibc's.
    #[inline]
    pub fn is_in_use(&self) -> bool {
        self.malloc.get().is_some()
    }
}

pub static GLIBC: Glibc = Glibc {
    malloc: Shortcut::new(),
    calloc: Shortcut::new(),
    realloc: Shortcut::new(),
    free: Shortcut::new(),
};

static STAGE: Word = Word::new();
const LOOKING: u64 = 1;
const KNOWN: u64 = 2;
/// 1 if the allocator is a sanitizer's.
static IS_SANITIZER: Word = Word::new();

/// False while the functions are being looked up.
#[inline]
pub fn is_known(find: Find) -> bool {
    STAGE.acquire() == KNOWN || look_up(find)
}

#[cold]
#[inline(never)]
fn look_up(find: Find) -> bool {
    if !STAGE.replace(0, LOOKING) {
        return false;
    }
    let _errno = KeepErrno::new();
    // SAFETY: the name is a C string.
    let address_of = |name: &CStr| unsafe { find(name.as_ptr()) }.expose_provenance();
    standard::ALL.iter().for_each(|function| function.set_address(address_of(function.name)));
    let needed = [&standard::MALLOC, &standard::CALLOC, &standard::REALLOC, &standard::FREE];
    if !needed.iter().all(|function| function.exists()) {
        return false;
    }
    let allocator = loader::code_by_symbol(standard::MALLOC.address());
    let in_libc = if cfg!(target_env = "gnu") { c"gnu_get_libc_version" } else { c"getpid" };
    let in_libc = address_of(in_libc);
    let is_libc = allocator.as_ref().is_some_and(|code| code.addresses.contains(&in_libc));
    let defined = |name| address_in(allocator.as_ref().filter(|_| !is_libc)?, name);
    let is_own = |function: &Function| holds(allocator.as_ref(), function);
    // A sanitizer may be in the middle of its own start, when it cannot answer questions.
    let is_sanitizer = defined(c"__sanitizer_print_stack_trace").is_some();
    let knows_sizes = !is_sanitizer && is_own(&standard::USABLE_SIZE) && is_own(&standard::FREE);
    // SAFETY: the address is that of this function, or 0.
    unsafe { sizes::set_up(standard::USABLE_SIZE.address(), knows_sizes) };
    if let Some(nallocx) = defined(c"nallocx").filter(|_| knows_sizes) {
        // SAFETY: jemalloc and tcmalloc give this name the same meaning.
        unsafe { sizes::round_up_with(nallocx) };
    }
    IS_SANITIZER.set(is_sanitizer.into());

    // A function that the allocator lacks falls through to the C library. The allocator would crash
    // if it were asked for the size of such a block.
    let other = (knows_sizes && !is_libc).then(|| loader::code_by_symbol(in_libc)).flatten();
    for function in standard::ALL {
        function.set_counted(!holds(other.as_ref(), function));
    }
    let is_plain_glibc = cfg!(all(target_arch = "x86_64", target_env = "gnu"))
        && is_libc
        && standard::ALL.iter().all(|function| is_own(function));
    if is_plain_glibc {
        GLIBC.malloc.0.publish(standard::MALLOC.address() as u64);
        GLIBC.calloc.0.publish(standard::CALLOC.address() as u64);
        GLIBC.realloc.0.publish(standard::REALLOC.address() as u64);
        GLIBC.free.0.publish(standard::FREE.address() as u64);
    }
    STAGE.publish(KNOWN);
    if let Some(allocator) = allocator.filter(|_| !is_libc && !is_sanitizer)
        && !extensions::hook_those_of(&allocator)
    {
        flaws::note(HeapFlaw::UnhookedFunctions);
    }
    true
}

fn holds(module: Option<&Code>, function: &Function) -> bool {
    module.is_some_and(|module| module.addresses.contains(&function.address()))
}

/// Unlike a `dlsym` that fails, it allocates nothing and leaves no message for `dlerror`.
fn address_in(library: &Code, name: &CStr) -> Option<usize> {
    let mut functions = DynamicSection::of(library)?.functions();
    functions.find(|function| function.name == name).map(|function| function.address)
}

/// At the start of the preload library: notes why the heap cannot be counted, if that is so.
pub fn check_coverage(find: Find) {
    if is_known(find) && IS_SANITIZER.get() != 0 {
        flaws::note(HeapFlaw::Sanitizer);
        step_aside();
    } else if !tls::slot().inside_probe(is_called) {
        flaws::note(HeapFlaw::MallocReplaced);
    }
}

/// A sanitizer reads the callers of `malloc` from frame pointers. With the probe's frame in between,
/// its reports would lose their stacks, and its suppressions would no longer match.
fn step_aside() {
    for function in standard::ALL {
        function.set_counted(false);
    }
    if let Some(own) = loader::code_by_symbol(step_aside as fn() as usize) {
        rebind::redirect(&own, |name, _| {
            let function = standard::ALL.iter().find(|function| function.name == name)?;
            function.exists().then(|| function.address())
        });
    }
}

/// Whether the program's `malloc` leads here. An executable may define its own, which comes before
/// any library's, and which may or may not pass its calls on. Only a call can tell.
fn is_called() -> bool {
    // SAFETY: a process always has both functions, with these types.
    unsafe {
        let find = |name: &CStr| libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
        let malloc =
            std::mem::transmute::<Block, unsafe extern "C" fn(usize) -> Block>(find(c"malloc"));
        let free = std::mem::transmute::<Block, unsafe extern "C" fn(Block)>(find(c"free"));
        // The short path leaves no trace. Other threads lose nothing on the long one.
        let shortcut = GLIBC.malloc.0.take();
        tls::slot().latest_block.set(0);
        let block = malloc(1);
        GLIBC.malloc.0.publish(shortcut);
        free(block);
    }
    tls::slot().latest_block.get() != 0
}
