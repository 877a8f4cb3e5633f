//! The slowest requests, from an axum service with `tracing`, from plain Rust and from C.

use crate::command::{named, number, output_of};
use crate::compiler::Workshop;
use crate::deadline::PATIENCE;
use crate::program::{Program, path_of, segments_of};
use crate::pty::Pty;
use serde_json::{Value, json};
use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::ops::Range;
use std::process::Command;

struct Shop {
    program: Program,
    port: u16,
}

struct Client(BufReader<TcpStream>);

impl Shop {
    fn start(environment: &[(&str, &str)]) -> Self {
        let mut program =
            Program::spawn(Command::new(path_of("shop")).envs(environment.iter().copied()));
        Self { port: program.line().parse().unwrap(), program }
    }

    fn client(&self) -> Client {
        let stream = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        Client(BufReader::new(stream))
    }

    fn load(&self, ids: Range<u64>) {
        let mut client = self.client();
        ids.for_each(|id| client.get(&format!("/orders/{id}/0")));
    }
}

impl Client {
    fn send(&mut self, path: &str) {
        let request = format!("GET {path} HTTP/1.1\r\nHost: shop\r\n\r\n");
        self.0.get_mut().write_all(request.as_bytes()).unwrap();
    }

    fn receive(&mut self) {
        let mut head = (&mut self.0).lines().map(Result::unwrap).take_while(|it| !it.is_empty());
        assert_eq!(head.next().unwrap(), "HTTP/1.1 200 OK");
        head.for_each(drop);
    }

    fn get(&mut self, path: &str) {
        self.send(path);
        self.receive();
    }
}

fn slowest<'a>(report: &'a Value, name: &str) -> &'a Value {
    &named(&report["intervals"], name)["slowest"][0]
}

#[test]
fn one_slow_request_among_100_000_is_first_after_a_crash_with_its_id_and_its_child() {
    let mut shop = Shop::start(&[]);
    std::thread::scope(|threads| {
        threads.spawn(|| shop.load(0..50_000));
        shop.load(50_000..60_000);
        shop.client().get("/orders/777777/2000");
        shop.load(60_000..100_000);
    });
    shop.program.kill();
    let report = shop.program.report();
    assert_eq!(named(&report["intervals"], "request")["count"], 100_001);
    let request = slowest(&report, "request");
    assert_eq!(request["fields"], json!({"route": "/orders", "id": "777777"}));
    let names: Vec<_> =
        request["children"].as_array().unwrap().iter().map(|it| &it["name"]).collect();
    assert_eq!(names, ["auth", "db.query", "render"]);
    assert!(number(&request["children"][1]["duration_ns"]) >= 2_000_000_000);
    assert!(number(&request["running_ns"]) < 1_000_000_000);
    let findings = report["findings"].to_string();
    assert!(
        findings.contains("777777") && findings.contains("waiting in `db.query`"),
        "{findings}"
    );

    let chrome = output_of(&["export", &shop.program.pid, "--format", "chrome"]);
    let chrome: Value = serde_json::from_str(&chrome).unwrap();
    let events = chrome["traceEvents"].as_array().unwrap();
    assert!(events.iter().any(|it| it["cat"] == "request" && it.to_string().contains("777777")));

    let mut pty = Pty::profmon(&["attach", &shop.program.pid]);
    pty.answers("4", "777777");
    pty.answers("w", "› request");
    pty.shows("`db.query`");
}

#[test]
fn a_handler_that_blocks_its_worker_is_named_with_the_request_that_it_delayed() {
    let mut shop = Shop::start(&[]);
    shop.load(0..1000);
    let mut victim = shop.client();
    victim.send("/queued/555555");
    assert_eq!(shop.program.line(), "queued");
    shop.client().get("/images/888888/2000");
    victim.receive();
    shop.load(0..1000);

    let report = shop.program.report();
    let poll = &report["long_polls"][0];
    assert_eq!([&poll["name"], &poll["thread"]], ["resize", "worker"]);
    assert_eq!(poll["request"]["fields"]["id"], "888888");
    assert!(number(&poll["request"]["longest_poll_ns"]) >= 2_000_000_000);
    let finding = report["findings"][0].as_str().unwrap();
    assert!(finding.contains("`resize` held a worker for 2."), "{finding}");
    let delayed = poll["delayed"].as_array().unwrap();
    assert!(delayed.len() == 1 && delayed[0]["fields"]["id"] == "555555", "{poll:#}");
    assert!(number(&delayed[0]["duration_ns"]) >= 2_000_000_000);
}

