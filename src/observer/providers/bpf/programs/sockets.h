/* Times the requests on the stream sockets of observed processes.
 *
 * A request is a turn on a connection. On a socket that the process accepted, it lasts from the
 * arrival of bytes to the first write after them. On one that it connected, it lasts from a write
 * to the arrival of bytes. The monitor gets the first bytes too, to name the request by. */
#pragma once

#include "passes.h"
#include "waker.h"

#define AF_UNIX 1
#define SOCK_STREAM 1
#define IPPROTO_TCP 6
#define MSG_PEEK 0x2
#define MSG_ERRQUEUE 0x2000
#define EAGAIN 11
#define BOTH_WAYS_SHUT 3

/* Quicker requests are only counted once they are too many. `publisher.rs` has the same figure. */
#define SLOW_TURN (5 * MILLISECOND)
#define NOTICEABLE (100 * MILLISECOND)
#define LONG_REQUEST_BYTES (16 << 10)

/* The length of the kernel's tick, in which TCP keeps its times. The loader sets it. */
const volatile u64 kernel_tick = 4 * MILLISECOND;

enum role { ROLE_UNKNOWN, ROLE_SERVED, ROLE_SENT, ROLE_NONE };
enum phase { PHASE_NEW, PHASE_OPEN, PHASE_REPLYING, PHASE_IDLE };

struct connection {
    u64 observed_since;
    /* When the oldest unread bytes arrived, or 0. For TCP, also how much had been read by then. */
    u64 arrived;
    u32 read_by_then;
    u8 role, phase;
    /* Whether the open request is within the budget, so that the monitor hears all about it. */
    bool is_told;
    /* Whether the latest write has filled the buffer of a Unix socket. */
    bool is_full;
    /* The time of the latest read or write, and `sending_ticks` at the latest reply. */
    u64 touched_at;
    u32 sending_before;
    struct turn_record turn;
};

struct {
    __uint(type, BPF_MAP_TYPE_SK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct connection);
} connections SEC(".maps");

/* The endpoints at which observed processes have served requests. The first request of a new
 * connection arrives before any process has accepted it. */
MAP(endpoints, BPF_MAP_TYPE_LRU_HASH, u64, u8, 1024);

/* The port of an accepted TCP socket, or the address that an accepted Unix socket shares with its
 * listener. It is 0 for any other socket. */
static __always_inline u64 endpoint_of(struct sock *socket) {
    if (socket->sk_type != SOCK_STREAM) {
        return 0;
    }
    if (socket->__sk_common.skc_family == AF_UNIX) {
        struct unix_sock *own = (struct unix_sock *)socket;
        struct unix_sock *peer = (struct unix_sock *)BPF_CORE_READ(own, peer);
        return peer && !BPF_CORE_READ(peer, addr) ? (u64)BPF_CORE_READ(own, addr) : 0;
    }
    /* An accepted socket inherits the length of its listener's queue. */
    bool is_accepted = socket->sk_max_ack_backlog && socket->__sk_common.skc_dport;
    return socket->sk_protocol == IPPROTO_TCP && is_accepted ? socket->__sk_common.skc_num : 0;
}

