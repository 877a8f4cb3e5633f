//! The inside of the `profmon` command. It is a library for its own benchmarks and fuzz targets
//! only, and makes no promise of stability.
//!
//! Data flows one way: a `source` or a `recording` yields updates, the model folds them, and `ui` and
//! `report` are functions of the model. `export` reads both. A folder with a `Cargo.toml` is a crate of its own.
#![doc(hidden)]
#![allow(missing_docs, clippy::missing_errors_doc, clippy::return_self_not_must_use)]

mod census;
pub mod check;
pub mod cli;
pub mod diff;
pub mod export;
pub mod follow;
mod launch;
mod libraries;
mod machine;
pub mod recording;
pub mod report;
pub mod serve;
pub mod source;
mod spelling;
pub mod target;
pub mod ui;
pub mod watch;
