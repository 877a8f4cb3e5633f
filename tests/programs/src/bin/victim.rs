//! Ends in the way that its argument names, in `control` #21 › `plan` › `load_map`, while the
//! thread `helper` waits in `fetch` #1 › `read`. Its heap peaked at 64 MiB and holds 8 MiB.

use profmon_probe::{counter, scope, tick};
use profmon_test_programs::{argument, pause};
use std::hint::black_box;
use std::sync::mpsc;

#[global_allocator]
static HEAP: profmon_probe::Allocator = profmon_probe::Allocator::system();

#[allow(unsafe_code)]
fn end() {
    pause("about to end");
    match argument(1).as_str() {
        "panic" => panic!("as planned"),
        "abort" => std::process::abort(),
        // SAFETY: none; the fault is the purpose.
        "fault" => unsafe { std::ptr::without_provenance_mut::<u8>(8).write_volatile(1) },
        status => std::process::exit(status.parse().unwrap()),
    }
}

fn main() {
    profmon_test_programs::forbid_core_dumps();
    profmon_probe::start().unwrap();
    let (waiting, helper_waits) = mpsc::channel();
    let helper = move || {
        tick!("fetch");
        scope!("read");
        waiting.send(()).unwrap();
        loop {
            std::thread::park();
        }
    };
    std::thread::Builder::new().name("helper".into()).spawn(helper).unwrap();
    helper_waits.recv().unwrap();
    drop(black_box(Vec::<u8>::with_capacity(64 << 20)));
    let _held = black_box(Vec::<u8>::with_capacity(8 << 20));
    for number in 1.. {
        tick!("control");
        scope!("plan");
        if number == 21 {
            scope!("load_map");
            end();
        }
        counter!("frames").add(1);
    }
}
