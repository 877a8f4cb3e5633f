//! A debuginfod server on loopback that knows at most one file.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

pub struct Server {
    pub url: String,
    /// How often it was asked for that file.
    pub asked: Arc<Mutex<u32>>,
}

impl Server {
    /// It answers about that file only while nobody holds the lock of `asked`.
    pub fn start(build_id: &str, file: Option<Vec<u8>>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        let asked = Arc::new(Mutex::new(0));
        let request = format!("GET /buildid/{build_id}/debuginfo ");
        let counter = asked.clone();
        std::thread::spawn(move || {
            for mut client in listener.incoming().flatten() {
                let lines = BufReader::new(&client).lines().map_while(Result::ok);
                let head: String = lines.take_while(|line| !line.is_empty()).collect();
                let is_known = head.starts_with(&request);
                *counter.lock().unwrap() += u32::from(is_known);
                let body = file.as_deref().filter(|_| is_known);
                let (status, body) = body.map_or(("404 Not Found", &[][..]), |it| ("200 OK", it));
                let length = body.len();
                let head = format!(
                    "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n"
                );
                let _ = client.write_all(&[head.as_bytes(), body].concat());
            }
        });
        Self { url, asked }
    }

    pub fn times_asked(&self) -> u32 {
        *self.asked.lock().unwrap()
    }
}