/* Finds out which end of what connection the socket is. */
static __noinline void describe(struct sock *socket, struct connection *connection) {
    struct turn_record *turn = &connection->turn;
    u64 endpoint = endpoint_of(socket);
    connection->role = endpoint ? ROLE_SERVED : ROLE_SENT;
    turn->is_served = endpoint != 0;
    turn->cookie = bpf_get_socket_cookie(socket);
    turn->family = socket->__sk_common.skc_family;
    if (turn->family == AF_UNIX) {
        struct sock *peer = BPF_CORE_READ((struct unix_sock *)socket, peer);
        struct unix_sock *server = (struct unix_sock *)(endpoint ? socket : peer);
        struct sock *client = endpoint ? peer : socket;
        struct unix_address *address = BPF_CORE_READ(server, addr);
        u32 length = BPF_CORE_READ(address, len) - sizeof(u16);
        /* The two ends of a socket pair have no address, and neither is a server. */
        if (!address || BPF_CORE_READ((struct unix_sock *)client, addr)) {
            connection->role = ROLE_NONE;
            return;
        }
        void *path = (void *)address + bpf_core_field_offset(address->name) + sizeof(u16);
        bpf_probe_read_kernel(turn->address, length < ADDRESS_BYTES ? length : ADDRESS_BYTES, path);
        turn->inode = BPF_CORE_READ(socket, sk_socket, file, f_inode, i_ino);
        turn->link = BPF_CORE_READ(client, sk_socket, file, f_inode, i_ino) << 32;
    } else {
        u64 own = socket->__sk_common.skc_num;
        u64 other = __builtin_bswap16(socket->__sk_common.skc_dport);
        turn->port = endpoint ? own : other;
        turn->link = endpoint ? other << 16 | own : own << 16 | other;
        if (turn->family == AF_INET) {
            *(u32 *)turn->address = socket->__sk_common.skc_daddr;
        } else if (bpf_core_field_exists(socket->__sk_common.skc_v6_daddr)) {
            bpf_core_read(turn->address, 16, &socket->__sk_common.skc_v6_daddr);
        }
    }
    u8 present = 1;
    if (endpoint && !bpf_map_lookup_elem(&endpoints, &endpoint)) {
        bpf_map_update_elem(&endpoints, &endpoint, &present, BPF_ANY);
    }
}

/* A read or a write of a connection by an observed process. */
struct transfer {
    struct connection *connection;
    struct process *process;
    struct task_struct *task;
    u64 now;
    int length;
};

/* For how many of the kernel's ticks a TCP socket has had bytes on their way to its peer. */
static __always_inline u32 sending_ticks(struct sock *socket) {
    struct tcp_sock *tcp = bpf_skc_to_tcp_sock(socket);
    if (!tcp) {
        return 0;
    }
    u32 ticks = tcp->chrono_stat[0] + tcp->chrono_stat[1] + tcp->chrono_stat[2];
    return tcp->snd_una == tcp->write_seq ? ticks : ticks + bpf_jiffies64() - tcp->chrono_start;
}

/* The subject's process has been found. */
static __always_inline bool is_timed(struct subject *subject, struct sock *socket, int length,
                                     struct transfer *transfer) {
    if (!subject->settings->times_requests || socket->sk_type != SOCK_STREAM ||
        (socket->__sk_common.skc_family != AF_UNIX && socket->sk_protocol != IPPROTO_TCP)) {
        return false;
    }
    transfer->process = subject->process;
    transfer->now = subject->now = bpf_ktime_get_boot_ns();
    struct connection *connection =
        bpf_sk_storage_get(&connections, socket, NULL, BPF_SK_STORAGE_GET_F_CREATE);
    if (!connection) {
        __sync_fetch_and_add(&transfer->process->lost_turns, 1);
        return false;
    }
    if (connection->role == ROLE_UNKNOWN) {
        describe(socket, connection);
    } else if (connection->turn.header.audience == subject->ids.pid &&
               connection->observed_since != transfer->process->observed_since) {
        /* The process was not observed for a while, so what is known of the turn is stale. */
        connection->phase = PHASE_NEW;
    }
    connection->observed_since = transfer->process->observed_since;
    transfer->connection = connection;
    transfer->task = subject->task;
    transfer->length = length;
    connection->turn.header = header_of(RECORD_TURN, subject);
    return connection->role != ROLE_NONE;
}

struct user_vector {
    const void *base;
    u64 length;
};

/* Copies the first of the bytes that the running system call has read or written. Returns how many.
 */
