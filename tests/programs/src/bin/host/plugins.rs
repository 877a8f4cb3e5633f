//! Loads the library that its second argument names, which has a probe of its own.

use profmon_probe::counter;
use profmon_test_programs::{argument, pause};
use std::ffi::{CString, c_void};

fn open(flags: libc::c_int) -> *mut c_void {
    let path = CString::new(argument(2)).unwrap();
    unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_NOW | flags) }
}

fn work_in(plugin: *mut c_void) {
    assert!(!plugin.is_null());
    let work: extern "C" fn() =
        unsafe { std::mem::transmute(libc::dlsym(plugin, c"work".as_ptr())) };
    work();
}

/// Pauses before and after it loads the plugin.
pub fn beside_a_plugin() {
    crate::start();
    counter!("jobs").add(1);
    counter!("host").add(1);
    pause("alone");
    work_in(open(0));
    pause("loaded");
}

/// 100 times: a thread uses the plugin, unloads it and ends, and the process forks.
pub fn reload() {
    crate::start();
    for _ in 0..100 {
        let thread = std::thread::spawn(|| {
            let plugin = open(0);
            work_in(plugin);
            assert_eq!(unsafe { libc::dlclose(plugin) }, 0);
            assert!(open(libc::RTLD_NOLOAD).is_null(), "the plugin is still loaded");
        });
        thread.join().unwrap();
        crate::processes::wait_for(crate::processes::fork(|| ()));
        counter!("host").add(1);
    }
    pause("done");
}
