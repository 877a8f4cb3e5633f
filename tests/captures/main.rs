//! Plays captures of real runs through the diagnosis, and holds it to exact answers.
//!
//! `remake` takes the captures from the live tests. Beside each is an `.expected` file with what
//! profmon says about it. After a wanted change, `PROFMON_TEST_BLESS=1` rewrites those, for review.

mod planted;

use planted::{Score, score};
use profmon::report::sentences::sentence;
use profmon::report::verdict::remarks;
use profmon::report::{Report, json};
use profmon_model::{Model, hangs};
use profmon_observer::{Step, play, read_capture};
use profmon_units::{SECOND, Time};
use profmon_update::Update;
use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

fn captures() -> Vec<PathBuf> {
    let files = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/captures")).unwrap();
    let mut all: Vec<PathBuf> = files.map(|file| file.unwrap().path()).collect();
    all.retain(|path| path.extension().is_some_and(|it| it == "capture"));
    all.sort();
    all
}

fn capture_named(name: &str) -> PathBuf {
    captures().into_iter().find(|path| path.to_string_lossy().contains(name)).unwrap()
}

fn updates_of(name: &str) -> Vec<Update> {
    play(read_capture(&capture_named(name)).unwrap()).unwrap()
}

/// Each hang when it is first seen, the verdict at the end, and the cause of each planted stall.
fn answers(capture: &Path, steps: Vec<Step>) -> String {
    let (mut model, mut ticks, mut text) = (Model::default(), BTreeMap::new(), String::new());
    let (updates, mut seen) = (play(steps).unwrap(), Vec::new());
    for update in updates.iter().cloned() {
        model.apply(&update);
        for (lane, new) in update.ticks {
            ticks.extend(new.0.into_iter().map(|tick| (tick.number, (lane, tick))));
        }
        for hang in hangs(&model) {
            if !seen.contains(&hang.subject) {
                seen.push(hang.subject);
                let after = model.now_ns - updates[0].at_ns;
                writeln!(text, "after {after}: {}", sentence(&hang, &model)).unwrap();
            }
        }
    }
    let (findings, summary) = remarks(&model);
    writeln!(text, "verdict: {:?}", summary.verdict).unwrap();
    let findings = findings.into_iter().map(|it| it.sentence);
    for line in summary.headline.into_iter().chain(findings).chain(summary.untimed) {
        writeln!(text, "{line}").unwrap();
    }
    for line in fs::read_to_string(capture.with_extension("planted")).unwrap_or_default().lines() {
        let (number, order) = line.split_once(' ').unwrap();
        let (lane, tick) = &ticks[&number.parse().unwrap()];
        let (score, sentence) = score(order, *lane, tick, &model);
        assert_eq!(score, Score::Right, "{}, {order}: {sentence}", capture.display());
        writeln!(text, "planted {order}: {sentence}").unwrap();
    }
    without_times_of_day(&text)
}

/// They depend on the time zone.
fn without_times_of_day(text: &str) -> String {
    let is_time = |word: &str| {
        word.get(..8).is_some_and(|it| it.parse::<jiff::civil::Time>().is_ok() && it.contains(':'))
    };
    let hide = |word: &str| {
        if is_time(word) { format!("hh:mm:ss{}", &word[8..]) } else { word.to_owned() }
    };
    text.split(' ').map(hide).collect::<Vec<_>>().join(" ")
}

#[test]
fn every_capture_gives_its_expected_answers() {
    let all = captures();
    assert!(all.len() >= 20, "captures are missing");
    for capture in all {
        let found = answers(&capture, read_capture(&capture).unwrap());
        let file = capture.with_extension("expected");
        if std::env::var_os("PROFMON_TEST_BLESS").is_some() {
            fs::write(&file, &found).unwrap();
        }
        assert_eq!(found, fs::read_to_string(&file).unwrap(), "{}", file.display());
    }
}

#[test]
fn an_observer_that_lags_until_the_last_update_still_explains_every_stall() {
    let capture = capture_named("idle-every_cause_as_root.");
    let (mut updates, others): (Vec<Step>, Vec<Step>) =
        read_capture(&capture).unwrap().into_iter().partition(|it| matches!(it, Step::Update(..)));
    let (last, mut others) = (updates.pop(), others.into_iter());
    let lagging = others.next().into_iter().chain(updates).chain(others).chain(last);
    let planted = |text: String| -> Vec<String> {
        text.lines().filter(|line| line.starts_with("planted")).map(str::to_owned).collect()
    };
    let expected = planted(fs::read_to_string(capture.with_extension("expected")).unwrap());
    assert!(expected.len() > 10);
    assert_eq!(planted(answers(&capture, lagging.collect())).len(), expected.len());
}

#[test]
fn two_plays_give_the_same_report() {
    let [first, second] = [(); 2].map(|()| {
        let mut model = Model::default();
        for update in updates_of("busy-every_cause_as_root") {
            model.apply(&update);
        }
        json::pretty(&Report::of(&model)).unwrap()
    });
    assert_eq!(first, second);
}

#[test]
fn a_deadlock_among_300_idle_threads_is_found_within_2_s() {
    let updates = updates_of("idle-a_deadlock_among_300");
    let has_it = |it: &&Update| it.observed.as_ref().is_some_and(|it| !it.deadlocks.is_empty());
    let found_ns: Time = updates.iter().find(has_it).unwrap().at_ns;
    assert!(found_ns - updates[0].at_ns < 2 * SECOND);
}
