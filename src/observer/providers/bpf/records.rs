//! What the programs and the monitor exchange. `programs/records.h` has the same layouts, and says
//! what each field means.

use bytemuck::{Pod, Zeroable, pod_read_unaligned};
use profmon_stacks::Registers;
use profmon_units::BootTime;
use profmon_update::TaskId;
use profmon_update::label::Label;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Ids {
    pub pid: u32,
    pub tid: u32,
}

impl Ids {
    /// None for a task outside the monitor's pid namespace.
    pub fn task(self) -> Option<TaskId> {
        (self.tid != 0).then_some(TaskId { pid: self.pid, tid: self.tid })
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Header {
    kind: u32,
    pub audience: u32,
    ids: Ids,
    at: u64,
    pub master: u32,
    unused: u32,
}

impl Header {
    pub fn of(bytes: &[u8]) -> Option<Self> {
        Some(split(bytes)?.0)
    }

    pub fn task(self) -> TaskId {
        TaskId { pid: self.ids.pid, tid: self.ids.tid }
    }

    pub fn at(self) -> BootTime {
        BootTime(self.at)
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Name([u8; 16]);

impl Name {
    pub fn label(self) -> Label {
        Label::from_bytes(self.0.split(|byte| *byte == 0).next().unwrap_or_default())
    }
}

pub const RUNNING: u32 = 1;
pub const PREEMPTED: u32 = 2;
pub const BLOCKED: u32 = 3;
pub const STOPPED: u32 = 4;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Switch {
    pub state: u32,
    pub cpu: u32,
    pub woken_at: u64,
    pub waker: Ids,
}

pub const BEGAN_UNSEEN: u64 = 1;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Pass {
    pub began: u64,
    pub awake_for: u64,
    pub skipped: u32,
    pub is_doubtful: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct StackHead {
    purpose: u32,
    length: u32,
    pub thread_name: Name,
    pub process_name: Name,
    /// The minor and the major ones.
    pub page_faults: [u64; 2],
    pub registers: SavedRegisters,
    details: [u8; size_of::<Wait>()],
}

#[derive(Clone, Copy)]
pub enum Purpose {
    Wait(Wait),
    Waker(Waker),
    Sample(Sample),
    Fault(Fault),
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Wait {
    pub until: u64,
    pub inode: u64,
    pub mode: u32,
    pub is_uninterruptible: u32,
    pub around: [u32; 8],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Waker {
    pub woken: Ids,
    pub wait_began: u64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Sample {
    pub stands_for: u64,
    pub is_in_kernel: u64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Fault {
    pub address: u64,
    pub handles_fault_at: u64,
    pub signal: u32,
    pub has_address: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Run {
    pub began: u64,
    pub cpu: u64,
    pub thread_name: Name,
    pub process_name: Name,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Exit {
    pub is_last_thread: u32,
    pub status: i32,
    pub ran: u64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Deed {
    pub process_name: Name,
    pub number: u32,
    pub bytes: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Loop {
    pub depth: u64,
    pub return_address: u64,
    pub call: i32,
    pub queue: i32,
    pub takes_turns: u32,
    pub skipped: u32,
    pub began: u64,
    pub woke_at: u64,
    pub private: [u64; 3],
    pub requests: u64,
    pub off_cpu: u64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Turn {
    pub cookie: u64,
    pub link: u64,
    pub began: u64,
    pub first_at: u64,
    pub ended: u64,
    pub first_tid: u32,
    pub server: u32,
    pub inode: u64,
    pub descriptor: u32,
    pub request_total: u32,
    later_length: u32,
    request_length: u16,
    reply_length: u16,
    pub family: u16,
    pub port: u16,
    stage: u8,
    pub is_served: u8,
    unused: u16,
    pub address: [u8; 64],
    later: [u8; 8],
    reply: [u8; 160],
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Open,
    Ended,
    Replied,
    Resumed,
    Closed,
}

impl Turn {
    pub fn stage(&self) -> Stage {
        let all = [Stage::Open, Stage::Ended, Stage::Replied, Stage::Resumed];
        all.get(usize::from(self.stage)).copied().unwrap_or(Stage::Closed)
    }

    pub fn reply(&self) -> &[u8] {
        self.reply.get(..self.reply_length.into()).unwrap_or_default()
    }

    /// The first bytes of the write after a pause, and its size.
    pub fn later(&self) -> (&[u8], usize) {
        (&self.later, self.later_length as usize)
    }
}

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Process {
    pub observed_since: u64,
    pub is_target: u64,
    pub takes_workers: u64,
    private: [u64; 7],
    pub counts: TurnCounts,
    pub spent: u64,
    pub sheds_until: u64,
}

/// A set of ids that may also seem to hold others.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Filter([u64; 64]);

impl Filter {
    pub fn add(&mut self, id: u32) {
        self.0[id as usize / 64 % 64] |= 1 << (id % 64);
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Settings {
    pub pids: Filter,
    pub loop_tids: Filter,
    pub loop_calls: u64,
    pub epoch: u64,
    pub entry_ns: u64,
    pub times_requests: u64,
}

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct TurnCounts {
    pub skipped_served: u64,
    pub skipped_sent: u64,
    pub lost: u64,
}

impl TurnCounts {
    pub fn since(self, earlier: Self) -> Self {
        Self {
            skipped_served: self.skipped_served.saturating_sub(earlier.skipped_served),
            skipped_sent: self.skipped_sent.saturating_sub(earlier.skipped_sent),
            lost: self.lost.saturating_sub(earlier.lost),
        }
    }
}

// SAFETY: the type derives `bytemuck::Pod`, which asks for the same as this trait.
#[allow(unsafe_code)]
unsafe impl aya::Pod for Loop {}

// SAFETY: as above.
#[allow(unsafe_code)]
unsafe impl aya::Pod for Process {}

// SAFETY: as above.
#[allow(unsafe_code)]
unsafe impl aya::Pod for Settings {}

pub enum Record<'a> {
    Switch(Switch),
    /// The nanoseconds of running, of waiting for a CPU, and of being blocked.
    Sums([u64; 3]),
    Pass(Pass),
    Stack(Box<StackHead>, Purpose, &'a [u8]),
    Run(Run),
    Exit(Exit),
    CodeChanged,
    SignalSent(Deed),
    DiskUse(Deed),
    /// With the first bytes of the request.
    Turn(Box<Turn>, &'a [u8]),
}

fn split<T: Pod>(bytes: &[u8]) -> Option<(T, &[u8])> {
    let (own, rest) = bytes.split_at_checked(size_of::<T>())?;
    Some((pod_read_unaligned(own), rest))
}

impl<'a> Record<'a> {
    pub fn parse(bytes: &'a [u8]) -> Option<(Header, Self)> {
        let (header, body) = split::<Header>(bytes)?;
        let record = match header.kind {
            0 => Self::Switch(split(body)?.0),
            1 => Self::Pass(split(body)?.0),
            2 => {
                let (head, stack) = split::<StackHead>(body)?;
                let purpose = match head.purpose {
                    0 => Purpose::Wait(split(&head.details)?.0),
                    1 => Purpose::Waker(split(&head.details)?.0),
                    2 => Purpose::Sample(split(&head.details)?.0),
                    _ => Purpose::Fault(split(&head.details)?.0),
                };
                Self::Stack(Box::new(head), purpose, stack)
            }
            3 => Self::Exit(split(body)?.0),
            4 => Self::CodeChanged,
            5 => Self::SignalSent(split(body)?.0),
            6 => Self::DiskUse(split(body)?.0),
            7 => split(body).map(|(turn, request)| Self::Turn(Box::new(turn), request))?,
            8 => Self::Run(split(body)?.0),
            9 => Self::Sums(split(body)?.0),
            _ => return None,
        };
        Some((header, record))
    }
}

/// The words of the kernel's `pt_regs`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct SavedRegisters([u64; 36]);

#[cfg(target_arch = "x86_64")]
impl SavedRegisters {
    const CALL_NUMBER: usize = 15;
    const ARGUMENTS: [usize; 6] = [14, 13, 12, 7, 9, 8];

    /// None for a 32-bit program.
    pub fn for_unwinding(&self) -> Option<Registers> {
        /// The index of each register, by the number that perf gives it.
        const INDEXES: [usize; 24] =
            [10, 5, 11, 12, 13, 14, 4, 19, 16, 18, 17, 20, 0, 0, 0, 0, 9, 8, 7, 6, 3, 2, 1, 0];
        const CODE_SEGMENT_OF_64_BITS: u16 = 0x33;
        Registers::from_perf(|number| Some(self.0[*INDEXES.get(number as usize)?]))
            .filter(|_| self.0[17] as u16 == CODE_SEGMENT_OF_64_BITS)
    }
}

#[cfg(target_arch = "aarch64")]
impl SavedRegisters {
    const CALL_NUMBER: usize = 35;
    const ARGUMENTS: [usize; 6] = [34, 1, 2, 3, 4, 5];

    /// None for a 32-bit program.
    pub fn for_unwinding(&self) -> Option<Registers> {
        const MODE_OF_32_BITS: u64 = 0x10;
        Registers::from_perf(|number| self.0.get(number as usize).copied())
            .filter(|_| self.0[33] & MODE_OF_32_BITS == 0)
    }
}

impl SavedRegisters {
    /// None outside a system call.
    pub fn call_number(&self) -> Option<i64> {
        Some(i64::from(self.0[Self::CALL_NUMBER] as i32)).filter(|number| *number >= 0)
    }

    pub fn arguments(&self) -> [u64; 6] {
        Self::ARGUMENTS.map(|index| self.0[index])
    }
}
