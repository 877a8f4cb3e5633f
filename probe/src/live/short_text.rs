//! Formats text into a buffer of fixed size.

use std::fmt::{self, Write};

/// Takes text until it is full. It reports no error, since some `Display` implementations panic
/// when a write fails.
pub struct ShortText<const BYTES: usize> {
    bytes: [u8; BYTES],
    length: usize,
    is_full: bool,
}

impl<const BYTES: usize> ShortText<BYTES> {
    pub fn new() -> Self {
        Self { bytes: [0; BYTES], length: 0, is_full: false }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.length]
    }
}

impl<const BYTES: usize> Write for ShortText<BYTES> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if !self.is_full {
            let part = cut(text, BYTES - self.length);
            self.bytes[self.length..][..part.len()].copy_from_slice(part.as_bytes());
            self.length += part.len();
            self.is_full = part.len() < text.len();
        }
        Ok(())
    }
}

/// The longest start of `text` that fits in `bytes` and ends with a whole character.
pub fn cut(text: &str, bytes: usize) -> &str {
    (0..=bytes.min(text.len())).rev().find_map(|end| text.get(..end)).unwrap_or_default()
}
