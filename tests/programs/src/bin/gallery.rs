//! An axum service without a probe, on one worker. It prints its port, and ends with its stdin.
//!
//! `/images/MS` prints a line, and then blocks the worker for `MS` milliseconds. Any other path is quick.

use axum::Router;
use axum::extract::Path;
use axum::routing::get;
use std::time::Duration;

#[inline(never)]
fn shrink_image(milliseconds: u64) {
    println!("shrinking");
    std::thread::sleep(Duration::from_millis(milliseconds));
}

fn main() -> std::io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))?;
    let port = listener.local_addr()?.port();
    let image = async |Path(milliseconds)| shrink_image(milliseconds);
    let routes = Router::new().route("/images/{ms}", get(image)).fallback(async || {});
    let serve = move || runtime.block_on(async { axum::serve(listener, routes).await });
    std::thread::Builder::new().name("worker".into()).spawn(serve)?;
    profmon_test_programs::pause(&port.to_string());
    Ok(())
}
