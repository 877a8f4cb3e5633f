//! What is slow by design is healthy, and what cannot be timed is not.

use super::client::Client;
use super::servers::{PYTHON, pool, pool_in, redis, redis_client};
use super::watcher::{assert_healthy, assert_no_secret, interval, isolated_ahead, record};
use crate::command::{PROFMON, named, number};
use crate::inferred::{NOBODY, Recorder, assert_calm, is_installed};
use crate::isolation::as_user;
use crate::program::Program;
use serde_json::Value;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

#[test]
fn blocking_commands_subscriptions_and_pipelines_are_healthy_and_all_counted() {
    if !is_installed("redis-server") {
        return;
    }
    isolated_ahead(|| {
        let (server, port) = redis();
        let [mut early, mut worker, mut subscriber, mut client] =
            [(); 4].map(|()| redis_client(&port));
        early.command("BLPOP never 0");
        let mut recorder = record(&server.pid, "AUTH", || _ = redis_client(&port));
        subscriber.command("SUBSCRIBE news");
        for timeout in ["0.01"; 8].into_iter().chain(["1.2"]) {
            worker.command(&format!("BLPOP jobs {timeout}")).line();
        }
        worker.command("BLPOP jobs 0");
        client.command("PUBLISH news rain").line();
        // The kernel's programs tell only a part of this many.
        for _ in 0..3000 {
            client.command("GET a\nGET b\nGET c").skip(3 * "$-1\r\n".len() as u64);
        }
        recorder.until("the worker", |it| {
            interval(it, "BLPOP").is_some_and(|it| it["slowest"][0]["open"] == true)
        });
        let report = recorder.finish();
        assert_healthy(&report);
        let intervals = report["intervals"].as_array().unwrap().iter();
        let counted: u64 =
            intervals.filter(|it| it["name"] != "AUTH").map(|it| number(&it["count"])).sum();
        assert_eq!(counted, 1 + 9 + 1 + 3000, "{:#}", report["intervals"]);
        assert_no_secret(&recorder.path, &server.pid, "GET (pipelined)");
    });
}

#[test]
fn long_polls_and_a_download_to_a_slow_client_are_healthy() {
    isolated_ahead(|| {
        let (server, port) = pool(4);
        let mut recorder =
            record(&server.pid, "GET /ready", || _ = Client::to(&port).get("/ready"));
        let (mut downloader, mut poller) = (Client::to(&port), Client::to(&port));
        (0..10).for_each(|_| _ = downloader.get("/download/1"));
        // A handler that sleeps again and again is no event loop, whose pass would then hang.
        for _ in 0..40 {
            poller.get("/work/20");
        }
        let (_, length) = downloader.ask("/download/12000000").head();
        (0..5).for_each(|_| _ = poller.get("/messages/300"));
        assert_calm(&recorder.report().unwrap());
        downloader.skip(length);
        recorder.until("the download", |it| {
            named(&it["intervals"], "GET /download/:id")["count"] == 11
        });
        assert_healthy(&recorder.finish());
    });
}

#[test]
fn a_request_that_is_slow_every_time_is_no_stall_but_the_first_line_says_so() {
    isolated_ahead(|| {
        let (server, port) = pool(2);
        let mut recorder =
            record(&server.pid, "GET /ready", || _ = Client::to(&port).get("/ready"));
        let mut client = Client::to(&port);
        (0..6).for_each(|_| _ = client.get("/work/120"));
        recorder.until("all six", |it| {
            interval(it, "GET /work/:id").is_some_and(|it| it["count"] == 6)
        });
        let is_calm = recorder.finish()["verdict"] != "problem";
        let text = crate::command::output_of(&["report", &recorder.path]);
        assert!(
            text.contains("GET /work/:id usually takes ") || !is_calm && text.contains("for a CPU"),
            "{text}"
        );
    });
}

