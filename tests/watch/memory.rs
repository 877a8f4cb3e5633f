//! The memory of a watch over a week.

use crate::night::Night;
use profmon::serve::http::Page;
use profmon_units::{MILLISECOND, SECOND};
use profmon_update::{OsThread, State};
use serde_json::Value;
use std::process::Command;

const ROUNDS_A_DAY: u32 = 48;
const THREADS_A_ROUND: u32 = 32;
const ALONE: &str = "PROFMON_TEST_ALONE";

/// All that `malloc` has handed out and not got back, on any thread.
#[allow(unsafe_code)]
fn heap_bytes() -> usize {
    // SAFETY: it takes no pointer, and locks the arenas that it reads.
    let heap = unsafe { libc::mallinfo2() };
    heap.uordblks + heap.hblkhd
}

#[test]
fn memory_is_flat_and_totals_are_exact_while_threads_and_processes_come_and_go_for_a_week() {
    // The heap is the whole process's, so the test runs again in one that has no other tests.
    if std::env::var_os(ALONE).is_none() {
        let mut alone = Command::new(std::env::current_exe().unwrap());
        alone.args(["--exact", std::thread::current().name().unwrap()]).env(ALONE, "1");
        let output = String::from_utf8(alone.output().unwrap().stdout).unwrap();
        return assert!(output.contains("1 passed"), "{output}");
    }
    let folder = tempfile::tempdir().unwrap();
    let mut night = Night::begin(folder.path());
    let (mut server, mut threads) = (night.start("server"), 1..);
    let mut most_by_day = [0; 7];
    for round in 0..7 * ROUNDS_A_DAY {
        night.pass(86_400 * SECOND / u64::from(ROUNDS_A_DAY));
        let mut living = Vec::new();
        for tid in threads.by_ref().take(THREADS_A_ROUND as usize) {
            server.short_thread(tid, if tid == 100 { SECOND } else { MILLISECOND });
            living.push(OsThread { tid, load: Some(0.1), ..OsThread::default() });
        }
        server.next.os_threads = Some(living);
        night.read(&mut server);
        night.end(&format!("job-{round}"), State::Exited(Some(0)), None);
        night.announced();
        if round % 8 == 0 {
            night.watch.page(Page::Metrics).unwrap();
        }
        let most = &mut most_by_day[(round / ROUNDS_A_DAY) as usize];
        *most = heap_bytes().max(*most);
    }
    // The bounded histories, and the list of the folder's files, are still filling.
    assert!(most_by_day[6] < most_by_day[1] + (256 << 10), "{most_by_day:?}");

    let reports: Value = serde_json::from_str(&night.watch.page(Page::Report).unwrap()).unwrap();
    let lanes = reports[0]["ticks"].as_array().unwrap();
    let sum = |field: &str| lanes.iter().map(|it| it[field].as_u64().unwrap()).sum::<u64>();
    assert_eq!(
        [sum("count"), sum("over_budget")],
        [(7 * ROUNDS_A_DAY * THREADS_A_ROUND).into(), 1]
    );
    let findings = reports[0]["findings"].to_string();
    assert!(findings.contains("control on worker-100"), "{findings}");
}
