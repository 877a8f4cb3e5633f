//! What the parser of a protocol says about one request.

use profmon_update::label::Label;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Http,
    Redis,
    Postgres,
    Mysql,
    Memcached,
    Tls,
    Http2,
    /// A connection of HTTP has switched to another protocol, which is usually WebSocket.
    Upgraded,
}

impl Protocol {
    pub fn word(self) -> &'static str {
        match self {
            Self::Http => "http",
            Self::Redis => "redis",
            Self::Postgres => "postgresql",
            Self::Mysql => "mysql",
            Self::Memcached => "memcached",
            Self::Tls => "tls",
            Self::Http2 => "http2",
            Self::Upgraded => "websocket",
        }
    }

    /// Whether a request and its reply alternate on the connection.
    pub fn takes_turns(self) -> bool {
        !matches!(self, Self::Http2 | Self::Upgraded)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    #[default]
    Request,
    /// It asks the server to wait for something, as a long poll or a subscription does.
    Blocking,
    /// The message gets no reply, so it is no request.
    OneWay,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Operation {
    /// None if the bytes do not tell.
    pub name: Option<Label>,
    pub role: Role,
}

impl Operation {
    pub fn named(name: &str) -> Self {
        Self { name: Some(name.into()), role: Role::Request }
    }

    pub fn one_way() -> Self {
        Self { name: None, role: Role::OneWay }
    }

    pub fn blocking_if(self, is_blocking: bool) -> Self {
        Self { role: if is_blocking { Role::Blocking } else { self.role }, ..self }
    }

    /// A batch is timed as one request, until the first byte of its first reply.
    pub fn pipelined_if(self, is_pipelined: bool) -> Self {
        if is_pipelined { self.with_aside("pipelined") } else { self }
    }

    /// Requests that are judged differently need names of their own.
    pub fn with_aside(self, aside: &str) -> Self {
        let name = self.name.map(|name| Label::from(&*format!("{} ({aside})", name.raw())));
        Self { name, ..self }
    }
}