#[test]
fn a_long_poll_has_its_stack_when_a_monitor_is_attached() {
    let shop = Shop::start(&[]);
    shop.load(0..100);
    let mut pty = Pty::profmon(&["attach", &shop.program.pid]);
    pty.shows("● live");
    shop.client().get("/images/1/1500");
    pty.shows("`resize` held a worker");
    pty.answers("w", "shrink_image");
}

#[test]
fn the_user_chooses_the_fields_and_one_that_looks_secret_never_reaches_the_segment() {
    for (setting, fields) in [
        ("", json!({"route": "/orders", "id": "5"})),
        ("id, api_token", json!({"id": "5", "api_token": "hunter2"})),
        ("off", json!({})),
    ] {
        let shop = Shop::start(&[("PROFMON_FIELDS", setting)]);
        shop.client().get("/orders/5/1");
        assert_eq!(slowest(&shop.program.report(), "request")["fields"], fields);
        let segment = std::fs::read(&segments_of(&shop.program.pid)[0]).unwrap();
        let has_secret = memchr::memmem::find(&segment, b"hunter2").is_some();
        assert_eq!(has_secret, setting.contains("api_token"));
    }
}

#[test]
fn by_default_numbers_and_routes_are_kept_and_no_other_text_reaches_the_segment() {
    let shop = Shop::start(&[]);
    shop.client().get("/reset");
    let report = shop.program.report();
    assert_eq!(
        slowest(&report, "reset")["fields"],
        json!({"http.route": "/reset", "http.method": "POST", "shipping": "2.5", "is_retry": "true"})
    );
    assert_eq!(report["marks"][0]["text"], "WARN slow reset attempt=3");
    let segment = std::fs::read(&segments_of(&shop.program.pid)[0]).unwrap();
    assert_eq!(memchr::memmem::find(&segment, b"hunter2"), None);
}

#[test]
fn an_interval_keeps_its_label_and_its_children_from_any_thread() {
    let report = Program::start("orders", &[]).report();
    let order = slowest(&report, "order");
    assert_eq!(order["fields"], json!({"label": "order 70"}));
    assert_eq!(named(&order["children"], "pay")["children"][0]["name"], "charge");
    assert!(order["sentence"].as_str().unwrap().ends_with("in `charge`"), "{order:#}");
    assert_eq!(named(&report["intervals"], "charge")["count"], 100);
}

#[test]
fn requests_are_right_across_fibers_and_the_finding_about_scopes_points_to_them() {
    let workshop = Workshop::new();
    let path = workshop.compile("fibers.c", &workshop.sdk(&["--cflags", "--libs"]));
    let report_of = |arguments: &[&str]| {
        let mut program = Program::spawn(Command::new(&path).args(arguments));
        program.line();
        program.report()
    };
    let report = report_of(&[]);
    assert_eq!(named(&report["intervals"], "job")["count"], 100);
    assert!(report["dropped"].as_object().unwrap().values().all(|count| count == 0));
    let jobs = named(&report["intervals"], "job")["slowest"].as_array().unwrap();
    let job = |label| jobs.iter().find(|it| it["fields"]["label"] == label).unwrap();
    assert!(number(&job("fiber 1 job 7")["running_ns"]) >= 600_000_000);
    assert!(job("fiber 1 job 7")["sentence"].to_string().contains("running in `decode`"));
    let bystander = job("fiber 0 job 8");
    assert!(number(&bystander["duration_ns"]) - number(&bystander["running_ns"]) >= 600_000_000);

    let findings = report_of(&["scopes"])["findings"].to_string();
    assert!(findings.contains("profmon_request_begin"), "{findings}");
}
