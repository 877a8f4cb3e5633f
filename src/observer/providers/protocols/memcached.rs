//! memcached, whose requests go by their command.

use super::operation::Operation;

const COMMANDS: [&str; 23] = [
    "get",
    "gets",
    "gat",
    "gats",
    "set",
    "add",
    "replace",
    "append",
    "prepend",
    "cas",
    "delete",
    "incr",
    "decr",
    "touch",
    "stats",
    "version",
    "flush_all",
    "mg",
    "ms",
    "md",
    "ma",
    "mn",
    "me",
];
/// Those of the binary protocol, by their opcodes.
const OPCODES: [&str; 17] = [
    "get",
    "set",
    "add",
    "replace",
    "delete",
    "incr",
    "decr",
    "quit",
    "flush_all",
    "get",
    "noop",
    "version",
    "get",
    "get",
    "append",
    "prepend",
    "stats",
];

pub fn operation(bytes: &[u8]) -> Option<Operation> {
    // The binary header has 24 bytes, and its data type is always zero.
    if let [0x80, opcode, _, _, _, 0, ..] = *bytes
        && bytes.len() >= 24
    {
        return Some(
            OPCODES.get(usize::from(opcode)).map(|it| Operation::named(it)).unwrap_or_default(),
        );
    }
    let line = bytes.split(|byte| *byte == b'\n').next()?;
    let word =
        line.split(|byte| b" \r".contains(byte)).next().filter(|it| it.len() < line.len())?;
    let command = COMMANDS.iter().find(|command| command.as_bytes() == word)?;
    Some(if line.ends_with(b" noreply\r") {
        Operation::one_way()
    } else {
        Operation::named(command)
    })
}
