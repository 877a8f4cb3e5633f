//! Recognises the protocol of a connection, and remembers what later requests on it refer to.

use super::operation::{Operation, Protocol, Role};
use super::paths::Paths;
use super::statements::Statements;
use super::{http, memcached, mysql, postgres, redis, tls};
use profmon_update::label::Label;

/// The first bytes of a request and of its reply.
#[derive(Clone, Copy, Default)]
pub struct Exchange<'a> {
    pub request: &'a [u8],
    /// It is empty while there is no reply.
    pub reply: &'a [u8],
    /// How many bytes of the request there have been in all.
    pub length: usize,
}

/// What it means that a reply went on after a pause.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pause {
    /// The protocol lets a server send unasked.
    Expected,
    /// The earlier bytes were no part of the reply, so the request has lasted until now.
    BeforeReply,
    /// The client has waited for longer than the request was timed.
    InReply,
}

#[derive(Default)]
pub struct Connection {
    pub protocol: Option<Protocol>,
    statements: Statements,
    tls: tls::Session,
}

impl Connection {
    /// It may be asked twice about a request: while that is open, and again with its reply.
    pub fn operation(&mut self, exchange: Exchange<'_>, paths: &mut Paths) -> Operation {
        use Protocol::{Http, Http2, Memcached, Mysql, Postgres, Redis, Tls};
        // Once the protocol is known, the middle of a long message cannot pass for another one.
        let known = self.protocol;
        let candidates = [Http, Http2, Redis, Tls, Postgres, Mysql, Memcached];
        let is_possible = |it: &Protocol| {
            // The databases begin in the clear, and may then switch to TLS.
            known.is_none_or(|known| {
                known == *it || *it == Tls && [Postgres, Mysql].contains(&known)
            })
        };
        for protocol in candidates.into_iter().filter(is_possible) {
            if let Some(operation) = self.parse(protocol, exchange, paths) {
                self.protocol = Some(match protocol {
                    Http if http::status(exchange.reply) == Some(101) => Protocol::Upgraded,
                    Tls if self.tls.carries_http2 => Http2,
                    protocol => protocol,
                });
                return operation;
            }
        }
        Operation::default()
    }

    fn parse(
        &mut self,
        protocol: Protocol,
        exchange: Exchange<'_>,
        paths: &mut Paths,
    ) -> Option<Operation> {
        let Exchange { request, reply, length } = exchange;
        match protocol {
            Protocol::Http => http::operation((request, length), reply, paths),
            Protocol::Http2 => http::is_version_2(request).then(Operation::default),
            Protocol::Redis => redis::operation(request),
            Protocol::Tls => self.tls.operation(request, reply, self.protocol.is_none()),
            Protocol::Postgres => postgres::operation(request, &mut self.statements),
            Protocol::Mysql => mysql::operation(request, reply, &mut self.statements),
            Protocol::Memcached => memcached::operation(request),
            Protocol::Upgraded => None,
        }
    }

    pub fn status(&self, reply: &[u8]) -> Option<Label> {
        let status = http::status(reply).filter(|_| self.protocol == Some(Protocol::Http))?;
        Some(status.to_string().as_str().into())
    }

    /// `later` are the first bytes of the write that followed the pause, and `length` is its size.
    pub fn pause(
        &self,
        operation: &Operation,
        exchange: Exchange<'_>,
        (later, length): (&[u8], usize),
    ) -> Pause {
        match self.protocol {
            _ if operation.role != Role::Request => Pause::Expected,
            Some(Protocol::Http) if http::is_event_stream(exchange.reply) => Pause::Expected,
            Some(Protocol::Postgres) if postgres::is_unasked(later) => Pause::Expected,
            Some(Protocol::Tls) if length <= tls::LONGEST_ALERT => Pause::Expected,
            Some(Protocol::Tls) if tls::ends_handshake(exchange.request) => Pause::BeforeReply,
            Some(Protocol::Redis | Protocol::Http2 | Protocol::Upgraded) => Pause::Expected,
            _ => Pause::InReply,
        }
    }

    /// How many prepared statements it remembers.
    pub fn statements(&self) -> usize {
        self.statements.len()
    }
}
