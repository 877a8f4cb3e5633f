//! What holds the memory of a process that had leaked before profmon came.

mod following;
mod harmless;
mod leaker;
mod native;
mod python;
