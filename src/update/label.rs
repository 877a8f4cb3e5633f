//! Text that came from a target.

use serde::{Deserialize, Serialize};
use std::fmt;
use std::sync::Arc;

/// Displays with its control characters spelled out, so that it cannot drive a terminal.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Label(Arc<str>);

impl Label {
    pub fn from_bytes(bytes: &[u8]) -> Self {
        Self(String::from_utf8_lossy(bytes).into())
    }

    /// The text as the target gave it, for formats with an escaping of their own.
    pub fn raw(&self) -> &str {
        &self.0
    }
}

impl From<&str> for Label {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

pub fn steers_the_terminal(character: char) -> bool {
    // The ranges break lines or reverse the direction of the text after them.
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

impl fmt::Display for Label {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut shown = String::with_capacity(self.0.len());
        for character in self.0.chars() {
            if steers_the_terminal(character) {
                shown.extend(character.escape_default());
            } else {
                shown.push(character);
            }
        }
        out.pad(&shown)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_spelled_out() {
        let label = Label::from_bytes(b"a\x1b[2J\t\xc2\x9b\xff\xe2\x80\xae \xe6\x97\xa5");
        assert_eq!(label.to_string(), "a\\u{1b}[2J\\t\\u{9b}\u{fffd}\\u{202e} 日");
    }
}
