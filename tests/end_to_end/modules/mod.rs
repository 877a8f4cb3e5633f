//! A module is what the process has mapped: its stacks are whole and its names are its own.

mod alternate_files;
mod announced;
mod compilers;
mod python;
mod recording;
mod replaced;
mod usual_loop;

pub use recording::{Recording, has_note, has_whole, stacks};
