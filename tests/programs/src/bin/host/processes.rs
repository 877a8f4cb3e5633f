//! `fork`, `exec` and daemons.

use profmon_probe::{counter, scope, tick};
use profmon_test_programs::{argument, pause};
use std::hint::black_box;
use std::os::unix::process::CommandExt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// The child runs `work` and exits with status 0.
pub fn fork(work: impl FnOnce()) -> libc::pid_t {
    let child = unsafe { libc::fork() };
    if child == 0 {
        work();
        std::process::exit(0);
    }
    child
}

pub fn wait_for(child: libc::pid_t) {
    let mut status = 0;
    for _ in 0..60_000 {
        if unsafe { libc::waitpid(child, &raw mut status, libc::WNOHANG) } == child {
            return assert_eq!(status, 0);
        }
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
    unsafe { libc::kill(child, libc::SIGKILL) };
    panic!("a child hangs");
}

fn job(counter: &str) {
    tick!("job");
    scope!("step");
    counter!(counter).add(1);
    drop(black_box(Vec::<u8>::with_capacity(100_000)));
}

/// Forks 50 times inside a scope while two threads record. A last child prints its pid and stays.
pub fn fork_among_threads() {
    crate::start();
    let stop = AtomicBool::new(false);
    std::thread::scope(|threads| {
        for _ in 0..2 {
            threads.spawn(|| {
                while !stop.load(Relaxed) {
                    job("thread");
                }
            });
        }
        for _ in 0..50 {
            scope!("fork");
            wait_for(fork(|| job("child")));
        }
        stop.store(true, Relaxed);
    });
    wait_for(fork(|| {
        job("child");
        pause(&std::process::id().to_string());
    }));
}

/// 100 times, a process forks again and again while its other thread starts the probe.
pub fn fork_during_start() {
    let start_and_fork = || {
        let starter = std::thread::spawn(crate::start);
        let mut children = Vec::new();
        while !starter.is_finished() && children.len() < 10 {
            children.push(unsafe { libc::fork() });
            if children.last() == Some(&0) {
                crate::start();
                job("child");
                // Another thread may have held the lock of the exit handlers.
                unsafe { libc::_exit(0) };
            }
        }
        starter.join().unwrap();
        children.into_iter().for_each(wait_for);
    };
    (0..100).for_each(|_| wait_for(fork(start_and_fork)));
}

/// The child comes straight from the kernel, so the C library runs no fork handlers.
pub fn fork_without_handlers() {
    crate::start();
    job("jobs");
    let child = unsafe { libc::syscall(libc::SYS_clone, libc::SIGCHLD, 0, 0, 0, 0) };
    if child == 0 {
        job("jobs");
        std::process::exit(0);
    }
    wait_for(child as libc::pid_t);
    pause("done");
}

/// Pauses, and becomes the program that its second argument names.
pub fn exec() {
    crate::start();
    job("before exec");
    pause("before");
    panic!("{}", std::process::Command::new(argument(2)).exec());
}

/// Its child allocates a little and then runs `true`.
pub fn fork_and_exec() {
    crate::start();
    wait_for(fork(|| panic!("{}", std::process::Command::new("true").exec())));
}

/// Forks twice, closes every descriptor, and fills the numbers again with the file that its second
/// argument names. It writes its pid there, and waits for a signal.
pub fn daemon() {
    crate::start();
    job("jobs");
    for _ in 0..2 {
        if unsafe { libc::fork() } != 0 {
            std::process::exit(0);
        }
        unsafe { libc::setsid() };
        job("jobs");
    }
    crate::surroundings::close_descriptors_from(0);
    let open = |_| std::fs::File::options().create(true).append(true).open(argument(2)).unwrap();
    let _files: Vec<_> = (0..10).map(open).collect();
    job("jobs");
    std::fs::write(argument(2), format!("{}\n", std::process::id())).unwrap();
    unsafe { libc::pause() };
}

/// Its child prints its pid, and waits for a signal.
pub fn parent_of_a_survivor() {
    crate::start();
    wait_for(fork(|| {
        job("child");
        println!("{}", std::process::id());
        unsafe { libc::pause() };
    }));
}
