//! htop for the inside of a program.

/// The demo's target is this same program.
#[global_allocator]
static HEAP: profmon_probe::Allocator = profmon_probe::Allocator::system();

fn main() -> std::process::ExitCode {
    profmon::cli::main()
}
