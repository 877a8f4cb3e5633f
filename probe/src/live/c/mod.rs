//! What the C library and the preload library are made of. Not part of the Rust API.

pub mod api;
pub mod exec;
pub mod malloc;
pub mod mmap;
pub mod preload;

/// Exports functions of a module to C, each under its own name between a prefix and a suffix.
#[doc(hidden)]
#[macro_export]
macro_rules! __export {
    ($module:ident as $prefix:literal $suffix:literal { $(
        fn $name:ident($($argument:ident: $kind:ty),*) $(with $last:ident)? $(-> $result:ty)?;
    )+ }) => {$(
        #[unsafe(export_name = concat!($prefix, stringify!($name), $suffix))]
        #[allow(unused_unsafe)]
        unsafe extern "C" fn $name($($argument: $kind),*) $(-> $result)? {
            // SAFETY: the caller keeps the promises that the C declaration asks for.
            unsafe { $crate::c::$module::$name($($argument,)* $($last)?) }
        }
    )+};
}

/// Exports the `malloc` family, whose `Find` is either a last parameter or fixed.
#[doc(hidden)]
#[macro_export]
macro_rules! __export_malloc {
    ($prefix:literal $suffix:literal $(, taking $find:ident)? $(, with $fixed:ident)?) => {
        $crate::__export!(malloc as $prefix $suffix {
            fn malloc(size: usize $(, $find: Find)?) $(with $fixed)? -> Block;
            fn calloc(count: usize, size: usize $(, $find: Find)?) $(with $fixed)? -> Block;
            fn realloc(block: Block, size: usize $(, $find: Find)?) $(with $fixed)? -> Block;
            fn free(block: Block $(, $find: Find)?) $(with $fixed)?;
            fn aligned_alloc(alignment: usize, size: usize $(, $find: Find)?) $(with $fixed)? -> Block;
            fn memalign(alignment: usize, size: usize $(, $find: Find)?) $(with $fixed)? -> Block;
            fn posix_memalign(block: *mut Block, alignment: usize, size: usize $(, $find: Find)?) $(with $fixed)? -> i32;
            fn valloc(size: usize $(, $find: Find)?) $(with $fixed)? -> Block;
            fn pvalloc(size: usize $(, $find: Find)?) $(with $fixed)? -> Block;
        });
    };
}
