//! What the C library and the preload library are made of. Not part of the Rust API.

pub mod api;
pub mod malloc;
pub mod preload;

/// Exports functions of a module to C, each under its own name after a prefix.
#[doc(hidden)]
#[macro_export]
macro_rules! __export {
    ($module:ident as $prefix:literal { $(
        fn $name:ident($($argument:ident: $kind:ty),*) $(-> $result:ty)?;
    )+ }) => {$(
        #[unsafe(export_name = concat!($prefix, stringify!($name)))]
        #[allow(unused_unsafe)]
        unsafe extern "C" fn $name($($argument: $kind),*) $(-> $result)? {
            // SAFETY: the caller keeps the promises that the C declaration asks for.
            unsafe { $crate::c::$module::$name($($argument),*) }
        }
    )+};
}

/// Exports the `malloc` family.
#[doc(hidden)]
#[macro_export]
macro_rules! __export_malloc {
    ($prefix:literal) => {
        use $crate::c::malloc::Block;
        $crate::__export!(malloc as $prefix {
            fn malloc(size: usize) -> Block;
            fn calloc(count: usize, size: usize) -> Block;
            fn realloc(block: Block, size: usize) -> Block;
            fn free(block: Block);
            fn aligned_alloc(alignment: usize, size: usize) -> Block;
            fn memalign(alignment: usize, size: usize) -> Block;
            fn posix_memalign(block: *mut Block, alignment: usize, size: usize) -> i32;
            fn valloc(size: usize) -> Block;
            fn pvalloc(size: usize) -> Block;
        });
    };
}
