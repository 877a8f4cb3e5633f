//! The programs of `profmon demo server`: a web shop, its backend and its customers. None has a probe.
//!
//! Now and then the shop refreshes its catalog. It holds a lock while the backend counts, and every
//! search has to wait for that.

use std::hint::black_box;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::Mutex;
use std::thread::{Builder, sleep};
use std::time::{Duration, Instant};

static CATALOG: Mutex<String> = Mutex::new(String::new());

type Connection = BufReader<TcpStream>;

fn connect(port: u16) -> io::Result<Connection> {
    TcpStream::connect((Ipv4Addr::LOCALHOST, port)).map(BufReader::new)
}

/// Reads lines up to the first one that `is_last`, and returns the first of all.
fn receive(connection: &mut Connection, is_last: fn(&str) -> bool) -> io::Result<String> {
    let mut lines = Vec::new();
    while lines.last().is_none_or(|line: &String| !is_last(line)) {
        lines.push(connection.lines().next().ok_or(io::ErrorKind::UnexpectedEof)??);
    }
    Ok(lines.swap_remove(0))
}

fn exchange(
    connection: &mut Connection,
    request: &str,
    is_last: fn(&str) -> bool,
) -> io::Result<String> {
    connection.get_ref().write_all(request.as_bytes())?;
    receive(connection, is_last)
}

/// Prints its port, and gives each connection a thread.
fn listen(serve: impl Fn(Connection) -> io::Result<()> + Copy + Send + 'static) -> io::Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    println!("{}", listener.local_addr()?.port());
    let accept = move || {
        for (number, stream) in listener.incoming().flatten().enumerate() {
            let _ = Builder::new()
                .name(format!("worker-{number}"))
                .spawn(move || serve(BufReader::new(stream)));
        }
    };
    Builder::new().name("acceptor".into()).spawn(accept).map(drop)
}

pub fn backend() -> io::Result<()> {
    listen(|mut shop| {
        loop {
            let command = receive(&mut shop, |_| true)?;
            let count = if command == "get everything" { count_all_stock() } else { 7 };
            shop.get_ref().write_all(format!("{count}\r\n").as_bytes())?;
        }
    })
}

#[inline(never)]
fn count_all_stock() -> u64 {
    let (start, mut count) = (Instant::now(), 0_u64);
    while start.elapsed() < Duration::from_millis(400) {
        let mut shelf = 0;
        while shelf < 100_000 {
            (count, shelf) = (count ^ shelf, black_box(shelf) + 1);
        }
    }
    count
}

pub fn shop(backend_port: u16) -> io::Result<()> {
    let mut own = connect(backend_port)?;
    Builder::new().name("refresher".into()).spawn(move || {
        loop {
            sleep(Duration::from_secs(3));
            refresh_catalog(&mut own);
        }
    })?;
    listen(move |mut customer| {
        let mut backend = connect(backend_port)?;
        loop {
            let request = receive(&mut customer, str::is_empty)?;
            let found =
                if request.contains("/search") { search() } else { show_order(&mut backend)? };
            let reply = format!("HTTP/1.1 200 OK\r\nX-Found: {found}\r\nContent-Length: 0\r\n\r\n");
            customer.get_ref().write_all(reply.as_bytes())?;
        }
    })
}

#[inline(never)]
fn refresh_catalog(backend: &mut Connection) {
    if let Ok(mut catalog) = CATALOG.lock() {
        *catalog = exchange(backend, "get everything\r\n", |_| true).unwrap_or_default();
    }
}

#[inline(never)]
fn search() -> usize {
    CATALOG.lock().map_or(0, |catalog| catalog.len())
}

#[inline(never)]
fn show_order(backend: &mut Connection) -> io::Result<usize> {
    Ok(exchange(backend, "get order\r\n", |_| true)?.len())
}

pub fn customers(shop_port: u16) -> io::Result<()> {
    for (path, pause_ms) in [("/search?q=", 40), ("/orders/", 15), ("/orders/", 23)] {
        let mut shop = connect(shop_port)?;
        Builder::new().spawn(move || {
            (1000..).try_for_each(|number: u64| {
                sleep(Duration::from_millis(pause_ms));
                exchange(
                    &mut shop,
                    &format!("GET {path}{number} HTTP/1.1\r\nHost: shop\r\n\r\n"),
                    str::is_empty,
                )
                .map(drop)
            })
        })?;
    }
    println!("started");
    Ok(())
}
