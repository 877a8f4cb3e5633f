//! Finds the native frames on a copy of a stack.

mod frame_pointer;
mod loop_frame;
mod wait_site;
mod walk;

pub use loop_frame::LoopFrames;
pub use wait_site::WaitSite;
pub use walk::{MOST_FRAMES, Unwound, is_c_library, unwind, unwind_with_depths};
