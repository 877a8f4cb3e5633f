//! `serve`, with clients good and bad.

use crate::command::{PROFMON, error_of, named, succeed, wait_for};
use crate::export::metric_value;
use crate::isolation::skip;
use crate::program::Program;
use serde_json::Value;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

struct Server {
    program: Program,
    address: String,
}

impl Server {
    fn start(target: &str) -> Self {
        Self::with_token(target, "")
    }

    fn with_token(target: &str, token: &str) -> Self {
        // The server gets few descriptors, so that a test's clients can use them up.
        let script = r#"ulimit -n 256; exec "$0" serve "$1" --listen 0 2>&1"#;
        let mut shell = Command::new("sh");
        let mut program =
            Program::spawn(shell.args(["-c", script, PROFMON, target]).env("PROFMON_TOKEN", token));
        let address = wait_for("the address", || {
            Some(program.line().split_once("http://")?.1.split_once('/')?.0.to_owned())
        });
        assert!(address.starts_with("127.0.0.1:"));
        Self { program, address }
    }

    fn send(&self, request: &[u8]) -> TcpStream {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        // This is shorter than the server's own timeout, so a server that waits for another client
        // fails.
        stream.set_read_timeout(Some(Duration::from_secs(25))).unwrap();
        let _ = stream.write_all(request);
        stream
    }

    fn answer(&self, start: &str) -> String {
        let (request, mut answer) =
            (format!("{start} HTTP/1.1\r\nHost: localhost\r\n\r\n"), String::new());
        self.send(request.as_bytes()).read_to_string(&mut answer).unwrap();
        answer
    }

    fn get(&self, path: &str) -> String {
        let answer = self.answer(&format!("GET {path}"));
        assert!(answer.starts_with("HTTP/1.1 200"), "{answer}");
        answer.split_once("\r\n\r\n").unwrap().1.to_owned()
    }

    /// The first page of metrics that has this line.
    fn metrics_with(&self, family: &str, rover: &Program, rest: &str) -> String {
        let line = format!("profmon_{family}{{pid=\"{}\",process=\"rover\"{rest}\n", rover.pid);
        wait_for(&line, || Some(self.get("/metrics")).filter(|page| page.contains(&line)))
    }
}

#[test]
fn both_pages_follow_the_target_to_its_end() {
    let mut rover = Program::start("rover", &[]);
    let mut server = Server::start(&rover.pid);
    assert_eq!(metric_value(&server.get("/metrics"), &["counter_total", "frames"]) as u64, 100);
    rover.step("again");
    rover.finish();
    let page = server.metrics_with("up", &rover, "} 0");
    let up_to = |bound| metric_value(&page, &["scope_duration", "load_map", bound]) as u64;
    assert_eq!([up_to("le=\"0.3\""), up_to("le=\"10.0\"")], [0, 2]);
    let report: Value = serde_json::from_str(&server.get("/report.json")).unwrap();
    let lane = named(&report["ticks"], "control");
    assert_eq!(lane["latest"]["number"], 200);
    assert_eq!(lane["slowest"][0]["scopes"][1]["name"], "plan");

    assert!(server.answer("GET /other").starts_with("HTTP/1.1 404"));
    assert!(server.answer("POST /metrics").starts_with("HTTP/1.1 405"));
    let taken = error_of(&["serve", &server.program.pid, "--listen", &server.address]);
    assert!(taken.contains("--listen") && taken.contains("in use"), "{taken}");
    let pid = rustix::process::Pid::from_child(&server.program.child);
    rustix::process::kill_process(pid, rustix::process::Signal::TERM).unwrap();
    assert!(server.program.finish().success());
}

#[test]
fn another_user_gets_the_metrics_and_needs_the_token_for_the_report() {
    if !rustix::process::geteuid().is_root() {
        return skip("root, to ask as another user");
    }
    let rover = Program::start("rover", &[]);
    let status = |server: &Server, path: &str, credentials: &str| {
        let script = r#"exec 3<>/dev/tcp/${0/://}; printf %s "$1" >&3; cat <&3"#;
        let request = format!("GET {path} HTTP/1.1\r\nAuthorization: {credentials}\r\n\r\n");
        let mut client = Command::new("bash");
        client.args(["-c", script, &server.address, &request]).uid(65534).current_dir("/");
        let answer = String::from_utf8(succeed(&mut client).stdout).unwrap();
        assert_eq!(answer.contains("load_map"), answer.starts_with("HTTP/1.1 200"), "{answer}");
        answer.split(' ').nth(1).unwrap().parse::<u16>().unwrap()
    };
    let without = Server::start(&rover.pid);
    assert_eq!(status(&without, "/metrics", ""), 200);
    assert_eq!(
        ["", "Bearer ", "Bearer x"].map(|it| status(&without, "/report.json", it)),
        [401; 3]
    );
    let with = Server::with_token(&rover.pid, "sesame");
    let wrong = ["", "Bearer sesam", "Bearer sesame1", "Basic  sesame"];
    assert_eq!(wrong.map(|it| status(&with, "/report.json", it)), [401; 4]);
    assert_eq!(status(&with, "/report.json", "Bearer sesame"), 200);
    assert!(with.get("/report.json").contains("load_map"));
}

#[test]
fn all_follows_a_program_through_a_restart() {
    let server = Server::start("--all");
    let mut first = Program::start("rover", &[]);
    server.metrics_with("up", &first, "} 1");
    first.kill();
    let second = Program::start("rover", &[]);
    server.metrics_with("counter_total", &second, ",name=\"frames\"} 100");
    server.metrics_with("up", &first, "} 0");
    let reports: Vec<Value> = serde_json::from_str(&server.get("/report.json")).unwrap();
    assert!(reports.iter().any(|report| report["process"]["pid"] == second.child.id()));
}

#[test]
fn slow_and_rude_clients_do_not_stall_it() {
    let mut rover = Program::start("rover", &[]);
    let server = Server::start(&rover.pid);
    let endless = [b"GET /metrics HTTP/1.1\r\nLong: ".as_slice(), &vec![b'a'; 40_000]].concat();
    let requests: [&[u8]; 6] = [
        b"",
        b"GET /metr",
        b"\x16\x03\x01\xff\0\r\n\r\n",
        b"GET /report.json HTTP/1.1\r\n\r\n",
        b"GET /metrics HTTP/1.1\r\nContent-Length: 999999999\r\n\r\n",
        &endless,
    ];
    // None of them ever reads or hangs up.
    let _clients: Vec<TcpStream> =
        requests.iter().cycle().take(840).map(|it| server.send(it)).collect();
    rover.step("again");
    server.metrics_with("counter_total", &rover, ",name=\"frames\"} 200");
}
