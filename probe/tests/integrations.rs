//! The `#[profile]` attribute, the `tracing` layer and the `metrics` recorder.
#![cfg(all(live, feature = "macros", feature = "tracing", feature = "metrics"))]

mod child;

use child::summary_of;
use profmon_probe::{metrics_recorder, profile, start, tracing_layer};
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};
use std::thread;
use std::time::Duration;
use tracing::{Instrument, info_span};
use tracing_subscriber::prelude::*;

async fn suspend() {
    let mut ready = false;
    std::future::poll_fn(|_| {
        if std::mem::replace(&mut ready, true) { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
}

/// Polls both in turn, waits 300 ms, and finishes them on another thread in the same order.
fn interleave(first: impl Future + Send, second: impl Future + Send) {
    let (mut first, mut second) = (pin!(first), pin!(second));
    let mut poll = || {
        let context = &mut Context::from_waker(Waker::noop());
        [first.as_mut().poll(context).is_ready(), second.as_mut().poll(context).is_ready()]
    };
    assert_eq!(poll(), [false; 2]);
    thread::sleep(Duration::from_millis(300));
    assert_eq!(thread::scope(|threads| threads.spawn(poll).join().unwrap()), [true; 2]);
}

#[profile]
fn r#match<T: Ord>(a: T, b: T) -> T {
    if a > b {
        return a;
    }
    b
}

struct Planner;

impl Planner {
    #[profile("Planner::plan")]
    async fn plan(&self) {
        suspend().await;
        assert_eq!(r#match(1, 2), 2);
    }

    #[profile]
    fn boxed() -> Pin<Box<dyn Future<Output = ()> + Send>> {
        Box::pin(async { suspend().await })
    }
}

#[test]
fn profile_makes_scopes_of_functions_and_intervals_of_futures() {
    let summary = summary_of(|| {
        start().unwrap();
        assert_eq!(r#match("b", "a"), "b");
        interleave(Planner.plan(), Planner::boxed());
    });
    assert_eq!(summary.count("scope", "match"), 2);
    for name in ["Planner::plan", "boxed"] {
        assert_eq!(summary.count("interval", name), 1);
        assert!(summary.milliseconds("interval", name)[0] > 299.0, "{}", summary.0);
    }
    assert!(!summary.0.contains("lost"), "{}", summary.0);
}

#[test]
fn an_async_span_is_a_scope_while_polled_and_an_interval_as_a_whole() {
    let summary = summary_of(|| {
        tracing_subscriber::registry().with(tracing_layer()).init();
        let request = || async {
            info_span!("parse").in_scope(|| thread::sleep(Duration::from_millis(5)));
            suspend().await;
        };
        let span = || info_span!("request");
        interleave(request().instrument(span()), request().instrument(span()));
    });
    assert_eq!((summary.count("scope", "parse"), summary.count("interval", "request")), (2, 2));
    assert!(summary.row("interval", "parse").is_empty());
    let [polled, ..] = summary.milliseconds("scope", "request");
    let [whole, _, shortest, _] = summary.milliseconds("interval", "request");
    assert!(polled > 9.9 && shortest > 304.0 && polled < whole - 590.0, "{}", summary.0);
    assert!(!summary.0.contains("lost"), "{}", summary.0);
}

mod users {
    pub fn list() {
        tracing::info_span!("list").in_scope(|| ());
        tracing::info_span!("list").in_scope(|| tracing::info_span!("query").in_scope(|| ()));
    }
}

mod orders {
    pub fn list() {
        tracing::info_span!("list").in_scope(|| ());
    }
}

#[test]
fn spans_of_one_name_in_two_modules_are_told_apart() {
    let summary = summary_of(|| {
        tracing_subscriber::registry().with(tracing_layer()).init();
        users::list();
        orders::list();
    });
    let counts = ["users::list", "orders::list", "query"].map(|name| summary.count("scope", name));
    assert_eq!(counts, [2, 1, 1]);
}

#[test]
fn the_layer_does_not_make_the_host_evaluate_events_that_nobody_wants() {
    summary_of(|| {
        tracing_subscriber::registry().with(tracing_layer()).init();
        let mut evaluated = 0;
        let mut evaluate = || evaluated += 1;
        tracing::debug!("{:?}", evaluate());
        tracing::warn!("{:?}", evaluate());
        assert_eq!(evaluated, 1);
    });
}

#[test]
fn spans_left_out_of_order_are_counted_and_later_ones_are_right() {
    let summary = summary_of(|| {
        tracing_subscriber::registry().with(tracing_layer()).init();
        let (outer, inner) = (info_span!("outer").entered(), info_span!("inner").entered());
        drop((outer, inner));
        info_span!("inner").in_scope(|| ());
    });
    assert_eq!((summary.count("scope", "outer"), summary.count("scope", "inner")), (1, 2));
    assert!(summary.0.contains("lost or altered: 1;"), "{}", summary.0);
}

#[test]
fn metrics_become_counters_gauges_and_intervals() {
    let summary = summary_of(|| {
        metrics::set_global_recorder(metrics_recorder()).unwrap_or_else(|_| panic!("taken"));
        metrics::describe_histogram!("query", metrics::Unit::Milliseconds, "");
        let count = || metrics::counter!("hits", "path" => "/", "code" => "200").increment(2);
        thread::spawn(count).join().unwrap();
        metrics::counter!("hits", "code" => "200", "path" => "/").increment(3);
        for total in [10, 25, 20] {
            metrics::counter!("packets").absolute(total);
        }
        metrics::gauge!("load").set(2.0);
        metrics::gauge!("load").decrement(0.5);
        metrics::histogram!("query").record(40.0);
        metrics::histogram!("wait_seconds").record(Duration::from_secs(3600));
        metrics::histogram!("batch").record_many(7.0, 3);
    });
    assert_eq!(summary.count("counter", "hits{code=200,path=/}"), 5);
    assert_eq!(summary.count("counter", "packets"), 25);
    assert_eq!(summary.row("gauge", "load"), ["1.5"]);
    assert!((summary.milliseconds("interval", "query")[0] / 40.0 - 1.0).abs() < 0.02);
    assert!((summary.milliseconds("interval", "wait_seconds")[0] / 3.6e6 - 1.0).abs() < 0.02);
    assert_eq!(summary.row("gauge", "batch.sum"), ["21.0"]);
    assert_eq!(summary.count("counter", "batch.count"), 3);
}

#[test]
fn endless_labels_share_one_row_and_lose_no_count() {
    let summary = summary_of(|| {
        metrics::set_global_recorder(metrics_recorder()).unwrap_or_else(|_| panic!("taken"));
        for user in 0..5000 {
            metrics::counter!("logins", "user" => user.to_string()).increment(1);
        }
    });
    assert_eq!(summary.count("counter", "(other names)"), 5000 - 4096);
}
