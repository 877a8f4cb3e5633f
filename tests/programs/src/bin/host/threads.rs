//! Threads that come and go, and code that runs after their end.

use profmon_probe::{counter, gauge, mark, scope, tick};
use profmon_test_programs::pause;
use std::hint::black_box;

fn job() {
    tick!("job");
    scope!("step");
    counter!("jobs").add(1);
    gauge!("jobs").add(1);
    mark!("job");
    drop(black_box(Vec::<u8>::with_capacity(1000)));
}

/// Runs as many threads as each line on stdin says, four at a time, each with a name of its own.
pub fn short_threads() {
    crate::start();
    let mut numbers = 0..;
    while let Ok(count) = pause("ready").parse::<usize>() {
        for _ in 0..count / 4 {
            let named = |()| std::thread::Builder::new().name(numbers.next().unwrap().to_string());
            for thread in [(); 4].map(named).map(|builder| builder.spawn(job).unwrap()) {
                thread.join().unwrap();
            }
        }
    }
}

/// Ten threads do a job in a thread-local's destructor, and one in that of a later pthread key.
/// Two more jobs follow `main`, in exit handlers from before and after the probe's. Its status is 7.
pub fn destructors() {
    struct Job;
    impl Drop for Job {
        fn drop(&mut self) {
            job();
        }
    }
    thread_local!(static JOB: Job = const { Job });
    extern "C" fn at_thread_exit(_: *mut libc::c_void) {
        job();
    }
    extern "C" fn at_exit() {
        job();
    }
    unsafe { libc::atexit(at_exit) };
    crate::start();
    unsafe { libc::atexit(at_exit) };
    let mut key = 0;
    unsafe { libc::pthread_key_create(&raw mut key, Some(at_thread_exit)) };
    for _ in 0..10 {
        let thread = std::thread::spawn(move || {
            JOB.with(|_| ());
            unsafe { libc::pthread_setspecific(key, std::ptr::dangling()) };
        });
        thread.join().unwrap();
    }
    std::process::exit(7);
}
