//! HTTP/1, whose requests go by their method and their path, and the first frames of HTTP/2.

use super::operation::Operation;
use super::paths::Paths;
use httparse::{EMPTY_HEADER, Header, Request, Response, Status};
use memchr::memmem;

const METHODS: [&str; 9] =
    ["GET", "POST", "PUT", "DELETE", "HEAD", "PATCH", "OPTIONS", "CONNECT", "TRACE"];
/// A path that ends in one of these words, or a query with such a key, is a long poll by custom.
const WAITING_WORDS: [&str; 8] =
    ["poll", "longpoll", "long-poll", "long_poll", "polling", "wait", "watch", "subscribe"];
const MOST_HEADERS: usize = 64;

/// `bytes` are the first of the `total` that have come so far.
pub fn operation(
    (bytes, total): (&[u8], usize),
    reply: &[u8],
    paths: &mut Paths,
) -> Option<Operation> {
    let mut headers = [EMPTY_HEADER; MOST_HEADERS];
    let mut request = Request::new(&mut headers);
    let parsed = request.parse(bytes);
    let method = request.method.filter(|method| METHODS.contains(method))?;
    let target = match (request.path, parsed) {
        (Some(target), _) if request.version.is_some() || parsed.is_ok() => target,
        // The bytes end inside a long target, whose last segment may be cut.
        (None, Ok(Status::Partial)) => {
            let rest = bytes.utf8_chunks().next()?.valid().trim_start().get(method.len() + 1..)?;
            &rest[..=rest.find('?').or(rest.rfind('/'))?]
        }
        _ => return None,
    };
    let (path, query) = target.split_once(['?', '#']).unwrap_or((target, ""));
    // A request to a proxy has a host, and perhaps a password, before its path.
    let path = match path.split_once("://").filter(|_| !path.starts_with('/')) {
        Some((_, rest)) => rest.find('/').map_or("/", |start| &rest[start..]),
        None => path,
    };
    // A scanner asks for many paths that do not exist, and must not use up the names.
    let name = if path.starts_with('/') {
        format!("{method} {}", paths.route(path, status(reply) != Some(404)))
    } else {
        method.to_owned()
    };
    let words = query.split(['&', '=']).chain(path.rsplit('/').find(|it| !it.is_empty()));
    let is_waiting = { words }.any(|word| WAITING_WORDS.contains(&word));
    let next = match parsed {
        Ok(Status::Complete(length)) => &bytes[length..],
        _ => &[],
    };
    let is_pipelined =
        METHODS.iter().any(|it| next.strip_prefix(it.as_bytes()).is_some_and(is_before_path));
    let lacks_headers = parsed == Ok(Status::Partial) && total == bytes.len();
    let operation = Operation::named(&name).pipelined_if(is_pipelined);
    Some(if is_waiting || is_event_stream(bytes) {
        operation.with_aside("long poll").blocking_if(true)
    } else if reply.is_empty() && (lacks_headers || body_length(request.headers) > total) {
        // The server is still waiting for its client.
        operation.with_aside("upload").blocking_if(true)
    } else {
        operation
    })
}

fn body_length(headers: &[Header<'_>]) -> usize {
    let header = headers.iter().find(|it| it.name.eq_ignore_ascii_case("content-length"));
    header.and_then(|it| str::from_utf8(it.value).ok()?.parse().ok()).unwrap_or(0)
}

fn is_before_path(bytes: &[u8]) -> bool {
    bytes.starts_with(b" /")
}

pub fn status(reply: &[u8]) -> Option<u16> {
    let mut response = Response::new(&mut []);
    // The status is filled in before the headers, for which there is no room.
    let _ = response.parse(reply);
    response.code
}

/// Whether the headers ask for server-sent events, or announce them.
pub fn is_event_stream(bytes: &[u8]) -> bool {
    let headers = memmem::find(bytes, b"\r\n\r\n").map_or(bytes, |end| &bytes[..end]);
    memmem::find(headers, b"text/event-stream").is_some()
}

/// Whether the bytes are the preface of HTTP/2, or whole frames of it that begin a request.
pub fn is_version_2(mut bytes: &[u8]) -> bool {
    const HEADERS: u8 = 1;
    if bytes.starts_with(b"PRI * HTTP/2.0") {
        return true;
    }
    let mut has_request = false;
    while let [0, high, low, kind @ ..=9, _flags, ..0x80, _, _, stream, ref rest @ ..] = *bytes {
        // A client's streams have odd numbers.
        has_request |= kind == HEADERS && stream % 2 == 1;
        let Some(next) = rest.get(usize::from(u16::from_be_bytes([high, low]))..) else { break };
        bytes = next;
    }
    has_request && bytes.is_empty()
}
