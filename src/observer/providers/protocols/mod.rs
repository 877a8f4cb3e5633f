//! Names requests by their first bytes. A name holds no value, because values can be secrets.
//!
//! The bytes come from whoever is connected to the target, and may be cut anywhere.

mod connection;
mod connections;
mod http;
mod memcached;
mod mysql;
mod operation;
mod paths;
mod postgres;
mod redis;
mod sql;
mod statements;
#[cfg(test)]
mod tests;
mod tls;

pub use connection::{Exchange, Pause};
pub use connections::Connections;
pub use operation::{Operation, Protocol, Role};
pub use paths::Paths;
pub use postgres::statement as postgres_statement;
