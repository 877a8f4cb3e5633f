//! Describes what a host does with `tracing` and `log` as data, and does it.

use proptest::prelude::*;
use tracing::{Level, Span, field};

/// A level, and whether the target is `app` or `dependency`.
#[derive(Clone, Copy, Debug)]
pub struct Site(pub Level, pub bool);

#[derive(Clone, Debug)]
pub enum Step {
    Event(Site),
    LogRecord(Site),
    AskTracing(Site),
    AskLog(Site),
    InSpan(Site, Vec<Step>),
    /// Makes a span, and then enters a warning span that names it as its parent.
    InChildOf(Site, Vec<Step>),
    RecordInCurrentSpan,
    /// Takes the current span to another thread, as `in_current_span` does for a task.
    OnAnotherThread(Vec<Step>),
}

/// Expands `$action` once for each level and target, since a call site has constants for both.
macro_rules! at {
    ($site:expr, $action:ident) => {
        at!($site, $action, ERROR "error" WARN "warn" INFO "info" DEBUG "debug" TRACE "trace")
    };
    ($site:expr, $action:ident, $($level:ident $name:literal)*) => {
        match $site {$(
            Site(Level::$level, true) => $action!("app", Level::$level, $name),
            Site(Level::$level, false) => $action!("dependency", Level::$level, $name),
        )*}
    };
}

macro_rules! event {
    ($target:literal, $level:expr, $name:literal) => {
        tracing::event!(target: $target, $level, "an event")
    };
}

macro_rules! span {
    ($target:literal, $level:expr, $name:literal) => {
        tracing::span!(target: $target, $level, $name, late = field::Empty)
    };
}

macro_rules! ask {
    ($target:literal, $level:expr, $name:literal) => {
        tracing::enabled!(target: $target, $level)
    };
}

fn for_log(Site(level, is_app): Site) -> (&'static str, log::Level) {
    (if is_app { "app" } else { "dependency" }, tracing_log::AsLog::as_log(&level))
}

/// Without `asks`, the program leaves out its questions about what is enabled.
pub fn run(steps: &[Step], asks: bool) {
    for step in steps {
        match step {
            Step::Event(site) => at!(*site, event),
            Step::LogRecord(site) => {
                let (target, level) = for_log(*site);
                log::log!(target: target, level, "a record");
            }
            Step::AskTracing(site) => _ = asks && at!(*site, ask),
            Step::AskLog(site) => {
                let (target, level) = for_log(*site);
                _ = asks && log::log_enabled!(target: target, level);
            }
            Step::InSpan(site, inside) => at!(*site, span).in_scope(|| run(inside, asks)),
            Step::InChildOf(site, inside) => {
                let parent = at!(*site, span);
                tracing::warn_span!(parent: &parent, "child").in_scope(|| run(inside, asks));
            }
            Step::RecordInCurrentSpan => _ = Span::current().record("late", 7),
            Step::OnAnotherThread(inside) => {
                let (span, stack) =
                    (Span::current(), tracing::dispatcher::get_default(Clone::clone));
                let work = || {
                    tracing::dispatcher::with_default(&stack, || {
                        span.in_scope(|| run(inside, asks))
                    });
                };
                std::thread::scope(|threads| threads.spawn(work).join().unwrap());
            }
        }
    }
}

pub fn any_program() -> impl Strategy<Value = Vec<Step>> {
    let levels = vec![Level::ERROR, Level::WARN, Level::INFO, Level::DEBUG, Level::TRACE];
    let site = (prop::sample::select(levels), any::<bool>()).prop_map(|(it, app)| Site(it, app));
    let simple = prop_oneof![
        4 => site.clone().prop_map(Step::Event),
        1 => site.clone().prop_map(Step::LogRecord),
        1 => site.clone().prop_map(Step::AskTracing),
        2 => site.clone().prop_map(Step::AskLog),
        1 => Just(Step::RecordInCurrentSpan),
    ];
    let step = simple.prop_recursive(3, 24, 4, move |step| {
        let steps = prop::collection::vec(step, 1..5);
        prop_oneof![
            6 => (site.clone(), steps.clone()).prop_map(|(at, it)| Step::InSpan(at, it)),
            2 => (site.clone(), steps.clone()).prop_map(|(at, it)| Step::InChildOf(at, it)),
            1 => steps.prop_map(Step::OnAnotherThread),
        ]
    });
    prop::collection::vec(step, 4..10)
}
