//! Finds the native frames on a copy of a stack.

mod frame_pointer;
mod loop_frame;
mod wait_site;
mod walk;
mod walker;

pub use frame_pointer::ends_with_call;
pub use loop_frame::LoopFrames;
pub use wait_site::WaitSite;
pub use walk::{MOST_FRAMES, Unwound, is_c_library, unwind_with};
pub use walker::{Beyond, Cursor, Frame, Walker};
