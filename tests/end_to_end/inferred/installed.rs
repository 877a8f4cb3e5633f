//! What the tests of real servers need before they start one.

use crate::isolation::skip;
use std::net::TcpListener;

pub fn free_port() -> String {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string()
}

pub fn is_installed(program: &str) -> bool {
    let is_there = which::which(program).is_ok();
    if !is_there {
        skip(program);
    }
    is_there
}
