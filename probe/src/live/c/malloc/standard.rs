//! The functions that the C library defines, and that the probe replaces by defining them too.

use super::function::Function;

macro_rules! functions {
    ($($function:ident = $name:literal,)+) => {
        $(pub static $function: Function = Function::new($name);)+
        pub static ALL: &[&Function] = &[$(&$function),+];
    };
}

functions! {
    MALLOC = c"malloc",
    CALLOC = c"calloc",
    REALLOC = c"realloc",
    FREE = c"free",
    POSIX_MEMALIGN = c"posix_memalign",
    ALIGNED_ALLOC = c"aligned_alloc",
    MEMALIGN = c"memalign",
    VALLOC = c"valloc",
    PVALLOC = c"pvalloc",
    USABLE_SIZE = c"malloc_usable_size",
    // glibc's second names, with which a library can go past a replaced `malloc`.
    LIBC_MALLOC = c"__libc_malloc",
    LIBC_CALLOC = c"__libc_calloc",
    LIBC_REALLOC = c"__libc_realloc",
    LIBC_FREE = c"__libc_free",
    LIBC_MEMALIGN = c"__libc_memalign",
    LIBC_VALLOC = c"__libc_valloc",
    LIBC_PVALLOC = c"__libc_pvalloc",
}