#[test]
fn http_2_and_a_late_body_are_said_to_be_untimed() {
    isolated_ahead(|| {
        let (server, port) = pool(2);
        let recorder = record(&server.pid, "GET /ready", || _ = Client::to(&port).get("/ready"));
        Client::to(&port).get("/late/300");
        Client::to(&port).send("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n").reply();
        let has_both = |it: &Value| {
            ["HTTP/2", "GET /late/:id"].map(|word| it["untimed"].to_string().contains(word))
        };
        assert_ne!(recorder.until("both", |it| has_both(it) == [true; 2])["verdict"], "healthy");
    });
}

#[test]
fn a_plain_user_finds_a_long_request_that_began_before_the_attach() {
    isolated_ahead(|| {
        let mut python = Command::new(PYTHON);
        python.uid(NOBODY).gid(NOBODY).current_dir("/");
        let (mut server, port) = pool_in(python, 2);
        let (name, mut client) = (format!("long request on port {port}"), Client::to(&port));
        client.ask("/hang");
        let recorder = Recorder::spawn(as_user(NOBODY, PROFMON), &server.pid, &[]);
        let report =
            recorder.until("the hang", |it| it["untimed"].to_string().contains("has had no reply"));
        assert_eq!(named(&report["intervals"], &name)["slowest"][0]["open"], true);
        assert_eq!(named(&report["evidence"], "sockets")["available"], false);
        server.tell("go on");
        let took = client.reply().time;
        let report = recorder.until("its end", |it| named(&it["intervals"], &name)["count"] == 1);
        let [found, resolution] = ["max_ns", "resolution_ns"]
            .map(|it| Duration::from_nanos(number(&named(&report["intervals"], &name)[it])));
        assert!(found.abs_diff(took) <= resolution, "{found:?}, {took:?}");
        assert_ne!(report["verdict"], "healthy");
    });
}

#[test]
fn with_no_requests_no_socket_is_timed() {
    isolated_ahead(|| {
        let (server, port) = pool(1);
        let mut recorder = Recorder::spawn(Command::new(PROFMON), &server.pid, &["--no-requests"]);
        recorder.until("the observer", |report| {
            Client::to(&port).get("/work/200");
            report["untimed"].to_string().contains("is not timed")
        });
        let report = recorder.finish();
        assert_eq!(
            (&report["intervals"][0], &report["verdict"]),
            (&().into(), &"unmeasured".into())
        );
        assert_eq!(named(&report["evidence"], "sockets")["available"], false);
    });
}

#[test]
fn a_request_that_is_read_after_its_client_has_reset_the_connection_is_no_hang() {
    let script = "import socket, sys, time
server = socket.create_server(('127.0.0.1', 0))
print('ready', flush=True)
for line in sys.stdin:
    client = socket.create_connection(server.getsockname())
    with server.accept()[0] as connection:
        client.send(b'GET /ready HTTP/1.1\\r\\n\\r\\n')
        connection.recv(100)
        connection.send(b'HTTP/1.1 200 OK\\r\\n\\r\\n')
        if line == 'reset\\n':
            client.send(b'GET /reset HTTP/1.1\\r\\n\\r\\n')
            # A socket that is closed with unread bytes resets its connection.
            client.close()
            time.sleep(0.2)
            connection.recv(100)
    print('done', flush=True)";
    isolated_ahead(|| {
        let mut server = Program::spawn(Command::new("/usr/bin/python3").args(["-c", script]));
        server.line();
        let (pid, server) = (server.pid.clone(), std::cell::RefCell::new(server));
        let recorder = record(&pid, "GET /ready", || _ = server.borrow_mut().step("ready"));
        server.borrow_mut().step("reset");
        let report = recorder.until("the request", |it| interval(it, "GET /reset").is_some());
        let request = named(&report["intervals"], "GET /reset");
        assert_eq!(request["count"], 1, "{request:#}");
        assert_ne!(request["slowest"][0]["open"], true, "{request:#}");
    });
}
