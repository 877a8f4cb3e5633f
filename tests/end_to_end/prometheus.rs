//! `/metrics` and the shipped alert rules, in a real Prometheus.

use crate::command::{profmon, succeed, wait_for};
use crate::compiler::Workshop;
use crate::inferred::{free_port, is_installed};
use crate::program::Program;
use serde_json::Value;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};

const PACKAGING: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/packaging");

/// None while the server is not ready.
fn get(port: &str, path: &str) -> Option<Value> {
    let (mut server, mut reply) =
        (TcpStream::connect(format!("127.0.0.1:{port}")).ok()?, String::new());
    server.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).ok()?;
    server.read_to_string(&mut reply).ok()?;
    serde_json::from_str(reply.split_once("\r\n\r\n")?.1).ok()
}

#[test]
fn each_alert_fires_on_its_own_trouble_and_on_no_other() {
    if is_installed("promtool") {
        succeed(
            Command::new("promtool")
                .args(["check", "rules", "--lint-fatal", "profmon-alerts.yml"])
                .current_dir(PACKAGING),
        );
        succeed(
            Command::new("promtool")
                .args(["test", "rules", "profmon-alerts.test.yml"])
                .current_dir(PACKAGING),
        );
    }
}

#[test]
fn prometheus_scrapes_the_true_figures_and_alerts_on_a_late_tick() {
    if !is_installed("prometheus") {
        return;
    }
    let (workshop, mut rover) = (Workshop::new(), Program::start("rover", &[]));
    let [own, port] = [(); 2].map(|()| free_port());
    let _serve =
        Program::spawn(profmon(&["serve", &rover.pid, "--listen", &own]).stderr(Stdio::null()));
    let settings = format!(
        "global: {{ scrape_interval: 500ms, evaluation_interval: 500ms }}
rule_files: [{PACKAGING}/profmon-alerts.yml]
scrape_configs: [{{ job_name: profmon, static_configs: [{{ targets: ['127.0.0.1:{own}'] }}] }}]"
    );
    std::fs::write(workshop.path("prometheus.yml"), settings).unwrap();
    let mut prometheus = Command::new("prometheus");
    prometheus
        .args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"])
        .current_dir(&workshop.0);
    let _prometheus = Program::spawn(
        prometheus.arg(format!("--web.listen-address=127.0.0.1:{port}")).stderr(Stdio::null()),
    );
    let value = |query: &str| {
        let answer = get(&port, &format!("/api/v1/query?query={query}"))?;
        answer["data"]["result"][0]["value"][1].as_str()?.parse::<f64>().ok()
    };

    wait_for("a scrape", || {
        value("profmon_tick_duration_seconds_count").filter(|it| *it as u64 == 100)
    });
    let slowest = value("histogram_quantile(1,profmon_tick_duration_seconds_bucket)").unwrap();
    assert!(slowest >= 0.5 && value("profmon_tick_late_total") >= Some(1.0), "{slowest}");
    rover.step("again");
    wait_for("the alert", || {
        value("ALERTS%7Balertname=%22ProfmonLateTicks%22,name=%22control%22%7D")
    });
}
