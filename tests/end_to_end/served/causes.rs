//! A slow request is followed to its cause, whatever the server's threading model.

use super::client::{Client, Took};
use super::servers::{PYTHON, SECRET, Shop, pool};
use super::watcher::{
    assert_first_line, assert_no_secret, assert_slowest, interval, isolated_ahead, record,
};
use crate::command::{named, number, profmon, succeed, wait_for};
use crate::deadline::InTime;
use crate::inferred::{free_port, is_installed, open_folder};
use crate::program::{Program, path_of};
use crate::pty::Pty;
use std::process::{Command, Stdio};
use std::time::Duration;

fn children_of(pid: &str) -> Vec<String> {
    let text = std::fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap();
    text.split_whitespace().map(str::to_owned).collect()
}

#[test]
fn a_route_of_flask_is_followed_into_redis_and_behind_keys() {
    if !Shop::is_installed() {
        return;
    }
    isolated_ahead(|| {
        let mut shop = Shop::start();
        let port = shop.port.clone();
        let mut recorder =
            record(&shop.server.pid, "GET /ready", || _ = Client::to(&port).get("/ready"));

        let mut client = Client::to(&port);
        client.get(&format!("/reset/{SECRET}"));
        for _ in 0..20 {
            client.get(&format!("/search?password={SECRET}"));
        }
        let took = shop.search_behind_keys(&mut client);
        recorder.finding_with(&["GET /search took"]);

        let report = recorder.finish();
        let words = [
            "GET /search took",
            "search_sessions (shop.py:14)",
            "redis-server",
            "queued behind KEYS",
        ];
        assert_first_line(&report, &words);
        let request = assert_slowest(&report, "GET /search", took);
        let backend = &request["cause"]["wait"]["holder"];
        assert_eq!(
            (&backend["process"], &backend["request"]),
            (&"redis-server".into(), &"GET".into())
        );
        assert_eq!(backend["wait"]["holder"]["request"], "KEYS");
        assert_eq!(
            (&request["fields"]["status"], &request["open"]),
            (&"200".into(), &false.into())
        );
        for (name, direction, protocol) in [
            ("GET /search", "served", "http"),
            (&format!("GET to 127.0.0.1:{}", shop.redis_port), "sent", "redis"),
        ] {
            let it = named(&report["intervals"], name);
            assert_eq!((&it["direction"], &it["protocol"]), (&direction.into(), &protocol.into()));
            assert_eq!((number(&it["count"]), &it["inferred"]), (21, &true.into()));
        }
        let worker = &children_of(&shop.server.pid)[0];
        assert_no_secret(&recorder.path, worker, "GET /reset/:id");
        let check = |budget| {
            profmon(&["check", &recorder.path, "--budget", budget]).output_in_time().status.code()
        };
        assert_eq!(
            [check("interval.GET /search.max<1h"), check("interval.GET /search.max<20ms")],
            [Some(0), Some(1)]
        );

        let mut screen = Pty::profmon(&["replay", &recorder.path, "--pid", worker]);
        screen.shows("→ GET to 127.0.0.1");
        assert!(screen.answers("\r", "└ behind KEYS").contains("└ redis-server GET"));
    });
}

/// It makes 10 quick requests and a slow one over TLS, and prints the two figures of `Took` for the last.
const TLS_CLIENT: &str = "import http.client, ssl, sys, time
client = http.client.HTTPSConnection('127.0.0.1', sys.argv[1], context=ssl._create_unverified_context())
starved = lambda: int(open('/proc/self/schedstat').read().split()[1])
for path in ['/work/0'] * 10 + ['/work/500']:
    before, start = starved(), time.monotonic_ns(); client.request('GET', path); client.getresponse().read()
print(time.monotonic_ns() - start, starved() - before)";

