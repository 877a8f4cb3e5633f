//! The rules of `profmon watch`, played out exactly in simulated time.

mod memory;
mod names;
mod night;

use night::{AFTER, Night, Target};
use profmon::recording::{Incident, Trigger};
use profmon::serve::http::Page;
use profmon_units::{MILLISECOND, Nanos, SECOND};
use profmon_update::{EvidenceKind, Observed, Permission, State};
use std::path::Path;
use tempfile::tempdir;

const MINUTE: Nanos = SECOND.times(60);

/// A process that has ticked for long enough to have a usual tick.
fn rover(night: &mut Night, name: &str) -> Target {
    let mut rover = night.start(name);
    calm(night, &mut rover, 8);
    rover
}

fn calm(night: &mut Night, target: &mut Target, seconds: u64) {
    (0..seconds).for_each(|_| night.tick(target, MILLISECOND));
}

fn each<T>(incidents: &[Incident], figure: impl Fn(&Incident) -> T) -> Vec<T> {
    incidents.iter().map(figure).collect()
}

fn harm_ms(incident: &Incident) -> u64 {
    incident.harm_ns.0 / MILLISECOND.0
}

fn bytes_in(folder: &Path) -> u64 {
    let all = walkdir::WalkDir::new(folder).into_iter().map(|it| it.unwrap().metadata().unwrap());
    all.filter(std::fs::Metadata::is_file).map(|it| it.len()).sum()
}

#[test]
fn late_ticks_close_together_are_one_incident_that_is_written_when_its_time_is_up() {
    let folder = tempdir().unwrap();
    let mut night = Night::begin(folder.path());
    let mut rover = rover(&mut night, "rover");
    for ms in [50, 70, 60] {
        night.tick(&mut rover, ms * MILLISECOND);
    }
    night.pass(AFTER - 2 * SECOND - MILLISECOND);
    assert_eq!(night.announced().0.len(), 0);
    night.pass(MILLISECOND);
    let incidents = night.announced().0;
    assert_eq!(
        each(&incidents, |it| (it.trigger, it.count, harm_ms(it))),
        [(Trigger::Late, 3, 70)]
    );
}

#[test]
fn delays_of_two_processes_are_one_incident_only_if_they_overlap() {
    for (apart, expected) in [(Nanos::ZERO, vec![80]), (SECOND, vec![50, 80])] {
        let folder = tempdir().unwrap();
        let mut night = Night::begin(folder.path());
        let (mut first, mut second) = (rover(&mut night, "rover"), rover(&mut night, "camera"));
        night.tick(&mut first, 50 * MILLISECOND);
        night.pass(apart);
        second.tick(1, 80 * MILLISECOND);
        night.read(&mut second);
        assert_eq!(each(&night.finish(folder.path()), harm_ms), expected);
    }
}

#[test]
fn a_storm_keeps_its_first_its_worst_and_its_latest_and_counts_all() {
    let folder = tempdir().unwrap();
    let mut night = Night::begin(folder.path());
    let mut rover = rover(&mut night, "rover");
    for ms in [50, 60, 55, 90, 70, 80, 40] {
        night.tick(&mut rover, ms * MILLISECOND);
        calm(&mut night, &mut rover, 9);
    }
    let kept = night.finish(folder.path());
    assert_eq!((each(&kept, harm_ms), kept[2].count), (vec![50, 90, 40], 7));
}

#[test]
fn a_crash_loop_is_the_first_incident_the_latest_and_a_count_under_the_cap() {
    let folder = tempdir().unwrap();
    let mut night =
        Night::with(folder.path(), |it| (it.keep_bytes, it.before_ns) = (1_000_000, SECOND));
    let mut announced = 0;
    for _ in 0..500 {
        night.crash("crash");
        night.pass(AFTER + SECOND);
        announced += night.announced().0.len();
    }
    assert!((10..30).contains(&announced), "{announced}");
    let kept = night.finish(folder.path());
    assert_eq!(each(&kept, |it| (it.pid, it.count)), [(1000, 500), (1499, 500)]);
    assert!(bytes_in(folder.path()) <= 1_000_000);
}

