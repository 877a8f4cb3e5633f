//! Why the probe could not start.

use std::{fmt, io};

/// Why [`start`](crate::start) failed. The program can go on; the probe then does nothing.
#[derive(Clone, Copy, Debug)]
pub struct StartError(pub(crate) Failure);

#[derive(Clone, Copy, Debug)]
#[cfg_attr(not(live), allow(dead_code))]
pub(crate) enum Failure {
    Setting { variable: &'static str, expected: &'static str },
    FileSizeLimit,
    NoRoom,
    System { action: &'static str, errno: i32 },
}

impl fmt::Display for StartError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Failure::Setting { variable, expected } => write!(out, "{variable} must be {expected}"),
            Failure::FileSizeLimit => {
                out.write_str("the file size limit leaves no room for a segment; raise `ulimit -f`")
            }
            Failure::NoRoom => out.write_str("/dev/shm is full; try `profmon clean`"),
            Failure::System { action, errno } => {
                write!(out, "cannot {action}: {}", io::Error::from_raw_os_error(errno))
            }
        }
    }
}

impl std::error::Error for StartError {}