#[test]
fn nginx_is_cleared_of_a_slow_upstream_with_and_without_tls() {
    if !is_installed("/usr/sbin/nginx") || !is_installed("openssl") {
        return;
    }
    isolated_ahead(|| {
        let ((_upstream, upstream_port), folder) = (pool(4), open_folder());
        let (root, port, tls_port) = (folder.path().display(), free_port(), free_port());
        let key = "req -x509 -newkey ed25519 -nodes -subj /CN=shop -keyout key -out certificate";
        succeed(Command::new("openssl").args(key.split(' ')).current_dir(&folder));
        let folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
        let folders = folders.map(|kind| format!("{kind}_temp_path {root};")).concat();
        let settings = format!(
            "daemon off; pid {root}/pid; worker_processes 2; events {{}} http {{ access_log off; {folders}
             server {{ listen 127.0.0.1:{port} reuseport; listen 127.0.0.1:{tls_port} ssl;
             ssl_protocols TLSv1.3; ssl_certificate certificate; ssl_certificate_key key;
             location / {{ proxy_pass http://127.0.0.1:{upstream_port}; }} }} }}"
        );
        let file = format!("{root}/nginx.conf");
        std::fs::write(&file, settings).unwrap();
        let master =
            Program::spawn(Command::new("/usr/sbin/nginx").args(["-e", "/dev/null", "-c", &file]));
        let ask_all = || (0..16).for_each(|_| _ = Client::to(&port).get("/ready"));
        ask_all();
        let workers = children_of(&master.pid);
        let upstream = format!("127.0.0.1:{upstream_port}");

        for is_encrypted in [false, true] {
            let mut recorder = record(&master.pid, "GET /ready", ask_all);
            for worker in &workers {
                wait_for("each worker", || {
                    ask_all();
                    let output =
                        profmon(&["report", &recorder.path, "--pid", worker]).output_in_time();
                    String::from_utf8_lossy(&output.stdout).contains("GET /ready").then_some(())
                });
            }
            let (name, took) = if is_encrypted {
                let output =
                    succeed(Command::new(PYTHON).args(["-c", TLS_CLIENT, &tls_port])).stdout;
                let text = String::from_utf8(output).unwrap();
                let mut figures =
                    text.split_whitespace().map(|ns| Duration::from_nanos(ns.parse().unwrap()));
                let took = Took { time: figures.next().unwrap(), starved: figures.next().unwrap() };
                (format!("request on port {tls_port}"), took)
            } else {
                // Each connection may go to another worker.
                (0..10).for_each(|_| _ = Client::to(&port).get("/work/0"));
                ("GET /work/:id".to_owned(), Client::to(&port).get("/work/500"))
            };
            recorder.finding_with(&[&name, "waiting for a reply"]);
            let report = recorder.finish();
            assert_first_line(
                &report,
                &[&name, &upstream, "sleeping in work", "nginx itself took only"],
            );
            assert_slowest(&report, &name, took);
            assert_eq!(number(&named(&report["intervals"], &name)["count"]), 11);
        }
    });
}

#[test]
fn a_handler_that_blocks_axum_is_named_with_the_requests_that_it_delayed() {
    isolated_ahead(|| {
        let mut server = Program::spawn(&mut Command::new(path_of("gallery")));
        let port = server.line();
        // These connections are open before the observer comes.
        let [mut slow, mut first, mut second] = [(); 3].map(|()| Client::to(&port));
        let mut recorder =
            record(&server.pid, "GET /ready", || _ = Client::to(&port).get("/ready"));
        (0..10).for_each(|id| _ = first.get(&format!("/orders/{id}")));
        slow.ask("/images/400");
        server.line();
        first.ask("/orders/1");
        second.ask("/orders/2");
        let took = [slow, first, second].map(|mut client| client.reply());
        recorder.finding_with(&["shrink_image", "delayed at least 2"]);

        let report = recorder.finish();
        let words = [
            "GET /images/:id took",
            "sleeping in",
            "shrink_image (gallery.rs:13)",
            "GET /orders/:id",
        ];
        assert_first_line(&report, &words);
        assert_slowest(&report, "GET /images/:id", took[0]);
        let delayed = assert_slowest(&report, "GET /orders/:id", took[1]);
        assert_eq!(delayed["cause"]["detail"], "queue");
        assert_eq!(delayed["cause"]["wait"]["holder"]["request"], "GET /images/:id");
        assert_eq!(number(&named(&report["intervals"], "GET /orders/:id")["count"]), 12);
    });
}

#[test]
fn a_burst_on_a_small_pool_is_time_in_the_queue_and_blames_no_handler() {
    isolated_ahead(|| {
        let (server, port) = pool(4);
        let mut recorder =
            record(&server.pid, "GET /ready", || _ = Client::to(&port).get("/ready"));
        let took = std::thread::scope(|threads| {
            let burst = [(); 40].map(|()| threads.spawn(|| Client::to(&port).get("/work/50")));
            burst.into_iter().map(|it| it.join().unwrap()).max().unwrap()
        });
        recorder.until("the burst", |it| {
            interval(it, "GET /work/:id").is_some_and(|it| it["count"] == 40)
        });

        let report = recorder.finish();
        let first =
            assert_first_line(&report, &["GET /work/:id took", "queued behind", "other requests"]);
        assert!(!first.contains("sleeping"), "{first}");
        let request = assert_slowest(&report, "GET /work/:id", took);
        assert!(number(&request["queued_ns"]) > number(&request["duration_ns"]) * 2 / 3);
        assert_eq!(
            (&request["cause"]["detail"], &request["cause"]["stack"][0]),
            (&"queue".into(), &().into())
        );
    });
}

#[test]
fn a_request_without_a_reply_is_shown_while_it_hangs_and_triggers_watch() {
    isolated_ahead(|| {
        let ((mut server, port), folder) = (pool(2), open_folder());
        let recorder = record(&server.pid, "GET /ready", || _ = Client::to(&port).get("/ready"));
        let mut client = Client::to(&port);
        client.ask("/hang");
        recorder.finding_with(&[
            "GET /hang has had no reply for",
            "waiting for a pipe",
            "in reply (",
        ]);
        let report = recorder.report().unwrap();
        assert_eq!(named(&report["intervals"], "GET /hang")["slowest"][0]["open"], true);
        server.tell("go on");
        client.reply();
        let report =
            recorder.until("its end", |it| named(&it["intervals"], "GET /hang")["count"] == 1);
        assert_first_line(&report, &["GET /hang took"]);
        drop(recorder);

        let mut watch = profmon(&["watch", "python3", "--after", "0s", "--dir"]);
        let _watch = Program::spawn(watch.arg(folder.path()).stderr(Stdio::null()));
        wait_for("an incident", || {
            (0..10).for_each(|_| _ = client.get("/work/0"));
            client.get("/work/300");
            let output = profmon(&["report"]).arg(folder.path()).output_in_time();
            let text = String::from_utf8_lossy(&output.stdout).into_owned();
            let incidents = text.split("Processes").next()?;
            (incidents.contains("GET /work/:id") && incidents.contains("sleeping in work"))
                .then_some(())
        });
    });
}
