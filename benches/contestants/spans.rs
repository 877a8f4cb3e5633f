//! A request of ten `tracing` spans, under the layer that `LAYER` names.
//!
//! Each span is entered twice, as an async one is at least. console-subscriber ignores all spans but
//! Tokio's own, so under it they have the name and the target of Tokio's tasks.

use profmon_benches::serve;
use std::time::Duration;
use tracing::{Span, info_span};
use tracing_subscriber::{Layer, prelude::*};

/// Longer than any of the layers' threads sleeps while it has work.
const PAUSE: Duration = Duration::from_millis(25);

fn poll_twice(span: &Span, body: impl FnOnce()) {
    span.in_scope(|| {});
    span.in_scope(body);
}

macro_rules! requests {
    ($target:literal, $root:literal, $repeats:literal times $($child:literal)+) => {
        &|times: u64| {
            for id in 0..times {
                poll_twice(&info_span!(target: $target, $root, route = "/orders", id), || {
                    for _ in 0..$repeats {
                        $(poll_twice(&info_span!(target: $target, $child), || {});)+
                    }
                });
            }
            times
        }
    };
}

fn main() {
    let (name, mut _flusher) = (std::env::var("LAYER").expect("LAYER is set"), None);
    let layer = match name.as_str() {
        "profmon" => profmon_probe::tracing_layer().boxed(),
        "tracy" => tracing_tracy::TracyLayer::default().boxed(),
        "chrome" => {
            let file = tempfile::tempfile().expect("a temporary file");
            let (layer, flusher) =
                tracing_chrome::ChromeLayerBuilder::new().writer(file).include_args(true).build();
            _flusher = Some(flusher);
            layer.boxed()
        }
        "console" => console_subscriber::ConsoleLayer::builder()
            .server_addr(([127, 0, 0, 1], 0))
            .spawn()
            .boxed(),
        _ => tracing_subscriber::layer::Identity::new().boxed(),
    };
    tracing_subscriber::registry().with(layer).init();
    let plain = requests!("shop", "request", 1 times "a" "b" "c" "d" "e" "f" "g" "h" "i");
    // Tokio makes all its tasks' spans in one place, and console-subscriber fails beyond eight places.
    let tasks = requests!("tokio::task", "runtime.spawn", 9 times "runtime.spawn");
    serve(
        &[&[("request", plain), ("tasks", tasks)]],
        Some(PAUSE).filter(|_| name != "profmon" && name != "none"),
    );
    // Tracy's destructor would wait for the viewer to confirm the end.
    // SAFETY: ending the process at once is always sound.
    unsafe { libc::_exit(0) }
}
