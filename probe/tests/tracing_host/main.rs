//! A host logs the same with and without the `tracing` layer.
//!
//! `tracing` shares its maximum level and its cache of call sites among all subscribers of a
//! process, so each test runs in a process of its own.
#![cfg(all(live, feature = "tracing"))]

#[allow(dead_code)]
#[path = "../child/mod.rs"]
mod child;
mod program;
mod stack;

use child::summary_of;
use program::{Site, Step, any_program};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use stack::{Builder, Filter, Log, Part, Stack, any_stack};
use tracing::{Level, level_filters::LevelFilter};
use tracing_log::{AsLog, LogTracer};

/// Returns `None` if the host panics.
fn log_of(stack: &Stack, with_ours: bool, program: impl FnOnce() + Send) -> Option<String> {
    let host = || {
        let mut builder = Builder { log: Log::default(), with_ours, reloads: Vec::new() };
        tracing::dispatcher::with_default(&builder.build(stack), || {
            builder.reloads.into_iter().for_each(|reload| reload());
            // As `init` does.
            let _ = LogTracer::init();
            log::set_max_level(LevelFilter::current().as_log());
            program();
        });
        builder.log.text()
    };
    // Per-layer filters keep state in their thread, so each run gets a new one.
    std::thread::scope(|threads| threads.spawn(host).join().ok())
}

/// Returns the log, which has to be the same with and without our layer.
fn unchanged_log(stack: &Stack, steps: &[Step]) -> String {
    let [without, with] =
        [false, true].map(|ours| log_of(stack, ours, || program::run(steps, true)).unwrap());
    assert_eq!(without, with, "{stack:?}");
    with
}

const INFO_OUTPUT: Part = Part::FilteredOutput(Filter::Level(LevelFilter::INFO));
const WARNING: Step = Step::Event(Site(Level::WARN, true));

fn on_registry(parts: &[Part]) -> Stack {
    Stack { formatter: None, parts: parts.to_vec() }
}

fn in_span(level: Level, inside: &[Step]) -> Step {
    Step::InSpan(Site(level, true), inside.to_vec())
}

#[test]
fn a_question_about_a_disabled_level_costs_the_host_no_line_and_no_span() {
    let stacks = [
        on_registry(&[INFO_OUTPUT, Part::Ours]),
        on_registry(&[Part::Ours, INFO_OUTPUT]),
        on_registry(&[Part::List(vec![INFO_OUTPUT, Part::Ours])]),
        on_registry(&[Part::AndThen(INFO_OUTPUT.into(), Part::Ours.into())]),
    ];
    let summary = summary_of(|| {
        let ask = || Step::AskLog(Site(Level::DEBUG, false));
        for stack in &stacks {
            let log = unchanged_log(stack, &[ask(), WARNING, WARNING, WARNING]);
            assert_eq!(log, " WARN app: an event\n".repeat(3));
            let log = unchanged_log(stack, &[ask(), in_span(Level::INFO, &[WARNING])]);
            assert!(log.contains(" WARN info: app: an event\n"), "{log}");
        }
    });
    assert_eq!(summary.count("scope", "info"), 4);
}

#[test]
fn the_layer_works_on_a_finished_formatter_and_behind_a_reload_handle() {
    let stacks = [
        Stack { formatter: Some(LevelFilter::INFO), parts: vec![Part::Ours] },
        on_registry(&[INFO_OUTPUT, Part::Reloadable(Part::Ours.into())]),
        on_registry(&[INFO_OUTPUT, Part::OursByReload]),
        on_registry(&[Part::OursByReload, Part::Output]),
    ];
    let summary = summary_of(|| {
        for stack in &stacks {
            let log = unchanged_log(stack, &[in_span(Level::INFO, &[WARNING])]);
            assert!(log.contains(" WARN info: app: an event\n"), "{log}");
        }
    });
    assert_eq!(summary.count("scope", "info"), 4);
}

#[test]
fn a_span_that_the_host_disabled_does_not_become_its_current_span() {
    summary_of(|| {
        let inside = [Step::RecordInCurrentSpan, Step::OnAnotherThread(vec![WARNING])];
        let steps = [in_span(Level::INFO, &[in_span(Level::DEBUG, &inside)])];
        let log = unchanged_log(&on_registry(&[INFO_OUTPUT, Part::Ours]), &steps);
        assert!(log.contains(" WARN info{late=7}: app: an event\n"), "{log}");
    });
}

#[test]
fn without_a_filter_the_layer_sees_spans_of_every_level() {
    let stacks = [
        on_registry(&[Part::Ours]),
        on_registry(&[Part::List(vec![Part::Ours])]),
        on_registry(&[Part::Reloadable(Part::Ours.into())]),
        on_registry(&[Part::Ours, Part::Absent]),
        on_registry(&[Part::Absent, Part::Ours]),
        on_registry(&[Part::Output, Part::Ours]),
    ];
    let summary = summary_of(|| {
        for stack in &stacks {
            unchanged_log(stack, &[in_span(Level::TRACE, &[])]);
        }
    });
    assert_eq!(summary.count("scope", "trace"), 6);
}

#[test]
fn any_stack_of_layers_and_filters_logs_the_same_with_our_layer() {
    summary_of(|| {
        let config =
            Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
        let config = proptest::test_runner::contextualize_config(Config { cases: 1000, ..config });
        let check = |(stack, steps): (Stack, Vec<Step>)| {
            let log = |with_ours, asks| log_of(&stack, with_ours, || program::run(&steps, asks));
            let without = log(false, true);
            // Some hosts lose lines or panic by themselves, through the faults of their filters.
            prop_assume!(without.is_some() && without == log(false, false));
            prop_assert_eq!(without, log(true, true));
            Ok(())
        };
        TestRunner::new(config).run(&(any_stack(), any_program()), check).unwrap();
    });
}
