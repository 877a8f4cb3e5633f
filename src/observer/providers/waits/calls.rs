//! The system calls in which threads wait, and which of their arguments says on what.

use profmon_update::WaitKind;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// The arguments add nothing.
    Plain(WaitKind),
    /// The first argument is a descriptor.
    Descriptor,
    /// The argument with this index is a path.
    Path(usize),
    Futex,
    /// The arguments are an array of `pollfd` and its length.
    Poll,
    /// The first argument is zero if there are no descriptors.
    Select,
    Flock,
    Fcntl,
    /// The argument with this index is a child's pid, if it is positive.
    Child(usize),
}

macro_rules! calls {
    ($($shape:expr => $($name:ident)+;)+) => {
        &[$($((libc::$name, stringify!($name), $shape),)+)+]
    };
}

const CALLS: &[(libc::c_long, &str, Shape)] = calls! {
    Shape::Plain(WaitKind::Sleep) => SYS_nanosleep SYS_clock_nanosleep;
    Shape::Plain(WaitKind::Disk) => SYS_sync SYS_msync SYS_io_getevents SYS_io_submit;
    Shape::Plain(WaitKind::Poll) => SYS_epoll_pwait SYS_epoll_pwait2 SYS_io_uring_enter;
    Shape::Plain(WaitKind::Child) => SYS_clone SYS_clone3;
    Shape::Plain(WaitKind::Futex) => SYS_futex_waitv SYS_semop SYS_semtimedop;
    Shape::Plain(WaitKind::Other) => SYS_mmap SYS_munmap SYS_mprotect SYS_mremap SYS_madvise SYS_brk
        SYS_mlock SYS_mlockall SYS_close SYS_rt_sigsuspend SYS_rt_sigtimedwait SYS_msgrcv SYS_msgsnd
        SYS_mq_timedreceive SYS_mq_timedsend SYS_getrandom SYS_membarrier SYS_restart_syscall
        SYS_splice SYS_sched_setaffinity;
    Shape::Descriptor => SYS_read SYS_write SYS_readv SYS_writev SYS_pread64 SYS_pwrite64 SYS_preadv
        SYS_pwritev SYS_preadv2 SYS_pwritev2 SYS_fsync SYS_fdatasync SYS_syncfs SYS_fallocate
        SYS_ftruncate SYS_getdents64 SYS_fstat SYS_ioctl SYS_readahead SYS_copy_file_range
        SYS_recvfrom SYS_recvmsg SYS_recvmmsg SYS_sendto SYS_sendmsg SYS_sendmmsg SYS_connect
        SYS_accept SYS_accept4;
    Shape::Path(0) => SYS_truncate SYS_execve;
    Shape::Path(1) => SYS_openat SYS_openat2 SYS_newfstatat SYS_statx SYS_unlinkat SYS_mkdirat
        SYS_renameat2 SYS_faccessat SYS_readlinkat;
    Shape::Futex => SYS_futex;
    Shape::Poll => SYS_ppoll;
    Shape::Select => SYS_pselect6;
    Shape::Flock => SYS_flock;
    Shape::Fcntl => SYS_fcntl;
    Shape::Child(0) => SYS_wait4;
    Shape::Child(1) => SYS_waitid;
};

/// Newer architectures have only the successors of these calls.
#[cfg(target_arch = "x86_64")]
const OLDER_CALLS: &[(libc::c_long, &str, Shape)] = calls! {
    Shape::Plain(WaitKind::Sleep) => SYS_pause;
    Shape::Plain(WaitKind::Poll) => SYS_epoll_wait;
    Shape::Plain(WaitKind::Child) => SYS_vfork;
    Shape::Descriptor => SYS_sendfile SYS_sync_file_range;
    Shape::Path(0) => SYS_open SYS_stat SYS_lstat SYS_unlink SYS_rename SYS_mkdir SYS_access;
    Shape::Path(1) => SYS_renameat;
    Shape::Poll => SYS_poll;
    Shape::Select => SYS_select;
};
#[cfg(not(target_arch = "x86_64"))]
const OLDER_CALLS: &[(libc::c_long, &str, Shape)] = &[];

pub fn look_up(number: i64) -> Option<(&'static str, Shape)> {
    let (_, constant, shape) = CALLS.iter().chain(OLDER_CALLS).find(|call| call.0 == number)?;
    Some((constant.trim_start_matches("SYS_"), *shape))
}

/// The kind of wait by the kernel function in `/proc/PID/wchan`, which needs less privilege than
/// the system call does.
pub fn kind_by_kernel_function(function: &str) -> Option<WaitKind> {
    let by_part: [(&[&str], WaitKind); 8] = [
        (&["nanosleep"], WaitKind::Sleep),
        (&["futex", "rt_mutex"], WaitKind::Futex),
        (&["pipe"], WaitKind::Pipe),
        (&["locks_", "flock", "setlk"], WaitKind::FileLock),
        (&["do_wait", "kernel_clone", "vfork"], WaitKind::Child),
        (&["sk_wait", "sk_stream", "skb_", "unix_", "inet_", "sock_"], WaitKind::Network),
        (&["poll", "select"], WaitKind::Poll),
        (
            &[
                "folio_",
                "on_page",
                "io_schedule",
                "jbd2",
                "submit_bio",
                "blk_",
                "_dio_",
                "on_buffer",
                "rq_qos",
                "dirty_pages",
            ],
            WaitKind::Disk,
        ),
    ];
    let found = by_part.iter().find(|(parts, _)| parts.iter().any(|part| function.contains(part)));
    found.map(|(_, kind)| *kind)
}
