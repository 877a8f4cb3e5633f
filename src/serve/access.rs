//! Who may read the report. It has stacks, paths and fields, which mode 0600 keeps from other users
//! everywhere else.

use hyper::header::{AUTHORIZATION, HeaderMap};
use std::net::SocketAddr;
use std::os::unix::ffi::OsStringExt;
use subtle::ConstantTimeEq;

pub const REFUSAL: &str = "/report.json is for root and for profmon's own user on its machine. For \
    anyone else, start profmon with PROFMON_TOKEN set, and send `Authorization: Bearer TOKEN`.\n";

pub struct Access {
    token: Option<Vec<u8>>,
}

/// The two ends of a connection.
#[derive(Clone, Copy)]
pub struct Ends {
    pub client: SocketAddr,
    pub server: SocketAddr,
}

impl Access {
    pub fn from_environment() -> Self {
        let token = std::env::var_os("PROFMON_TOKEN").unwrap_or_default().into_vec();
        Self { token: Some(token.trim_ascii().to_vec()).filter(|token| !token.is_empty()) }
    }

    pub fn allows(&self, headers: &HeaderMap, ends: Ends) -> bool {
        let own = rustix::process::geteuid().as_raw();
        self.has_token(headers) || local_user(ends).is_some_and(|user| user == 0 || user == own)
    }

    fn has_token(&self, headers: &HeaderMap) -> bool {
        let given = headers.get(AUTHORIZATION).and_then(|value| {
            let (scheme, token) = value.as_bytes().split_at_checked("Bearer ".len())?;
            scheme.eq_ignore_ascii_case(b"Bearer ").then(|| token.trim_ascii())
        });
        given.zip(self.token.as_deref()).is_some_and(|(given, token)| given.ct_eq(token).into())
    }
}

/// The owner of the client's socket. None if that is on another machine or in another network namespace.
fn local_user(ends: Ends) -> Option<u32> {
    // An IPv4 address may appear in its IPv6 form at either end.
    let plain = |address: SocketAddr| (address.ip().to_canonical(), address.port());
    let tables = [procfs::net::tcp, procfs::net::tcp6].into_iter();
    let client = tables.flat_map(|read| read().unwrap_or_default()).find(|socket| {
        (plain(socket.local_address), plain(socket.remote_address))
            == (plain(ends.client), plain(ends.server))
    })?;
    // A socket that has been closed has no inode, and the kernel may then list it as root's.
    (client.inode != 0).then_some(client.uid)
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::net::{TcpListener, TcpStream};

    #[test]
    fn a_client_has_its_user_only_while_it_holds_its_socket() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = listener.local_addr().unwrap();
        let socket = TcpStream::connect(server).unwrap();
        let (_accepted, client) = listener.accept().unwrap();
        let ends = Ends { client, server };
        socket.shutdown(std::net::Shutdown::Write).unwrap();
        assert_eq!(local_user(ends), Some(rustix::process::geteuid().as_raw()));
        drop(socket);
        // A child that another test has just forked holds a copy of the socket until its `exec`.
        assert!((0..10_000).any(|_| local_user(ends).is_none()));
    }
}
