//! Loads the programs into the kernel, and attaches them to their tracepoints.
//!
//! Nothing is pinned, so the kernel drops all of it when the monitor ends, however it ends.

use anyhow::{Context, Result};
use aya::maps::{Map, MapType};
use aya::programs::BtfTracePoint;
use aya::programs::tp_btf::BtfTracePointLinkId;
use aya::{Btf, Ebpf, EbpfLoader, VerifierLogLevel};
use profmon_units::{BootTime, Nanos};
use rustix::thread::{CapabilitySet, capabilities};
use rustix::time::ClockId::MonotonicCoarse;
use rustix::time::clock_getres;
use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;

#[cfg(target_arch = "x86_64")]
static OBJECT: &[u8] = aya::include_bytes_aligned!("programs/x86_64.o");
#[cfg(target_arch = "aarch64")]
static OBJECT: &[u8] = aya::include_bytes_aligned!("programs/aarch64.o");

/// The provider works without any other program than these three, and only sees less.
pub const IN_SCHEDULER: [&str; 2] = ["sched_switch__switches", "sched_waking__waker"];
const ON_EXIT: &str = "sched_process_exit__switches";
/// While these are attached, every system call of the machine takes the kernel's slower path.
pub const ON_SYSTEM_CALLS: [&str; 2] = ["sys_exit__passes", "sys_enter__passes"];
/// These serve only requests, and are attached only for them.
pub const FOR_REQUESTS: [&str; 2] = ["inet_sock_set_state__sockets", "sock_send_length__sockets"];
/// Requests need these too. They also serve loops and chains.
pub const ON_ARRIVAL: [&str; 2] = ["sock_recv_length__sockets", "sk_data_ready__sockets"];

const NO_PRIVILEGE: &str = "run profmon with sudo, or give it CAP_BPF and CAP_PERFMON";
const FORBIDDEN: &str = "run profmon outside the container, or allow the bpf system call there, \
    as Docker's --cap-add BPF --cap-add PERFMON does";
const NO_TYPES: &str = "use Linux 5.15 or later, built with CONFIG_DEBUG_INFO_BTF";

pub struct Programs {
    /// What it takes to enter a program and to leave it. That depends on the CPU.
    pub entry_cost: Nanos,
    object: Ebpf,
    loaded: BTreeSet<String>,
    attached: BTreeMap<String, BtfTracePointLinkId>,
}

/// This is far quicker than reading the kernel's types, only to be refused afterwards.
pub fn check_permission() -> Result<(), &'static str> {
    let has = |wanted| capabilities(None).is_ok_and(|it| it.effective.contains(wanted));
    if !has(CapabilitySet::BPF | CapabilitySet::PERFMON) && !has(CapabilitySet::SYS_ADMIN) {
        return Err(NO_PRIVILEGE);
    }
    aya::sys::is_map_supported(MapType::LruHash).map_err(|_| FORBIDDEN)?;
    std::fs::metadata("/sys/kernel/btf/vmlinux").map(drop).map_err(|_| NO_TYPES)
}

/// Reading an empty socket runs one program, which returns at once.
fn time_of_a_read() -> Option<Nanos> {
    const READS: u64 = 32;
    let (mut socket, _peer) = UnixStream::pair().ok()?;
    socket.set_nonblocking(true).ok()?;
    let batch = |_| {
        let start = BootTime::now();
        (0..READS).for_each(|_| _ = socket.read(&mut [0]));
        (BootTime::now() - start) / READS
    };
    (0..16).map(batch).min()
}

impl Programs {
    /// The error says what would make it work.
    pub fn load() -> Result<Self, String> {
        check_permission()?;
        // A new loader reads the kernel's types for itself. Two copies at once would be the monitor's peak of memory.
        let mut loader = EbpfLoader::new();
        loader.btf(None);
        let types = Btf::from_sys_fs().map_err(|_| NO_TYPES)?;
        Self::load_with(loader, &types).map_err(|error| {
            let cause = error.root_cause();
            format!("use Linux 5.15 or later; this kernel refused {error}: {cause}")
        })
    }

    fn load_with(loader: EbpfLoader<'_>, types: &Btf) -> Result<Self> {
        let namespace = std::fs::metadata("/proc/self/ns/pid").context("to name its namespace")?;
        let object = { loader }
            .btf(Some(types))
            .verifier_log_level(VerifierLogLevel::DISABLE)
            .override_global("pid_namespace", &(namespace.ino() as u32), true)
            .override_global("kernel_tick", &(clock_getres(MonotonicCoarse).tv_nsec as u64), true)
            .load(OBJECT)
            .context("the maps")?;
        let names: Vec<String> = object.programs().map(|(name, _)| name.to_owned()).collect();
        let mut programs = Self {
            entry_cost: Nanos::ZERO,
            object,
            loaded: BTreeSet::new(),
            attached: BTreeMap::new(),
        };
        let bare_read = time_of_a_read();
        for name in names {
            let tracepoint = name.split("__").next().unwrap_or_default();
            let mut start = || {
                programs.program(&name)?.load(tracepoint, types)?;
                let is_on_demand =
                    ON_SYSTEM_CALLS.iter().chain(&FOR_REQUESTS).any(|it| *it == name);
                programs.set_attached(&name, !is_on_demand)
            };
            match start() {
                Ok(()) => _ = programs.loaded.insert(name),
                Err(error) if IN_SCHEDULER.contains(&&*name) || name == ON_EXIT => {
                    return Err(error.context(name));
                }
                Err(_) => {}
            }
        }
        programs.entry_cost =
            time_of_a_read().zip(bare_read).map_or(Nanos::ZERO, |(now, bare)| now - bare);
        Ok(programs)
    }

    /// False if this kernel lacks the program's tracepoint, or has refused the program.
    pub fn has(&self, name: &str) -> bool {
        self.loaded.contains(name)
    }

    pub fn set_attached(&mut self, name: &str, is_wanted: bool) -> Result<()> {
        if !is_wanted && let Some(link) = self.attached.remove(name) {
            self.program(name)?.detach(link)?;
        } else if is_wanted && !self.attached.contains_key(name) {
            let link = self.program(name)?.attach()?;
            self.attached.insert(name.to_owned(), link);
        }
        Ok(())
    }

    pub fn take_map<T: TryFrom<Map>>(&mut self, name: &str) -> Result<T, String> {
        let map = self.object.take_map(name).and_then(|map| map.try_into().ok());
        map.ok_or_else(|| format!("give profmon more memory, since it cannot use its map `{name}`"))
    }

    fn program(&mut self, name: &str) -> Result<&mut BtfTracePoint> {
        Ok(self.object.program_mut(name).context("no such program")?.try_into()?)
    }
}
