//! Says what a process is: its command line, its runtime, its container or unit, and its ports.

use super::snapshot::Identity;
use foldhash::HashMap;
use profmon_proc::{socket_inodes, task};
use profmon_stacks::Unwinder;
use profmon_update::TaskId;
use profmon_update::label::Label;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::fs::MetadataExt;

const MOST_COMMAND_BYTES: u64 = 1024;
const SCRIPT_ENDINGS: [&str; 9] = ["sh", "py", "js", "mjs", "ts", "jar", "rb", "pl", "php"];
/// A server opens its listeners early, so they have low descriptors.
const DESCRIPTORS_SEARCHED: usize = 256;

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn is_script(word: &str) -> bool {
    !word.starts_with('-') && word.rsplit_once('.').is_some_and(|it| SCRIPT_ENDINGS.contains(&it.1))
}

/// The kernel has to lock the process's memory map for this.
pub fn command_line(pid: u32) -> String {
    let (file, mut bytes) = (std::fs::File::open(format!("/proc/{pid}/cmdline")), Vec::new());
    let _ = file.and_then(|it| it.take(MOST_COMMAND_BYTES).read_to_end(&mut bytes));
    String::from_utf8_lossy(&bytes).trim_end_matches(['\0', ' ']).to_owned()
}

impl Identity {
    /// `name` is the kernel's name for the process.
    pub(super) fn of(command_line: &str, name: &str) -> Self {
        let mut words: Vec<&str> = command_line.split('\0').collect();
        // A program that has rewritten its title has only one word, which may hold any paths.
        words[0] = match words[0].split(' ').next().and_then(|it| it.rfind('/')) {
            Some(slash) => &words[0][slash + 1..],
            None if words[0].is_empty() => name,
            None => words[0],
        };
        let is_own =
            |word: &&mut &str| is_script(word) || word.contains('/') && file_name(word) == name;
        let operand = words[1..].iter_mut().find(|it| !it.starts_with('-')).filter(is_own);
        let script = operand.map(|word| {
            *word = file_name(word);
            *word
        });
        // The kernel's name is cut, and a script that has a shebang goes by its own.
        let program =
            words[0].split(' ').next().filter(|it| it.starts_with(name) && name.len() == 15);
        let name = script
            .filter(|_| !["cat", "less", "tail", "vi", "vim", "nano"].contains(&name))
            .or(program)
            .unwrap_or(name);
        Self { command: words.join(" ").as_str().into(), name: name.into(), ..Self::default() }
    }

    pub(super) fn is_shell_script(&self) -> bool {
        let program = self.command.raw().split(' ').next().unwrap_or_default();
        ["sh", "bash", "dash", "zsh"].contains(&program) && self.name.raw() != program
    }
}

/// Finds out what is too dear to find out for every process.
#[derive(Default)]
pub struct Details {
    /// By the device and the inode of an executable.
    runtimes: HashMap<(u64, u64), Option<&'static str>>,
    /// For each network namespace that this scan has met, the ports of its listeners by their inodes.
    listeners: HashMap<u64, HashMap<u32, u16>>,
}

impl Details {
    pub fn begin_scan(&mut self) {
        self.listeners.clear();
    }

    pub fn add_to(&mut self, identity: &mut Identity, pid: u32) {
        let cgroups = task::read(TaskId { pid, tid: pid }, "cgroup").unwrap_or_default();
        identity.unit = cgroups.lines().find_map(unit_in);
        let file = |name: &str| std::fs::metadata(format!("/proc/{pid}/{name}")).ok();
        identity.runtime = file("exe").and_then(|it| {
            let key = (it.dev(), it.ino());
            // A launcher loads its runtime only after its start.
            let known = self.runtimes.get(&key).copied().flatten();
            let is_settled = self.runtimes.contains_key(&key) && identity.ports.is_empty();
            let runtime =
                known.or_else(|| (!is_settled).then(|| Unwinder::new(pid).runtime_name())?);
            self.runtimes.insert(key, runtime);
            runtime
        });
        let Some(network) = file("ns/net") else { return };
        let listeners = self.listeners.entry(network.ino()).or_insert_with(|| listeners_of(pid));
        let sockets =
            socket_inodes(pid, if listeners.is_empty() { 0 } else { DESCRIPTORS_SEARCHED });
        identity.ports = sockets.filter_map(|(inode, _)| listeners.get(&inode).copied()).collect();
        identity.ports.sort_unstable();
        identity.ports.dedup();
    }
}

/// `line` is one of `/proc/PID/cgroup`.
fn unit_in(line: &str) -> Option<Label> {
    let folders = line.rsplit(['/', ':']);
    let is_id = |word: &&str| word.len() == 64 && word.bytes().all(|it| it.is_ascii_hexdigit());
    let container = folders.clone().find_map(|it| it.split(['-', '.']).find(is_id));
    let unit = || line.rsplit('/').next().filter(|it| it.ends_with(".service")).map(Label::from);
    container.map(|id| format!("container {}", &id[..12]).as_str().into()).or_else(unit)
}

/// The kernel lists the listeners first, so the many connections after them are never read.
fn listeners_of(pid: u32) -> HashMap<u32, u16> {
    const LISTEN: &str = "0A";
    let listener = |line: std::io::Result<String>| {
        let line = line.ok()?;
        let [_, address, _, LISTEN, _, _, _, _, _, inode, ..] =
            line.split_whitespace().collect::<Vec<_>>()[..]
        else {
            return None;
        };
        Some((inode.parse().ok()?, u16::from_str_radix(address.split_once(':')?.1, 16).ok()?))
    };
    let files = ["tcp", "tcp6"]
        .into_iter()
        .flat_map(|it| std::fs::File::open(format!("/proc/{pid}/net/{it}")));
    files.flat_map(|file| BufReader::new(file).lines().skip(1).map_while(listener)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_goes_by_its_script_and_its_command_line_has_no_folders() {
        for (line, kernels, command, name) in [
            (
                "/usr/bin/ruby\0-w\0/srv/backup.rb\0--full",
                "ruby",
                "ruby -w backup.rb --full",
                "backup.rb",
            ),
            (
                "/usr/bin/perl\0/usr/bin/sync-all\0/etc",
                "sync-all",
                "perl sync-all /etc",
                "sync-all",
            ),
            (
                "nginx: master process /usr/sbin/nginx",
                "nginx",
                "nginx: master process /usr/sbin/nginx",
                "nginx",
            ),
            (
                "/usr/bin/redis-server 127.0.0.1:6379",
                "redis-server",
                "redis-server 127.0.0.1:6379",
                "redis-server",
            ),
            (
                "/opt/a-very-long-program-name",
                "a-very-long-pro",
                "a-very-long-program-name",
                "a-very-long-program-name",
            ),
            ("", "init", "init", "init"),
        ] {
            let identity = Identity::of(line, kernels);
            assert_eq!((identity.command.raw(), identity.name.raw()), (command, name));
        }
    }

    #[test]
    fn a_cgroup_names_its_container_or_its_service() {
        let id = "0123456789abcdef".repeat(4);
        let unit = |line: &str| unit_in(line).map(|it| it.to_string());
        assert_eq!(
            unit(&format!("0::/system.slice/docker-{id}.scope")).unwrap(),
            "container 0123456789ab"
        );
        assert_eq!(unit(&format!("3:cpu:/docker/{id}")).unwrap(), "container 0123456789ab");
        assert_eq!(unit("0::/system.slice/nginx.service").unwrap(), "nginx.service");
        assert_eq!(unit("0::/user.slice/user@1000.service/session-2.scope"), None);
    }
}