static __always_inline u32 copy_bytes(void *to, u64 most, int length, struct pt_regs *registers) {
    int call = CALL_NUMBER(registers);
    struct user_vector bytes = {(const void *)SECOND_ARGUMENT(registers), length};
    if (call == CALL_SENDMSG || call == CALL_RECVMSG) {
        /* The third word of a message points to its vectors. */
        bpf_probe_read_user(&bytes.base, sizeof(void *), bytes.base + 2 * sizeof(void *));
    }
    if (call == CALL_SENDMSG || call == CALL_RECVMSG || call == CALL_READV || call == CALL_WRITEV) {
        const void *vectors = bytes.base;
        bpf_probe_read_user(&bytes, sizeof bytes, vectors);
    } else if (call != CALL_READ && call != CALL_WRITE && call != CALL_SENDTO &&
               call != CALL_RECVFROM) {
        return 0;
    }
    u64 count = bytes.length < (u64)length ? bytes.length : length;
    /* The verifier has to see the last comparison on the very register that the helper gets. */
    asm volatile("" : "+r"(count));
    if (count > most) {
        count = most;
    }
    return length > 0 && bpf_probe_read_user(to, count, bytes.base) == 0 ? count : 0;
}

static __noinline void tell_turn(struct turn_record *turn, enum turn_stage stage,
                                 struct process *process) {
    u64 length = turn->request_length;
    turn->stage = stage;
    asm volatile("" : "+r"(length));
    if (length <= sizeof turn->request &&
        !tell(turn, offsetof(struct turn_record, request) + length)) {
        __sync_fetch_and_add(&process->lost_turns, 1);
    }
}

/* Bytes of a request were read by its server, or written by its client. `began` is 0 if they have
 * been there since the bytes before them. Otherwise the time before them was the client's. */
static __always_inline void add_to_request(const struct transfer *transfer, u64 began,
                                           struct pt_regs *registers) {
    struct connection *connection = transfer->connection;
    struct turn_record *turn = &connection->turn;
    if (connection->phase != PHASE_OPEN) {
        connection->phase = PHASE_OPEN;
        connection->is_told =
            can_afford(&transfer->process->turns_due, transfer->now, MILLISECOND, SECOND / 2);
        turn->request_length = turn->reply_length = turn->request_total = 0;
        turn->descriptor = FIRST_ARGUMENT(registers);
        began = began ? began : transfer->now;
    }
    /* Of a long upload, the monitor hears only now and then. */
    bool is_news = turn->request_total < LONG_REQUEST_BYTES ||
                   transfer->now / NOTICEABLE != connection->touched_at / NOTICEABLE;
    if (began) {
        turn->began = began;
        turn->first_at = transfer->now;
        turn->first_tid = turn->header.task.tid;
    }
    /* Bytes after a gap could be the inside of a value, and pass for a name. */
    u64 length = turn->request_length;
    asm volatile("" : "+r"(length));
    if (length < APPENDED_UP_TO && length == turn->request_total) {
        turn->request_length +=
            copy_bytes(turn->request + length, REQUEST_BYTES, transfer->length, registers);
    }
    turn->request_total += transfer->length;
    connection->touched_at = transfer->now;
    if (is_news && connection->is_told) {
        tell_turn(turn, TURN_OPEN, transfer->process);
    }
}

/* Later requests refer to a prepared statement of PostgreSQL or MySQL, and have no text. */
static __always_inline bool prepares_statement(const u8 *bytes) {
    return (bytes[0] == 'P' && !bytes[1] && bytes[5]) || (!bytes[3] && bytes[4] == 0x16);
}

static __always_inline void end_request(const struct transfer *transfer, u64 ended) {
    struct connection *connection = transfer->connection;
    struct turn_record *turn = &connection->turn;
    struct process *process = transfer->process;
    turn->ended = ended > turn->began ? ended : turn->began;
    u64 lasted = turn->ended - turn->began;
    if (connection->is_told || lasted >= NOTICEABLE ||
        ((lasted >= SLOW_TURN || prepares_statement(turn->request)) &&
         can_afford(&process->slow_turns_due, transfer->now, 200 * MICROSECOND, SECOND / 2))) {
        turn->reply_length = copy_bytes(turn->reply, sizeof turn->reply, transfer->length,
                                        registers_of(transfer->task));
        tell_turn(turn, TURN_ENDED, process);
    } else {
        __sync_fetch_and_add(turn->is_served ? &process->skipped_served : &process->skipped_sent,
                             1);
    }
}