#[test]
fn a_storm_outlasts_a_restart_of_the_watch_and_ends_after_ten_calm_minutes() {
    let folder = tempdir().unwrap();
    let counts_after_a_crash = |pause: Nanos| {
        let mut night = Night::begin(folder.path());
        night.pass(pause);
        night.crash("crash");
        each(&night.finish(folder.path()), |it| it.count)
    };
    assert_eq!(counts_after_a_crash(SECOND), [1]);
    assert_eq!(counts_after_a_crash(9 * MINUTE), [2, 2]);
    assert_eq!(counts_after_a_crash(9 * MINUTE), [3, 3]);
    assert_eq!(counts_after_a_crash(10 * MINUTE), [3, 3, 1]);
}

#[test]
fn a_full_folder_keeps_the_first_and_the_latest_of_each_kind_and_the_only_one_of_a_rare_kind() {
    let folder = tempdir().unwrap();
    let mut night = Night::with(folder.path(), |it| it.keep_bytes = 40_000);
    let (rare, mut pids) = (night.crash("rare"), Vec::new());
    for _ in 0..80 {
        night.pass(AFTER);
        night.pass(11 * MINUTE);
        pids.push(night.crash("often"));
        night.settle();
        assert!(bytes_in(folder.path()) <= 40_000);
    }
    let kept = each(&night.finish(folder.path()), |it| it.pid);
    assert!(kept.len() < 60, "the folder was never full");
    assert_eq!(kept[..2], [rare, pids[0]]);
    assert!(pids.ends_with(&kept[2..]), "{kept:?}");
}

#[test]
fn only_an_end_that_is_known_to_be_bad_is_a_death() {
    let folder = tempdir().unwrap();
    let mut night = Night::begin(folder.path());
    night.end("clean", State::Exited(Some(0)), None);
    night.end("stopped", State::Died, Some(libc::SIGTERM));
    night.end("replaced", State::Replaced, None);
    night.end("unknown", State::Exited(None), None);
    night.end("failed", State::Exited(Some(3)), None);
    night.crash("crashed");
    let warnings = night.announced().1;
    assert!(warnings.len() == 1 && warnings[0].starts_with("for unknown: a process has ended"));
    let causes = each(&night.finish(folder.path()), |it| format!("{} {}", it.process, it.cause));
    assert_eq!(causes, ["failed exit", "crashed SIGSEGV"]);
}

#[test]
fn what_it_cannot_see_is_said_once_and_stays_in_the_metrics() {
    let folder = tempdir().unwrap();
    let mut night = Night::with(folder.path(), |it| it.hears_of_exits = false);
    assert!(night.announced().1[0].contains("CAP_NET_ADMIN"));
    let mut rover = night.start("rover");
    for loops in [3, 14] {
        let evidence = vec![
            Permission { kind: EvidenceKind::Memory, remedy: None },
            Permission { kind: EvidenceKind::Perf, remedy: Some("ask root".into()) },
        ];
        let notes = vec![format!("{loops} loops are not timed.").as_str().into()];
        rover.next.observed = Some(Observed { evidence, notes, ..Observed::default() });
        night.tick(&mut rover, MILLISECOND);
    }
    assert_eq!(
        night.announced().1,
        [
            "for rover: cannot see where threads spend their time on the CPU; remedy: ask root",
            "for rover: 3 loops are not timed."
        ]
    );
    let page = night.watch.page(Page::Metrics).unwrap();
    for line in [
        r#"profmon_evidence_available{kind="process_events"} 0"#,
        r#"profmon_evidence_available{pid="1000",process="rover",kind="memory"} 1"#,
        r#"profmon_evidence_available{pid="1000",process="rover",kind="perf"} 0"#,
        r#"profmon_notes{pid="1000",process="rover"} 1"#,
    ] {
        assert!(page.lines().any(|it| it == line), "{line} in {page}");
    }
}

#[test]
fn an_incident_names_its_thread_however_many_have_ended_since() {
    let folder = tempdir().unwrap();
    let mut night = Night::begin(folder.path());
    let mut server = night.start("server");
    let mut threads = 1..;
    // The worst threads stay whole anyway, so the incident is about a milder one.
    for (count, duration, pause) in
        [(40, SECOND, MINUTE), (1, 50 * MILLISECOND, MINUTE), (200, MILLISECOND, SECOND)]
    {
        night.pass(pause);
        threads.by_ref().take(count).for_each(|thread| server.short_thread(thread, duration));
        night.read(&mut server);
    }
    night.tick(&mut server, MILLISECOND);
    night.pass(AFTER);
    let last = night.finish(folder.path()).pop().unwrap();
    assert!(last.sentence.raw().contains("control on worker-41,"), "{}", last.sentence);
}
