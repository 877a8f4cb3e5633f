//! Scopes that do not end as they should.

use profmon_probe::__private::{Scope, TickOptions};
use profmon_probe::{interval, scope, tick};
use profmon_test_programs::pause;
use std::task::{Context, Poll, Waker};

struct CleanUp;

impl Drop for CleanUp {
    fn drop(&mut self) {
        scope!("clean up");
    }
}

/// Every other of 100 requests panics. Then it waits in `idle`.
pub fn caught_panics() {
    crate::start();
    std::panic::set_hook(Box::new(|_| {}));
    for number in 0..100 {
        let _ = std::panic::catch_unwind(|| {
            tick!("request");
            let _clean_up = CleanUp;
            let _wait = interval!("wait");
            scope!("handle");
            assert!(number % 2 == 0);
        });
    }
    scope!("idle");
    pause("done");
}

/// Each of 100 frames leaks a scope and a tick, and ends two scopes in the wrong order.
pub fn leaks() {
    crate::start();
    for _ in 0..100 {
        tick!("frame");
        let (outer, inner) = (Scope::begin("outer".into()), Scope::begin("inner".into()));
        drop(outer);
        drop(inner);
        std::mem::forget(Scope::begin("leaked".into()));
        std::mem::forget(TickOptions::default().begin("leaked tick".into()));
    }
    pause("done");
}

/// Two tasks on one thread hold a scope over an `await`.
pub fn tasks() {
    async fn request() {
        scope!("request");
        let mut polls = 0;
        std::future::poll_fn(|_| {
            polls += 1;
            if polls > 1 { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }
    crate::start();
    let mut tasks = [Box::pin(request()), Box::pin(request())];
    for index in [0, 1, 0, 1] {
        let _ = tasks[index].as_mut().poll(&mut Context::from_waker(Waker::noop()));
    }
    pause("done");
}