/* A long write to a slow client blocks, and its first bytes had left by then. */
static __always_inline u64 start_of_write(const struct transfer *transfer) {
    const struct connection *connection = transfer->connection;
    if (transfer->now - connection->touched_at < MILLISECOND) {
        return transfer->now;
    }
    struct thread *thread = bpf_map_lookup_elem(&threads, &connection->turn.header.task.tid);
    if (!thread) {
        return transfer->now;
    }
    u64 blocked_at = thread->write_blocked_at;
    thread->write_blocked_at = 0;
    u64 descriptor = FIRST_ARGUMENT(registers_of(transfer->task));
    bool is_own = thread->write_descriptor == descriptor && blocked_at >= connection->touched_at;
    return is_own && blocked_at ? blocked_at : transfer->now;
}

/* The running thread has written to a socket that it accepted. */
static __always_inline void reply(struct sock *socket, const struct transfer *transfer) {
    struct connection *connection = transfer->connection;
    struct turn_record *turn = &connection->turn;
    u64 written_at = start_of_write(transfer);
    u32 sending = sending_ticks(socket);
    /* While earlier bytes are on their way, a pause is the client's doing. */
    u64 sending_for = (sending - connection->sending_before) * kernel_tick;
    bool has_paused = written_at >= connection->touched_at + sending_for + NOTICEABLE;
    if (connection->phase == PHASE_OPEN) {
        connection->phase = PHASE_REPLYING;
        end_request(transfer, written_at);
    } else if (connection->phase == PHASE_NEW) {
        connection->phase = PHASE_IDLE;
        tell_turn(turn, TURN_REPLIED, transfer->process);
    } else if (connection->phase == PHASE_REPLYING && has_paused && !connection->is_full &&
               transfer->length > 0) {
        connection->phase = PHASE_IDLE;
        turn->ended = written_at;
        turn->later_length = transfer->length;
        copy_bytes(turn->later, sizeof turn->later, transfer->length, registers_of(transfer->task));
        tell_turn(turn, TURN_RESUMED, transfer->process);
    }
    connection->touched_at = transfer->now;
    connection->sending_before = sending;
    connection->is_full = turn->family == AF_UNIX &&
                          (u32)socket->sk_wmem_alloc.refs.counter > (u32)socket->sk_sndbuf / 4;
}

SEC("tp_btf/sock_send_length")
int sock_send_length__sockets(u64 *arguments) {
    struct sock *socket = (struct sock *)arguments[0];
    int length = (int)arguments[1];
    struct subject subject = {};
    struct transfer transfer;
    if ((length <= 0 && length != -EAGAIN) || !find_process(bpf_get_current_task_btf(), &subject) ||
        !is_timed(&subject, socket, length, &transfer)) {
        return 0;
    }
    if (transfer.connection->role == ROLE_SERVED) {
        reply(socket, &transfer);
    } else if (length > 0) {
        add_to_request(&transfer, transfer.now, registers_of(subject.task));
    }
    count_cost(&subject);
    return 0;
}

/* When the bytes that were just read had arrived, or 0 if that was not seen. */
static __always_inline u64 arrival(struct sock *socket, const struct transfer *transfer) {
    struct connection *connection = transfer->connection;
    u64 arrived = connection->arrived;
    connection->arrived = 0;
    bool is_unseen = !arrived && connection->phase == PHASE_NEW;
    struct tcp_sock *tcp = is_unseen ? bpf_skc_to_tcp_sock(socket) : NULL;
    if (!tcp) {
        return arrived;
    }
    /* TCP knows it too, to one tick. */
    u32 ticks = bpf_jiffies64() - tcp->inet_conn.icsk_ack.lrcvtime;
    return ticks > 1 ? transfer->now - ticks * kernel_tick : 0;
}

/* A request whose connection is closed gets no reply. */
static __always_inline void abandon_request(struct connection *connection) {
    struct turn_record *turn = &connection->turn;
    u32 pid = turn->header.master ? turn->header.master : turn->header.audience;
    struct process *process = bpf_map_lookup_elem(&processes, &pid);
    connection->phase = PHASE_IDLE;
    turn->ended = turn->header.at = bpf_ktime_get_boot_ns();
    if (process && (connection->is_told || turn->ended - turn->began >= NOTICEABLE)) {
        tell_turn(turn, TURN_CLOSED, process);
    }
}

