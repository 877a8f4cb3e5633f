//! A client that times its own requests.

use crate::command::wait_for;
use crate::deadline::PATIENCE;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

/// A client's timing of one request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Took {
    pub time: Duration,
    /// For how long the client itself waited for a CPU meanwhile. No server can know of that.
    pub starved: Duration,
}

/// `task` is a pid, or `thread-self`.
pub fn starved_so_far(task: &str) -> Duration {
    let totals = std::fs::read_to_string(format!("/proc/{task}/schedstat")).unwrap();
    Duration::from_nanos(totals.split(' ').nth(1).unwrap().parse().unwrap())
}

pub struct Client {
    pub stream: BufReader<TcpStream>,
    /// The time, and `starved_so_far`.
    sent: (Instant, Duration),
}

impl Client {
    /// It waits until the server listens.
    pub fn to(port: &str) -> Self {
        let stream =
            wait_for("the server", || TcpStream::connect(format!("127.0.0.1:{port}")).ok());
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.set_nodelay(true).unwrap();
        Self { stream: BufReader::new(stream), sent: (Instant::now(), Duration::ZERO) }
    }

    pub fn send(&mut self, bytes: &str) -> &mut Self {
        let starved = starved_so_far("thread-self");
        self.sent = (Instant::now(), starved);
        self.stream.get_mut().write_all(bytes.as_bytes()).unwrap();
        self
    }

    pub fn ask(&mut self, path: &str) -> &mut Self {
        self.send(&format!("GET {path} HTTP/1.1\r\nHost: shop\r\nCookie: hunter2\r\n\r\n"))
    }

    /// Sends one command of redis for each line, all at once.
    pub fn command(&mut self, lines: &str) -> &mut Self {
        let array = |line: &str| {
            let words: Vec<_> =
                line.split(' ').map(|it| format!("${}\r\n{it}\r\n", it.len())).collect();
            format!("*{}\r\n{}", words.len(), words.concat())
        };
        self.send(&lines.lines().map(array).collect::<String>())
    }

    pub fn line(&mut self) -> String {
        let mut line = String::new();
        assert_ne!(self.stream.read_line(&mut line).unwrap(), 0, "the server has hung up");
        line.trim_end().to_owned()
    }

    /// Reads a reply of HTTP up to its body. Returns the time to its first line, and the body's length.
    pub fn head(&mut self) -> (Took, u64) {
        assert!(self.line().contains(" 200 "));
        let took = Took {
            time: self.sent.0.elapsed(),
            starved: starved_so_far("thread-self").saturating_sub(self.sent.1),
        };
        let headers: Vec<String> =
            std::iter::repeat_with(|| self.line()).take_while(|it| !it.is_empty()).collect();
        let length = |it: &String| it.to_lowercase().strip_prefix("content-length: ")?.parse().ok();
        (took, headers.iter().find_map(length).unwrap())
    }

    /// Reads a whole reply of HTTP, and returns the time to its first line.
    pub fn reply(&mut self) -> Took {
        let (took, length) = self.head();
        self.skip(length);
        took
    }

    pub fn skip(&mut self, length: u64) {
        let copied = std::io::copy(&mut (&mut self.stream).take(length), &mut std::io::sink());
        assert_eq!(copied.unwrap(), length);
    }

    pub fn get(&mut self, path: &str) -> Took {
        self.ask(path).reply()
    }
}
