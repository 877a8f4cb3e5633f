//! A census changes nothing in the process that it reads.

use super::leaker::Leaker;
use crate::command::{number, wait_for};
use crate::isolation::isolated_with_users;

/// The lines of `smaps_rollup` about anonymous memory and about who shares it.
fn pages(pid: &str) -> Vec<String> {
    let text = std::fs::read_to_string(format!("/proc/{pid}/smaps_rollup")).unwrap();
    let is_wanted =
        |line: &&str| ["Rss:", "Anonymous:", "Pss_Anon:"].iter().any(|it| line.starts_with(it));
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let tables = status.lines().filter(|line| line.starts_with("VmPTE:"));
    text.lines().filter(is_wanted).chain(tables).map(str::to_owned).collect()
}

#[test]
fn no_page_is_faulted_in_and_none_that_a_fork_shares_is_copied() {
    isolated_with_users(|| {
        let mut leaker = Leaker::native("sparse", 4000);
        let child = leaker.program.line();
        for pid in [&leaker.program.pid, &child] {
            let state = || std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
            wait_for("the process to rest", || state().contains(") S ").then_some(()));
        }
        let before = pages(&leaker.program.pid);
        let memory = leaker.census();
        assert_eq!(pages(&leaker.program.pid), before);
        // The untouched block of 64 MiB holds next to nothing.
        assert_eq!(memory["held"][0]["owner"], "newest");
        assert!(number(&memory["census"]["live_bytes"]) < 8 << 20, "{memory:#}");
    });
}
