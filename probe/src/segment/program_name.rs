//! Works out what a program is called, in the same way for the probe and the monitor.
//!
//! Servers overwrite their command line with a title, such as `nginx: master process nginx -c
//! /etc/n.conf`, and the kernel cuts its own name for a process at 15 bytes.

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
}

/// Leaves out what remains of a character in which the kernel has cut the name.
pub fn of_kernel(name: &str) -> &str {
    name.trim_end_matches(char::REPLACEMENT_CHARACTER)
}

/// From the target of the link `/proc/PID/exe`.
pub fn of_executable(path: &str) -> &str {
    file_name(path.strip_suffix(" (deleted)").unwrap_or(path))
}

/// The best name, from `argv[0]`, the executable's path and the kernel's name. Each may be empty.
/// The last two matter only if `command` is empty or holds a space.
pub fn best<'a>(command: &'a str, executable: &'a str, kernels: &'a str) -> &'a str {
    let (executable, kernels) = (of_executable(executable), of_kernel(kernels));
    let names = [in_command(command, executable, kernels).unwrap_or_default(), executable, kernels];
    names.into_iter().find(|name| !name.is_empty()).unwrap_or_default()
}

/// The program's name in the first word of its command line, which may be a path or a title.
fn in_command<'a>(command: &'a str, executable: &str, kernels: &str) -> Option<&'a str> {
    let Some((first, _)) = command.split_once(' ') else { return Some(file_name(command)) };
    if let Some(program) = first.strip_suffix(':') {
        return Some(file_name(program));
    }
    // A path may hold spaces too, so the other two names decide where it ends.
    let is_confirmed = |name: &&str| {
        *name == executable || *name == kernels || kernels.len() > 11 && name.starts_with(kernels)
    };
    let confirmed = [file_name(first), file_name(command)].into_iter().find(is_confirmed);
    confirmed.or(Some(first).filter(|first| !first.contains('/')))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_title_gives_the_programs_name() {
        for (command, executable, kernels, expected) in [
            ("./rover", "/src/rover", "rover", "rover"),
            ("ls", "/bin/busybox", "ls", "ls"),
            ("nginx: master process nginx -c /etc/n.conf", "/usr/sbin/nginx", "nginx", "nginx"),
            ("sshd: ann@pts/0", "", "sshd", "sshd"),
            ("gunicorn: worker [app]", "/usr/bin/python3", "gunicorn: worke", "gunicorn"),
            ("/usr/bin/redis-server *:6379", "/bin/redis-check", "redis-server", "redis-server"),
            ("puma 6.0 (tcp://0.0.0.0:3000) [app]", "/usr/bin/ruby", "bundle", "puma"),
            ("/opt/My App/My App", "/opt/My App/My App", "My App", "My App"),
            ("/opt/My App/app --log=/tmp/x", "/opt/My App/app (deleted)", "main", "app"),
            ("", "", "планиро\u{fffd}", "планиро"),
        ] {
            assert_eq!(best(command, executable, kernels), expected);
        }
    }
}
