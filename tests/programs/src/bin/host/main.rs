//! Does to the probe what real programs do. Its argument names the case.
#![allow(unsafe_code, clippy::undocumented_unsafe_blocks, reason = "plain calls of the C library")]

mod guards;
mod plugins;
mod processes;
mod signals;
mod surroundings;
mod threads;
mod volume;

use profmon_test_programs::argument;

#[global_allocator]
static HEAP: profmon_probe::Allocator = profmon_probe::Allocator::system();

fn start() {
    profmon_probe::start().unwrap();
}

fn main() {
    profmon_test_programs::forbid_core_dumps();
    match argument(1).as_str() {
        "work" => volume::work(),
        "names" => volume::names(),
        "lanes" => volume::lanes(),
        "caps" => volume::caps(),
        "scribbled" => volume::scribbled(),
        "caught-panics" => guards::caught_panics(),
        "leaks" => guards::leaks(),
        "tasks" => guards::tasks(),
        "short-threads" => threads::short_threads(),
        "destructors" => threads::destructors(),
        "signals" => signals::interrupt_probes(),
        "signals-at-first-use" => signals::interrupt_first_uses(),
        "fork" => processes::fork_among_threads(),
        "fork-during-start" => processes::fork_during_start(),
        "raw-fork" => processes::fork_without_handlers(),
        "exec" => processes::exec(),
        "fork-exec" => processes::fork_and_exec(),
        "daemon" => processes::daemon(),
        "parent" => processes::parent_of_a_survivor(),
        "closed-stdout" => surroundings::closed_stdout(),
        "lock-before" => surroundings::lock_memory(true),
        "lock-after" => surroundings::lock_memory(false),
        "undumpable" => surroundings::undumpable(),
        "chroot" => surroundings::chroot(),
        "close-all" => surroundings::close_all(),
        "drop-rights" => surroundings::drop_rights(),
        "plugin" => plugins::beside_a_plugin(),
        "reload" => plugins::reload(),
        other => panic!("no case {other}"),
    }
}
