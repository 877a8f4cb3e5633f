//! Redis, whose requests go by their command.

use super::operation::Operation;

const BLOCKING: [&str; 17] = [
    "BLPOP",
    "BRPOP",
    "BRPOPLPUSH",
    "BLMOVE",
    "BLMPOP",
    "BZPOPMIN",
    "BZPOPMAX",
    "BZMPOP",
    "WAIT",
    "WAITAOF",
    "SUBSCRIBE",
    "PSUBSCRIBE",
    "SSUBSCRIBE",
    "MONITOR",
    "PSYNC",
    "SYNC",
    "REPLCONF",
];
/// The second word of these is a command too.
const CONTAINERS: [&str; 13] = [
    "ACL", "CLIENT", "CLUSTER", "COMMAND", "CONFIG", "DEBUG", "FUNCTION", "LATENCY", "MEMORY",
    "OBJECT", "SCRIPT", "SLOWLOG", "XINFO",
];
const LONGEST_COMMAND: usize = 24;

pub fn operation(bytes: &[u8]) -> Option<Operation> {
    // Of the commands that are sent as plain text, only this one is in common use.
    if let Some(rest) = bytes.strip_prefix(b"PING\r\n") {
        return Some(Operation::named("PING").pipelined_if(!rest.is_empty()));
    }
    let (words, mut rest) = array(bytes)?;
    let mut name = command(words.first()?)?;
    // A replica sends this every second, and gets no reply.
    if name == "REPLCONF" && words.get(1).is_some_and(|it| it.eq_ignore_ascii_case(b"ack")) {
        return Some(Operation::one_way());
    }
    if let Some(second) = words.get(1).filter(|_| CONTAINERS.contains(&&*name)) {
        name.extend(command(second).map(|second| format!(" {second}")));
    }
    let (is_pipelined, mut is_blocking) = (rest.starts_with(b"*"), blocks(&words));
    while let Some((words, next)) = array(rest) {
        (is_blocking, rest) = (is_blocking || blocks(&words), next);
    }
    let operation = Operation::named(&name).pipelined_if(is_pipelined).blocking_if(is_blocking);
    let is_unusual = is_blocking && !BLOCKING.contains(&&*name);
    Some(if is_unusual { operation.with_aside("blocking") } else { operation })
}

fn blocks(words: &[&[u8]]) -> bool {
    let Some(name) = words.first().and_then(|word| command(word)) else { return false };
    BLOCKING.contains(&&*name)
        || name.starts_with("XREAD") && words.iter().any(|it| it.eq_ignore_ascii_case(b"block"))
}

fn command(word: &[u8]) -> Option<String> {
    let is_plain = |byte: &u8| byte.is_ascii_alphabetic() || b"._-".contains(byte);
    ((1..=LONGEST_COMMAND).contains(&word.len()) && word.iter().all(is_plain))
        .then(|| String::from_utf8_lossy(word).to_ascii_uppercase())
}

/// The whole words of the array at the start, and the bytes after it. Those are empty if it is cut.
fn array(bytes: &[u8]) -> Option<(Vec<&[u8]>, &[u8])> {
    let (count, mut rest) = length(b'*', bytes)?;
    let mut words = Vec::new();
    for _ in 0..count {
        let whole = length(b'$', rest).and_then(|(length, rest)| {
            let (word, rest) = rest.split_at_checked(length)?;
            Some((word, rest.strip_prefix(b"\r\n")?))
        });
        let Some((word, next)) = whole else { return Some((words, &[])) };
        words.push(word);
        rest = next;
    }
    Some((words, rest))
}

/// The number in a line such as `$5`, and the bytes after that line.
fn length(sign: u8, bytes: &[u8]) -> Option<(usize, &[u8])> {
    let bytes = bytes.strip_prefix(&[sign])?;
    let (digits, rest) = bytes.split_at(bytes.iter().position(|it| !it.is_ascii_digit())?);
    Some((str::from_utf8(digits).ok()?.parse().ok()?, rest.strip_prefix(b"\r\n")?))
}
