//! htop for the inside of a program.

/// The demo's target is this same program.
#[global_allocator]
static HEAP: profmon_probe::Allocator = profmon_probe::Allocator::system();

/// A leak sanitizer that is preloaded starts at the first `malloc`, and crashes in a `signal` before
/// that. Rust's runtime calls `signal` first.
// SAFETY: the section holds pointers to functions of this type, and allocating needs no runtime.
#[allow(unsafe_code)]
#[unsafe(link_section = ".init_array")]
#[used]
static ALLOCATE_BEFORE_MAIN: extern "C" fn() = {
    extern "C" fn allocate() {
        drop(std::hint::black_box(Box::new(0_u8)));
    }
    allocate
};

fn main() -> std::process::ExitCode {
    profmon::cli::main()
}
