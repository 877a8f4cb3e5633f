//! Works out what a process is called. Servers overwrite their command line with a title, such as
//! `nginx: master process nginx -c /etc/n.conf`, and the kernel cuts its own name at 15 bytes.

use crate::label::Label;

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
}

/// The kernel may have cut the name inside a character.
pub fn of_kernel(name: &str) -> &str {
    name.trim_end_matches(char::REPLACEMENT_CHARACTER)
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

/// All names that the process goes by, the best first. What could not be read is empty.
pub fn all(command: &str, executable: &str, kernels: &str) -> Vec<Label> {
    let executable = file_name(executable.strip_suffix(" (deleted)").unwrap_or(executable));
    let kernels = of_kernel(kernels);
    let best = in_command(command, executable, kernels).unwrap_or_default();
    let names = [best, executable, kernels, command].into_iter();
    names.filter(|name| !name.is_empty()).map(Label::from).collect()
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
            assert_eq!(all(command, executable, kernels)[0].raw(), expected);
        }
    }
}
