//! `--listen ADDRESS`.

use crate::serve::http::{self, Page};
use anyhow::{Context, Result};
use std::net::TcpListener;

/// Serves the pages until the process ends. A bare port is one of 127.0.0.1.
pub fn listen(
    address: &str,
    render: impl Fn(Page) -> Result<String> + Send + Sync + 'static,
) -> Result<()> {
    let listener = match address.trim_start_matches(':').parse::<u16>() {
        Ok(port) => TcpListener::bind(("127.0.0.1", port)),
        Err(_) => TcpListener::bind(address),
    };
    let listener = listener.with_context(|| {
        format!("cannot listen on {address} (choose another with --listen HOST:PORT)")
    })?;
    let address = listener.local_addr()?;
    http::spawn(listener, render)?;
    super::say(format_args!("serving http://{address}/metrics and /report.json; Ctrl-C ends it"));
    Ok(())
}