SEC("tp_btf/sock_recv_length")
int sock_recv_length__sockets(u64 *arguments) {
    struct sock *socket = (struct sock *)arguments[0];
    int length = (int)arguments[1];
    struct subject subject = {};
    struct transfer transfer;
    if (length <= 0 || !find_process(bpf_get_current_task_btf(), &subject)) {
        return 0;
    }
    struct loop *loop = loop_of(subject.settings, subject.ids.tid);
    /* The kernel's own count of reads leaves out `recv` and its relatives. */
    if (loop) {
        loop->reads++;
    }
    if (arguments[2] & (MSG_PEEK | MSG_ERRQUEUE) ||
        !is_timed(&subject, socket, length, &transfer)) {
        return 0;
    }
    struct connection *connection = transfer.connection;
    u64 arrived = arrival(socket, &transfer);
    if (connection->role == ROLE_SERVED) {
        struct pt_regs *registers = registers_of(subject.task);
        if (loop && arrived && connection->phase != PHASE_OPEN) {
            take_request(&subject, loop, arrived, CALL_NUMBER(registers));
        }
        add_to_request(&transfer, arrived, registers);
        /* The bytes that came before a reset can still be read after it. */
        if (connection->turn.family != AF_UNIX && socket->__sk_common.skc_state == BPF_TCP_CLOSE) {
            abandon_request(connection);
        }
    } else {
        if (connection->phase == PHASE_OPEN) {
            end_request(&transfer, arrived ? arrived : transfer.now);
        }
        connection->phase = PHASE_IDLE;
    }
    count_cost(&subject);
    return 0;
}

/* It runs for every packet of the machine, and for most it ends after a few reads. */
SEC("tp_btf/sk_data_ready")
int sk_data_ready__sockets(u64 *arguments) {
    struct sock *socket = (struct sock *)arguments[0];
    const struct settings *settings = the_settings();
    note_delivery(socket);
    if (!settings || !settings->times_requests) {
        return 0;
    }
    struct connection *connection = bpf_sk_storage_get(&connections, socket, NULL, 0);
    if (!connection) {
        u64 endpoint = endpoint_of(socket);
        if (!endpoint || !bpf_map_lookup_elem(&endpoints, &endpoint)) {
            return 0;
        }
        connection = bpf_sk_storage_get(&connections, socket, NULL, BPF_SK_STORAGE_GET_F_CREATE);
        if (!connection) {
            return 0;
        }
    }
    /* An earlier arrival is stale if its bytes were read in a way that no program has seen. */
    struct tcp_sock *tcp = bpf_skc_to_tcp_sock(socket);
    u32 read = tcp ? tcp->copied_seq : 0;
    u32 unread = socket->sk_receive_queue.qlen;
    if (unread &&
        (!connection->arrived || (tcp ? read != connection->read_by_then : unread == 1))) {
        connection->arrived = bpf_ktime_get_boot_ns();
        connection->read_by_then = read;
    }
    /* A server on this machine delivers its reply itself. */
    if (connection->role == ROLE_SENT && !connection->turn.server) {
        struct task_struct *task = bpf_get_current_task_btf();
        if (!(task->flags & PF_KTHREAD) && (!tcp || is_sending_to(task, socket))) {
            connection->turn.server = ids_of(task).pid;
        }
    }
    return 0;
}

SEC("tp_btf/inet_sock_set_state")
int inet_sock_set_state__sockets(u64 *arguments) {
    struct sock *socket = (struct sock *)arguments[0];
    struct connection *connection = bpf_sk_storage_get(&connections, socket, NULL, 0);
    if (!connection || connection->phase != PHASE_OPEN ||
        (socket->sk_shutdown != BOTH_WAYS_SHUT && (int)arguments[2] != BPF_TCP_CLOSE) ||
        (connection->role == ROLE_SENT && connection->arrived && socket->sk_receive_queue.qlen)) {
        return 0;
    }
    abandon_request(connection);
    return 0;
}
