//! Programs that change their descriptors, their memory, their rights or their root.

use profmon_probe::counter;
use profmon_test_programs::{argument, pause};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

fn count_and_pause() {
    counter!("jobs").add(1);
    pause("done");
}

pub fn close_descriptors_from(first: libc::c_int) {
    for descriptor in first..1024 {
        unsafe { libc::close(descriptor) };
    }
}

/// Writes to its closed stdout during the start and after it. No write may succeed. Its status is 7.
pub fn closed_stdout() {
    let print = || assert_eq!(unsafe { libc::write(1, c"STRAY OUTPUT".as_ptr().cast(), 12) }, -1);
    unsafe { libc::close(1) };
    let has_started = AtomicBool::new(false);
    std::thread::scope(|threads| {
        threads.spawn(|| {
            while !has_started.load(Relaxed) {
                print();
            }
        });
        crate::start();
        has_started.store(true, Relaxed);
    });
    print();
    counter!("jobs").add(1);
    std::process::exit(7);
}

/// Prints whether the locking and the start succeeded.
pub fn lock_memory(before_start: bool) {
    let lock = |pages| unsafe { libc::mlockall(pages) } == 0;
    // A debug build's present pages alone may pass a small limit.
    let was_locked = before_start && lock(libc::MCL_FUTURE);
    let has_started = profmon_probe::start().is_ok();
    let is_locked = was_locked || lock(libc::MCL_CURRENT | libc::MCL_FUTURE);
    counter!("jobs").add(1);
    pause(&format!("locked {is_locked}, started {has_started}"));
}

pub fn undumpable() {
    crate::start();
    assert_eq!(unsafe { libc::prctl(libc::PR_SET_DUMPABLE, 0) }, 0);
    count_and_pause();
}

/// Changes its root to the folder that its second argument names.
pub fn chroot() {
    crate::start();
    std::os::unix::fs::chroot(argument(2)).unwrap();
    count_and_pause();
}

/// Closing any descriptor of a file ends the process's classic locks on it.
pub fn close_all() {
    crate::start();
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    let own = maps.split_whitespace().find(|word| word.starts_with("/dev/shm/profmon."));
    drop(std::fs::File::options().read(true).write(true).open(own.unwrap()).unwrap());
    close_descriptors_from(3);
    count_and_pause();
}

/// Switches from root to the user that its second argument names.
pub fn drop_rights() {
    crate::start();
    assert_eq!(unsafe { libc::setuid(argument(2).parse().unwrap()) }, 0);
    count_and_pause();
}
