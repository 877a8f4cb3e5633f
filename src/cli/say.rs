//! Messages for the user, apart from a command's output.

use std::io::Write;

/// Writes `message` to stderr. A closed stderr is no error.
pub fn say(message: impl std::fmt::Display) {
    let _ = writeln!(std::io::stderr(), "profmon: {message}");
}
