//! `metrics` with its Prometheus recorder, and no listener.

use metrics::counter;
use metrics_exporter_prometheus::PrometheusBuilder;
use profmon_benches::{repeat, serve};

fn main() {
    let recorder = PrometheusBuilder::new().install_recorder().expect("the first recorder");
    let handle = counter!("counter");
    let by_name = repeat!(counter!("counter").increment(1));
    serve(&[&[("counter", repeat!(handle.increment(1))), ("counter-by-name", by_name)]], None);
    let page = recorder.render();
    assert!(page.contains("\ncounter ") && !page.contains("\ncounter 0"), "nothing in {page}");
}
