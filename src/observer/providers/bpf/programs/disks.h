/* Counts the bytes that each process has each disk read or write.
 *
 * Most writes are made later, by a thread of the kernel. They count for the process that dirtied
 * the file. */
#pragma once

#include "registers.h"
#include "state.h"

#define TELL_EVERY (10 * MILLISECOND)
#define MOST_UNTOLD_BYTES (4 << 20)

struct user {
    u32 pid;
    char name[NAME_BYTES];
};
/* By the address of a dirty inode, and by that of the kernel's thread while it writes that inode.
 */
MAP(writers, BPF_MAP_TYPE_LRU_HASH, u64, struct user, 8192);

struct tally {
    u64 told_at, bytes;
};
/* By the disk and the pid. */
MAP(tallies, BPF_MAP_TYPE_LRU_HASH, u64, struct tally, 1024);

static __always_inline struct user user_of(struct task_struct *task) {
    struct user user = {ids_of(task).pid};
    BPF_CORE_READ_INTO(&user.name, task, group_leader, comm);
    return user;
}

SEC("tp_btf/writeback_dirty_inode_enqueue")
int writeback_dirty_inode_enqueue__disks(u64 *arguments) {
    struct task_struct *task = bpf_get_current_task_btf();
    if (!(task->flags & PF_KTHREAD)) {
        u64 inode = arguments[0];
        struct user user = user_of(task);
        bpf_map_update_elem(&writers, &inode, &user, BPF_ANY);
    }
    return 0;
}

SEC("tp_btf/writeback_single_inode_start")
int writeback_single_inode_start__disks(u64 *arguments) {
    u64 inode = arguments[0];
    u64 task = bpf_get_current_task();
    struct user *user = bpf_map_lookup_elem(&writers, &inode);
    if (user && bpf_get_current_task_btf()->flags & PF_KTHREAD) {
        bpf_map_update_elem(&writers, &task, user, BPF_ANY);
    }
    return 0;
}

SEC("tp_btf/writeback_single_inode")
int writeback_single_inode__disks(u64 *arguments) {
    u64 task = bpf_get_current_task();
    bpf_map_delete_elem(&writers, &task);
    return 0;
}

SEC("tp_btf/block_bio_queue")
int block_bio_queue__disks(u64 *arguments) {
    struct bio *bio = (struct bio *)arguments[0];
    u64 task = bpf_get_current_task();
    struct user *writer = bpf_map_lookup_elem(&writers, &task);
    struct user user = writer ? *writer : user_of(bpf_get_current_task_btf());
    struct gendisk *device = bio->bi_bdev->bd_disk;
    u32 disk = (u32)device->major << 20 | device->first_minor;
    u64 key = (u64)disk << 32 | user.pid;
    u64 now = bpf_ktime_get_boot_ns();
    u64 bytes = bio->bi_iter.bi_size;
    struct tally *known = bpf_map_lookup_elem(&tallies, &key);
    /* Bytes that were left over from an earlier burst must not count for the present. */
    if (known && now - known->told_at < 10 * TELL_EVERY) {
        bytes = known->bytes += bytes;
        if (now - known->told_at < TELL_EVERY && bytes < MOST_UNTOLD_BYTES) {
            return 0;
        }
    }
    struct tally tally = {now};
    bpf_map_update_elem(&tallies, &key, &tally, BPF_ANY);
    struct deed_record record = {
        {RECORD_DISK_USE, 0, {user.pid}, now}, .number = disk, .bytes = bytes};
    __builtin_memcpy(record.process_name, user.name, NAME_BYTES);
    tell(&record, sizeof record);
    return 0;
}
