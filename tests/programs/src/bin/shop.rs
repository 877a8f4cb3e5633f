//! An axum service on one worker. It prints its port, and ends with its stdin.
//!
//! `/orders/ID/MS` waits for `MS` milliseconds in `db.query`, and `/images/ID/MS` blocks the worker
//! for that long in `resize`. `/queued/ID` prints a line, and waits in `db.query` for a reply that
//! comes just as an image begins to block the worker. `/reset` handles secrets.

use axum::Router;
use axum::extract::Path;
use axum::routing::get;
use profmon_test_programs::pause;
use std::sync::{Mutex, OnceLock};
use std::task::{Poll, Waker};
use std::time::Duration;
use tracing::{Instrument, info_span};
use tracing_subscriber::prelude::*;

static QUEUED: Mutex<Option<Waker>> = Mutex::new(None);
static REPLY: OnceLock<()> = OnceLock::new();

async fn query(milliseconds: u64) {
    match milliseconds {
        0 => tokio::task::yield_now().await,
        _ => tokio::time::sleep(Duration::from_millis(milliseconds)).await,
    }
}

async fn order(Path((id, milliseconds)): Path<(u64, u64)>) {
    let steps = async {
        query(0).instrument(info_span!("auth")).await;
        query(milliseconds).instrument(info_span!("db.query")).await;
        info_span!("render").in_scope(|| {});
    };
    steps.instrument(info_span!("request", route = "/orders", id, api_token = "hunter2")).await;
}

async fn queued(Path(id): Path<u64>) {
    let reply = std::future::poll_fn(|task| {
        if REPLY.get().is_some() {
            return Poll::Ready(());
        }
        *QUEUED.lock().unwrap() = Some(task.waker().clone());
        println!("queued");
        Poll::Pending
    });
    let steps = async { reply.instrument(info_span!("db.query")).await };
    steps.instrument(info_span!("request", route = "/queued", id)).await;
}

async fn reset() {
    let steps = async {
        query(1).await;
        tracing::warn!(user = "hunter2", attempt = 3, "slow reset");
    };
    let span = info_span!(
        "reset",
        http.route = "/reset?code=hunter2",
        http.method = %"POST",
        uri = "/reset/hunter2",
        body = ?["hunter2"],
        digits = "123456",
        pin = 1234,
        shipping = 2.5,
        is_retry = true,
        late = tracing::field::Empty,
    );
    span.record("late", "hunter2");
    steps.instrument(span).await;
}

#[inline(never)]
fn shrink_image(milliseconds: u64) {
    REPLY.get_or_init(|| ());
    QUEUED.lock().unwrap().take().map(Waker::wake).unwrap_or_default();
    std::thread::sleep(Duration::from_millis(milliseconds));
}

async fn image(Path((id, milliseconds)): Path<(u64, u64)>) {
    let steps = async {
        query(0).instrument(info_span!("auth")).await;
        async { shrink_image(milliseconds) }.instrument(info_span!("resize")).await;
    };
    steps.instrument(info_span!("request", route = "/images", id)).await;
}

fn main() -> std::io::Result<()> {
    tracing_subscriber::registry().with(profmon_probe::tracing_layer()).init();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))?;
    let port = listener.local_addr()?.port();
    let routes = Router::new()
        .route("/orders/{id}/{ms}", get(order))
        .route("/images/{id}/{ms}", get(image))
        .route("/queued/{id}", get(queued))
        .route("/reset", get(reset));
    let serve = move || runtime.block_on(async { axum::serve(listener, routes).await });
    std::thread::Builder::new().name("worker".into()).spawn(serve)?;
    pause(&port.to_string());
    Ok(())
}
