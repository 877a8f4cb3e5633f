//! The entry points that jemalloc, tcmalloc and mimalloc have besides the C library's.
//!
//! Programs mix them freely: a block from `malloc` may go to `sdallocx`, and these allocators' `new`
//! does not call `malloc`. The probe cannot simply define these names. Libraries such as BoringSSL
//! and folly test whether they exist, and would take the probe for jemalloc. So where the allocator
//! defines one, its callers are rebound to a hook.

use super::function::Function;
use super::rebind;
use crate::live::unwind::loader::Code;
use std::ffi::{CStr, c_void};
use std::ptr;

type Hook = unsafe extern "C" fn(usize, usize, usize, usize, usize, usize) -> *mut c_void;

const fn c_string(with_zero: &'static str) -> &'static CStr {
    match CStr::from_bytes_with_nul(with_zero.as_bytes()) {
        Ok(text) => text,
        Err(_) => c"",
    }
}

/// Each group gives what its hooks do with the function and its arguments, and then the names.
macro_rules! extensions {
    ($(|$function:ident, $arguments:ident| $work:expr => $($name:ident)+;)+) => {
        static EXTENSIONS: &[(&Function, Hook)] = &[$($({
            static FUNCTION: Function = Function::new(c_string(concat!(stringify!($name), "\0")));
            #[allow(clippy::many_single_char_names)]
            unsafe extern "C" fn hook(
                a: usize, b: usize, c: usize, d: usize, e: usize, f: usize,
            ) -> *mut c_void {
                let ($function, $arguments) = (&FUNCTION, [a, b, c, d, e, f]);
                // SAFETY: the hook is bound only if the function exists, its group states its kind,
                // and the caller's arguments go on unchanged.
                unsafe { $work }
            }
            (&FUNCTION, hook)
        },)+)+];
    };
}

extensions! {
    |it, all| it.allocate_or_throw(all, all[0]) =>
        _Znwm _ZnwmRKSt9nothrow_t _ZnwmSt11align_val_t _ZnwmSt11align_val_tRKSt9nothrow_t
        _Znam _ZnamRKSt9nothrow_t _ZnamSt11align_val_t _ZnamSt11align_val_tRKSt9nothrow_t
        tc_new tc_new_nothrow tc_new_aligned tc_new_aligned_nothrow
        tc_newarray tc_newarray_nothrow tc_newarray_aligned tc_newarray_aligned_nothrow
        mi_new mi_new_nothrow mi_new_aligned mi_new_aligned_nothrow;
    |it, all| it.allocate_or_throw(all, all[0].saturating_mul(all[1])) => mi_new_n;
    |it, all| it.allocate_or_throw(all, all[1]) => mi_heap_alloc_new;
    |it, all| it.allocate_or_throw(all, all[1].saturating_mul(all[2])) => mi_heap_alloc_new_n;

    |it, all| allocate(it, all, all[0]) =>
        mallocx tc_malloc tc_malloc_skip_new_handler tc_valloc tc_pvalloc
        mi_malloc mi_malloc_small mi_malloc_aligned mi_malloc_aligned_at mi_valloc mi_pvalloc
        mi_zalloc mi_zalloc_small mi_zalloc_aligned mi_zalloc_aligned_at;
    |it, all| allocate(it, all, all[0].saturating_mul(all[1])) =>
        tc_calloc mi_calloc mi_calloc_aligned mi_calloc_aligned_at mi_mallocn;
    |it, all| allocate(it, all, all[1]) =>
        tc_memalign mi_memalign mi_aligned_alloc _aligned_malloc
        mi_heap_malloc mi_heap_malloc_small mi_heap_malloc_aligned mi_heap_malloc_aligned_at
        mi_heap_zalloc mi_heap_zalloc_aligned mi_heap_zalloc_aligned_at;
    |it, all| allocate(it, all, all[1].saturating_mul(all[2])) =>
        mi_heap_calloc mi_heap_calloc_aligned mi_heap_calloc_aligned_at mi_heap_mallocn;
    // The allocators that define these know the size of a block themselves.
    |it, all| allocate(it, all, 0) =>
        strdup strndup mi_strdup mi_strndup mi_heap_strdup mi_heap_strndup mi_wcsdup mi_mbsdup;
    |it, all| ptr::without_provenance_mut(it.allocate_into(all, all[2]) as usize) =>
        __posix_memalign tc_posix_memalign mi_posix_memalign;

    |it, all| free(it, all) =>
        _ZdlPv _ZdlPvm _ZdlPvRKSt9nothrow_t
        _ZdlPvSt11align_val_t _ZdlPvmSt11align_val_t _ZdlPvSt11align_val_tRKSt9nothrow_t
        _ZdaPv _ZdaPvm _ZdaPvRKSt9nothrow_t
        _ZdaPvSt11align_val_t _ZdaPvmSt11align_val_t _ZdaPvSt11align_val_tRKSt9nothrow_t
        free_sized free_aligned_sized cfree vfree __libc_cfree dallocx sdallocx
        tc_free tc_free_sized tc_cfree tc_delete tc_delete_sized tc_delete_nothrow
        tc_delete_aligned tc_delete_sized_aligned tc_delete_aligned_nothrow
        tc_deletearray tc_deletearray_sized tc_deletearray_nothrow
        tc_deletearray_aligned tc_deletearray_sized_aligned tc_deletearray_aligned_nothrow
        mi_free mi_free_size mi_free_aligned mi_free_size_aligned;

    |it, all| it.resize(all, all[0], all[1]) =>
        rallocx reallocf tc_realloc mi_realloc mi_reallocf mi_realloc_aligned mi_realloc_aligned_at
        mi_rezalloc mi_rezalloc_aligned mi_rezalloc_aligned_at;
    |it, all| it.resize(all, all[0], all[1].saturating_mul(all[2])) =>
        reallocarray mi_reallocarray mi_reallocn mi_recalloc mi_recalloc_aligned
        mi_recalloc_aligned_at mi_aligned_recalloc mi_aligned_offset_recalloc;
    |it, all| it.resize(all, all[1], all[2]) =>
        mi_heap_realloc mi_heap_reallocf mi_heap_realloc_aligned mi_heap_realloc_aligned_at
        mi_heap_rezalloc mi_heap_rezalloc_aligned mi_heap_rezalloc_aligned_at;
    |it, all| it.resize(all, all[1], all[2].saturating_mul(all[3])) =>
        mi_heap_reallocn mi_heap_recalloc mi_heap_recalloc_aligned mi_heap_recalloc_aligned_at;
    |it, all| it.resize_in_place(all) => xallocx;
    |it, all| it.free_in_bulk(all) => mi_heap_destroy;
}

/// Out of line, so that the hooks share one copy.
#[inline(never)]
unsafe fn allocate(function: &Function, arguments: [usize; 6], requested: usize) -> *mut c_void {
    // SAFETY: the hook's promise.
    unsafe { function.allocate(arguments, requested) }
}

/// Out of line, as `allocate` is. No function that frees has more than three parameters.
#[inline(never)]
unsafe fn free(function: &Function, [block, second, third, ..]: [usize; 6]) -> *mut c_void {
    // SAFETY: the hook's promise.
    unsafe { function.free([block, second, third]) };
    ptr::null_mut()
}

/// Hooks each extension that `allocator` defines. False if some callers could not be rebound.
pub fn hook_those_of(allocator: &Code) -> bool {
    rebind::redirect(allocator, |name, address| {
        let (function, hook) = EXTENSIONS.iter().find(|(function, _)| function.name == name)?;
        function.set_address(address);
        function.set_counted(true);
        Some(*hook as usize)
    })
}
