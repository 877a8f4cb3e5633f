/* What the programs and the monitor exchange. `records.rs` has the same layouts. */
#pragma once

#include "kernel.h"

enum record_kind {
    RECORD_SWITCH,
    RECORD_PASS,
    RECORD_STACK,
    RECORD_EXIT,
    RECORD_CODE_CHANGED,
    RECORD_SIGNAL_SENT,
    RECORD_DISK_USE,
    RECORD_TURN,
    RECORD_RUN,
    RECORD_SUMS,
};

/* Ids are those of the monitor's pid namespace. They are 0 for a task that it cannot see. */
struct ids {
    u32 pid, tid;
};

struct header {
    u32 kind;
    /* The record goes to the observers of this process. With 0 it goes to all of them. */
    u32 audience;
    struct ids task;
    /* Times are nanoseconds of `CLOCK_BOOTTIME`. */
    u64 at;
    /* If the audience is a worker without an observer, the record also goes to those of its master.
     */
    u32 master, unused;
};

enum state {
    /* The context switches from here on are left out. */
    STATE_UNTOLD,
    STATE_RUNNING,
    STATE_PREEMPTED,
    STATE_BLOCKED,
    STATE_STOPPED,
};

struct switch_record {
    struct header header;
    u32 state, cpu;
    /* For a thread that runs again after a wait, when that wait ended and who ended it. */
    u64 woken_at;
    struct ids waker;
};

/* The time in each state during a stretch whose context switches were left out. */
struct sums {
    u64 running, runnable, blocked;
};

/* The stretch ends at `header.at`. */
struct sums_record {
    struct header header;
    struct sums sums;
};

/* The pass was under way when the monitor asked for the loop to be timed. */
#define BEGAN_UNSEEN 1

struct pass_record {
    struct header header;
    u64 began;
    /* For how long the loop had not slept when the pass began. */
    u64 awake_for;
    /* How many short passes were left out since the record before. */
    u32 skipped;
    /* Set if this may be many passes that followed each other without a sleep. */
    u32 is_doubtful;
};

enum stack_purpose { STACK_OF_WAIT, STACK_OF_WAKER, STACK_OF_SAMPLE, STACK_OF_FAULT };

#define PAGE_BYTES 4096
#define STACK_PAGES 4

struct wait_details {
    u64 until;
    /* Of the descriptor that the system call was given, if it was given one. */
    u64 inode;
    u32 mode, is_uninterruptible;
    /* The memory around a futex, which may name the holder of a lock. */
    u32 around[8];
};

struct waker_details {
    struct ids woken;
    u64 wait_began;
};

struct sample_details {
    u64 stands_for;
    u64 is_in_kernel;
};

struct fault_details {
    u64 address;
    /* The time of the fault whose handler the thread is in, or 0. */
    u64 handles_fault_at;
    u32 signal, has_address;
};

struct stack_record {
    struct header header;
    u32 purpose;
    /* Only this many of `bytes` are sent. They begin at the stack pointer. */
    u32 length;
    char thread_name[NAME_BYTES], process_name[NAME_BYTES];
    /* Of the thread's whole life. */
    u64 minor_faults, major_faults;
    u64 registers[36];
    union {
        struct wait_details wait;
        struct waker_details waker;
        struct sample_details sample;
        struct fault_details fault;
    };
    u8 bytes[STACK_PAGES * PAGE_BYTES];
};

struct run_record {
    struct header header;
    u64 began, cpu;
    char thread_name[NAME_BYTES], process_name[NAME_BYTES];
};

struct exit_record {
    struct header header;
    u32 is_last_thread;
    /* As `wait` gives it. */
    int status;
    /* The thread's running time in all. */
    u64 ran;
};

/* `header.task` has sent a signal to `header.audience`, or has had a disk read or write. */
struct deed_record {
    struct header header;
    char process_name[NAME_BYTES];
    /* The signal or the disk. */
    u32 number;
    u32 bytes;
};

enum turn_stage {
    TURN_OPEN,
    TURN_ENDED,
    /* The first write that was seen on a connection, whose request may have come before that. */
    TURN_REPLIED,
    /* A reply went on after a pause that its client had not caused. */
    TURN_RESUMED,
    TURN_CLOSED,
};

#define ADDRESS_BYTES 64
/* Of a request, this much of each read is kept, until there are `APPENDED_UP_TO` bytes. */
#define REQUEST_BYTES 512
#define APPENDED_UP_TO 128

/* One request on a connection. `header` tells of the latest read or write. */
struct turn_record {
    struct header header;
    /* `link` is the same at both ends of the connection. */
    u64 cookie, link;
    /* The request's arrival, its first read and its reply's first byte. For a request that was
     * sent, the first two are the time of its write. */
    u64 began, first_at, ended;
    u32 first_tid;
    /* The process at the other end of a sent request, or 0. */
    u32 server;
    /* They show whether a Unix socket is still open. */
    u64 inode;
    u32 descriptor;
    /* The size of the request so far, and that of the write after a pause. */
    u32 request_total, later_length;
    u16 request_length, reply_length;
    /* With `address`, they say where the server is. For a served request, only the port counts. */
    u16 family, port;
    u8 stage, is_served;
    u16 unused;
    u8 address[ADDRESS_BYTES], later[8], reply[160];
    /* Only `request_length` of these are sent. */
    u8 request[APPENDED_UP_TO + REQUEST_BYTES];
};

/* The monitor fills in the first five fields, which say where the loop waits. */
struct loop {
    /* The address on the stack that holds `return_address`. Without that, the stack pointer. */
    u64 depth, return_address;
    int call;
    /* The descriptor of its queue of events, or -1. */
    int queue;
    u32 takes_turns;

    u32 skipped;
    /* The start of the open pass. It is 0 while the loop waits. */
    u64 began;
    /* The latest moment at which it surely left its wait, moved on by its time without a CPU. */
    u64 woke_at;
    u64 records_due;
    /* In the open pass: the time blocked, and the count of reads less that at its start. */
    u64 blocked, reads;
    /* The reads of requests whose arrival was seen are counted here instead. */
    u64 requests;
    /* The time of the open pass in which it had no CPU, up to the latest time that it got one. */
    u64 off_cpu;
};

#define FILTER_WORDS 64

/* Only the monitor writes these. */
struct settings {
    /* A bit for each observed process and for each thread with a loop. Many ids share a bit. */
    u64 pids[FILTER_WORDS], loop_tids[FILTER_WORDS];
    /* A bit for each system call in which a loop waits, by its number modulo 64. */
    u64 loop_calls;
    /* It counts up when the programs in the scheduler stop or start. They work while it is even. */
    u64 epoch;
    /* What it takes on this machine to enter a program and to leave it. */
    u64 entry_ns;
    u64 times_requests;
};
