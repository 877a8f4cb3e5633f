//! Programs in Go, Java and JavaScript that were started with no flags.

mod go;
mod java;
mod node;
mod watching;

pub use watching::get;
